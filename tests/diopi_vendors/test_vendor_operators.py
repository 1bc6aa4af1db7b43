"""What reaches a vendor's library, what is kept from it, and what happens when it refuses."""

import os
import threading

import numpy as np
import pytest
from hosting import FAILS_LATER, THROWS_EXCEPTION, THROWS_TEXT, VENDORS, Mock, isolated

import onefold as of


def draw(*shape, dtype=np.float32):
    return np.random.default_rng(shape).uniform(-2, 2, shape).astype(dtype)


def fetched(x):
    return np.asarray(x.to_device("cpu"))


def expect(mock, function, arrays, want, whole=None, rtol=1e-5):
    """The result is `want`, and one call of the vendor's function `whole` makes it."""
    tensors = [mock.put(x) for x in arrays]
    function(*tensors)  # with its trials
    before = mock.calls(whole or "")
    of.reset_host_fallbacks()
    got = fetched(function(*tensors))
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=rtol, atol=rtol)
    else:
        np.testing.assert_array_equal(got, want)
    if whole:
        assert (mock.calls(whole) - before, of.host_fallbacks()) == (1, [])


def rotated(x, cos, sin, interleaved=False):
    half = x.shape[-1] // 2
    first, second = (np.s_[..., ::2], np.s_[..., 1::2]) if interleaved else (np.s_[..., :half], np.s_[..., half:])
    result = np.empty_like(x)
    result[first], result[second] = x[first] * cos - x[second] * sin, x[first] * sin + x[second] * cos
    return result


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


@isolated
def test_ascend_takes_operators_whole():
    mock = Mock("ascend")
    x, y, cos, sin, w = draw(2, 3, 8), draw(3), draw(3, 4), draw(1, 3, 4)[0], draw(3, 8)
    expect(mock, lambda a, b: of.add(a, b, axis=1), [x, y], x + y[:, None], "diopiAdd")
    expect(mock, lambda a, b: of.less(b, a, axis=1), [x, y], y[:, None] < x, "diopiLt")
    expect(mock, lambda a: 3 / a, [x], 3 / x, "diopiDiv")
    expect(mock, lambda a: a != 0.1, [np.float32([0.1, 0.2])], np.array([False, True]), "diopiNe")
    expect(mock, of.rotary_embedding, [x, cos, sin], rotated(x, cos, sin), "diopiRotaryEmbedding")
    inverse = lambda *a: of.rotary_embedding(*a, conj=True)
    expect(mock, inverse, [x, cos, sin], rotated(x, cos, -sin), "diopiRotaryEmbedding")
    for p, axis, keep in [(0, 0, False), (1, (-1, 0), True), (2, None, False), (3, 1, True), (2, (), False)]:
        want = np.asarray(np.linalg.vector_norm(x, axis=axis, keepdims=keep, ord=p))
        expect(mock, lambda a: of.linalg.vector_norm(a, axis=axis, keepdims=keep, ord=p), [x], want, "diopiNorm")  # noqa: B023
    expect(mock, lambda a: of.softmax(a, 1), [x], softmax(x, 1), "diopiSoftmax")
    rms = x / np.sqrt((x * x).mean((1, 2), keepdims=True) + 0.5) * w
    expect(mock, lambda a, b: of.rms_norm(a, b, 0.5), [x, w], rms, "diopiRMSNorm")
    layers = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 0.5) * w
    expect(mock, lambda a, b: of.layer_norm(a, b, None, 0.5), [x, w], layers, "diopiLayerNorm")
    expect(mock, of.linear, [x, w, y], x @ w.T + y, "diopiLinear")


@isolated
def test_ascend_decomposes_on_the_device_what_its_profile_screens():
    mock = Mock("ascend")
    of.set_strict_mode(True)
    x, deep, cos, sin = draw(3, 8), draw(2, 1, 2, 3, 8), draw(3, 4), draw(1, 3, 4)[0]
    expect(mock, lambda *a: of.rotary_embedding(*a, interleaved=True), [x, cos, sin], rotated(x, cos, sin, True))
    expect(mock, of.rotary_embedding, [deep, cos, sin], rotated(deep, cos, sin))
    halves = [a.astype(np.float16) for a in (x, cos, sin)]
    expect(mock, of.rotary_embedding, halves, rotated(x, cos, sin).astype(np.float16), rtol=5e-3)
    for p in (2.5, -1, np.inf):
        expect(mock, lambda a: of.p_norm(a, p), [x], np.linalg.vector_norm(x, axis=-1, ord=p))  # noqa: B023
    assert mock.calls("diopiRotaryEmbedding") == mock.calls("diopiNorm") == 0
    expect(mock, lambda a: of.diag(a, 1), [x[0]], np.diag(x[0], 1))
    expect(mock, of.diag, [x], np.diag(x))


