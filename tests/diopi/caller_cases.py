"""Calls as DIPU and DeepLinkExt make them, in the form of diopi_cases.py, where they differ from DIOPI's own suite.

A result has the shape and the dtype that the caller allocates. `nothing` is an output that it leaves empty.
"""

import torch
import torch.nn.functional as F
from diopi_cases import aten, pulled, real, whole
from diopi_host import FLOOR, MEAN, NONE, SUM, TRUNC

CALLS = []


def case(name, arguments, results):
    CALLS.append((name, arguments, [results] if isinstance(results, torch.Tensor) else list(results)))


def nothing(dtype=torch.float32):
    return torch.empty(0, dtype=dtype)


def norms():
    for dtype in (torch.float32, torch.float16):
        x, gradient = real(2, 4, 3, 3).to(dtype), real(2, 4, 3, 3).to(dtype)
        w, b, mean, variance = real(4).float(), real(4).float(), real(4).float(), real(4, low=0.5).float()
        for affine in ((w, b), (None, None)):
            y = F.batch_norm(x, mean, variance, *affine)
            case("BatchNorm", [x, *affine, mean, variance, False, 0.1, 1e-5], [y, nothing(), nothing(), mean, variance])
            saved = [affine[0], mean, variance, nothing(), nothing(), False, 1e-5]
            gradients = aten.native_batch_norm_backward(gradient, x, *saved, [True, False, False])
            case("BatchNormBackward", [gradient, x, *saved], [gradients[0], None, None])
        case(
            "BatchNorm",
            [x, w, b, None, None, True, 0.1, 1e-5],
            [*aten.native_batch_norm(x, w, b, None, None, True, 0.1, 1e-5), None, None],
        )
        case(
            "BatchNorm", [x[:0], w, b, mean, variance, False, 0.1, 1e-5], [x[:0], nothing(), nothing(), mean, variance]
        )
        case("GroupNorm", [x, w, b, 2, 1e-5], aten.native_group_norm(x, w, b, 2, 4, 9, 2, 1e-5))
        y, *saved = aten.native_layer_norm(x, [3, 3], None, None, 1e-5)
        case("LayerNorm", [x, None, None, [3, 3], 1e-5], [y, *saved])
        scale, weight = x.float().square().mean(-1, keepdim=True).add(0.5).rsqrt(), w[:3].to(dtype)
        case("RMSNorm", [x, [], weight, None, 0.5], [(x * scale * weight).to(dtype), scale])
    x, gradient, weight = real(2, 4, 3), real(2, 4, 3), real(3)
    _, *saved = aten.native_layer_norm(x, [3], None, None, 1e-5)
    gradients = aten.native_layer_norm_backward(gradient, x, [3], *saved, None, None, [True, False, False])
    case("LayerNormBackward", [gradient, x, None, None, *saved, [3]], gradients)
    _, *saved = aten.native_group_norm(x, None, None, 2, 4, 3, 2, 1e-5)
    gradients = aten.native_group_norm_backward(gradient, x, *saved, None, 2, 4, 3, 2, [True, False, False])
    case("GroupNormBackward", [gradient, x, None, *saved, 2], gradients)
    gradient, gradients = pulled(lambda x, weight: F.rms_norm(x, [3], weight, 0.5), x, weight)
    case("RMSNormBackward", [gradient, x, weight, None, real(2, 4), [], 0.5], [*gradients, None])


