import gc
import weakref
from functools import partial

import numpy as np
import paddle
import pytest
from comparing import assert_alike, random, tensor
from manual import snippets

import onefold as of
from onefold.paddle import function

DTYPES = [dtype.name for dtype in of.DType if dtype.name not in ("uint16", "uint32", "uint64")]


def address(x):
    return np.asarray(x).__array_interface__["data"][0]


@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_nothing_is_copied(dtype, varies):
    seen = []

    def copied(x):
        seen.extend([x, of.copy(x)])
        return seen[-1]

    x = tensor([[0, 1, 2], [3, 4, 5]]).astype(dtype).T[1:]
    x.stop_gradient = not varies
    y = function(copied)(x)
    assert [address(z) for z in seen] == [x.data_ptr(), y.data_ptr()]
    assert (y.dtype, y.astype("float32").tolist()) == (x.dtype, x.astype("float32").tolist())


def test_a_gradient_is_not_copied():
    owners = []
    freed = address(of.empty(1000, dtype=of.float64))  # the allocator gives it out next
    x = tensor(np.ones(1000), varies=True)
    x.register_hook(lambda gradient: owners.append(gradient.data_ptr()))
    function(lambda x: of.linalg.vector_norm(x))(x).backward()
    assert owners == [freed]


def test_memory_lives_as_long_as_either_side_needs_it():
    kept = []
    y = function(lambda x: kept.append(x) or x + 1)(paddle.full([1000], 7.0))
    gc.collect()
    paddle.full([1000], 0.0), of.full(1000, 0.0)
    assert (set(kept[0].tolist()), set(y.tolist())) == ({7}, {8})


@pytest.mark.parametrize("goes_back", [False, True])
def test_a_call_is_freed_with_its_result(goes_back):
    weights = np.ones(3)
    alive = weakref.ref(weights)
    y = function(lambda x, weights: x * weights)(tensor(random(3), varies=True), weights)
    del weights
    if goes_back:
        y.backward()
    del y
    assert alive() is None


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
@pytest.mark.parametrize("wrap", [lambda fn: fn, of.compile, of.composite])
def test_values_and_gradients(shape, wrap):
    ours = function(wrap(lambda a, b: (of.silu(a) * b, of.sum(of.exp(a)))))
    theirs = lambda a, b: (paddle.nn.functional.silu(a) * b, paddle.exp(a).sum())
    assert_alike(lambda a, b: ours(a.sin(), b), lambda a, b: theirs(a.sin(), b), random(shape), random(shape, 1))


def test_complex_gradients_follow_paddles_convention():
    z = random(3) + 1j * random(3, 1)
    assert_alike(function(lambda a, b: of.abs(a * b + 1)), lambda a, b: paddle.abs(a * b + 1), z, z[::-1].copy())


def test_nested_arguments_and_results():
    def layer(params, x, *, scale):
        y = of.linear(x, params["weight"], params["bias"]) * scale
        return {"y": y, "rest": [of.argmax(y, axis=1), "label", None, of.exp(y)]}

    weight, bias, x = tensor([[1.0, 2], [3, 4]], varies=True), tensor([1.0, 9]), tensor([[1.0, -1]], varies=True)
    result = function(layer)({"weight": weight, "bias": bias}, x, scale=2)
    best, label, nothing, _unused = result["rest"]
    assert (result["y"].tolist(), best.tolist(), best.stop_gradient) == ([[0, 16]], [1], True)
    assert (label, nothing) == ("label", None)
    result["y"].sum().backward()
    assert (weight.grad.tolist(), bias.grad, x.grad.tolist()) == ([[2, -2], [2, -2]], None, [[8, 12]])
    with paddle.no_grad():
        assert function(of.exp)(x).stop_gradient
    assert function(len)(x) == 1


def test_derivatives_of_higher_orders():
    x = tensor([0.3, -1.2], varies=True)
    y = function(of.sin)(x) * x
    for order in range(1, 5):
        (y,) = paddle.grad(y.sum(), x, create_graph=True)
        turned = x.numpy() + order * np.pi / 2
        np.testing.assert_allclose(y.numpy(), x.numpy() * np.sin(turned) - order * np.cos(turned), 1e-12)


@pytest.mark.parametrize("wanted", range(2))
def test_paddle_grad_may_ask_for_some_inputs_and_ask_again(wanted):
    inputs = tensor([1.0, 2.0], varies=True), tensor([3.0, 4.0], varies=True)
    y = function(of.multiply)(*inputs)
    for _ in range(2):
        assert paddle.grad(y, inputs[wanted], retain_graph=True)[0].tolist() == inputs[1 - wanted].tolist()
    assert [x.grad for x in inputs] == [None, None]


