"""Each rule adds steps on `x` to a draft and returns the last one's name, or raises if they do not suit `x`."""

import math

from checking import COMPLEXES, FLOATS, INTEGERS

from . import along_axes, elementwise, movement
from .bounded import INEXACT
from .drafting import ANY_DTYPE
from .program import Step
from .promotion import require

# On both sides of each vector width, of unrolled loops and of the interpreter's tile.
SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 127, 130, 255, 257)
NUMBERS = (0, 1, 1, 2, 2, 3, 7, -1, -3)
FRACTIONS = (0.0, 0.5, 1.0, 2.0, -1.5, 0.1)


def some_axis(draft, x):
    require(draft[x].ndim)
    return draft.rng.choice([-1, draft.rng.randrange(-draft[x].ndim, draft[x].ndim)])


def some_axes(draft, x):
    return tuple(axis for axis in range(draft[x].ndim) if draft.chance(0.4))


def number_for(draft, x):
    return draft.rng.choice(FRACTIONS if draft.chance(0.6 if draft[x].dtype in INEXACT else 0.05) else NUMBERS)


def resized(shape, axis, size):
    shape = list(shape)
    shape[axis] = size
    return shape


def operands(draft, x):
    pair = [x, number_for(draft, x) if draft.chance(0.2) else draft.partner(x)]
    return pair[::-1] if draft.chance(0.3) else pair


def unary(draft, x):
    of_complex = ["real", "imag", "conj", "abs", "exp", "square", "negative", "isnan"]
    return draft.add(draft.rng.choice(of_complex if draft[x].dtype in COMPLEXES else list(elementwise.UNARY)), x)


def function(draft, x):
    name = draft.rng.choice(list(elementwise.MATH))
    if name in ("log", "sqrt", "rsqrt", "log1p") and draft.chance(0.8):
        x = draft.add("add", draft.add("abs", x), 1)
    return draft.add(name, x)


def arithmetic(draft, x):
    return draft.add(draft.rng.choice([*elementwise.ARITHMETIC, "add", "multiply"]), *operands(draft, x))


def binary(draft, x):
    name = draft.rng.choice([*elementwise.BINARY, "divide", "divide"])
    if name.startswith("bitwise") and draft[x].dtype in FLOATS:
        x = draft.add("astype", x, dtype=draft.rng.choice(INTEGERS))
    a, b = operands(draft, x)
    if name in ("floor_divide", "remainder") and draft[x].dtype in INTEGERS and isinstance(b, str):
        b = draft.add("bitwise_or", b, 1)
    if name == "pow" and isinstance(a, str) and draft[a].dtype in FLOATS:
        a = draft.add("add", draft.add("abs", a), 0.5)
    return draft.add(name, a, b)


def choice(draft, x):
    if draft.chance(0.15):
        return draft.add("clip", x, *sorted([number_for(draft, x), number_for(draft, x)]))
    condition = draft.add(draft.rng.choice(list(elementwise.COMPARES)), *operands(draft, x))
    return draft.add("where", condition, *operands(draft, x)) if draft.chance(0.7) else condition


def cast(draft, x):
    return draft.add("astype", x, dtype=draft.rng.choice(ANY_DTYPE))


def made(draft, x):
    shape, dtype = draft[x].shape, draft[x].dtype
    if draft.chance(0.4):
        other = draft.add("full", shape, draft.rng.choice(NUMBERS), dtype=dtype)
    else:
        shape = shape if draft.chance(0.5) else [size if draft.chance(0.5) else 1 for size in shape]
        counting = dtype if dtype in ("int32", "float32", "float64") else "int64"
        other = draft.add("reshape", draft.add("arange", math.prod(shape), dtype=counting), tuple(shape))
    return draft.add(draft.rng.choice(list(elementwise.ARITHMETIC)), x, other)


