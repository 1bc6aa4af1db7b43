"""Each way in which the CPU sorts and selects, against NumPy's stable sort, bit for bit."""

import subprocess
import sys

import numpy as np
import pytest
from checking import DTYPES
from orderings import bits, exact, fetched_bits, generator, random_elements, random_view
from records.ordering import argsort

import onefold as of

# Lengths on each side of the network's units, one long row, and rows whose other axes do not merge.
SHAPES = [(1,), (37, 3), (16, 16), (19, 17), (5, 3, 70), (18, 517), (2, 1100), (300,), (40_000,)]


def assert_sorts(x, tensor, axis, descending, ks):
    order = argsort(exact(x), axis, descending)
    want = bits(np.take_along_axis(x, order, axis))
    note = (x.shape, x.strides, axis, descending)
    assert np.array_equal(of.argsort(tensor, axis, descending=descending), order), note
    assert np.array_equal(fetched_bits(of.sort(tensor, axis, descending=descending)), want), note
    for k in ks:
        values, indices = of.topk(tensor, k, axis, descending)
        assert np.array_equal(indices, np.take(order, range(k), axis)), (*note, k)
        assert np.array_equal(fetched_bits(values), np.take(want, range(k), axis)), (*note, k)


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_views(dtype, cpu_path):
    rng = generator(dtype, cpu_path)
    for shape in SHAPES * 2:
        order = rng.permutation(len(shape)).tolist()
        x, tensor = random_view(rng, tuple(shape[axis] for axis in order), dtype)
        ks = [min(int(rng.integers(1, 20)), shape[-1]), int(shape[-1] ** rng.random())]
        assert_sorts(x, tensor, order.index(len(shape) - 1), bool(rng.integers(2)), ks)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32", "int64", "float64"])
@pytest.mark.parametrize("count", [2, 3])
def test_threads_share_rows_and_one_long_row(dtype, count, set_threads):
    set_threads(count)
    rng = generator(dtype, count)
    for shape in [(70, 300), (4, 40_000), (140_000,), (540_000 if dtype.endswith("16") else 70_000,)]:
        x = random_elements(rng, shape, dtype)
        assert_sorts(x, of.asarray(x), len(shape) - 1, bool(rng.integers(2)), [9])


@pytest.mark.parametrize("dtype", ["int32", "float64"])
@pytest.mark.parametrize("count", [1, 2])
def test_orders_that_slow_a_plain_quicksort_or_a_threshold(dtype, count, set_threads):
    set_threads(count)
    line = np.arange(140_000)
    for x in (line, line[::-1], np.minimum(line, line[::-1]), line % 64, line % 2, line * 0, line == 99_999):
        x = (x * 1.1).astype(dtype)
        assert_sorts(x, of.asarray(x), 0, False, [1, 40, 3000])


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_every_short_length(dtype, cpu_path):
    rng = generator(dtype)
    for length in [*range(1, 35), *range(47, 300, 16), 512, 1025, 2050, 4096]:
        x = random_elements(rng, (9, length), dtype)
        assert_sorts(x, of.asarray(x), 1, False, [min(length, 16), (length + 1) // 2])
        assert_sorts(x[0], of.asarray(x[0]), 0, True, [1])


@pytest.mark.parametrize("shape", [(), (0,), (0, 5), (5, 0)])
def test_nothing_to_sort(shape):
    x = of.full(shape, 2.5)
    assert of.sort(x).tolist() == x.tolist()
    assert of.argsort(x).tolist() == np.zeros(shape, int).tolist()


def test_sorting_in_place_and_among_other_work():
    x = generator().standard_normal((20, 90), np.float32)
    tensor = of.asarray(x.copy())
    both = of.compile(lambda a: (of.sort(a * 2, 0) + 1, of.topk(-a.T, 3).values))(tensor)
    assert np.array_equal(both[0], np.sort(x * 2, 0) + 1)
    assert np.array_equal(both[1], -np.sort(x.T)[:, :3])
    of.sort(tensor[:, ::-1], out=tensor)
    assert np.array_equal(tensor, np.sort(x))


def test_values_are_sorted_without_positions_and_topk_selects():
    x = of.ones((4, 5000))
    assert [kernel.schedule for kernel in of.explain(of.sort, x).kernels] == ["sort"]
    assert [kernel.schedule for kernel in of.explain(lambda a: of.topk(a, 5), x).kernels] == [
        "leading_positions",
        "map",
    ]


@pytest.mark.parametrize("dtype", ["int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_close_integers_are_counted_anywhere_in_their_range(dtype, set_threads):
    set_threads(2)
    rng, (least, most) = generator(dtype), (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for width, length in [(1, 200), (2, 40_000), (300, 1000), (9000, 90_000)]:
        for low in (least, (least + most - width) // 2 + 1, most - width + 1):
            x = rng.integers(low, low + width, length, dtype)
            assert_sorts(x, of.asarray(x), 0, bool(rng.integers(2)), [])
        x[-1] = least
        assert_sorts(x, of.asarray(x), 0, False, [])


def test_a_long_row_needs_little_memory_beyond_its_result():
    script = """
import re, numpy as np, onefold as of
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
x = of.asarray(np.random.default_rng(0).random(2_000_000))
calls = [(lambda a: of.topk(a, 50), 0), (of.sort, 8), (of.argsort, 8)]
results = [call(x[:100_000]) for call, _ in calls]
for call, result_bytes in calls:
    start = peak()
    results.append(call(x))
    assert peak() - start < (result_bytes + 2) * x.size, (call, peak() - start)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
