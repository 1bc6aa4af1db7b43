"""Products, with the work around them as loaders, epilogues and stripes. The right values are NumPy's and PyTorch's."""

import numpy as np
import pytest

import onefold as of

ROWS = 1024
RANDOM = np.random.default_rng(0)


def normal(*shape, dtype=np.float64):
    return (RANDOM.standard_normal(shape) / 4).astype(dtype)


def schedules(function, *arguments):
    return [kernel.schedule for kernel in of.explain(function, *arguments).kernels]


def assert_close(got, expected, tolerance=1e-11):
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(np.asarray(ours), theirs, rtol=0, atol=tolerance * np.abs(np.asarray(theirs)).max())


def network_loss(xp, parameters, x):
    for weight, bias in zip(parameters[::2], parameters[1::2], strict=True):
        x = xp.tanh(x @ weight + bias)
    return xp.mean(x * x)


def network(rows, dtype):
    shapes = (3, 64), (64,), (64, 67), (67,), (67, 64), (64,), (64, 1), (1,)
    return [normal(*shape, dtype=dtype) for shape in shapes], normal(rows, 3, dtype=dtype)


@of.compile
def training_step(parameters, x):
    loss, gradients = of.value_and_grad(lambda p: network_loss(of, p, x))(parameters)
    return loss, *gradients


@pytest.mark.peers
@pytest.mark.parametrize("rows", [ROWS, 1155, 1031])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_a_training_step_matches_pytorch(cpu_path, rows, dtype, tolerance):
    import torch

    parameters, x = network(rows, dtype)
    leaves = [torch.tensor(p, dtype=torch.float64, requires_grad=True) for p in parameters]
    loss = network_loss(torch, leaves, torch.tensor(x, dtype=torch.float64))
    expected = [y.detach().numpy() for y in (loss, *torch.autograd.grad(loss, leaves))]
    arguments = [of.asarray(p) for p in parameters], of.asarray(x)
    assert_close(training_step(*arguments), expected, tolerance)
    # 1031 is prime, and so has no stripes.
    assert ("loop" in schedules(training_step, *arguments)) == (cpu_path != "portable" and rows != 1031)


def test_the_thread_count_changes_no_bit():
    if of.cpu_path() == "portable":
        pytest.skip("a library does the products")
    parameters, x = network(ROWS, np.float32)
    arguments = [of.asarray(p) for p in parameters], of.asarray(x)
    before = of.get_num_threads()
    results = []
    try:
        for count in (1, 2, 3, 7):
            of.set_num_threads(count)
            results.append([np.asarray(y).tobytes() for y in training_step(*arguments)])
    finally:
        of.set_num_threads(before)
    assert all(result == results[0] for result in results)


