import numpy as np
from checking import FLOATS
from scipy.ndimage import map_coordinates

from .record import Bad, Call, Operand, Record, Values, floating
from .windows import per_axis


def tent(distance):
    return np.maximum(1 - distance, 0)


def keys(distance, a=-0.75):
    near, far = np.polyval([a + 2, -a - 3, 0, 1], distance), np.polyval([a, -5 * a, 8 * a, -4 * a], distance)
    return np.select([distance <= 1, distance < 2], [near, far])


def resizing_matrix(size, count, step, mode, align_corners):
    i, j = np.arange(count)[:, None], np.arange(size)
    if mode == "area":
        inside = (j + 1 > i * size / count) & (j < (i + 1) * size / count)
        return inside / inside.sum(1, keepdims=True)
    if mode.startswith("nearest"):
        return j == np.floor((i + 0.5 * (mode != "nearest")) * step)
    place = np.linspace(0, size - 1, count)[:, None] if align_corners else (i + 0.5) * step - 0.5
    around = np.arange(-2, size + 2)
    return (keys if mode == "bicubic" else tent)(np.abs(around - place)) @ (np.clip(around, 0, size - 1)[:, None] == j)


def filtering_matrix(size, count, step, mode, align_corners):
    step = (size - 1) / (count - 1) if align_corners else step
    distance = np.abs(np.arange(size) + 0.5 - (np.arange(count)[:, None] + 0.5) * step) / max(step, 1)
    lanczos = np.sinc(distance) * np.sinc(distance / 3) * (distance < 3)
    weights = {"bicubic": keys(distance, -0.5), "lanczos": lanczos}.get(mode, tent(distance))
    return weights / weights.sum(1, keepdims=True)


def interpolate(
    x, size=None, scale_factor=None, mode="nearest", align_corners=None, recompute_scale_factor=None, antialias=False
):
    matrix = filtering_matrix if antialias else resizing_matrix
    for axis, given in enumerate(per_axis(size or scale_factor, x.ndim - 2), 2):
        length = x.shape[axis]
        count = given if size else int(length * given)
        step = length / count if size or recompute_scale_factor else 1 / given
        x = np.moveaxis(np.tensordot(x, matrix(length, count, step, mode, align_corners), (axis, 1)), -1, axis)
    return x


def grid_sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    sizes, unit = np.array(x.shape[2:]), (grid[..., ::-1] + 1) / 2
    places = np.moveaxis(unit * (sizes - 1) if align_corners else unit * sizes - 0.5, -1, 1)
    places = np.rint(places) if mode == "nearest" else places
    outside = {"zeros": "grid-constant", "border": "nearest", "reflection": "mirror" if align_corners else "reflect"}
    result = np.empty(x.shape[:2] + grid.shape[1:-1])
    for n, c in np.ndindex(x.shape[:2]):
        result[n, c] = map_coordinates(x[n, c], places[n], order=1, mode=outside[padding_mode])
    return result


def grid(*shape):
    return Operand(*shape, values=Values(-1.5, 1.5))


