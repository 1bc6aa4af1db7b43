"""The values, layouts and errors of every operator on a GPU back end, driven by its record.

PoCL takes about a quarter of a second to compile each new kernel. So an operator gets all its calls in one dtype, and
one call in each of the others, and the layouts take turns.
"""

import contextlib
import functools
import math

import numpy as np
import pytest
from checking import GPU, fetched
from records import RECORDS
from sampling import DEFINED, WITH_LAYOUTS, WITH_OUT, assert_refused, in_turn, noting, samples, sizeable, some_dtypes

import onefold as of

pytestmark = [pytest.mark.opencl, pytest.mark.full, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

# Formulas over operators that get every check here. Each of these gets one call.
FORMULAS = ["cdist", "erfinv", "grid_sample", "lerp", "masked_scatter", "sigmoid_focal_loss"]


def but_formulas(names):
    return [name for name in names if name not in FORMULAS]


def uploaded(x):
    return of.asarray(x, device=GPU)


def run(function, call, operands, dtype):
    """Only a call without operands is told the device. Any other must follow them."""
    with contextlib.nullcontext() if operands else of.default_device(GPU):
        return call.apply(function, operands, getattr(of, dtype))


def check(name, function, call, operands, want, dtype):
    with noting(dtype, call, "with strides", [x.strides for x in operands]):
        RECORDS[name].check(fetched(run(function, call, operands, dtype), GPU), want, dtype)


@pytest.mark.parametrize("name", but_formulas(DEFINED))
def test_values(name):
    record = RECORDS[name]
    variants = record.variants
    for turn, dtype in enumerate(record.dtypes):
        chosen = [in_turn(sizeable(samples(name, dtype)), name, turn)]
        for call, arrays, want in samples(name, dtype) if dtype == some_dtypes(record)[0] else chosen:
            for function in variants:
                check(name, function, call, [uploaded(x) for x in arrays], want, dtype)


@pytest.mark.parametrize("name", FORMULAS)
def test_one_call_of_a_formula(name):
    call, arrays, want = sizeable(samples(name, "float32"))[0]
    check(name, RECORDS[name].function, call, [uploaded(x) for x in arrays], want, "float32")


@pytest.mark.parametrize("name", sorted(RECORDS.keys() - DEFINED))
def test_shape_and_device_where_values_are_unspecified(name):
    record = RECORDS[name]
    for call in record.calls:
        operands = [uploaded(x) for x in call.draw(np.random.default_rng(0), "float32")]
        for function in record.variants:
            result = run(function, call, operands, "float32")
            assert (result.device, result.shape) == (GPU, operands[0].shape if operands else call.args[0])


# For a shape, each layout gives that of a larger memory, and the view of it. A view works on arrays and on tensors.


def stepped(shape):
    return [2 * size + 1 for size in shape], lambda memory: memory[(slice(1, None, 2),) * len(shape) + (...,)]


def backwards(shape):
    return shape, lambda memory: memory[(slice(None, None, -1),) * len(shape) + (...,)]


def column_major(shape):
    order = tuple(reversed(range(len(shape))))
    return shape[::-1], lambda memory: memory.__array_namespace__().permute_dims(memory, order)


def shifted(shape, by=1):
    """Contiguous, but not aligned for a vector."""
    size = math.prod(shape)
    return size + 16, lambda memory: memory.__array_namespace__().reshape(memory[by : by + size], shape)


def laid_out(x, layout):
    """The memory on the device, and the view of it that holds x."""
    shape, view = layout(x.shape)
    memory = np.ones(shape, x.dtype)
    view(memory)[...] = x
    on_device = uploaded(memory)
    tensor = view(on_device)
    pairs = zip(x.shape, tensor.strides, view(memory).strides, strict=True)
    assert all(ours * x.itemsize == theirs for size, ours, theirs in pairs if size > 1 and x.size)
    return on_device, tensor


LAYOUTS = [stepped, backwards, column_major, shifted]


@pytest.mark.parametrize("name", but_formulas(WITH_LAYOUTS))
def test_strided_inputs(name):
    record = RECORDS[name]
    for turn, dtype in enumerate(some_dtypes(record)):
        call, arrays, want = in_turn(sizeable(samples(name, dtype))[-4:], name, turn)
        views = [laid_out(x, in_turn(LAYOUTS, name[::-1], 2 * turn + i))[1] for i, x in enumerate(arrays)]
        check(name, record.function, call, views, want, dtype)


@pytest.mark.parametrize("name", but_formulas(WITH_LAYOUTS))
def test_inputs_that_repeat_their_elements(name):
    record, dtype = RECORDS[name], some_dtypes(RECORDS[name])[0]
    call, arrays, _ = max(sizeable(samples(name, dtype)), key=lambda sample: sample[1][0].ndim if sample[1] else 0)
    firsts = [x.take([0], in_turn((0, -1), name, i)) if x.ndim and x.size else x for i, x in enumerate(arrays)]
    pairs = list(zip(firsts, (x.shape for x in arrays), strict=True))
    want = record.expected(call, [np.broadcast_to(first, shape) for first, shape in pairs], dtype)
    check(name, record.function, call, [of.broadcast_to(uploaded(first), shape) for first, shape in pairs], want, dtype)


@pytest.mark.parametrize("name", but_formulas(WITH_OUT))
def test_out_is_written_and_nothing_around_it(name):
    record, dtype = RECORDS[name], some_dtypes(RECORDS[name])[0]
    call, arrays, want = in_turn(sizeable(samples(name, dtype), by_result=True), name)
    layout = in_turn([stepped, *LAYOUTS], name[::-1])
    memory, out = laid_out(np.ones(want.shape, record.result(dtype)), layout)
    assert run(functools.partial(record.function, out=out), call, [uploaded(x) for x in arrays], dtype) is out
    written = fetched(memory, GPU)
    view = layout(want.shape)[1](written)
    record.check(view, want, dtype)
    view[...] = 1
    assert (written == 1).all()


def dtype_in_place(name):
    """One that an operand and the result can both have, if there is any."""
    record = RECORDS[name]
    return next((dtype for dtype in (*some_dtypes(record), *record.dtypes) if record.result(dtype) == dtype), None)


@pytest.mark.parametrize(
    "name", [name for name in but_formulas(WITH_OUT) if name in WITH_LAYOUTS and dtype_in_place(name)]
)
def test_out_may_overlap_an_input(name):
    record, dtype = RECORDS[name], dtype_in_place(name)
    call, arrays, want = in_turn(
        [sample for sample in sizeable(samples(name, dtype), by_result=True) if sample[1]], name
    )
    shared = next(i for i, x in enumerate(arrays) if x.dtype == dtype)
    for shift in (0, 8):
        memory = np.ones(max(want.size, arrays[shared].size) + 8, dtype)
        memory[: arrays[shared].size] = arrays[shared].reshape(-1)
        operands, memory = [uploaded(x) for x in arrays], uploaded(memory)
        operands[shared] = shifted(arrays[shared].shape, 0)[1](memory)
        function = functools.partial(record.function, out=shifted(want.shape, shift)[1](memory))
        check(name, function, call, operands, want, dtype)


@pytest.mark.parametrize("name", [name for name, record in RECORDS.items() if record.bad])
def test_bad_input(name):
    record = RECORDS[name]

    def work(function, call, operands):
        run(function, call, operands, "float32")
        of.synchronize(GPU)

    for bad in record.bad:
        operands = [uploaded(x) for x in bad.call.draw(np.random.default_rng(0), "float32")]
        for function in record.variants:
            with noting(bad.call, function):
                assert_refused(name, bad.error, bad.words, functools.partial(work, function, bad.call, operands))


@pytest.mark.parametrize("name", [name for name in DEFINED if len(RECORDS[name].calls[0].operands) > 1])
def test_operands_on_two_devices_are_refused(name):
    record, dtype = RECORDS[name], some_dtypes(RECORDS[name])[0]
    call, arrays, _ = samples(name, dtype)[0]
    for on_cpu in range(len(arrays)):
        operands = [of.asarray(x) if i == on_cpu else uploaded(x) for i, x in enumerate(arrays)]
        work = functools.partial(run, record.function, call, operands, dtype)
        assert_refused(name, ValueError, ["cpu", GPU, "to_device"], work)