def sliced(draft, x):
    rng, index = draft.rng, []
    for size in draft[x].shape:
        if draft.chance(0.05):
            index.append(None)
        if size and draft.chance(0.08):
            index.append(rng.randrange(-size, size))
        else:
            length = rng.choice([size, max(size - 1, 0), (size + 1) // 2, rng.randint(min(size, 1), size)])
            index.append(draft.slice_of(size, length) if draft.chance(0.6) else slice(None))
    return draft.add("getitem", x, tuple(index) or (...,))


def permuted(draft, x):
    if draft.chance(0.2):
        return draft.add("flip", x, some_axes(draft, x))
    return draft.add("permute_dims", x, tuple(draft.rng.sample(range(draft[x].ndim), draft[x].ndim)))


def reshaped(draft, x):
    rng, shape = draft.rng, list(draft[x].shape) or [1]
    for _ in range(rng.randint(1, 3)):
        axis = rng.randrange(len(shape))
        size = math.prod(shape[axis : axis + (span := rng.choice([1, 2, 2, 3]))])
        factor = rng.choice([d for d in range(1, 34) if size % d == 0])
        shape[axis : axis + span] = [size] if draft.chance(0.4) else rng.sample([factor, size // factor], 2)
    return draft.add("reshape", x, tuple(shape))


def stretched(draft, x):
    shape = (1,) * draft.chance(0.5) + draft[x].shape
    return draft.add("broadcast_to", x, tuple(draft.rng.choice(SIZES[:16]) if n == 1 else n for n in shape))


def with_own_view(draft, x):
    """Reads one memory in two ways, which matters most if the result goes there too."""
    shape = draft[x].shape
    if draft.chance(0.5):
        lengths = [max(size - draft.rng.choice([0, 1, 1, size // 2]), 0) for size in shape]
        a, b = (draft.add("getitem", x, tuple(map(draft.slice_of, shape, lengths)) or (...,)) for _ in range(2))
    else:
        a, b = x, draft.add("reshape", permuted(draft, x), shape)
    return draft.add(draft.rng.choice(list(elementwise.ARITHMETIC)), a, b)


def reduction(draft, x):
    rng = draft.rng
    name = rng.choice([*along_axes.REDUCTIONS, *["sum"] * 6, "max", "mean"])
    axis = rng.choice([None, some_axes(draft, x), *[some_axis(draft, x) for _ in range(3 if draft[x].ndim else 0)]])
    keepdims = draft.chance(0.6)
    result = draft.add(name, x, axis=axis, keepdims=keepdims)
    if keepdims and draft.chance(0.6):
        return draft.add(rng.choice(list(elementwise.ARITHMETIC)), x, result)
    return result


def along_an_axis(draft, x):
    name = draft.rng.choice(
        ["cumulative_sum"] * 3 + ["softmax"] * 2 + ["cumulative_prod", "log_softmax", "sort", "argsort"]
    )
    options = {"descending": draft.chance(0.5)} if "sort" in name else {}
    return draft.add(name, x, axis=some_axis(draft, x), **options)


def joined(draft, x):
    rng, shape, dtype = draft.rng, draft[x].shape, draft[x].dtype if draft.chance(0.8) else None
    count = rng.choice([1, 1, 1, 2, 2, 3, 17 if draft[x].size < 50 else 1])
    if draft.chance(0.3):
        parts = [x, *(draft.partner(x, shape, dtype) for _ in range(count))]
        return draft.add("stack", parts, axis=rng.randint(-1, len(shape)))
    axis = some_axis(draft, x)
    sizes = [rng.choice([shape[axis], shape[axis], 0, 1, 2, 5]) for _ in range(count)]
    parts = [x, *(draft.partner(x, resized(shape, axis, size), dtype) for size in sizes)]
    return draft.add("concat", rng.sample(parts, len(parts)), axis=axis)


def copied(draft, x):
    rng, axis = draft.rng, some_axis(draft, x)
    name = rng.choice([*movement.COPIES, "pad", "pad", "pad"])
    if name == "pad":
        widths = tuple(rng.choice([0, 0, 1, 1, 2, 5, -1]) for _ in range(2 * rng.randint(1, min(draft[x].ndim, 3))))
        return draft.add("pad", x, widths, mode=rng.choice([*movement.PADDING, "constant"]))
    if name in ("roll", "repeat"):
        return draft.add(name, x, rng.randint(-5, 5) if name == "roll" else rng.randint(1, 3), axis=axis)
    if name == "tile":
        return draft.add(name, x, tuple(rng.choice([1, 1, 2, 3]) for _ in range(rng.randint(1, 2))))
    return draft.add(name, x) if name == "copy" else draft.add(name, x, k=rng.randint(-2, 2))


def indexed(draft, x):
    rng, shape, axis = draft.rng, draft[x].shape, some_axis(draft, x)
    size, count = shape[axis], rng.choice([shape[axis], shape[axis], rng.choice(SIZES), 0 if draft.chance(0.2) else 2])
    require(size)
    name = rng.choice(["take", "take", "take_along_axis", "scatter", "scatter_add", "index_add"])
    if name.startswith("scatter") and draft.chance(0.2):
        shape = [rng.randint(min(n, 1), n) for n in shape]  # part of the other axes
    index_shape = [count] if name in ("take", "index_add") else resized(shape, axis, count)
    if draft.chance(0.2):  # computed in the same kernel
        index = draft.add("remainder", draft.partner(x, index_shape, "int64"), size)
    else:
        index = draft.input(
            rng.choice(["int64", "int64", "int32", "uint8" if size < 256 else "int64"]), index_shape, size
        )
    if name.startswith("take"):
        return draft.add(name, x, index, axis=axis)
    return draft.add(name, x, axis, index, draft.partner(x, resized(shape, axis, count), draft[x].dtype))


def updated_copy(draft, x):
    shape = draft[x].shape
    lengths = [draft.rng.randint(min(size, 1), size) for size in shape]
    values = draft.partner(x, lengths, draft[x].dtype)
    target = draft.add("copy", x)  # which no gradient needs yet
    draft.append(Step(target, "setitem", (values,), into=tuple(map(draft.slice_of, shape, lengths))), draft[values])
    return target


def assignment(draft, x):
    if not draft.evaluation.differentiates:
        return draft.add("setitem", x)
    return updated_copy(draft, x)


def product(draft, x):
    rng, shape, dtype = draft.rng, draft[x].shape, draft[x].dtype
    require(shape)
    is_large = draft[x].size > 4000
    width = rng.choice([shape[-1], shape[-1], 16, 33, 128] if is_large else [shape[-1], *SIZES[:22]])
    require(math.prod(shape[:-1]) * width <= draft.most_elements and draft[x].size * width < 5e7)
    if draft.chance(0.2):
        return draft.add("linear", x, draft.partner(x, (width, shape[-1]), dtype), draft.partner(x, (width,), dtype))
    batch = [size if draft.chance(0.8) else 1 for size in shape[:-2]] if draft.chance(0.5) else []
    if len(shape) > 1 and draft.chance(0.4 if is_large else 0.25):
        rows = rng.choice([1, 2, 3, 4, 5, 33])
        return draft.add("matmul", draft.partner(x, [*batch, rows, shape[-2]] if rows > 1 else shape[-2:-1], dtype), x)
    other = shape[-1:] if draft.chance(0.1) else [*batch, shape[-1], width]
    return draft.add("matmul", x, draft.partner(x, other, dtype if draft.chance(0.9) else None))


def convolution(draft, x):
    rng, shape, dtype = draft.rng, draft[x].shape, draft[x].dtype
    require(len(shape) == 4 and shape[1] and dtype in FLOATS)
    kernel, stride = (rng.randint(1, 3), rng.randint(1, 3)), rng.choice([1, 1, 1, 2, 3])
    if draft.chance(0.2):
        return draft.add("avg_pool2d", x, kernel_size=kernel, stride=stride)
    groups = rng.choice([1, 1, shape[1], math.gcd(shape[1], 4)])
    channels = shape[1] if draft.chance(0.5) else groups * rng.choice([1, 3, 8, 17] if groups < 5 else [1, 2])
    options = {"stride": stride, "padding": rng.randint(0, 2), "dilation": rng.choice([1, 1, 2]), "groups": groups}
    return draft.add("conv2d", x, draft.partner(x, (channels, shape[1] // groups, *kernel), dtype), **options)


def by_channel(draft, x):
    """As a norm with fixed statistics does."""
    require(draft[x].ndim == 4)
    spread = draft.add("sqrt", draft.add("add", draft.add("abs", draft.partner(x, (draft[x].shape[1], 1, 1))), 1))
    return draft.add(draft.rng.choice(["divide", "multiply", "subtract"]), x, spread)


def beside_an_updated_copy(draft, x):
    """Both are used afterwards, or the copy could take the place of `x`."""
    target = updated_copy(draft, x)
    draft.add("permute_dims", x, tuple(draft.rng.sample(range(draft[x].ndim), draft[x].ndim)))
    return draft.add("multiply", target, 2)


def layer(draft, x):
    rng, shape, dtype = draft.rng, draft[x].shape, draft[x].dtype
    require(shape and dtype in FLOATS)
    weights = lambda *sizes: draft.partner(x, sizes, dtype)
    if len(shape) == 4 and draft.chance(0.7):
        return convolution(draft, x)
    name = rng.choice(["rms_norm", "layer_norm", "rotary_embedding", "scaled_dot_product_attention"])
    if name == "rotary_embedding":
        table = (*shape[rng.randint(0, len(shape) - 1) : -1], shape[-1] // 2)
        return draft.add(name, x, weights(*table), weights(*table), interleaved=draft.chance(0.5))
    if name == "scaled_dot_product_attention":
        keys = (*shape[:-2], rng.choice(SIZES), shape[-1])
        require(math.prod(shape[:-1]) * keys[-2] <= draft.most_elements)
        return draft.add(name, x, weights(*keys), weights(*keys))
    return draft.add(name, x, *(weights(shape[-1]) for _ in range(1 + (name == "layer_norm"))), eps=0.125)


def by_own_index(draft, x):
    """The index comes from a reduction or a sort, and so may come from the gather's own kernel."""
    name, axis = draft.rng.choice(["argmax", "argmin", "argsort"]), some_axis(draft, x)
    options = {"descending": draft.chance(0.5)} if name == "argsort" else {"keepdims": True}
    index = draft.add(name, draft.partner(x, draft[x].shape), axis=axis, **options)
    return draft.add("take_along_axis", x, index, axis=axis)


def rows_then_columns(draft, x):
    require(draft[x].ndim > 1)
    rng = draft.rng
    by_row = draft.add(rng.choice(["sum", "max", "mean"]), x, axis=-1, keepdims=True)
    joined = draft.add(rng.choice(list(elementwise.ARITHMETIC)), x, by_row)
    terms = draft.add("multiply", joined, x) if draft.chance(0.5) else rng.choice([joined, x])
    axes = tuple(range(draft[x].ndim - 1))
    return draft.add(rng.choice(["sum", "sum", "max", "min"]), terms, axis=axes, keepdims=draft.chance(0.5))


def widening_product(draft, x):
    """One whose result is large enough for an epilogue, and for threads."""
    *rows, depth = draft[x].shape
    width = -(-(1 << 16) // math.prod(rows)) + draft.rng.choice([0, 0, 1, 7])
    batch = rows[:-1] if draft.chance(0.6) else []
    return draft.add("matmul", x, draft.input(draft[x].dtype, [*batch, depth, width]))


def loaded_product(draft, x):
    """By weights that are worked out on the way, and are large enough for that to be done by a loader."""
    rng, depth = draft.rng, draft[x].shape[-1]
    shape = [depth, -(-(1 << 16) // depth) + rng.choice([0, 1, 7])]
    is_transposed = draft.chance(0.5)
    weights = draft.dense_input(
        rng.choice(["float16", "int32", draft[x].dtype]), shape[:: -1 if is_transposed else 1], "whole"
    )
    weights = draft.add("astype", weights, dtype=draft[x].dtype)
    if draft.chance(0.7):
        weights = draft.add("multiply", weights, draft.input(draft[x].dtype, [draft[weights].shape[0], 1]))
    return draft.add("matmul", x, draft.add("permute_dims", weights, (1, 0)) if is_transposed else weights)


ELEMENTWISE = {unary: 4, function: 4, arithmetic: 8, binary: 5, choice: 3, cast: 3, made: 1}
VIEWS = {sliced: 4, permuted: 4, reshaped: 4, stretched: 1, with_own_view: 2}
ALONG_AXES = {reduction: 9, rows_then_columns: 0.5, along_an_axis: 3, product: 3, layer: 3}
MOVEMENT = {joined: 3, copied: 3, indexed: 4, by_own_index: 1, assignment: 1}
RULES = ELEMENTWISE | VIEWS | ALONG_AXES | MOVEMENT
NETWORK = ALONG_AXES | {arithmetic: 5, function: 2, sliced: 1, permuted: 1, reshaped: 1, with_own_view: 1, joined: 1}
IMAGES = {
    convolution: 12,
    by_channel: 4,
    beside_an_updated_copy: 2,
    arithmetic: 5,
    function: 2,
    choice: 1,
    reduction: 2,
    joined: 1,
    cast: 0.5,
} | {rule: weight / 4 for rule, weight in VIEWS.items()}
