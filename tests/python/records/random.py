import math

import numpy as np
from checking import FLOATS, INTEGERS

import onefold as of

from .record import ANY, DTYPE, POSITIVE, SHAPES, Bad, Call, Operand, Record, Values, always, indices

ROTATIONS = [(13, 15, 26, 6), (17, 29, 16, 24)]


def threefry(key, counter):
    """Threefry-2x32-20 in Python's integers. test_random_bits.py checks it against the published vectors."""
    keys = [*key, key[0] ^ key[1] ^ 0x1BD11BDA]
    a, b = counter
    for group in range(6):
        a, b = (a + keys[group % 3]) % 2**32, (b + keys[(group + 1) % 3] + group) % 2**32
        for count in ROTATIONS[group % 2] if group < 5 else ():
            a = (a + b) % 2**32
            b = (b << count | b >> (32 - count)) % 2**32 ^ a
    return a, b


def blocks(key, counters):
    """The 64 bits for each counter, as Python's integers."""
    words = lambda integer: divmod(int(integer) % 2**64, 2**32)
    pairs = [threefry(words(key), words(counter)) for counter in counters]
    return np.array([high << 32 | low for high, low in pairs], object)


def sequence(key, shape, start=0):
    return blocks(key, range(start, start + math.prod(shape)))


def random_bits(shape, seed, offset=0):
    bits = sequence(seed, shape, int(offset))
    return ((bits >> 32 ^ bits) % 2**32).astype(np.uint32).reshape(shape)


def as_int64(bits, shape):
    return np.array(bits % 2**64, np.uint64).view(np.int64).reshape(shape)


def unit_fraction(key, shape, digits=53):
    bits = sequence(key, shape)
    return (((bits ^ bits << 32) % 2**64 >> 64 - digits) / 2**digits).astype(float).reshape(shape)


def signed_fraction(bits, shape):
    return np.array((as_int64(bits, shape) + 0.5) / 2**63)


def normal(key, shape, mean=0, std=1, dtype=None):
    first, second = sequence(key, shape), sequence(key, shape, 2**63)
    size = np.abs(signed_fraction(first >> 32 << 32 | second >> 32, shape))
    turn = signed_fraction(first << 32 | second % 2**32, shape)
    return mean + std * np.sqrt(-2 * np.log(size)) * np.sin(np.pi / 2 * turn)


def randint(key, shape, low, high, dtype):
    fraction = sequence(key, shape) << 64 | sequence(key, shape, 2**63)
    low, high = (np.broadcast_to(bound, shape).astype(object).ravel() for bound in (low, high))
    return (low + (fraction * (high - low) >> 128)).astype(dtype).reshape(shape)


def categorical(key, logits, axis=-1, shape=None):
    rows = np.moveaxis(logits, axis, -1)
    full = (*(rows.shape[:-1] if shape is None else shape), rows.shape[-1])
    return np.argmax(rows - np.log(-np.log1p(-np.abs(signed_fraction(sequence(key, full), full)))), -1)


def permutation(key, x, axis=0):
    length = x.shape[axis]
    return np.take(x, np.argsort(as_int64(sequence(key, [length]), [length])), axis)


def choice(key, x, shape=(), replace=True, p=None, axis=0):
    x = np.arange(x) if isinstance(x, int) else x
    length, count = x.shape[axis], math.prod(shape)
    if p is None:
        drawn = randint(key, shape, 0, length, "int64") if replace else permutation(key, np.arange(length))[:count]
        return np.take(x, drawn.reshape(shape), axis)
    rows = p.reshape(-1, length)
    if replace:
        fractions = randint(key, (len(rows), count), 0, 2**53, "int64") / 2**53
        drawn = (fractions[..., None] >= (rows.cumsum(1) / rows.sum(1, keepdims=True))[:, None]).sum(-1)
    else:
        waits = -np.log1p(-np.abs(signed_fraction(sequence(key, rows.shape), rows.shape))) / rows
        drawn = waits.argsort()[:, :count]
    return np.take(x, drawn.reshape(*p.shape[:-1], *shape), axis)


def peer_choice(torch, key, x, shape=(), replace=True, p=None, axis=0):
    drawn = choice(key, x.shape[axis], shape, replace, None if p is None else p.numpy())
    return x[(slice(None),) * (axis % x.ndim) + (torch.tensor(drawn),)]