@isolated
def test_a_half_result_comes_from_the_vendor_only_if_it_would_be_rounded_anyway():
    mock, x, w = Mock("ascend"), np.float16([[2048, 1]]), np.float16([[1, 1]])
    expect(mock, of.composite(lambda x, w: of.linear(x, w)), [x, w], np.float16([[2048]]), "diopiLinear")
    expect(mock, of.compile(lambda x, w: of.linear(x, w) - 2048), [x, w], np.float16([[0]]), "diopiLinear")
    expect(mock, of.composite(lambda x, w: of.linear(x, w) - 2048), [x, w], np.float16([[1]]))


@isolated
def test_a_python_composite_with_a_built_in_name_runs_its_own_body():
    def relu(x):
        return x * x

    mock, x, own = Mock("ascend"), draw(2, 3), of.composite(relu)
    for function in (own, of.compile(relu), of.vmap(own)):
        expect(mock, function, [x], x * x)
    expect(mock, of.grad(lambda a: of.sum(own(a))), [x], 2 * x)
    assert mock.calls("diopiRelu") == 0


@isolated
def test_a_scatter_sets_on_the_device_only_where_no_place_can_repeat():
    mock, base = Mock("ascend"), np.zeros(3, np.float32)
    put = lambda x, index, values: of.scatter(x, 0, index, values)
    expect(mock, put, [base, np.array([1]), np.float32([5])], np.float32([0, 5, 0]), "diopiScatterInp")
    expect(mock, put, [base, np.array([1, 1]), np.float32([5, 6])], np.float32([0, 6, 0]))
    assert [entry.primitive for entry in of.host_fallbacks()] == ["scatter_set"]
    expect(mock, put, [np.zeros(2), np.array([1]), np.array([0.1])], np.array([0, 0.1]), rtol=0)


@isolated
def test_xpu_multiplies_matrices_and_takes_0d():
    mock = Mock("xpu")
    a, b, two = draw(3, 4), draw(4, 5), np.array(2, np.float32)
    expect(mock, of.matmul, [a, b], a @ b, "diopiAddmm")
    expect(mock, lambda x, y: x @ y.T, [a, b.T.copy()], a @ b, "diopiLinear")
    expect(mock, of.matmul, [draw(2, 3, 4), draw(2, 4, 5)], draw(2, 3, 4) @ draw(2, 4, 5))
    expect(mock, of.multiply, [two, two], np.array(4, np.float32), "diopiMul")
    expect(mock, of.sum, [a[0]], np.asarray(a[0].sum()))
    assert mock.calls("diopiSum") > 0
    assert "reduce_sum" not in [entry.primitive for entry in of.host_fallbacks()]
    expect(mock, lambda x: of.asarray(x[::-1, ::-2], copy=True), [a], a[::-1, ::-2], "diopiFlip")


@pytest.mark.parametrize("vendor", VENDORS)
@isolated
def test_nothing_is_narrowed(vendor):
    mock = Mock(vendor)
    expect(mock, lambda x: x + x, [np.array([1 + 2.0**-40])], np.array([2 + 2.0**-39]), rtol=0)
    assert [entry.reason for entry in of.host_fallbacks()] == ["it has no float64"]
    large = np.array([2**40 + 1, 3, 2**50])
    expect(mock, lambda x: x * x[1], [large], large * 3)
    expect(mock, lambda x, i: of.scatter_reduce(x, 0, i, x, "sum"), [large, np.arange(3)], large * 2)


