"""The values, layouts and errors of every operator, driven by its record."""

import ctypes
import functools
import mmap

import numpy as np
import pytest
from checking import COMPLEXES, DTYPES, assert_exact
from records import NOT_OPERATORS, RECORDS, factorization, solvers
from sampling import DEFINED, WITH_LAYOUTS, WITH_OUT, assert_refused, noting, run, samples, samples_for_out, some_dtypes

import onefold as of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on empty and special input


def test_every_public_operator_has_a_record():
    def functions(module):
        names = (name for name in dir(module) if not name.startswith("_"))
        return {name for name in names if callable(item := getattr(module, name)) and not isinstance(item, type)}

    submodules = {name: item for name in ("fft", "linalg", "optim", "random") if (item := getattr(of, name, None))}
    within = {
        f"{prefix}.{name}"
        for prefix, module in submodules.items()
        for name in functions(module)
        if getattr(module, name) is not getattr(of, name, None)
    }
    assert functions(of) | within == set(RECORDS) | NOT_OPERATORS


# These are slow, and their work is LAPACK's on every path.
ON_ONE_PATH = {
    record.name: pytest.param(record.name, marks=pytest.mark.one_cpu_path)
    for record in factorization.RECORDS + solvers.RECORDS
}


@pytest.mark.parametrize("name", [ON_ONE_PATH.get(name, name) for name in DEFINED])
def test_values(name, cpu_path):
    record = RECORDS[name]
    compiled = record.variants[-1]
    for dtype in record.dtypes:
        for number, (call, arrays, want) in enumerate(samples(name, dtype)):
            with noting(dtype, call):
                record.check(run(record.function, call, arrays, dtype), want, dtype)
                if dtype == "float32" or number == (DTYPES + COMPLEXES).index(dtype) % len(record.calls):
                    record.check(run(compiled, call, arrays, dtype), want, dtype)


@pytest.mark.parametrize("name", sorted(RECORDS.keys() - DEFINED))
def test_shape_and_dtype_where_values_are_unspecified(name):
    record = RECORDS[name]
    for dtype in record.dtypes:
        for call in record.calls:
            arrays = call.draw(np.random.default_rng(0), dtype)
            for function in record.variants:
                result = run(function, call, arrays, dtype)
                assert (result.dtype.name, result.shape) == (dtype, arrays[0].shape if arrays else call.args[0])


def placed(x, memory):
    memory[...] = x
    return memory


def stepped(x):
    return placed(x, np.ones([2 * size + 1 for size in x.shape], x.dtype)[(slice(1, None, 2),) * x.ndim + (...,)])


def backwards(x):
    return placed(x, np.empty_like(x)[(slice(None, None, -1),) * x.ndim + (...,)])


def column_major(x):
    return x.copy(order="F")


def repeated(axis):
    return lambda x: np.broadcast_to(x.take([0], axis), x.shape) if x.ndim and x.size else x