def dropout(x, p=0.5, training=True, key=None):
    if not training or key is None:
        return x
    return np.where(unit_fraction(key, x.shape, 23) < np.float32(1 - p), x / np.float64(1 - p), 0)


def peer_dropout(torch, x, *args, **kwargs):
    """PyTorch's own draws another mask."""
    return x * torch.tensor(dropout(np.ones(x.shape), *args, **kwargs))


KEY = Operand(values=ANY, dtype="int64")
FEW_SHAPES = [(), (2, 0), (3, 37)]
DRAWN = {"dtypes": FLOATS, "ulps": 8, "cancels": True, "order": 0}


def bad_keys(*args):
    return [
        Bad(Call(7, *args), of.DTypeError, "random.key", "number"),
        Bad(Call(Operand(), *args), of.DTypeError, "int64", "float32"),
        Bad(Call(indices(2, high=9), *args), ValueError, "0-D", "[2]"),
    ]


RECORDS = [
    Record(
        "random_bits",
        random_bits,
        [
            *(Call(shape, Operand(values=ANY), Operand(values=ANY)) for shape in SHAPES),
            Call((37,), Operand(values=ANY)),
            Call((37,), 2**64 - 5, 2**32 - 9),
        ],
        [
            Bad(Call((2, -3), 1), ValueError, "negative", "-3"),
            Bad(Call((2,), Operand(2, dtype="int64")), ValueError, "seed", "[2]"),
            Bad(Call((2,), 1, Operand()), of.DTypeError, "offset", "float32"),
        ],
        dtypes=INTEGERS,
        result=always("uint32"),
        order=0,
    ),
    Record(
        "random.key",
        lambda seed: as_int64(int(seed), ()),
        [Call(Operand(values=ANY))],
        [Bad(Call(Operand(2, dtype="int64")), ValueError, "seed", "[2]")],
        dtypes=INTEGERS,
        result=always("int64"),
        order=0,
        has_out=False,  # the checks of out need a result of several elements
    ),
    Record(
        "random.split",
        lambda key, shape=(2,): as_int64(sequence(key, shape), shape),
        [Call(KEY), *(Call(KEY, shape) for shape in FEW_SHAPES)],
        [*bad_keys(), Bad(Call(KEY, -2), ValueError, "negative", "-2")],
        result=always("int64"),
        order=0,
    ),
    Record(
        "random.fold_in",
        lambda key, data: as_int64(blocks(key, np.ravel(data)), np.shape(data)),
        [*(Call(KEY, Operand(*shape, values=ANY)) for shape in FEW_SHAPES), Call(KEY, 2**40 + 1)],
        bad_keys(1),
        dtypes=INTEGERS,
        result=always("int64"),
        order=0,
    ),
    Record(
        "random.uniform",
        lambda key, shape, low=0, high=1, dtype=None: low + (high - low) * unit_fraction(key, shape),
        [
            *(Call(KEY, shape, dtype=DTYPE) for shape in [(), (2, 0), (19,)]),
            Call(KEY, (2, 9), -2.0, Operand(9, values=POSITIVE), dtype=DTYPE),
        ],
        [
            *bad_keys(),
            Bad(Call(KEY, 3, 2, 1), ValueError, "low", "2", "1"),
            Bad(Call(KEY, 3, Operand(2)), ValueError, "low", "[2]", "[3]"),
        ],
        **DRAWN,
    ),
    Record(
        "random.normal",
        normal,
        [
            *(Call(KEY, shape, dtype=DTYPE) for shape in FEW_SHAPES),
            Call(KEY, (2, 9), Operand(2, 1), Operand(9, values=POSITIVE), dtype=DTYPE),
        ],
        [
            Bad(Call(KEY, 3, 0, -1), ValueError, "std", "-1"),
            Bad(Call(KEY, 3, Operand(2, 3)), ValueError, "mean", "[2, 3]"),
        ],
        **DRAWN,
    ),
    Record(
        "random.exponential",
        lambda key, shape, rate=1, dtype=None: -np.log(np.abs(signed_fraction(sequence(key, shape), shape))) / rate,
        [Call(KEY, (), dtype=DTYPE), Call(KEY, (3, 37), Operand(37, values=POSITIVE), dtype=DTYPE)],
        [Bad(Call(KEY, 3, 0), ValueError, "rate", "0")],
        **DRAWN,
    ),
    Record(
        "random.randint",
        randint,
        [
            *(Call(KEY, shape, Operand(), 128, dtype=DTYPE) for shape in FEW_SHAPES),
            Call(KEY, (2, 19), Operand(19, values=Values(-9, 2)), Operand(2, 1, values=Values(3, 99)), dtype=DTYPE),
        ],
        [
            Bad(Call(KEY, 3, 4, 4), ValueError, "high", "low", "4"),
            Bad(Call(KEY, 3, 0, 257, dtype=of.uint8), OverflowError, "uint8", "256"),
            Bad(Call(KEY, 3, -1, 5, dtype=of.uint8), OverflowError, "uint8", "-1"),
            Bad(Call(KEY, 3, 0, Operand()), of.DTypeError, "integers", "float32"),
        ],
        dtypes=INTEGERS,
        order=0,
    ),
    Record(
        "random.bernoulli",
        lambda key, p, shape=None: unit_fraction(key, np.shape(p) if shape is None else shape) < p,
        [*(Call(KEY, Operand(*shape, values=Values(0, 1))) for shape in FEW_SHAPES), Call(KEY, 0.25, (2, 19))],
        [Bad(Call(KEY, 2), ValueError, "[0, 1]", "2"), Bad(Call(KEY, Operand(2), 3), ValueError, "[2]", "[3]")],
        dtypes=FLOATS,
        result=always("bool"),
        order=0,
    ),
    Record(
        "random.categorical",
        categorical,
        [
            Call(KEY, Operand(37)),
            Call(KEY, Operand(0, 3)),
            Call(KEY, Operand(5, 19), 0),
            Call(KEY, Operand(3, 7), -1, (4, 3)),
        ],
        [
            Bad(Call(KEY, Operand(2, 0)), ValueError, "empty"),
            Bad(Call(KEY, Operand(2, 3), 2), of.AxisError, "axis 2"),
            Bad(Call(KEY, Operand(2, 3), -1, (3,)), ValueError, "logits", "[2]", "[3]"),
        ],
        dtypes=FLOATS,
        result=always("int64"),
        order=0,
    ),
    Record(
        "random.permutation",
        permutation,
        [Call(KEY, Operand(37)), Call(KEY, Operand(0, 2)), Call(KEY, Operand(3, 7), -1)],
        [Bad(Call(KEY, -3), ValueError, "negative", "-3"), Bad(Call(KEY, Operand(3), 1), of.AxisError, "axis 1")],
        order=1,
        peer=lambda torch, key, x, axis=0: x.index_select(
            axis, torch.tensor(permutation(key, np.arange(x.shape[axis])))
        ),
    ),
    Record(
        "random.choice",
        choice,
        [
            Call(KEY, Operand(37), (2, 19)),
            Call(KEY, Operand(3, 7), (5,), False, axis=-1),
            Call(KEY, Operand(37), (9,), p=Operand(2, 37, values=POSITIVE, dtype="float32")),
            Call(KEY, Operand(9, 2), (2, 3), False, Operand(3, 9, values=POSITIVE, dtype="float64")),
            Call(KEY, Operand(5)),
            Call(KEY, Operand(5), (0,), False),
        ],
        [
            *bad_keys(3),
            Bad(Call(KEY, 3, 4, False), ValueError, "4 draws without replacement", "got 3"),
            Bad(Call(KEY, 0), ValueError, "at least 1", "got 0"),
            Bad(Call(KEY, -3), ValueError, "-3"),
            Bad(Call(KEY, 3, p=Operand(4, values=POSITIVE)), ValueError, "size 3", "[4]"),
            Bad(Call(KEY, 3, p=indices(3, high=2)), of.DTypeError, "p", "int64"),
            Bad(Call(KEY, 30, p=Operand(30)), ValueError, "weight", "at least 0"),
            Bad(Call(KEY, 3, p=Operand(3, values=Values(0, 0))), ValueError, "1 weights over 0", "got 0"),
        ],
        order=1,
        peer=peer_choice,
    ),
    Record(
        "dropout",
        dropout,
        [
            *(Call(Operand(*shape), 0.3, key=KEY) for shape in FEW_SHAPES),
            Call(Operand(7), 1.0, key=KEY),
            Call(Operand(7), 0.0),
            Call(Operand(7), training=False),
        ],
        [Bad(Call(Operand(3)), ValueError, "key"), Bad(Call(Operand(3), -1, key=KEY), ValueError, "[0, 1]", "-1")],
        dtypes=FLOATS,
        ulps=2,
        peer=peer_dropout,
    ),
]
