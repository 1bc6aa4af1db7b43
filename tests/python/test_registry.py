"""What Python gets from the registry, and what the build makes of a declaration."""

import functools
import inspect
import pickle
import pydoc
import re
import weakref

import numpy as np
import pytest
from commands import ROOT, attempt

import onefold as of
from onefold._registry import operators

IRREGULAR = {"broadcast_arrays", "einsum", "meshgrid", "optim.clip_grad_norm", "split"}
REGULAR = [operator for name, operator in operators().items() if name not in IRREGULAR]


def test_every_declaration_that_is_not_marked_is_listed():
    headers = "".join(path.read_text() for path in (ROOT / "include/onefold/ops").glob("*.h"))
    declared = re.findall(r"^(?:/\*creates\*/ )?(?!inline|/)\S[^(\n]* (\w+)\([^;]*\);$", headers, re.MULTILINE)
    assert sorted(name.rpartition(".")[2] for name in operators()) == sorted(
        name for name in declared if name != "asarray"
    )


def test_each_function_has_the_parameters_and_the_contract_of_its_declaration():
    for operator in REGULAR:
        shown = inspect.signature(operator.function).parameters
        assert [name for name in shown if name not in ("out", "device")] == [p.name for p in operator.parameters]
        assert ("out" in shown) == operator.has_out
        assert operator.contract.replace("::", ".") in operator.function.__doc__


@pytest.mark.parametrize(
    ("function", "signature"),
    [
        (of.relu, "(x: TensorLike, *, out: Tensor | None = None) -> Tensor"),
        (of.linalg.qr, "(x: TensorLike, *, mode: str = 'reduced') -> QRResult"),
        (of.flip, "(x: TensorLike, axis: int | Sequence[int] | None = None) -> Tensor"),
        (of.meshgrid, "(*arrays, indexing: str = 'xy') -> tuple[Tensor, ...]"),
    ],
)
def test_a_signature_names_its_types_briefly(function, signature):
    assert str(inspect.signature(function)) == signature


def test_help_never_spells_out_what_a_tensor_may_be():
    assert "softplus(x: TensorLike, beta: TensorLike = 1.0," in pydoc.render_doc(of.softplus, renderer=pydoc.plaintext)
    for module in (of, of.linalg, of.optim, of.random):
        for name, member in list(vars(module).items()):
            if callable(member) and not isinstance(member, type) and not name.startswith("_"):
                assert "SupportsDLPack" not in str(inspect.signature(member)), name


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: of.relu(), "relu: the argument x is missing"),
        (lambda x: of.less(x), "less: the argument x2 is missing"),
        (lambda x: of.less(None, x), "less: x1 must not be None"),
        (lambda x: of.softmax(x, None), "softmax: axis must not be None"),
        (lambda x: of.layer_norm(x, eps=None), "layer_norm: eps must not be None"),
        (lambda x: of.astype(x, of.int8, copy=None), "astype: copy must not be None"),
        (lambda x: of.sum(x, 0, True), "sum: at most 2 arguments may go by position, got 3"),
        (lambda x: of.sum(x, dim=0), "sum: a keyword must be one of x, axis, keepdims, dtype, out, got 'dim'"),
        (lambda x: of.sum(x, 0, axis=0), "sum: the argument axis is given twice"),
    ],
)
def test_a_call_that_does_not_fit_is_a_type_error(call, words):
    with pytest.raises(TypeError, match=words) as caught:
        call(of.ones(3))
    assert "None" in words or not isinstance(caught.value, ValueError)


def test_a_keyword_need_not_be_interned():
    assert of.sum(of.ones((2, 3)), **{"".join(["ax", "is"]): 0}).tolist() == [2, 2, 2]


def test_an_operator_behaves_as_a_built_in_function_does():
    class Layer:
        activation = of.relu

    assert Layer().activation(of.asarray(-1.0)) == 0
    assert inspect.isroutine(of.relu)
    assert weakref.ref(of.relu)() is of.relu
    for function in (of.relu, of.random.split, of.linalg.qr):
        assert pickle.loads(pickle.dumps(function)) is function
    wrapper = functools.wraps(of.linalg.qr)(lambda x: x)
    assert (wrapper.__name__, wrapper.__doc__[:6]) == ("qr", "(Q, R)")


def test_each_named_result_has_its_class():
    matrix = of.asarray(np.array([[2.0, 1.0], [1.0, 3.0]]))
    results = [getattr(of.linalg, name)(matrix) for name in ("eig", "eigh", "qr", "slogdet", "svd")]
    assert [type(result).__name__ for result in results] == [
        f"{name}Result" for name in ("Eig", "Eigh", "QR", "Slogdet", "SVD")
    ]
    for operator in REGULAR:
        annotation = repr(inspect.signature(operator.function).return_annotation)
        assert not annotation.endswith("Result") or hasattr(of._results, annotation)


def test_a_result_pickled_under_the_name_of_linalg_opens():
    stored = b"conefold.linalg\nQRResult\n(I1\nI2\ntR."
    assert pickle.loads(stored).R == 2


def listed(tmp_path, declarations, title="// Trials\n"):
    (tmp_path / "trial.h").write_text(f"{title}#pragma once\n\n{declarations}")
    output = tmp_path / "list.cpp"
    result = attempt("cmake", f"-DHEADERS={tmp_path}", f"-DOUTPUT={output}", "-P", ROOT / "cmake/write_registry.cmake")
    return output.read_text() if result.returncode == 0 else " ".join(result.stderr.split())


def test_a_contract_is_its_own_comment_and_the_notes_around_it(tmp_path):
    text = listed(
        tmp_path,
        """// Of the file.
namespace onefold {

// Of the section.

/// Takes [a; b) and "${c}" \\ as text.
Tensor first(const Tensor& x, const Dims& axes = {-2, -1},
             std::string_view mode = "a, b");
Tensor twin(const Tensor& x);

// Of another.

/// Its own.
Tensor second(const Tensor& x);

}  // namespace onefold
""",
    )
    assert text.count('(Takes [a; b) and "${c}" \\ as text.\n\nOf the section.\n\nOf the file.)') == 2
    assert "(Its own.\n\nOf another.\n\nOf the file.)" in text
    assert "box({-2, -1})" in text
    assert 'box("a, b")' in text


@pytest.mark.parametrize(
    ("declaration", "words"),
    [
        ("Tensor bare(const Tensor& x);", "must have its contract in a /// comment above it, got: bare"),
        ("/// A.\nTensor a(const Tensor& x);\n\nTensor apart(const Tensor& x);", "above it, got: apart"),
        ("/// A.\nTensor a(/*keyword*/ const Tensor& x);", "a tag here must be one of"),
        ("/// A.\nTensor a(Out out, const Tensor& x);", "with `Out out` last"),
        ("/// A.\nTensor a(Tensor);", "a parameter must be"),
        ("/// A.\nconstexpr int a = 1;", "a declaration must be"),
        ("/// A.\nTensor a(const Tensor& x)", "neither a declaration nor a comment"),
    ],
)
def test_a_declaration_that_cannot_be_read_stops_the_build(tmp_path, declaration, words):
    message = listed(tmp_path, f"namespace onefold {{\n\n{declaration}\n\n}}  // namespace onefold\n")
    assert "trial.h" in message
    assert words in message


def test_a_header_needs_a_title(tmp_path):
    assert "the family's title" in listed(tmp_path, "", title="")
