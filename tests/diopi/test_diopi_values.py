"""Every function against PyTorch, through the C interface."""

import ml_dtypes
import numpy as np
import pytest
from diopi_host import LISTS, SIGNATURES, Fresh, last_error, status_of

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore::UserWarning")]  # PyTorch's, on old names

# test_diopi_random.py has the others.
NAMES = [name for name, kinds in SIGNATURES.items() if "Generator" not in kinds or "Attention" in name]
# Their output has any shape.
FILLS = {"Fill", "ZeroInp", "CopyInp", "Expand"}
TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 2e-6, "float64": 1e-11, "complex128": 1e-11}
FILLER = 1


def array_of(x):
    if not hasattr(x, "numpy"):
        return x
    return x.float().numpy().astype(ml_dtypes.bfloat16) if "bfloat16" in str(x.dtype) else x.numpy()


def dense(x):
    return x.copy()


def scattered(x):
    """Column-major, backwards, and with a gap after each element."""
    memory = np.full([2 * size + 1 for size in x.shape], FILLER, x.dtype, order="F")
    view = memory[(slice(-2, None, -2),) * x.ndim + (...,)] if x.size else x.copy()
    view[...] = x
    return view


class Call:
    """The arguments of a case in the C function's order, with memory of their own."""

    def __init__(self, name, given, results, layout):
        self.name, self.layout, self.arguments, self.outputs, self.inputs = name, layout, [], [], []
        self.given, self.results, length = iter(given), [array_of(x) for x in results], None
        for kind in SIGNATURES[name]:
            if kind == "Int" and length is not None:
                self.arguments.append(length)
                length = None
                continue
            self.arguments.append(self.argument(kind))
            length = len(self.arguments[-1]) if kind in LISTS else length
        assert (list(self.given), len(self.outputs)) == ([], len(self.results))

    def argument(self, kind):
        if kind in LISTS:
            items = self.results if kind == "Outputs" else next(self.given)
            return [self.tensor(kind[:-1], item) for item in items]
        if kind in ("Output", "Fresh", "bool*", "double*"):
            return self.tensor(kind, self.results[len(self.outputs)])
        return self.tensor(kind, next(self.given)) if kind in ("Input", "InOut") else next(self.given)

    def tensor(self, kind, value):
        x = array_of(value)
        if isinstance(x, np.ndarray):
            x = Fresh() if kind == "Fresh" else self.layout(x if "In" in kind else np.full_like(x, FILLER))
        (self.inputs if kind == "Input" else self.outputs).append(x)
        return x

    def run(self):
        return status_of(self.name, *self.arguments)

    def assert_refused(self):
        before = snapshot(self.outputs)
        assert self.run() != 0
        assert last_error().startswith(f"diopi{self.name}: ")
        assert snapshot(self.outputs) == before


def snapshot(tensors):
    return [x.value if isinstance(x, Fresh) else x.tobytes() for x in tensors if isinstance(x, np.ndarray | Fresh)]


def cases_of(name):
    from diopi_cases import CASES

    assert CASES[name], f"diopi{name} needs a case"
    return CASES[name]


@pytest.mark.parametrize("name", NAMES)
def test_values(name):
    for number, case in enumerate(cases_of(name)):
        for layout in (dense, scattered):
            call = Call(name, *case, layout)
            inputs = snapshot(call.inputs)
            assert call.run() == 0, f"case {number}: {last_error()}"
            assert snapshot(call.inputs) == inputs
            for output, want in zip(call.outputs, call.results, strict=True):
                if want is not None:
                    assert_holds(output.array if isinstance(output, Fresh) else output, want, f"case {number}")


def assert_holds(got, want, note):
    assert (got.shape, got.dtype) == (want.shape, want.dtype), note
    if tolerance := TOLERANCES.get(want.dtype.name):
        np.testing.assert_allclose(got.astype(complex), want.astype(complex), tolerance, tolerance, err_msg=note)
    else:
        np.testing.assert_array_equal(got, want, note)
    if got.base is not None:
        got[...] = FILLER
        assert (got.base == FILLER).all(), "a gap between the output's elements was written"


@pytest.mark.parametrize("name", [name for name in NAMES if "Output" in SIGNATURES[name] and name not in FILLS])
def test_a_last_output_of_the_wrong_shape_leaves_all_untouched(name):
    call = Call(name, *cases_of(name)[0], dense)
    position = max(i for i, kind in enumerate(SIGNATURES[name]) if kind == "Output" and call.arguments[i] is not None)
    right = call.arguments[position]
    call.arguments[position] = np.full((*right.shape, 7), FILLER, right.dtype)
    call.outputs.append(call.arguments[position])
    call.assert_refused()


# The first does not read its first tensor, and the second takes a null one as a gradient of zero.
@pytest.mark.parametrize("name", sorted({*NAMES} - {"BatchNormGatherStatsWithCounts", "TriangularSolveBackward"}))
def test_a_null_first_tensor_is_refused(name):
    call = Call(name, *cases_of(name)[0], dense)
    kinds = SIGNATURES[name]
    read = [i for i, kind in enumerate(kinds) if kind.startswith("In") and kind != "Int"]
    call.arguments[read[0] if read else kinds.index("Output")] = None
    call.assert_refused()
