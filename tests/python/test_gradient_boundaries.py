"""A gradient is never cut, nor spoiled by another library's write, without an error."""

import array
import copy
import math
import operator
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special

import onefold as of


def f64(values):
    return of.asarray(values, dtype=of.float64)


def test_a_numpy_or_math_function_does_not_drop_a_term():
    with pytest.raises(RuntimeError, match="stop_gradient"):
        of.grad(lambda x: of.sum(x * np.exp(x)))(of.asarray(np.float32([1, 2])))
    with pytest.raises(RuntimeError, match=r"float: .*item\(\)"):
        of.grad(lambda x: x * math.sin(x))(1.0)


IMPLICIT_READS = {
    "ufunc": np.exp,
    "ufunc of two": lambda x: np.maximum(np.ones(()), x),
    "ufunc with a tensor first": lambda x: np.add(x, 1),
    "reduction": np.sum,
    "function": lambda x: np.where(True, x, 0),
    "function of a list": lambda x: np.stack([x, x]),
    "function that hides errors": lambda x: np.array_equal(x, 1),
    "asarray": np.asarray,
    "list": lambda x: np.array([x, x]),
    "scalar type": np.float64,
    "update of an array": lambda x: operator.iadd(np.zeros(()), x),
    "bfloat16": lambda x: np.asarray(of.astype(x, of.bfloat16)),
    "scipy": scipy.special.erf,
    "buffer": memoryview,
    "dlpack": np.from_dlpack,
    "dlpack copy": lambda x: np.from_dlpack(x, copy=True),
    "float": float,
    "complex": complex,
    "math": math.exp,
    "array module": lambda x: array.array("d", [x]),
    "pickle": pickle.dumps,
}
TRANSFORMS = {
    "grad": lambda fn, x: of.grad(fn)(x),
    "vjp": of.vjp,
    "jvp": lambda fn, x: of.jvp(fn, (x,), (x,)),
    "jacobian": lambda fn, x: of.jacobian(fn)(x),
    "outer grad": lambda fn, x: of.grad(lambda a: of.grad(lambda b: b * fn(a))(1.0))(x),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("read", IMPLICIT_READS.values(), ids=IMPLICIT_READS)
def test_an_implicit_read_needs_stop_gradient(read, transform):
    def reading(through):
        return lambda x: (read(through(2 * x)), x)[1]

    with pytest.raises(RuntimeError, match="stop_gradient"):
        transform(reading(lambda x: x), f64(0.5))
    transform(reading(of.stop_gradient), f64(0.5))


def test_explicit_reads_and_what_has_no_gradient_still_work():
    def fn(x):
        assert (x.item(), x.tolist(), bool(x), int(x), round(x)) == (2.25, 2.25, True, 2, 2)
        assert (f"{x:.2f}", str(x)) == ("2.25", "Tensor(2.25, dtype=float64)")
        assert np.asarray(x > 1) and np.shape(x) == () and np.exp(of.zeros(())) == 1
        return x * x

    value, gradient = of.value_and_grad(fn)(f64(2.25))
    assert (float(value), np.asarray(gradient)) == (2.25**2, 4.5)


@pytest.mark.parametrize(
    "double",
    [
        lambda x: 2 * copy.copy(x),
        lambda x: 2 * copy.deepcopy({"x": x})["x"],
        lambda x: of.asarray([x, [x][0], 1.0]),
        lambda x: 2 * of.from_dlpack(x),
        lambda x: of.full((2,), x),
        lambda x: of.index_add(f64([0]), 0, of.asarray([0]), f64([2]), alpha=x),
        lambda x: np.ones(2) * x,
        lambda x: np.float32(2) * x,
        lambda x: np.multiply(np.ones(2), x),
    ],
)
def test_what_can_keep_the_gradient_does(double):
    assert of.grad(lambda x: of.sum(double(x)))(f64(3)).item() == 2


@pytest.mark.parametrize("work", [of.exp, of.compile(of.exp), np.asarray, float])
def test_another_thread_cannot_cut_a_gradient(work):
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(RuntimeError, match="stop_gradient"):
            of.grad(lambda x: x * pool.submit(work, x).result())(f64(0))
        stopped = lambda x: x * pool.submit(lambda: work(of.stop_gradient(x))).result()
        assert of.grad(stopped)(f64(1)).item() == pytest.approx(float(work(f64(1))))
        assert of.grad(lambda x: x * len(pool.submit(str, x).result()))(f64(1)).item() == len(str(f64(1)))


LAYOUTS = {
    "dense": lambda a: a,
    "transposed": lambda a: a.T,
    "reversed with gaps": lambda a: a[::-2, ::-3],
    "column": lambda a: a[:, 3],
    "stretched": lambda a: np.broadcast_to(a[:, :1], (5, 4)),
}


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "float64"])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_write_to_an_array_is_noticed_in_exactly_the_elements_that_were_used(layout, dtype):
    memory = np.ones((5, 7), dtype)
    used = layout(np.arange(35).reshape(5, 7))
    _, pullback = of.vjp(lambda x: of.sum(x * layout(memory)), f64(1))
    for place in range(35):
        memory.flat[place] = 0
        if place in used:
            with pytest.raises(RuntimeError, match="multiply: .*written to.*copy"):
                pullback(1.0)
        else:
            assert pullback(1.0)[0].item() == used.size
        memory.flat[place] = 1


def test_a_buffer_may_be_filled_again_unless_the_gradient_reads_it():
    def summed(combine):
        def fn(x):
            buffer, total = np.empty(64), 0
            for value in (1, -1, 2):
                buffer[:] = value
                total = total + of.mean(combine(x, buffer))
            return total

        return of.grad(fn)(f64(1)).item()

    assert summed(of.add) == 3
    assert summed(lambda x, buffer: x * buffer.copy()) == 2
    with pytest.raises(RuntimeError, match="written to"):
        summed(of.multiply)


@pytest.mark.parametrize("lent_before", [False, True])
@pytest.mark.parametrize("given_back", [False, True])
@pytest.mark.parametrize("lend", [np.asarray, np.from_dlpack])
def test_a_write_to_lent_memory_is_noticed(lend, given_back, lent_before):
    weight = f64([1, 2]) + 0
    lent = lend(weight) if lent_before else None
    _, pullback = of.vjp(lambda x: of.sum(x * weight), f64(1))
    lent = lent if lent_before else lend(weight)
    assert lend(weight).sum() == pullback(1.0)[0].item() == 3
    lent[0] = 5
    _, later = of.vjp(lambda x: of.sum(x * weight), f64(1))
    if given_back:
        del lent
    with pytest.raises(RuntimeError, match="written to"):
        pullback(1.0)
    assert later(1.0)[0].item() == 7
