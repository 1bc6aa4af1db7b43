"""Inputs on which other libraries went wrong. tests/cases/README.md describes the file."""

import json
from pathlib import Path

import numpy as np
import pytest
from checking import FLOATS, array, assert_exact, fetched, gradient_of_sum

import onefold as of

LINES = (Path(__file__).parents[1] / "cases" / "numerics.jsonl").read_text().splitlines()
CASES = {case["id"]: case for case in map(json.loads, LINES)}


def decoded(value):
    """JSON has no NaN or infinity, so the file gives them as strings."""
    return float(value) if isinstance(value, str) else value


def array_from(spec):
    if "fill" in spec:
        return np.full(spec["shape"], array(decoded(spec["fill"]), spec["dtype"]))
    return array([decoded(value) for value in spec["data"]], spec["dtype"]).reshape(spec["shape"])


def function_of(case):
    operator = getattr(of, case["op"], None) or getattr(of.linalg, case["op"])
    kwargs = {key: getattr(of, value) if key == "dtype" else decoded(value) for key, value in case["kwargs"].items()}
    function = lambda *args: operator(*args, **kwargs)
    for _ in range(case.get("grad", 0)):
        function = gradient_of_sum(function)
    return function


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", CASES)
def test_case(name, compiled, device):
    case = CASES[name]
    function = of.compile(function_of(case)) if compiled else function_of(case)
    args = [
        of.asarray(array_from(spec), device=device) if isinstance(spec, dict) else decoded(spec)
        for spec in case["args"]
    ]
    if case.get("error"):
        with pytest.raises((ValueError, ArithmeticError), match=f"^{case['op']}: "):
            function(*args).tolist()
        return

    got, want, dtype = fetched(function(*args), device), array_from(case["expect"]), case["expect"]["dtype"]
    if dtype in FLOATS and (case["rtol"] or "atol" in case):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(got.astype(float), want.astype(float), case["rtol"], case.get("atol", 0))
    else:
        assert_exact(got, want, dtype)
