import math
import re

import numpy as np
import pytest
from PIL import Image
from scipy.integrate import solve_ivp
from test_examples import run  # which puts the examples on the path

import onefold as of

import vortices  # isort: skip


def test_the_solver_agrees_with_scipy_on_the_equations_in_velocities():
    size, viscosity = 32, 0.02
    kx, ky = np.meshgrid(*[np.fft.fftfreq(size, 1 / size)] * 2)
    k, squares = np.stack([kx, ky]), kx**2 + ky**2
    is_kept, inverse = squares < (size / 3) ** 2, 1 / np.maximum(squares, 1)

    def acceleration(time, state):
        velocity = state.reshape(k.shape)
        u = np.fft.ifft2(velocity).real
        force = -(1j * k[:, None] * np.fft.fft2(u[:, None] * u)).sum(0) * is_kept
        return (force - k * (k * force).sum(0) * inverse - viscosity * squares * velocity).ravel()

    first = np.asarray(vortices.random_vortices(size, 1), np.float64)
    start = 1j * np.stack([ky, -kx]) * np.fft.fft2(first) * inverse * is_kept
    u, v = solve_ivp(acceleration, (0, vortices.DURATION), start.ravel(), rtol=1e-6).y[:, -1].reshape(k.shape)
    want = np.fft.ifft2(1j * (kx * v - ky * u)).real
    np.testing.assert_allclose(vortices.solve(of.asarray(first), viscosity), want, atol=0.002 * np.abs(want).max())


def test_the_viscosity_is_recovered_and_drawn(tmp_path):
    first = vortices.random_vortices(32, 0)
    last = vortices.solve(first, 0.005)
    assert math.isclose(vortices.fit(first, last, 10), 0.005, rel_tol=0.01)
    vortices.draw({"clockwise": -of.ones((4, 4)), "still": of.zeros((4, 4))}, tmp_path / "x.png")
    with Image.open(tmp_path / "x.png") as picture:
        middles = [picture.getpixel((x * vortices.PANEL // 2, vortices.PANEL // 2)) for x in (1, 3)]
    assert middles == [vortices.BLUE, vortices.WHITE]


@pytest.mark.peers
def test_the_program_runs_and_jax_finds_the_same_slope(tmp_path):
    result = run("vortices.py", "--size", "32", "--picture", tmp_path / "x.png")
    assert result.returncode == 0, result.stderr
    ours, theirs = map(float, re.findall(r"slope (\S+)", result.stdout))
    assert math.isclose(ours, theirs, rel_tol=1e-3)
    assert "fitted viscosity is 0.0030" in result.stdout
    assert (tmp_path / "x.png").is_file()


@pytest.mark.parametrize(
    "arguments", [("--size", "33"), ("--iterations", "0"), ("--seed", "-1"), ("--picture", "missing/x.png")], ids=str
)
def test_bad_arguments_are_refused(arguments):
    result = run("vortices.py", *arguments)
    assert result.returncode == 2
    assert f"{arguments[0]} must be" in result.stderr