# Each reads the hidden layer h in a way that an epilogue or a stripe can, or cannot, serve.
USES = {
    "rows": lambda xp, h, w: [xp.sum(h, axis=1), h / xp.sum(h * h, axis=1, keepdims=True) @ w],
    "columns": lambda xp, h, w: [xp.max(h, axis=0), xp.min(h, axis=0) * w[0], xp.sum(h), xp.sum(h > 0, axis=0)],
    "centred": lambda xp, h, w: [(h - xp.mean(h, axis=0)) @ w],
    "variance": lambda xp, h, w: [xp.var(h, axis=0), xp.argmax(h, axis=0)],
    "shifted": lambda xp, h, w: [(h[1:] - h[:-1]) @ w, xp.roll(h, 1, axis=0) @ w],
    "reversed": lambda xp, h, w: [(h + xp.flip(h, axis=0)) @ w, xp.flip(h, axis=1) @ w],
    "one row": lambda xp, h, w: [(h * h[-1]) @ w],
    "halves": lambda xp, h, w: [h[: ROWS // 2] @ w, h[::2] * 2, h[:, 32:] @ w[:32]],
    "positions": lambda xp, h, w: [(h + xp.arange(ROWS)[:, None]) @ w, h * xp.arange(64)],
    "gathered": lambda xp, h, w: [h[xp.arange(ROWS) * 7 % ROWS] @ w],
    "transposed": lambda xp, h, w: [h.T * 2, h.T @ h, w @ h.T, xp.reshape(h, (64, ROWS)).T + h],
    "joined": lambda xp, h, w: [xp.concat([h, h @ w], axis=1) * 2, xp.concat([h, h @ w], axis=0) @ w],
    "scanned": lambda xp, h, w: [xp.cumulative_sum(h, axis=0) @ w + h @ w, xp.sort(h, axis=1) + h],
    "as weights": lambda xp, h, w: [h @ (h.T @ h), h @ h[:64]],
}


@pytest.mark.parametrize("name", USES)
def test_any_use_of_a_product_matches_numpy(cpu_path, name):
    def function(xp, x, w):
        return USES[name](xp, xp.tanh(x @ w) @ w, w)

    x, w = normal(ROWS, 64), normal(64, 64)
    compiled = of.compile(lambda x, w: function(of, x, w))
    assert_close(compiled(of.asarray(x), of.asarray(w)), function(np, x, w))


@pytest.mark.parametrize(("rows", "depth", "width"), [(1031, 67, 300), (5, 1700, 70), (1700, 800, 24), (49, 16, 1100)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_bias_an_activation_and_a_residual_are_the_epilogue(cpu_path, rows, depth, width, dtype):
    def layer(xp, x, w, bias, residual):
        y = xp.minimum(xp.maximum(x @ w.T + bias, -0.25), 0.5) + residual
        return [xp.astype(y, xp.float32), y > 0]

    arrays = [normal(*shape, dtype=dtype) for shape in [(rows, depth), (width, depth), (width,), (rows, width)]]
    arrays[0][3, 5] = np.nan
    compiled, tensors = of.compile(lambda *x: layer(of, *x)), list(map(of.asarray, arrays))
    (got, is_positive), (expected, _) = compiled(*tensors), layer(np, *arrays)
    np.testing.assert_allclose(np.asarray(got), expected, atol=1e-5)
    np.testing.assert_array_equal(np.asarray(is_positive), np.asarray(got) > 0)
    assert (schedules(compiled, *tensors) == ["matmul"]) == (cpu_path != "portable")


def test_a_bound_that_is_nan_gives_nan(cpu_path):
    x = of.ones((96, 64))
    assert np.isnan(np.asarray(of.compile(lambda x: of.maximum(x @ x[:64], np.nan))(x))).all()


@pytest.mark.parametrize("rows", [5, 40, 200])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("dtype", [of.float32, of.bfloat16])
def test_scaled_integer_weights_are_unpacked_by_the_loader(cpu_path, rows, is_transposed, dtype):
    """The numbers are small and whole, so the sums are exact."""

    @of.compile
    def layer(x, codes, scales):
        weights = of.astype(codes, dtype) * scales
        return of.astype(x @ (weights.T if is_transposed else weights), of.float32)

    codes = RANDOM.integers(-2, 3, (171, 802) if is_transposed else (802, 171), np.int8)
    x, scales = RANDOM.integers(-1, 2, (rows, 802)), RANDOM.integers(1, 3, (len(codes), 1))
    tensors = of.astype(of.asarray(x), dtype), of.asarray(codes), of.astype(of.asarray(scales), dtype)
    expected = x @ ((codes * scales).T if is_transposed else codes * scales)
    np.testing.assert_array_equal(np.asarray(layer(*tensors)), expected)
    if cpu_path != "portable" and (dtype == of.float32 or rows <= 40):
        assert schedules(layer, *tensors) == ["matmul"]


def test_a_batch_may_have_all_the_axes_that_are_left(cpu_path):
    a, b = normal(*[2] * 10, 3, 4), normal(*[2] * 10, 4, 5)
    order = (*range(9, -1, -1), 10, 11)
    product = of.compile(lambda a, b: of.permute_dims(a, order) @ b + 1)
    assert_close([product(of.asarray(a), of.asarray(b))], [a.transpose(order) @ b + 1])


# Each makes the operand of the first product.
SOURCES = {
    "rows": lambda xp, x: x / xp.sum(x * x, axis=1, keepdims=True),
    "columns": lambda xp, x: x - xp.mean(x, axis=0),
    "reversed": lambda xp, x: xp.exp(xp.flip(x, axis=0)),
    "joined": lambda xp, x: xp.concat([x[ROWS // 2 :] * 2, xp.exp(x[: ROWS // 2])], axis=0),
    "positions": lambda xp, x: x * xp.arange(ROWS)[:, None],
}


@pytest.mark.parametrize("name", SOURCES)
def test_any_source_of_an_operand_matches_numpy(cpu_path, name):
    def function(xp, x, w):
        h = SOURCES[name](xp, x)
        return [xp.tanh(h @ w), xp.sum(h * h, axis=0), h[::-1] @ w]

    x, w = normal(ROWS, 64), normal(64, 64)
    assert_close(of.compile(lambda x, w: function(of, x, w))(of.asarray(x), of.asarray(w)), function(np, x, w))


def test_operands_that_are_updated_in_place_are_read_first(cpu_path):
    def update(xp, x, w):
        h = xp.tanh(x @ w)
        y = xp.tanh(h @ w)
        w[...] = w - h.T @ y / ROWS
        x[...] = xp.flip(y, axis=0)
        return [xp.tanh(x @ w) + h]

    x, w = normal(ROWS, 64), normal(64, 64)
    ours = of.asarray(x, copy=True), of.asarray(w, copy=True)
    compiled = of.compile(lambda x, w: update(of, x, w))
    for _ in range(2):
        assert_close([*compiled(*ours), *ours], [*update(np, x, w), x, w])


def test_a_failed_check_leaves_the_callers_memory_alone(cpu_path):
    @of.compile
    def update(x, w, index):
        h = of.tanh(x @ w)
        x[...] = of.tanh(h[index] @ w) + h @ w

    x = normal(ROWS, 64)
    ours = of.asarray(x, copy=True)
    with pytest.raises(IndexError, match="out of range"):
        update(ours, of.asarray(normal(64, 64)), of.arange(1, ROWS + 1))
    np.testing.assert_array_equal(np.asarray(ours), x)


def test_an_epilogue_writes_a_large_output_whose_rows_are_not_aligned(cpu_path):
    x, w = normal(129 * 512, 2, dtype=np.float32), normal(2, 65, dtype=np.float32)
    got = of.compile(lambda x, w: of.abs(x @ w))(of.asarray(x), of.asarray(w))
    assert_close([got], [np.abs(x @ w)], 1e-6)


def test_a_reduction_across_a_buffer_does_not_share_a_loop_with_a_map_along_it():
    h, v = of.asarray(normal(2048, 64)), of.asarray(normal(2048, 1))
    function = of.compile(lambda h, v: (h.T @ v, h * v))
    assert all("transposed" not in kernel.code for kernel in of.explain(function, h, v).kernels)
    assert_close(function(h, v), [np.asarray(h).T @ np.asarray(v), np.asarray(h) * np.asarray(v)])


@pytest.mark.parametrize("depth", [64, 900])
def test_an_epilogue_updates_in_place_only_what_no_loader_reads(cpu_path, depth):
    def update(w, square, x, y):
        w[...] = w - x.T @ y
        square[...] = square + square @ square

    arrays = normal(200, 70), normal(depth, depth), normal(depth, 200), normal(depth, 70)
    tensors = [of.asarray(array, copy=True) for array in arrays]
    of.compile(update)(*tensors)
    update(*arrays)
    assert_close(tensors, arrays)


@pytest.mark.parametrize("depth", [2, 64])
def test_a_sum_over_stripes_ends_in_the_epilogue_of_its_product(cpu_path, depth):
    def update(xp, x, w, v):
        h = xp.tanh(x @ w)
        v[...] = xp.maximum(v - (h.T @ (h @ v)).T / ROWS, -0.1)

    arrays = normal(ROWS, depth), normal(depth, 64), normal(64, 64)
    tensors = [of.asarray(array, copy=True) for array in arrays]
    compiled = of.compile(lambda *x: update(of, *x))
    compiled(*tensors)
    update(np, *arrays)
    assert_close(tensors, arrays)
    assert ("loop" in schedules(compiled, *tensors)) == (cpu_path != "portable")
