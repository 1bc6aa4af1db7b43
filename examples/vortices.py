"""Recovers the viscosity of a 2-D flow from its first and last states, by gradient descent through a spectral solver.

It draws the states, and times the gradient beside jax.jit if JAX is installed.
"""

import argparse
import functools
import importlib.util
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import onefold as of
from onefold import Tensor

Array = Any  # Onefold's or JAX's

DURATION = 4.0
VISCOSITY = 0.003
FIRST_GUESS = 0.03
RATE = 4.0
PANEL = 320  # pixels
BLUE, WHITE, RED = (30, 80, 170), (255, 255, 255), (190, 30, 40)


def solve(vorticity: Array, viscosity: Array, xp: Any = of, scan: Callable[..., Any] = of.scan) -> Array:
    """The vorticity after DURATION, by the Navier-Stokes equations on a periodic square of side 2 pi.

    `xp` and `scan` are Onefold's or JAX's. The steps are short enough for speeds up to 1.4, and more with viscosity.
    """
    size = vorticity.shape[0]
    steps = math.ceil(DURATION * size / 6)
    dt = DURATION / steps
    kx = xp.fft.rfftfreq(size, d=1 / size, dtype=vorticity.dtype)
    ky = xp.fft.fftfreq(size, d=1 / size, dtype=vorticity.dtype)[:, None]
    squares = kx**2 + ky**2
    to_stream = 1 / xp.maximum(squares, 1)
    is_kept = squares < (size / 3) ** 2  # a product of two such waves aliases to none of them
    decay = xp.exp(-viscosity * squares * dt / 2)  # diffusion is exact, over half a step

    def advection(spectrum: Array) -> Array:
        stream = spectrum * to_stream
        slopes = ky * stream, -kx * stream, kx * spectrum, ky * spectrum
        u, v, along_x, along_y = (xp.fft.irfftn(1j * slope) for slope in slopes)
        return xp.fft.rfftn(u * along_x + v * along_y) * (is_kept * -dt)

    def runge_kutta(spectrum: Array, _: None) -> tuple[Array, None]:
        a = advection(spectrum)
        b = advection(decay * (spectrum + a / 2))
        c = advection(decay * spectrum + b / 2)
        d = advection(decay * (decay * spectrum + c))
        return decay * (decay * (spectrum + a / 6) + (b + c) / 3) + d / 6, None

    last, _ = scan(runge_kutta, xp.fft.rfftn(vorticity) * is_kept, length=steps)
    return xp.fft.irfftn(last)


def misfit(log_viscosity: Array, first: Array, last: Array, xp: Any = of, scan: Callable[..., Any] = of.scan) -> Array:
    return xp.mean((solve(first, xp.exp(log_viscosity), xp, scan) - last) ** 2) / xp.mean(first**2)


misfit_and_slope = of.compile(of.value_and_grad(misfit))


def random_vortices(size: int, seed: int) -> Tensor:
    """Noise, filtered to waves that fit about four times into the square."""
    wavenumbers = of.hypot(of.fft.rfftfreq(size, 1 / size), of.fft.fftfreq(size, 1 / size)[:, None])
    noise = of.fft.rfftn(of.random.normal(of.random.key(seed), (size, size)))
    field = of.fft.irfftn(noise * wavenumbers**2 * of.exp(-((wavenumbers / 3.5) ** 2)))
    return 2 * field / of.std(field)


def fit(first: Tensor, last: Tensor, iterations: int) -> float:
    """Descends in the logarithm, which keeps the viscosity positive."""
    log_viscosity = of.asarray(math.log(FIRST_GUESS))
    for iteration in range(iterations):
        loss, slope = misfit_and_slope(log_viscosity, first, last)
        print(f"{iteration:3}  viscosity {math.exp(log_viscosity):.6f}  misfit {float(loss):.2e}", flush=True)
        log_viscosity -= RATE * slope
    return math.exp(log_viscosity)


def draw(fields: dict[str, Tensor], path: Path) -> None:
    """Side by side and on one scale, with clockwise vortices in blue."""
    largest = max(float(of.max(of.abs(field))) for field in fields.values())
    picture = Image.new("RGB", (PANEL * len(fields), PANEL + 24), WHITE)
    for i, (title, field) in enumerate(fields.items()):
        shades = np.asarray(field)[::-1] / largest
        channels = [np.interp(shades, (-1, 0, 1), levels) for levels in zip(BLUE, WHITE, RED, strict=True)]
        panel = Image.fromarray(np.stack(channels, -1).astype(np.uint8)).resize((PANEL - 8, PANEL - 8))
        picture.paste(panel, (i * PANEL + 4, 28))
        ImageDraw.Draw(picture).text((i * PANEL + 4, 6), title, "black", font_size=15)
    picture.save(path)


def report_time(name: str, function: Callable[..., Any], *arguments: Array) -> None:
    times = []
    for _ in range(6):
        start = time.perf_counter()
        slope = float(function(*arguments)[1])
        times.append(time.perf_counter() - start)
    print(
        f"{name:8} slope {slope:.5f} in {1e3 * min(times[1:]):.1f} ms, and {1e3 * times[0]:.0f} ms for the first call"
    )


def compare_speeds(first: Tensor, last: Tensor) -> None:
    arguments = of.asarray(math.log(FIRST_GUESS)), first, last
    report_time("Onefold", misfit_and_slope, *arguments)
    if importlib.util.find_spec("jax") is None:
        print("Install jax to time the same code under jax.jit.")
        return
    import jax

    in_jax = functools.partial(misfit, xp=jax.numpy, scan=jax.lax.scan)
    report_time("jax.jit", jax.jit(jax.value_and_grad(in_jax)), *(jax.numpy.asarray(np.asarray(x)) for x in arguments))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=128, help="points on each side (default: %(default)s)")
    parser.add_argument("--iterations", type=int, default=10, help="of the descent (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="of the first state (default: %(default)s)")
    parser.add_argument("--picture", type=Path, default="vortices.png", help="where to draw (default: %(default)s)")
    arguments = parser.parse_args()
    if not 32 <= arguments.size <= 512 or arguments.size % 2:
        parser.error(f"--size must be even, and from 32 to 512, got {arguments.size}")
    if arguments.iterations < 1:
        parser.error(f"--iterations must be at least 1, got {arguments.iterations}")
    if not 0 <= arguments.seed < 2**63:
        parser.error(f"--seed must be from 0 to 2^63 - 1, got {arguments.seed}")
    if arguments.picture.suffix.lower() != ".png" or not arguments.picture.parent.is_dir():
        parser.error(f"--picture must be a .png file in a folder that exists, got {arguments.picture}")

    first = random_vortices(arguments.size, arguments.seed)
    last = solve(first, VISCOSITY)
    compare_speeds(first, last)
    fitted = fit(first, last, arguments.iterations)
    print(f"The fitted viscosity is {fitted:.6f}, and the true one {VISCOSITY:.6f}.")
    fields = {
        "Start": first,
        f"End, with the first guess of {FIRST_GUESS}": solve(first, FIRST_GUESS),
        f"End, with the fitted {fitted:.5f}": solve(first, fitted),
        "End, as observed": last,
    }
    try:
        draw(fields, arguments.picture)
    except OSError as error:
        parser.error(f"cannot write the picture: {error}")
    print(f"Drew {arguments.picture}")


if __name__ == "__main__":
    main()
