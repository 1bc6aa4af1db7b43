"""The reference's operators that make, view, join, gather and scatter."""

import numpy as np

from .bounded import added_at, exactly, moved, stretched
from .elementwise import SIGNED, promoting
from .promotion import converted, promoted, require

VIEWS = {
    "getitem": lambda a, index: a[index if any(item is ... for item in index) else (*index, ...)],
    "permute_dims": np.transpose,
    "flip": lambda a, axis: np.flip(a, axis) if a.ndim else np.squeeze(a, axis),
    "reshape": np.reshape,
    "broadcast_to": np.broadcast_to,
}
COPIES = {"copy": np.copy, "roll": np.roll, "tile": np.tile, "repeat": np.repeat, "tril": np.tril, "triu": np.triu}
PADDING = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def moving(function):
    def call(x, *args, **options):
        require(x.ndim >= 2 or function not in (np.tril, np.triu))
        return moved(lambda a: function(a, *args, **options), x)

    return call


def reshaped(x, shape):
    return moved(lambda a: a.reshape(shape), x)


def joining(function):
    def call(parts, axis):
        dtype = promoted(*parts)
        return moved(lambda *arrays: function(arrays, axis), *(converted(x, dtype) for x in parts))

    return call


def pad(x, widths, mode):
    pairs = [(0, 0)] * (x.ndim - len(widths) // 2) + list(zip(widths[-2::-2], widths[::-2], strict=True))
    for size, (before, after) in zip(x.shape, pairs, strict=True):
        require(size + min(before, 0) + min(after, 0) >= 0)
        require(mode == "constant" or (min(before, after) >= 0 and max(before, after) < size))
    kept = tuple(slice(-min(a, 0), size + min(b, 0)) for size, (a, b) in zip(x.shape, pairs, strict=True))
    return moved(lambda a: np.pad(a[kept], np.maximum(pairs, 0), PADDING[mode]), x)


def positions(index, size):
    require(index.dtype[0] in "iu" and not index.error.any())
    require(index.size == 0 or -size <= int(index.value.min()) <= int(index.value.max()) < size)
    return index.value.astype(np.int64)


def take(x, index, axis):
    return moved(lambda a: np.take(a, positions(index, x.shape[axis]), axis), x)


def take_along_axis(x, index, axis):
    return moved(lambda a: np.take_along_axis(a, positions(index, x.shape[axis]), axis), x)


def places_of(x, axis, index, source):
    require(source.shape == index.shape and source.dtype == x.dtype and index.ndim == x.ndim)
    covered = tuple(slice(None if i == axis % x.ndim else size) for i, size in enumerate(index.shape))
    require(all(part.stop is None or part.stop <= size for part, size in zip(covered, x.shape, strict=True)))
    return np.take_along_axis(np.arange(x.size).reshape(x.shape)[covered], positions(index, x.shape[axis]), axis)


def scatter(x, axis, index, source):
    places = places_of(x, axis, index, source).ravel()

    def put(base, updates):
        result = base.flatten()
        result[places] = updates.ravel()  # NumPy keeps the last
        return result.reshape(base.shape)

    return moved(put, x, source)


def scatter_add(x, axis, index, source):
    places = np.append(np.arange(x.size), places_of(x, axis, index, source))
    return promoting(lambda a, b: added_at(places, moved(np.append, a, b), x.shape), SIGNED)(x, source)


def index_add(x, axis, index, source):
    require(
        index.shape == (source.shape[axis],) and np.array_equal(np.delete(x.shape, axis), np.delete(source.shape, axis))
    )
    along = [-1 if i == axis % x.ndim else 1 for i in range(x.ndim)]
    return scatter_add(x, axis, stretched(reshaped(index, along), source.shape), source)


def assigned(base, view, values):
    """`base`, with `values` in the part that `view` takes of an array."""

    def put(old, new):
        result = old.copy()
        view(result)[...] = new
        return result

    return moved(put, base, values)


OPERATORS = {
    **{name: moving(function) for name, function in (VIEWS | COPIES).items()},
    "concat": joining(np.concatenate),
    "stack": joining(np.stack),
    **{function.__name__: function for function in (pad, take, take_along_axis, scatter, scatter_add, index_add)},
    "setitem": lambda x: x,
    "arange": lambda stop, dtype: converted(exactly(np.arange(stop), "int64"), dtype),
    "full": lambda shape, number, dtype: stretched(converted(number, dtype), shape),
}
