import numpy as np
import pytest
import scipy.special
from checking import assert_close

import onefold as of


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_whole_range(dtype, cpu_path):
    limits = np.finfo(dtype)
    near_zero, near_one = np.geomspace(limits.tiny, 0.5, 2000), 1 - np.geomspace(limits.epsneg, 0.5, 2000)
    x = np.concatenate([near_zero, near_one, np.linspace(-1, 1, 2001)[1:-1]]).astype(dtype)
    assert_close(of.erfinv(x), scipy.special.erfinv(x.astype(np.float64)), dtype, 6)


def test_special_values(cpu_path):
    result = of.erfinv(np.array([-0.0, 0, 1, -1, 1.5, -np.inf, np.nan])).tolist()
    assert str(result) == "[-0.0, 0.0, inf, -inf, nan, nan, nan]"
