import math

import numpy as np
from checking import INTEGERS

import onefold as of

from .record import ANY, SHAPES, Bad, Call, Operand, Record, always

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


def random_bits(shape, seed, offset=0):
    words = lambda integer: divmod(integer % 2**64, 2**32)
    pairs = [threefry(words(int(seed)), words(int(offset) + i)) for i in range(math.prod(shape))]
    return np.array([a ^ b for a, b in pairs], np.uint32).reshape(shape)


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
    )
]
