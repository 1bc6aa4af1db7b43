"""A GPU reports a failed check to the next call that waits for it."""

import pytest
from checking import GPU

import onefold as of


@pytest.mark.opencl
def test_an_operator_that_waits_for_its_own_check_is_named_once():
    one, zero, out = (of.asarray([value], device=GPU) for value in (1, 0, 7))
    with pytest.raises(ZeroDivisionError, match=r"^floor_divide: integer division by zero"):
        of.floor_divide(one, zero, out=out)