def before_a_guard_page(x):
    """Touching a byte past the end of the result is a segmentation fault."""
    size = (x.nbytes // mmap.PAGESIZE + 1) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0) == 0
    return placed(x, memory[size - x.nbytes : size].view(x.dtype).reshape(x.shape))


LAYOUTS = [stepped, backwards, column_major, repeated(0), repeated(-1), before_a_guard_page]


@functools.cache
def laid_out_samples(name):
    record, found = RECORDS[name], []
    for dtype in some_dtypes(record):
        for call, arrays, _ in samples(name, dtype):
            for first in range(len(LAYOUTS) if max((x.size for x in arrays), default=0) > 7 else 0):
                # Neighbouring operands are alike in float32, and differ in the other dtype.
                step = dtype != "float32"
                views = [LAYOUTS[(first + step * i) % len(LAYOUTS)](x) for i, x in enumerate(arrays)]
                found.append((dtype, call, views, record.expected(call, views, dtype)))
    return found


@pytest.mark.one_cpu_path
@pytest.mark.parametrize("name", WITH_LAYOUTS)
def test_input_layouts(name, cpu_path):
    record = RECORDS[name]
    assert laid_out_samples(name)
    for dtype, call, views, want in laid_out_samples(name):
        with noting(dtype, call, "with byte strides", [x.strides for x in views]):
            record.check(run(record.function, call, views, dtype), want, dtype)


@pytest.mark.one_cpu_path
@pytest.mark.parametrize("name", WITH_OUT)
def test_out_is_written_and_nothing_around_it(name, cpu_path):
    record = RECORDS[name]
    for dtype, call, arrays, want in samples_for_out(name):
        blank = np.ones(want.shape, record.result(dtype))
        for layout in (stepped, backwards, column_major, before_a_guard_page):
            with noting(dtype, call, layout.__name__):
                memory = layout(blank)
                out = of.asarray(memory)
                assert run(functools.partial(record.function, out=out), call, arrays, dtype) is out
                record.check(memory, want, dtype)
                if layout is stepped:
                    memory[...] = 1
                    assert (memory.base == 1).all()


@pytest.mark.one_cpu_path
@pytest.mark.parametrize("name", [name for name in WITH_OUT if RECORDS[name].calls[0].operands])
def test_out_may_overlap_an_input(name, cpu_path):
    record = RECORDS[name]
    for dtype, call, arrays, want in samples_for_out(name):
        blank = np.empty(want.shape, record.result(dtype))
        for i, x in enumerate(arrays if want.size > 1 else []):
            for shift, order in [(0, "C"), (8, "C"), (-8, "C"), (0, "F")][: 3 + (want.ndim > 1)]:
                with noting(dtype, call, f"with out {shift} bytes after operand {i}, in order {order}"):
                    memory = np.zeros(max(x.nbytes, blank.nbytes) + 16, np.uint8)
                    shared = placed(x, np.ndarray(x.shape, x.dtype, memory, 8))
                    out = np.ndarray(blank.shape, blank.dtype, memory, 8 + shift, order=order)
                    function = functools.partial(record.function, out=of.asarray(out))
                    run(function, call, [*arrays[:i], shared, *arrays[i + 1 :]], dtype)
                    record.check(out, want, dtype)


@pytest.mark.parametrize("name", WITH_OUT)
def test_a_wrong_out_is_refused_and_left_alone(name):
    record = RECORDS[name]
    dtype = some_dtypes(record)[0]
    call, arrays, want = max(samples(name, dtype), key=lambda sample: sample[2].size)
    memory = np.ones((*want.shape, 2), record.result(dtype))
    overlapping = np.lib.stride_tricks.as_strided(memory, want.shape, (0,) * want.ndim)
    for out, words in [(memory, [str(list(want.shape)), str(list(memory.shape))]), (overlapping, ["overlap"])]:
        function = functools.partial(record.function, out=of.asarray(out))
        assert_refused(name, ValueError, words, functools.partial(run, function, call, arrays, dtype))
    assert_exact(memory, np.ones(memory.shape), record.result(dtype))


@pytest.mark.one_cpu_path
@pytest.mark.parametrize("name", [name for name, record in RECORDS.items() if record.bad])
def test_bad_input(name, cpu_path):
    record = RECORDS[name]
    for bad in record.bad:
        arrays = bad.call.draw(np.random.default_rng(0), "float32")
        for function in record.variants:
            with noting(bad.call, function):
                work = functools.partial(run, function, bad.call, arrays, "float32")
                assert_refused(name, bad.error, bad.words, work)


@pytest.mark.parametrize("name", RECORDS)
def test_other_dtypes_and_types_are_refused(name):
    record = RECORDS[name]
    call = record.calls[0]
    for dtype in sorted(set(DTYPES) - set(record.dtypes)):
        arrays = call.draw(np.random.default_rng(0), dtype)
        assert_refused(name, of.DTypeError, [dtype], functools.partial(run, record.function, call, arrays, dtype))

    with_text = lambda first, *args, **kwargs: record.function("string", *args, **kwargs)
    arrays = call.draw(np.random.default_rng(0), record.dtypes[-1])
    assert_refused(name, TypeError, ["str"], lambda: run(with_text, call, arrays, record.dtypes[-1]))


@pytest.mark.parametrize("name", [name for name, record in RECORDS.items() if "complex64" not in record.dtypes])
def test_no_imaginary_part_is_dropped(name):
    """An operator whose record does not speak of complex numbers refuses them, or else is right on them."""
    record = RECORDS[name]
    for call in record.calls:
        if not any(operand.dtype is None and np.prod(operand.shape) for operand in call.operands):
            continue
        arrays = call.draw(np.random.default_rng(0), "complex64")
        work = functools.partial(run, record.function, call, arrays, "complex64")
        with noting(call):
            try:
                result = np.asarray(work())
            except of.DTypeError:
                assert_refused(name, of.DTypeError, ["complex"], work)
                continue
            if record.reference:
                np.testing.assert_allclose(result, record.expected(call, arrays, "complex64"), 1e-3, 1e-3)
