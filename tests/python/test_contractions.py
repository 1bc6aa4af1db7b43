"""Products and the kernels around them run a stripe of rows at a time. The right values are NumPy's and PyTorch's."""

import numpy as np
import pytest

import onefold as of

ROWS = 1024
RANDOM = np.random.default_rng(0)


def normal(*shape, dtype=np.float64):
    return (RANDOM.standard_normal(shape) / 4).astype(dtype)


def striped(function, *arguments):
    """The schedules of the steps that run in stripes."""
    return [kernel.schedule for kernel in of.explain(function, *arguments).kernels if "stripes" in kernel.code]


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
    # 1031 is prime.
    assert (striped(training_step, *arguments).count("matmul") >= 6) == (of.cpu_path() != "portable" and rows != 1031)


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


# Each reads the hidden layer h in a way that a stripe can, or cannot, serve by itself.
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
def test_any_use_of_a_striped_value_matches_numpy(cpu_path, name):
    def function(xp, x, w):
        return USES[name](xp, xp.tanh(x @ w) @ w, w)

    x, w = normal(ROWS, 64), normal(64, 64)
    compiled = of.compile(lambda x, w: function(of, x, w))
    assert_close(compiled(of.asarray(x), of.asarray(w)), function(np, x, w))
    assert bool(striped(compiled, of.asarray(x), of.asarray(w))) == (of.cpu_path() != "portable")


@pytest.mark.peers
@pytest.mark.parametrize(("dtype", "tolerance"), [(of.float32, 1e-5), (of.bfloat16, 1e-2)])
def test_attention_runs_an_item_of_the_batch_at_a_time(cpu_path, dtype, tolerance):
    import torch

    operands = [of.moveaxis(of.astype(of.asarray(normal(6, 70, 4, 32) * 4), dtype), 2, 1) for _ in range(3)]
    mask = RANDOM.random((6, 1, 1, 70)) < 0.8
    exact = [torch.tensor(np.asarray(of.astype(x, of.float64))) for x in operands]
    expected = torch.nn.functional.scaled_dot_product_attention(*exact, torch.tensor(mask)).numpy()
    arguments = *operands, of.asarray(mask)
    assert_close([of.astype(of.scaled_dot_product_attention(*arguments), of.float64)], [expected], tolerance)
    if of.cpu_path() != "portable":
        assert striped(of.scaled_dot_product_attention, *arguments)[:4] == ["map", "matmul", "row", "matmul"]


def test_a_convolution_copies_the_windows_of_one_image_at_a_time(cpu_path):
    x, w = normal(6, 4, 20, 20), normal(16, 4, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    layer = of.compile(lambda x, w: of.conv2d(x, w, padding=1))
    assert_close([layer(of.asarray(x), of.asarray(w))], [np.einsum("nchwij,ocij->nohw", windows, w)])
    assert striped(layer, of.asarray(x), of.asarray(w)) == ([] if cpu_path == "portable" else ["map", "matmul"])


# Each makes the operand of the first product.
SOURCES = {
    "rows": lambda xp, x: x / xp.sum(x * x, axis=1, keepdims=True),
    "columns": lambda xp, x: x - xp.mean(x, axis=0),
    "reversed": lambda xp, x: xp.exp(xp.flip(x, axis=0)),
    "joined": lambda xp, x: xp.concat([x[ROWS // 2 :] * 2, xp.exp(x[: ROWS // 2])], axis=0),
    "positions": lambda xp, x: x * xp.arange(ROWS)[:, None],
}


@pytest.mark.parametrize("name", SOURCES)
def test_any_source_of_a_striped_operand_matches_numpy(cpu_path, name):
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


def test_a_streamed_output_need_not_be_aligned_in_each_stripe(cpu_path):
    x, w = normal(129 * 512, 2, dtype=np.float32), normal(2, 65, dtype=np.float32)
    got = of.compile(lambda x, w: of.abs(x @ w))(of.asarray(x), of.asarray(w))
    assert_close([got], [np.abs(x @ w)], 1e-6)


def test_a_reduction_across_a_buffer_does_not_share_a_loop_with_a_map_along_it():
    h, v = of.asarray(normal(2048, 64)), of.asarray(normal(2048, 1))
    function = of.compile(lambda h, v: (h.T @ v, h * v))
    assert all("transposed" not in kernel.code for kernel in of.explain(function, h, v).kernels)
    assert_close(function(h, v), [np.asarray(h).T @ np.asarray(v), np.asarray(h) * np.asarray(v)])