def arithmetic():
    x, i, j, p = real(2, 3).float(), whole(2, 3, low=-9, high=9), whole(3, low=1, high=5), real(2, 3) > 0
    u = whole(2, 3, high=9, dtype=torch.uint8)
    # A difference comes as a sum with -alpha, and a bool scalar as an int64.
    case("Add", [u, u.flip(0), -1], u - u.flip(0))
    case("AddScalar", [u, 3, -1], u - 3)
    case("AddInpScalar", [u, 3, -1], u - 3)
    case("AddScalar", [p, 1, 1], p + True)
    case("AddInpScalar", [p, 1, 1], p + True)
    case("MulScalar", [p, 1], p * True)
    case("MulInpScalar", [p, 0], p * False)
    case("MulScalar", [p, 3], p * 3)
    for name, operator in (("BitwiseAnd", torch.bitwise_and), ("BitwiseOr", torch.bitwise_or)):
        case(f"{name}Scalar", [p, 1], operator(p, True))
        case(f"{name}InpScalar", [p, 0], operator(p, False))
        case(name, [u, torch.tensor(6)], operator(u, 6))
    for name in ("Eq", "Ne", "Lt", "Le", "Gt", "Ge"):
        case(f"{name}Scalar", [p, 1], getattr(torch, name.lower())(p, True))
    case("Fill", [1], torch.ones(3, dtype=torch.bool))
    case("MaskedFillScalar", [p, ~p, 1], p | ~p)
    case("ScatterScalar", [p, 1, 1, j[None, :1] % 3, ""], p.scatter(1, j[None, :1] % 3, True))
    # A Python number may come as a 0-D tensor of 64 bits, and as the first operand it has shape [1].
    case("Mul", [x.half(), torch.tensor(0.3, dtype=torch.float64)], x.half() * 0.3)
    case("Mul", [i, torch.tensor(0.5, dtype=torch.float64)], i * 0.5)
    case("MulInp", [u, torch.tensor(100)], u * 100)
    case("Add", [torch.ones(1), x[0, 0], -1], 1 - x[0, 0])
    case("Div", [torch.ones(1), x[0, 0], NONE], 1 / x[0, 0])
    case("Where", [p, x.half(), torch.tensor(0.5)], torch.where(p, x.half(), 0.5))
    case("Maximum", [x, torch.tensor(0)], x.relu())
    # A rounded quotient of integers is allocated as a float.
    case("Div", [i, j, FLOOR], (i // j).float())
    case("DivScalar", [i, 2, TRUNC], (i / 2).trunc())
    for name in ("Floor", "Ceil", "Relu", "Sign", "Sgn", "Abs"):
        case(name, [i], getattr(torch, name.lower())(i))
    case("IsNan", [i], i.isnan())
    case("Hardtanh", [i, -2.0, 3.0], i.clamp(-2, 3))
    case("ThresholdBackward", [x, x, 0], x.relu())
    case("Pow", [i, 0.5], i**0.5)
    case("Pow", [p, 2], p**2)
    case("ClampScalar", [i, None, 0.5], i.clamp(None, 0.5))
    case("Addmm", [x[0, :2], x, x.T, 0, 2], 2 * x @ x.T)
    case("Equal", [i, i.float()], torch.tensor(True))


def reductions():
    x, p, one = real(2, 3).float(), real(2, 3) > 0, real()
    case("Norm", [x, None, [1]], x.norm(dim=1, keepdim=True))
    case("Norm", [x, 2, []], x.norm()[None, None])
    case("Norm", [x.half(), 1, []], x.half().float().norm(1))
    case("Norm", [torch.complex(x.double(), x.double()), 2, []], torch.complex(x.double(), x.double()).norm() + 0j)
    case("Sum", [p, []], p.sum())
    case("Sum", [p, [1]], p.sum(1, dtype=torch.bool))
    case("Sum", [x[:0], [0]], x[:0].sum(0))
    case("Prod", [p, 1], p.prod(1, dtype=torch.bool))
    case("Cumsum", [p.long(), -1], p.cumsum(-1))
    case("Cumsum", [one, 0], one)
    case("Std", [x, [], None], x.std())
    case("All", [p.byte(), 1], p.byte().all(1))
    case("Any", [x, None], x.any())
    case("Argmax", [x, None, True], x.argmax(keepdim=True))
    case("Max", [p, 1], p.max(1, keepdim=True))
    case("Min", [one, -1], one.min(-1))
    case("Sort", [one, -1, False, None], one.sort())
    case("Topk", [x, 0, 1, True, True], x.topk(0))
    case("Softmax", [x.half(), 1], x.half().float().softmax(1))
    case("Softmax", [one, 0], one.softmax(0))
    case("LogSoftmax", [one, -1], one.log_softmax(-1))
    case("SoftmaxBackward", [x, x, 1], aten._softmax_backward_data(x, x, 1, x.dtype).half())
    case("LogSoftmaxBackward", [one, one * 0, 0], one * 0)
    case("Unique", [x, None, True, False], [x.unique(), None, x.unique(return_counts=True)[1]])


def indexing():
    x, at = real(3, 4), whole(2, high=3)
    case("Cat", [[nothing(), x, x.float()], 1], torch.cat([x, x.float()], 1))
    case("Cat", [[nothing(), nothing()], 1], nothing())
    case("Index", [x, [None, at.int()]], x[:, at])
    case("Index", [x, [x > 9]], x[x > 9])
    case("Index", [x, [at[:0]]], x[:0])
    case("IndexPutInp", [x, x[0], [], False], x[0].expand(3, 4))
    case("IndexPutInp", [x, x[0], [], True], x + x[0])
    case("IndexPutInp", [x, real(), [at[:0]], False], x)
    case("IndexPutInp", [x, x[None, :1], [at[:1].int()], False], x.index_put([at[:1]], x[0]))
    case("IndexSelect", [x, 1, at[0].int()], x.index_select(1, at[0]))
    case("MaskedFillScalar", [x[0], x > 0, -torch.inf], x[0].masked_fill(x > 0, -torch.inf))
    case("MaskedFill", [x.half(), x > 0, torch.tensor(2)], x.half().masked_fill(x > 0, 2))
    case("Scatter", [x, 0, x, at[None], "add"], x.scatter_add(0, at[None], x))
    case("Roll", [x, [5], []], x.roll(5))
    case("Flip", [x, []], x)
    case("Repeat", [x, [2, 0, 1]], x.repeat(2, 0, 1))
    case("Ones", [[]], torch.ones(()))
    case("DestIndexCopyKV", [x, x[:1], at[:1].int()], x.index_copy(0, at[:1], x[:1]))
    case(
        "EmbeddingBackward",
        [x[0], at[0].int(), 5, -1, False, False],
        aten.embedding_backward(x[0], at[0], 5, -1, False, False),
    )


def layers():
    x, w = real(2, 3, 6, 6), real(4, 3, 3, 3)
    for size in ([2, 2], [2]):  # with no stride
        y, chosen = F.max_pool2d(x, 2, return_indices=True)
        case("MaxPool2dWithIndices", [x, size, [], [0], [1], False], [y, chosen])
        gradient, gradients = pulled(lambda x: F.max_pool2d(x, 2), x)
        for indices in (chosen, None):
            case("MaxPool2dBackward", [gradient, x, size, [], [0], [1], False, indices], gradients)
        case("AvgPool2d", [x, size, [], [0], False, True, None], F.avg_pool2d(x, 2))
        gradient, gradients = pulled(lambda x: F.avg_pool2d(x, 2), x)
        case("AvgPool2dBackward", [gradient, x, size, [], [0], False, True, None], gradients)
    case("AdaptiveAvgPool2d", [x[0], [2, 2]], F.adaptive_avg_pool2d(x[0], 2))
    # The gradient of a convolution's weight is always float32.
    x, w, gradient = (whole(*shape, low=-9, high=9).half() * 4 + 1 for shape in (x.shape, w.shape, (2, 4, 4, 4)))
    of_w = torch.nn.grad.conv2d_weight(x.float(), w.shape, gradient.float())
    case("Convolution2dBackward", [gradient, x, w, None, [1, 1], [0, 0], [1, 1], 1], [None, of_w, None])
    x, w = real(3), real(2, 3)
    gradient, gradients = pulled(F.linear, x, w, real(2))
    case("LinearBackward", [gradient, x, w], gradients)
    gradient, gradients = pulled(torch.matmul, w, x)
    case("MatmulBackward", [gradient, w, x], [None, gradients[1]])
    target = torch.tensor(1)
    for total, name in ((NONE, "none"), (MEAN, "mean"), (SUM, "sum")):
        loss = lambda x, name=name: F.nll_loss(x, target, reduction=name)
        case("NLLLossV2", [x, target, None, total, -100], [loss(x), None])
        gradient, gradients = pulled(loss, x)
        case("NLLLossBackward", [gradient, x, target, None, total, -100], gradients)
    case("LinalgQR", [w, "r"], [nothing(w.dtype), torch.linalg.qr(w, "r").R])


def optimisers():
    x, g, average, squares = real(5).float(), real(5).float(), real(5).float(), real(5, low=0.5).float()
    moved = [average * 0.5 + g * 0.5, squares * 0.75 + g * g * 0.25]
    step = lambda x: x * (1 - 0.25 * 0.125) - 0.25 * (moved[0] / 0.5) / ((moved[1] / 0.25).sqrt() + 0.125)
    rates = [0.25, 0.5, 0.75, 0.125, 0.125]
    case(
        "AdamW", [x.half(), g, average, squares, None, *rates, 1, False], [step(x.half().float()).half(), *moved, None]
    )
    case(
        "FusedAdamW",
        [[x], [g], [average], [squares], [None], [torch.tensor(1.0)], *rates, False, False],
        [step(x), *moved, None],
    )


def attention():
    x, angles = real(3, 2, 4).half(), real(3, 1, 2).float()
    turned = torch.complex(*x.float().chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
    case(
        "RotaryEmbedding",
        [x, angles.cos(), angles.sin(), False, False],
        torch.cat([turned.real, turned.imag], -1).half(),
    )

    def masked(hidden):
        by_head = lambda *qkv: F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in qkv), ~hidden, scale=0.5)
        return lambda *qkv: by_head(*qkv).transpose(1, 2)

    qkv, unread = [real(1, 3, 2, 4), real(1, 5, 2, 4), real(1, 5, 2, 4)], [None] * 4
    plain, later = masked(torch.zeros(3, 5, dtype=torch.bool))(*qkv), torch.ones(3, 5, dtype=torch.bool).triu(1)
    case("MultiHeadAttention", [*qkv, 0, False, False, 0.5, None], [plain, None, nothing(torch.bool)])
    packed, bounds = [x[0] for x in qkv], [torch.tensor([0, end], dtype=torch.int32) for end in (3, 5)]
    case(
        "MultiHeadAttentionVarLen",
        [*packed, *bounds, 3, 5, 0, False, False, 0.5, None],
        [plain[0], None, nothing(torch.bool)],
    )
    # `is_causal` is set whenever there is a mask. A causal one starts at the first key, and may be cut short.
    padding, settings = (torch.arange(5) == 1).expand(1, 1, 3, 5), [0, 0.5, True, -1, -1]
    for given, hidden in ((later, later), (later[:2, :2], later), (padding, padding)):
        case(
            "CustomizedFlashAttention", [None, *qkv, None, given, *settings, 2, "BSND"], [masked(hidden)(*qkv), *unread]
        )
        gradient, gradients = pulled(masked(hidden), *qkv)
        case(
            "CustomizedFlashAttentionBackward",
            [gradient, *qkv, None, None, given, *unread, *settings, 2, "BSND"],
            gradients,
        )
    case(
        "CustomizedFlashAttentionVarLen",
        [None, *packed, [3], [5], None, later, 3, 5, *settings],
        [masked(later)(*qkv)[0], *unread],
    )
    gradient, gradients = pulled(masked(later), *qkv)
    arguments = [gradient[0], *packed, [3], [5], None, None, later, *unread, 3, 5, *settings]
    case("CustomizedFlashAttentionVarLenBackward", arguments, [x[0] for x in gradients])


for family in (norms, arithmetic, reductions, indexing, layers, optimisers, attention):
    family()