def test_a_penalty_on_the_gradient_trains_the_weights():
    def penalty(tanh_of_product, x, weight):
        (slopes,) = paddle.grad(tanh_of_product(x, weight).sum(), x, create_graph=True)
        return slopes.square().sum()

    ours, theirs = function(lambda x, w: of.tanh(x @ w)), lambda x, w: paddle.tanh(x @ w)
    assert_alike(partial(penalty, ours), partial(penalty, theirs), random((2, 3)), random((3, 4), 1))


@pytest.mark.parametrize("used", range(2))
def test_a_second_backward_is_an_error_and_no_crash(used):
    y = function(lambda x: (x * x, x + x))(tensor(1.0, varies=True))
    y[0].backward(retain_graph=True)
    with pytest.raises(OSError, match="only once.*paddle.grad"):
        y[used].backward()


def test_a_gradient_is_that_of_the_call_as_it_ran():
    x = y = tensor([1.0], varies=True)
    for factor in (2, 3):
        y = function(lambda a: a * factor)(y)  # noqa: B023
    y.backward()
    assert x.grad.tolist() == [6]


def test_create_graph_differentiates_the_numbers_that_were_drawn():
    generator = np.random.default_rng(0)
    x = paddle.to_tensor([1.0, 1.0], stop_gradient=False)
    y = function(lambda x: x * generator.random(2, dtype=np.float32))(x)
    assert paddle.grad(y.sum(), x, create_graph=True)[0].tolist() == y.tolist()


def test_the_function_runs_once_for_every_order_and_after_a_write_to_its_result():
    factors = [3.0, 2.0]
    x = tensor([0.3, -1.2], varies=True)
    y = function(lambda x: of.exp(x * factors.pop()))(x).scale_(5.0)
    for order in range(1, 4):
        (y,) = paddle.grad(y.sum(), x, create_graph=True)
        np.testing.assert_allclose(y.numpy(), 5 * 2**order * np.exp(2 * x.numpy()), 1e-12)


def test_a_write_that_paddle_does_not_count_gives_no_wrong_gradient():
    x = tensor([1.0, 2.0], varies=True)
    y = function(of.square)(x)
    x.set_value(np.array([5.0, 5.0]))
    with pytest.raises(OSError, match="square: .*written to"):
        y.sum().backward()


def test_gradients_that_onefold_shares_accumulate_apart():
    a, b, c = (tensor([1.0, 2.0], varies=True) for _ in range(3))
    for _ in range(2):
        function(lambda a, b, c: of.sum((a + b) * [3, 4]) + of.sum(c))(a, b, c).backward()
    (a * c).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist(), c.grad.tolist()) == ([7, 10], [6, 8], [3, 4])


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[1:], lambda x: (x + 0)[::-1]])
def test_a_result_is_no_hidden_view(view):
    x = tensor([1.0, 2.0, 3.0])
    y = function(view)(x).scale_(2.0)
    assert (x.tolist(), y.tolist()) == ([1, 2, 3], (2 * view(x.numpy())).tolist())


def test_writes_never_give_a_wrong_gradient():
    x = tensor([0.0, 1.0], varies=True)
    function(of.exp)(x).scale_(2.0).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), 2 * np.exp([0, 1]))

    between = x * 1
    y = function(of.square)(between)
    between[0] = 5
    with pytest.raises(OSError, match="square: a tensor that its gradient needs was written to"):
        y.sum().backward()

    with pytest.raises(ValueError, match="read-only"):
        function(lambda a: of.add(a, 1, out=a))(x.detach())
    assert x.tolist() == [0, 1]


def test_bad_calls():
    x = tensor([1.0, 2.0], varies=True)
    with pytest.raises(TypeError, match="expected a function"):
        function(x)
    with pytest.raises(ValueError, match=r"add: .*\[2\].*\[3\]"):
        function(of.add)(x, tensor([1.0, 2, 3]))
    with pytest.raises(BufferError, match="requires gradients"):
        function(lambda a: a * x)(x)
    paddle.enable_static()
    try:
        with pytest.raises(RuntimeError, match="exp: .*dynamic mode"):
            function(of.exp)(paddle.static.data("x", [2]))
    finally:
        paddle.disable_static()


def test_the_example_on_the_page_trains():
    names = {}
    paddle.seed(0)
    exec(snippets("docs/paddle.md", "python")[0], names)
    assert names["loss"].item() < 0.01
