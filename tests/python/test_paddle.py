"""Runs tests/paddle in processes of their own: importing Paddle sets OMP_NUM_THREADS and takes over signals."""

import sys
from pathlib import Path

import pytest
from commands import run

pytestmark = pytest.mark.peers


def test_against_real_paddle():
    run(
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        Path(__file__).parents[1] / "paddle",
        timeout=600,
    )


@pytest.mark.parametrize("order", ["onefold, paddle", pytest.param("paddle, onefold", marks=pytest.mark.full)])
def test_the_libraries_that_both_bring_do_not_clash(order):
    source = f"""
import {order}, onefold.paddle, numpy
onefold.set_num_threads(2)
a = numpy.random.default_rng(0).normal(size=(200, 200)) + 50 * numpy.eye(200)
for path in onefold.cpu_paths():
    onefold.set_cpu_path(path)
    for dtype in ("float32", "float64"):
        x = paddle.to_tensor(a, dtype)
        for inverse in (paddle.linalg.inv, onefold.paddle.function(onefold.linalg.inv)):
            for product in (paddle.matmul, onefold.paddle.function(onefold.matmul)):
                numpy.testing.assert_allclose(product(x, inverse(x)).numpy(), numpy.eye(200), atol=1e-4)
"""
    run(sys.executable, "-c", source, timeout=600)
