"""What DIPU and DeepLinkExt pass, which DIOPI's own suite does not."""

import numpy as np
import pytest
from diopi_host import ERROR, NONE, NOT_IMPLEMENTED, UNSUPPORTED_DTYPE, Fresh, Generator, call, last_error, status_of
from test_diopi_values import Call, assert_holds, dense


def draw(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's, on old names
def test_their_arguments_give_the_results_of_pytorch():
    from caller_cases import CALLS

    faults = []
    for number, (name, arguments, results) in enumerate(CALLS):
        made = Call(name, arguments, results, dense)
        try:
            assert made.run() == 0, last_error()
            for output, want in zip(made.outputs, made.results, strict=True):
                if want is not None:
                    assert_holds(output.array if isinstance(output, Fresh) else output, want, name)
        except AssertionError as error:
            faults.append(f"case {number}: {error}")
    assert not faults, "\n".join(faults)


def test_batch_norm_leaves_its_statistics_empty_in_evaluation_only():
    x, out, empty = np.float32([[1, 4], [3, 8]]), np.empty((2, 2), np.float32), np.empty(0, np.float32)
    running = np.float32([1, 2]), np.float32([4, 1])
    call("BatchNorm", out, empty, empty, x, None, None, *running, False, 0.1, 0)
    assert out.tolist() == [[0, 2], [1, 6]]
    assert status_of("BatchNorm", out, empty, empty, x, None, None, *running, True, 0.1, 0) == ERROR


def test_a_list_that_is_empty_has_no_address():
    x, average, squares = np.ones(2), np.zeros(2), np.zeros(2)
    call(
        "FusedAdamW",
        [x],
        [-x],
        [average],
        [squares],
        None,
        [np.array(1, np.float32)],
        1,
        0.5,
        0.5,
        0.5,
        0,
        0,
        False,
        False,
    )
    np.testing.assert_allclose(x, 1.5)


def test_dropout_in_evaluation_has_no_mask():
    x, out = draw(4), np.empty(4)
    call("Dropout", out, None, x, 0.5, False, Generator())
    assert (out == x).all()


def test_an_output_that_cannot_hold_the_result_is_refused():
    integers = np.array([-7, 7])
    assert status_of("DivScalar", integers.copy(), integers, 2, NONE) == UNSUPPORTED_DTYPE
    assert "rounding" in last_error()
    assert status_of("Arange", np.empty(2, np.int64), 0, 5, 2) == ERROR
    assert status_of("AddScalar", np.empty(2, bool), integers > 0, 2, 1) == UNSUPPORTED_DTYPE


def test_part_of_each_head_is_rotated_in_place():
    qkv, angles = draw(2, 5, 3, 2, 6), draw(5, 1, 2)
    want, part = qkv.copy(), np.s_[:, :, 1, :, :4]
    turned = (qkv[part][..., :2] + 1j * qkv[part][..., 2:]) * np.exp(1j * angles)
    want[part] = np.concatenate([turned.real, turned.imag], -1)
    call("RotaryEmbedding", qkv[part], qkv[part], np.cos(angles), np.sin(angles), False, False)
    np.testing.assert_allclose(qkv, want, atol=1e-12)


def test_two_outputs_may_interleave_but_share_no_element():
    random, accepted = np.random.default_rng(0), 0
    cut = lambda: slice(random.integers(3), random.integers(3, 7), random.integers(1, 4))
    for _ in range(300):
        memory = np.zeros((6, 6))
        outs = [memory[cut(), cut()][:: random.choice([1, -1]), :: random.choice([1, -1])] for _ in range(2)]
        outs[1] = outs[1].T
        if status_of("ForeachaddInpScalar", outs, 2, 1) == 0:
            assert (memory.max(), memory.sum()) == (1, outs[0].size + outs[1].size)
            accepted += np.may_share_memory(*outs)
        else:
            assert "overlap" in last_error()
    assert accepted > 30


def flash(generator, qkv, p):
    out = np.empty_like(qkv[0])
    call("FlashAttention", out, None, generator, *qkv, None, p, 0.5, True, -1, -1)
    return out, lambda *of: ["FlashAttentionBackward", *of, generator, *qkv, None, out, None, p, 0.5, True, -1, -1]


def multi_head(generator, qkv, p):
    out = np.empty_like(qkv[0])
    call("MultiHeadAttention", *qkv, p, True, False, 0.5, out, None, generator, None)
    return out, lambda *of: ["MultiHeadAttentionBackward", of[3], *qkv, out, None, p, True, generator, 0.5, *of[:3]]


BOUNDS = [np.int32([0, 2, 6])] * 2


def packed_flash(generator, qkv, p):
    out, packed, rest = np.empty_like(qkv[0]), [*(x[0] for x in qkv), *BOUNDS, None], [4, 4, p, 0.5, True, -1, -1]
    call("FlashAttentionVarLen", out[0], None, generator, *packed, *rest)
    return out, lambda *of: [
        "FlashAttentionVarLenBackward",
        *(x[0] for x in of),
        generator,
        *packed,
        out[0],
        None,
        *rest,
    ]


def packed_multi_head(generator, qkv, p):
    out, packed, rest = np.empty_like(qkv[0]), [x[0] for x in qkv], [*BOUNDS, 4, 4, p, True]
    call("MultiHeadAttentionVarLen", *packed, *rest, False, 0.5, out[0], None, generator, None)
    name = "MultiHeadAttentionVarLenBackward"
    return out, lambda *of: [name, of[3][0], *packed, out[0], None, *rest, generator, 0.5, *(x[0] for x in of[:3])]


@pytest.mark.parametrize("p", [0, 0.5])
@pytest.mark.parametrize("form", [flash, multi_head, packed_flash, packed_multi_head])
def test_attention_goes_back_into_one_packed_tensor_with_the_generator_of_its_forward_call(form, p):
    qkv, gradient, generator = draw(1, 6, 3, 2, 4), draw(1, 6, 2, 4), Generator(7, 0)
    parts, of_qkv = lambda x: list(np.moveaxis(x, 2, 0)), np.empty_like(qkv)
    _, backward = form(generator, parts(qkv), p)
    call(*backward(*parts(of_qkv), gradient))
    assert generator.offset == 4

    direction = draw(*qkv.shape, 1)[..., 0] * 1e-6
    ahead, behind = (form(Generator(7, 0), parts(qkv + step), p)[0] for step in (direction, -direction))
    assert (of_qkv * direction).sum() == pytest.approx((gradient * (ahead - behind)).sum() / 2, rel=1e-5)
    if p != 0:
        generator.offset += 4
        assert status_of(*backward(*parts(of_qkv), gradient)) == ERROR
        assert "generator" in last_error()


def test_sequences_of_several_lengths_take_no_mask_but_a_causal_one():
    q, hidden = draw(3, 1, 2), np.eye(3, dtype=bool)
    arguments = [q.copy(), *[None] * 5, q, q, q, [3], [3], None, hidden, 3, 3, 0, 1, True, -1, -1]
    assert status_of("CustomizedFlashAttentionVarLen", *arguments) == NOT_IMPLEMENTED
