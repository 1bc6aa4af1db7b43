"""A change of sign works on the bits of a half type, where nothing else needs it as float32."""

import numpy as np
import pytest
from checking import array, assert_exact

import onefold as of

FORMULAS = {
    "negative": lambda xp, x, y: (-x,),
    "abs": lambda xp, x, y: (xp.abs(x),),
    "copysign": lambda xp, x, y: (xp.copysign(x, y),),
    "chain": lambda xp, x, y: (-xp.copysign(xp.abs(y), -x),),
    "sign_of_a_column": lambda xp, x, y: (xp.copysign(x, y[:, :1]), xp.copysign(y[:, :1], x)),
    "sign_of_a_number": lambda xp, x, y: (xp.copysign(x, -2.0),),
    "also_widened": lambda xp, x, y: (-x, xp.floor(x), xp.abs(xp.floor(y))),
    "after_a_reduction": lambda xp, x, y: (xp.copysign(x, xp.max(y[:, :3], axis=1, keepdims=True)),),
}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", FORMULAS)
def test_every_bit_pattern(name, dtype, cpu_path):
    x = np.resize(np.arange(1 << 16, dtype=np.uint16), (257, 257)).view(array([], dtype).dtype)
    y = array(np.random.default_rng(0).normal(size=x.shape), dtype)
    results = of.compile(lambda x, y: FORMULAS[name](of, x, y))(of.asarray(x), of.asarray(y))
    is_number = ~np.isnan(x.astype(np.float32))
    for result, want in zip(results, FORMULAS[name](np, x.astype(np.float32), y.astype(np.float32)), strict=True):
        assert_exact(np.asarray(result)[is_number], want[is_number], dtype)
        assert (np.isnan(np.asarray(result)) == np.isnan(want)).all()