@isolated
def test_a_missing_function_is_decomposed_or_left_to_the_host():
    os.environ["ONEFOLD_ASCEND_DIOPI_WITHOUT"] = "diopiSoftmax,diopiBmm,diopiTanh"
    mock, x = Mock("ascend"), draw(4, 4)
    expect(mock, lambda a: of.softmax(a, -1), [x], softmax(x), "diopiExp")
    expect(mock, of.matmul, [x, x], x @ x, "diopiAddmm")
    expect(mock, lambda a: of.tanh(of.expm1(a)), [x], np.tanh(np.expm1(x)))
    reasons = {entry.reason for entry in of.host_fallbacks()}
    assert reasons == {"the library has no diopiExpm1", "the library has no diopiTanh"}


@isolated
def test_a_refused_operator_is_decomposed():
    mock = Mock("ascend")
    for rank, status in enumerate([12, 13, 14, 1000], start=1):  # a new rank is a new trial
        mock.answer("diopiNorm", status)
        x = draw(*[3] * rank)
        expect(mock, lambda a: of.p_norm(a, 1), [x], np.asarray(np.abs(x).sum(-1)), "diopiAbs")
        assert mock.calls("diopiNorm") == rank


@isolated
def test_a_refused_primitive_runs_on_the_host_and_says_why():
    mock, x = Mock("ascend"), draw(5)
    for name, answer, reason in [
        ("exp", 13, "diopiExp gave status 13 (not implemented)"),
        ("sin", 1, "diopiSin gave status 1: the mock was told to fail"),
        ("cos", THROWS_TEXT, "diopiCos threw: bad tensor shape"),
        ("tanh", THROWS_EXCEPTION, "diopiTanh threw: device error"),
        ("floor", FAILS_LATER, "aclrtSynchronizeStream gave error 507015: a kernel trapped"),
    ]:
        mock.answer(f"diopi{name.title()}", answer)
        for length in (5, 4):
            expect(mock, getattr(of, name), [x[:length]], getattr(np, name)(x[:length]))
            assert [entry.reason for entry in of.host_fallbacks()] == [reason]
        assert mock.calls(f"diopi{name.title()}") == 1


@pytest.mark.parametrize("vendor", VENDORS)
@isolated
def test_a_later_failure_is_an_error_and_the_device_goes_on(vendor):
    mock = Mock(vendor)
    x = mock.put(np.float32([1, 2, 3]))
    assert (x * x).tolist() == [1, 4, 9]
    for answer, message in [(1, "status 1: the mock was told"), (13, "status 13"), (THROWS_TEXT, "bad tensor shape")]:
        mock.answer("diopiMul", answer)
        with pytest.raises(RuntimeError, match=f"multiply: the plug-in {vendor} failed in multiply: .*{message}"):
            x * x
    mock.answer("diopiMul", FAILS_LATER)
    spoilt = x * x
    x - mock.put(np.float32([1]))  # neither an upload nor a trial may swallow the error
    with pytest.raises(RuntimeError, match="a kernel trapped"):
        spoilt.tolist()
    mock.answer("diopiMul", 0)
    assert (x * x - x).tolist() == [0, 2, 6]


@isolated
def test_temporaries_are_reused_and_given_up_when_memory_is_short():
    mock = Mock("ascend")
    x = mock.put(draw(1 << 16))
    reverse = lambda: of.asarray(x[::-1], copy=True)  # takes two temporaries as large as x
    reverse()
    settled = mock.library.mock_bytes_in_use()
    for _ in range(5):
        reverse()
    assert mock.library.mock_bytes_in_use() == settled

    of.ones(2, device=mock.device)  # its trial would wait for the stream
    result = reverse()
    mock.leave_room_for(0)
    ones = of.ones(3 << 15, device=mock.device)  # fits only in the place of those, which queued work still needs
    np.testing.assert_array_equal(fetched(result), draw(1 << 16)[::-1])
    with pytest.raises(RuntimeError, match="no memory for a temporary"):
        of.positive(x[::-1], out=result)
    with pytest.raises(MemoryError):
        of.ones(1 << 20, device=mock.device)
    assert fetched(ones).all()


@pytest.mark.parametrize("vendor", VENDORS)
@isolated
def test_each_device_works_from_any_thread(vendor):
    Mock(vendor)
    assert [name for name in of.devices() if name.startswith(vendor)] == [vendor, f"{vendor}:1"]
    tensors = [of.asarray([1.0, 2.0], device=device) for device in (vendor, f"{vendor}:1")]
    results = []
    work = lambda: results.extend((x * x + x).tolist() for _ in range(20) for x in tensors)
    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [[2, 6]] * 120