RECORDS = [
    Record(
        "interpolate",
        interpolate,
        [
            Call(Operand(2, 1, 7), scale_factor=1.6, mode="linear", recompute_scale_factor=True),
            Call(Operand(2, 2, 3, 7), scale_factor=(2, 0.77)),
            Call(Operand(1, 2, 5), 9, mode="nearest-exact"),
            Call(Operand(1, 2, 3, 5), (1, 8), mode="bilinear", align_corners=True),
            Call(Operand(1, 1, 2, 3, 4), scale_factor=(1, 1.5, 0.6), mode="trilinear"),
            Call(Operand(1, 2, 3, 6), (7, 4), mode="bicubic"),
            Call(Operand(1, 2, 5, 4), (3, 2), mode="area"),
            Call(Operand(0, 2, 3), 5, mode="linear"),
            Call(Operand(1, 2, 9, 4), scale_factor=(0.4, 1.6), mode="bilinear", antialias=True),
            Call(Operand(1, 1, 4, 13), (7, 3), mode="bicubic", align_corners=True, antialias=True),
            Call(Operand(1, 1, 2, 70), (3, 2), mode="lanczos", antialias=True),
        ],
        [
            Bad(Call(Operand(2, 3), 4), ValueError, "spatial", "[2, 3]"),
            Bad(Call(Operand(1, 2, 0), 4), ValueError, "empty", "[1, 2, 0]"),
            Bad(Call(Operand(1, 2, 3)), ValueError, "neither"),
            Bad(Call(Operand(1, 2, 3), 4, 2), ValueError, "both"),
            Bad(Call(Operand(1, 2, 3), 0), ValueError, "size", "[0]"),
            Bad(Call(Operand(1, 2, 3), scale_factor=0.25), ValueError, "scale_factor", "0.25"),
            Bad(Call(Operand(1, 2, 3), scale_factor=np.nan), ValueError, "scale_factor", "nan"),
            Bad(Call(Operand(1, 2, 3), scale_factor=(2, 2)), ValueError, "scale_factor", "got 2"),
            Bad(Call(Operand(1, 2, 3), 4, mode="cubic"), ValueError, "mode", "'cubic'"),
            Bad(Call(Operand(1, 2, 3), 4, mode="bilinear"), ValueError, "bilinear", "[1, 2, 3]"),
            Bad(Call(Operand(1, 2, 3), 4, align_corners=True), ValueError, "align_corners", "nearest"),
            Bad(Call(Operand(1, 2, 3), 4, antialias=True), ValueError, "antialias", "nearest"),
            Bad(Call(Operand(1, 2, 3), 4, mode="lanczos"), ValueError, "antialias", "lanczos"),
        ],
        dtypes=FLOATS,
        ulps=8,
        cancels=True,
    ),
    Record(
        "lerp",
        lambda start, end, weight: start + weight * (end - start),
        [
            Call(Operand(3, 37), Operand(3, 37), Operand(3, 37, values=Values(0, 1))),
            Call(Operand(2, 1), Operand(5), Operand(3, 1, 1)),
            Call(Operand(7), Operand(7), 0.75),
            Call(Operand(), Operand(), Operand()),
            Call(Operand(0, 3), Operand(3), 0.25),
        ],
        [Bad(Call(Operand(2), Operand(3), 0.5), ValueError, "[2]", "[3]")],
        result=floating,
        ulps=4,
        cancels=True,
    ),
    Record(
        "grid_sample",
        grid_sample,
        [
            Call(Operand(2, 2, 3, 4), grid(2, 2, 3, 2)),
            Call(Operand(1, 2, 3, 4), grid(1, 3, 2, 2), "nearest", "border"),
            Call(Operand(1, 1, 4, 3), grid(1, 2, 4, 2), padding_mode="reflection", align_corners=True),
            Call(Operand(1, 1, 4, 3), grid(1, 2, 4, 2), padding_mode="reflection"),
            Call(Operand(1, 2, 2, 3, 2), grid(1, 2, 1, 2, 3), padding_mode="border"),
            Call(Operand(0, 2, 3, 4), grid(0, 2, 3, 2)),
        ],
        [
            Bad(Call(Operand(1, 2, 3), grid(1, 2, 1)), ValueError, "[1, 2, 3]"),
            Bad(Call(Operand(1, 2, 3, 4), grid(2, 2, 2, 2)), ValueError, "[1, 2, 3, 4]", "[2, 2, 2, 2]"),
            Bad(Call(Operand(1, 2, 0, 4), grid(1, 2, 2, 2)), ValueError, "empty"),
            Bad(Call(Operand(1, 2, 3, 4), grid(1, 2, 2, 2), "cubic"), ValueError, "mode", "cubic"),
            Bad(Call(Operand(1, 1, 2, 2, 2), grid(1, 1, 1, 1, 3), "bicubic"), ValueError, "bicubic", "2 spatial axes"),
            Bad(Call(Operand(1, 2, 3, 4), grid(1, 2, 2, 2), padding_mode="wrap"), ValueError, "padding_mode", "wrap"),
        ],
        dtypes=FLOATS,
        ulps=24,
        cancels=True,
        order=1,  # PyTorch's has no second derivative
    ),
]
