"""Calls of each function, with PyTorch's results.

A case lists the arguments but for the outputs and the lengths of lists, and then a result for each output.
"""

from collections import defaultdict

import torch
import torch.nn.functional as F
from diopi_host import FLOOR, MEAN, NONE, SUM, TRUNC, compressed
from torchvision.ops import nms, roi_align, sigmoid_focal_loss

CASES = defaultdict(list)
SEEDED = torch.Generator().manual_seed(0)
TOTALS = {NONE: "none", MEAN: "mean", SUM: "sum"}
aten = torch.ops.aten


def real(*shape, low=-2.0, high=2.0):
    return torch.rand(shape, generator=SEEDED, dtype=torch.float64) * (high - low) + low


def whole(*shape, low=0, high, dtype=torch.int64):
    return torch.randint(low, high, shape, generator=SEEDED).to(dtype)


def case(names, arguments, results):
    for name in names.split():
        CASES[name].append((arguments, [results] if isinstance(results, torch.Tensor) else list(results)))


def pulled(function, *primals):
    """A gradient of the result, and those that it gives to the primals."""
    result, pullback = torch.func.vjp(function, *primals)
    gradient = real(*result.shape)
    return gradient, pullback(gradient)


def backward(name, function, primals, *rest):
    gradient, gradients = pulled(function, *primals)
    case(name, [gradient, *rest], gradients)


def elementwise():
    x, y, z = real(3, 5), real(5), real(3, 1)
    unit = real(3, 5, low=0.05, high=0.95)
    names = "Abs Neg Sgn Reciprocal Floor Ceil Sqrt Rsqrt Exp Expm1 Log Log2 Log10 Log1p Sin Cos Tan Asin Acos Atan"
    for name in f"{names} Sinh Cosh Tanh Asinh Acosh Atanh Erf Erfinv Relu Sigmoid".split():
        for operand in (x, unit.float()):
            case(f"{name} {name}Inp", [operand], getattr(torch, name.lower())(operand))
    i, j = whole(3, 5, low=-9, high=9, dtype=torch.int8), whole(5, low=1, high=9, dtype=torch.uint8)
    p, q = x > 0, y > 0
    holes = torch.where(p, x, torch.nan)
    case("Sign Sgn", [holes], holes.sign())
    case("Sign Abs", [p], p)
    case("Sqrt", [j], j.sqrt())
    case("IsNan", [holes], holes.isnan())
    case("LogicalNot", [i], i.logical_not())
    case("LogicalNotInp", [i], i.logical_not().to(i.dtype))
    case("BitwiseNot BitwiseNotInp", [i], ~i)

    def binary(name, function, first, second, number, *more):
        for other, suffix in ((second, ""), (number, "Scalar")):
            result = function(first, other)
            case(name + suffix, [first, other, *more], result)
            case(f"{name}Inp{suffix}", [first, other, *more], result.to(first.dtype))

    binary("Add", lambda a, b: a + 2.5 * b, x, y, 3, 2.5)
    binary("Add", torch.add, j, j, -3, 1)
    binary("Add", torch.add, p, q, True, 1)
    binary("Sub", lambda a, b: torch.sub(a, b, alpha=-2), i, j, 100, -2)
    binary("Sub", torch.sub, x.half(), y.half(), 0.1, 1)
    binary("Mul", torch.mul, x.bfloat16(), y.bfloat16(), 0.3)
    binary("Mul", torch.mul, p, q, True)
    binary("Div", torch.div, x, y, 0, NONE)
    for mode, name in ((TRUNC, "trunc"), (FLOOR, "floor")):
        for first, second in ((x, y), (i, j)):
            binary("Div", lambda a, b, name=name: torch.div(a, b, rounding_mode=name), first, second, -2, mode)
    binary("ClampMin", torch.clamp_min, holes, y, 0.5)
    binary("ClampMax", torch.clamp_max, i, i.flip(0), 2)
    for name in ("Eq", "Ne", "Lt", "Le", "Gt", "Ge"):
        binary(name, getattr(torch, name.lower()), i, j, 2.0)
        case(f"{name}Scalar", [i, 256 + int(i[0, 0])], getattr(torch, name.lower())(i, 256 + int(i[0, 0])))
    tenth = torch.tensor([0.1, 0.2])
    binary("Eq", torch.eq, tenth, torch.tensor(0.1, dtype=torch.float64), 0.1)
    binary("Eq", torch.eq, tenth.half(), torch.tensor(0.1), 0.1)
    binary("BitwiseAnd", torch.bitwise_and, i, j, 6)
    binary("BitwiseOr", torch.bitwise_or, j, j.flip(0), -4)
    for name, function in (("LogicalAnd", torch.logical_and), ("LogicalOr", torch.logical_or)):
        case(f"{name} {name}Inp", [p, i], function(p, i))
    case("Clamp ClampInp", [x, y, z], x.clamp(y, z))
    case("ClampScalar ClampInpScalar", [i, None, 3], i.clamp(None, 3))
    case("ClampScalar", [i, -0.5, 3], i.clamp(-0.5, 3))
    case("Maximum", [holes, y], torch.maximum(holes, y))
    case("Minimum", [i, j], torch.minimum(i, j))
    case("Remainder", [3.5, x], torch.remainder(3.5, x))
    case("RemainderScalar", [i, -4], i % -4)
    case("RemainderTensor", [x, y], x % y)
    case("PowScalar", [2, x], 2**x)
    case("Pow PowInp", [i, 3], i**3)
    case("PowTensor PowInpTensor", [unit, y], unit**y)
    case("Addcmul AddcmulInp", [x, y, z, 0.5], x.addcmul(y, z, value=0.5))
    case("Addcmul", [i, i, i, 2.5], i.addcmul(i, i, value=2.5))
    case("Addcdiv AddcdivInp", [x, y, z, -2], x.addcdiv(y, z, value=-2))
    case("LerpScalar", [x, y, 0.7], x.lerp(y, 0.7))
    case("LerpTensor", [x, y, z], x.lerp(y, z))
    case("ForeachaddScalar ForeachaddInpScalar", [[x, i], 2], [x + 2, i + 2])
    case("ForeachmulScalar ForeachmulInpScalar", [[x, y], 0.5], [x * 0.5, y * 0.5])
    case("ForeachmulTensor ForeachmulInpTensor", [[x, y], y[0]], [x * y[0], y * y[0]])
    for other in (x, x + p, x[:1]):
        case("Equal", [x, other], torch.tensor(torch.equal(x, other)))
    case("Where", [q, x, z], torch.where(q, x, z))
    c = torch.complex(x, y)
    case("Complex", [x, y], c)
    case("Polar", [unit, y], torch.polar(unit, y))
    case("Conj", [c], c.conj().resolve_conj())
    case("Real", [c], c.real)
    case("Imag", [c], c.imag)
    case("Sgn", [c], c.sgn())


def activations():
    x, i = real(3, 5, low=-4, high=4), whole(3, 5, low=-9, high=9, dtype=torch.int16)
    for name, function, more in [
        ("Silu", F.silu, []),
        ("Hardswish", F.hardswish, []),
        ("Hardtanh", F.hardtanh, [-1, 0.5]),
    ]:
        case(f"{name} {name}Inp", [x, *more], function(x, *more))
        backward(f"{name}Backward", lambda a, function=function, more=more: function(a, *more), [x], x, *more)
    case("Hardtanh", [i, -4.5, 6.5], F.hardtanh(i, -4.5, 6.5))
    case("Threshold ThresholdInp", [x, 0.5, -3], F.threshold(x, 0.5, -3))
    case("Threshold", [i, -4.5, 6.5], F.threshold(i, -4.5, 6.5))
    backward("ThresholdBackward", lambda a: F.threshold(a, 0.5, 3), [x], x, 0.5)
    case("LeakyRelu LeakyReluInp", [x, 0.2], F.leaky_relu(x, 0.2))
    backward("LeakyReluBackward", lambda a: F.leaky_relu(a, -0.2), [x], x, -0.2, False)
    backward("LeakyReluBackward", lambda a: F.leaky_relu(a, 0.2), [x], F.leaky_relu(x, 0.2), 0.2, True)
    for form in ("none", "tanh"):
        case("Gelu", [x, form], F.gelu(x, approximate=form))
        backward("GeluBackward", lambda a, form=form: F.gelu(a, approximate=form), [x], x, form)
    backward("TanhBackward", torch.tanh, [x], x.tanh())
    backward("SigmoidBackward", torch.sigmoid, [x], x.sigmoid())
    for name, function in (("Softmax", torch.softmax), ("LogSoftmax", torch.log_softmax)):
        case(name, [x, 0], function(x, 0))
        case(name, [x.half(), -1], function(x.half(), -1, torch.float32))
        backward(f"{name}Backward", lambda a, function=function: function(a, 0), [x], function(x, 0), 0)
    given = real(3, 5) > 0
    for is_causal, mask in ((False, given), (True, torch.ones(3, 5).triu(1).bool())):
        function = lambda a, mask=mask: (a * 0.3).masked_fill(mask, -1e4).softmax(-1)
        case("ScaledMaskedSoftmax", [x, given, 0.3, is_causal], function(x))
        backward("ScaledMaskedSoftmaxBackward", function, [x], function(x), given, 0.3, is_causal)


def reductions():
    x, i, point = real(3, 4, 5), whole(6, 3, high=2, dtype=torch.int8), real()
    case("Sum", [x, [0, -1]], x.sum((0, -1), keepdim=True))
    case("Sum", [i, []], i.sum())
    case("Sum Mean", [point, [-1]], point)
    case("Prod", [x, 1], x.prod(1))
    case("Mean", [x, [1]], x.mean(1))
    case("Std", [x, [1, 2], 2], x.std((1, 2), correction=2))
    case("Std", [x, [], None], x.std())
    case("Any", [i, 1], i.any(1))
    case("All", [i, None], i.all())
    case("MinAll", [x], x.min())
    case("MaxAll", [x], x.max())
    case("Argmin", [x, None, False], x.argmin())
    case("Argmax", [x, 1, True], x.argmax(1, True))
    case("Min", [x, -1], x.min(-1))
    case("Max", [x, 0], x.max(0, True))
    case("Amax", [x, [0, 1], False], x.amax((0, 1)))
    case("Cumsum", [i, 0], i.cumsum(0))
    backward("CumsumBackward", lambda a: a.cumsum(1), [x], 1)
    for p in (0, 1, 2.5, -torch.inf):
        norm = lambda a, p=p: torch.linalg.vector_norm(a, p, (0, 2))
        case("Norm", [x, p, [0, 2]], norm(x))
        case("LinalgVecNorm", [x, p, [0, 2], False], norm(x))
        backward("NormBackward", norm, [x], x, norm(x), [0, 2], p)
    case("ForeachnormScalar", [[x, x[0]], 2], [x.norm(), x[0].norm()])
    y = real(2, 5)
    case("Cdist", [x, y, 1.5, None], torch.cdist(x, y, 1.5))
    backward("CdistBackward", lambda a: torch.cdist(a, y, 1.5), [x], x, y, 1.5, torch.cdist(x, y, 1.5))
    case("Sort", [i, 0, True, True], i.sort(dim=0, descending=True, stable=True))
    backward("SortBackward", lambda a: a.sort(1)[0], [x], 1, x.argsort(1), x.shape, True)
    backward("SortBackward", lambda a: a.max(1)[0], [x], 1, x.argmax(1), x.shape, False)
    case("Argsort", [x, True, 1, True], x.argsort(1, True))
    case("Topk", [x, 2, 1, False, True], x.topk(2, 1, False))
    for axis in (None, 0, -1):
        case("Unique", [i, axis, True, True], i.unique(True, True, True, axis))


def movement():
    x, y = real(3, 4, 5), real(3, 2, 5)
    case("Fill", [2.5], torch.full((2, 3), 2.5))
    case("Fill", [-10], torch.full((2, 3), 246, dtype=torch.uint8))
    case("ZeroInp", [], torch.zeros(2, 3))
    case("Zeros", [[2, 3]], torch.zeros(2, 3))
    case("Ones", [[2, 3]], torch.ones(2, 3, dtype=torch.bool))
    case("Linspace", [-1, 2.5, 8], torch.linspace(-1, 2.5, 8))
    case("Arange", [9, -3, -2], torch.arange(9, -3, -2))
    case("CopyInp", [x[0]], x[0].expand(2, 4, 5).float())
    case("CopyInp CastDtype", [x * 50], (x * 50).long().to(torch.uint8))
    case("CastDtype", [torch.complex(x, -x)], x.half())
    case("Expand", [x[:, :1]], x[:, :1].expand(2, 3, 4, 5))
    case("Transpose", [x, 0, -1], x.transpose(0, -1))
    case("Permute", [x, [1, -1, 0]], x.permute(1, -1, 0))
    case("Flip", [x, [0, 2]], x.flip(0, 2))
    case("Roll", [x, [1, 2, -1], [1, 1, 2]], x.roll((1, 2, -1), (1, 1, 2)))
    case("Roll", [x, [7], []], x.roll(7))
    case("Repeat", [x, [2, 1, 2, 1]], x.repeat(2, 1, 2, 1))
    case("Pad", [x, [1, -2, 0, 1], "constant", 1.5], F.pad(x, (1, -2, 0, 1), value=1.5))
    case("Pad", [x, [2, 1], "reflect", 0], F.pad(x, (2, 1), "reflect"))
    case("Tril", [x, -1], x.tril(-1))
    case("Triu TriuInp", [x, 1], x.triu(1))
    case("Cat", [[x, real(0), y], 1], torch.cat([x, y], 1))
    case("Stack", [[x, -x], -1], torch.stack([x, -x], -1))
    case("SplitWithSizes", [x, [2, 3], 2], x.split([2, 3], 2))
    case("MeshGrid", [[x[0, 0], y[0, :, 0]]], torch.meshgrid(x[0, 0], y[0, :, 0], indexing="ij"))
    for name, function, more in [
        ("Select", torch.select, [1, -2]),
        ("Slice", aten.slice, [2, 1, 99, 2]),
        ("Unfold", aten.unfold, [1, 2, 1]),
    ]:
        case(name, [x, *more], function(x, *more))
        backward(f"{name}Backward", lambda a, function=function, more=more: function(a, *more), [x], x.shape, *more)


def indexing():
    x, at, mask = real(3, 4, 5), torch.tensor([2, 0]), real(4, 5) > 0
    for indices in ([at], [None, mask], [at, None, at - 2], [None, at, at], [None, None, at]):
        key = tuple(slice(None) if item is None else item for item in indices)
        case("Index", [x, indices], x[key])
        gradient, gradients = pulled(lambda a, key=key: a[key], x)
        case("IndexBackward", [torch.zeros_like(x), indices, gradient], gradients)
        for adds in (False, True):
            case("IndexPut IndexPutInp", [x, gradient, indices, adds], aten.index_put(x, indices, gradient, adds))
    case("IndexPut", [mask, ~mask[:2], [at], True], mask.index_put([at], ~mask[:2], True))
    case("IndexSelect", [x, 1, at], x.index_select(1, at))
    backward("IndexSelectBackward", lambda a: a.index_select(1, at), [x], x.shape, 1, at)
    places = real(2, 4, 3).argsort(1)[:, :2]
    case("Gather", [x, 1, places], x.gather(1, places))
    backward("GatherBackward", lambda a: a.gather(1, places), [x], x, 1, places)
    for reduce in ("", "add", "multiply"):
        options = {"reduce": reduce} if reduce else {}
        case("Scatter ScatterInp", [x, 1, -x, places, reduce], x.scatter(1, places, -x, **options))
        case("ScatterScalar ScatterInpScalar", [x, 1, 3, places, reduce], x.scatter(1, places, 3, **options))
    for suffix, value in (("", torch.tensor(7)), ("Scalar", 0.5)):
        case(f"IndexFill{suffix} IndexFillInp{suffix}", [x, -1, at, value], x.index_fill(-1, at, value))
        case(f"MaskedFill{suffix} MaskedFillInp{suffix}", [x, mask, value], x.masked_fill(mask, value))
    case("DestIndexCopyKV", [x, -x[:2], at.int()], x.index_copy(0, at, -x[:2]))
    case("MaskedScatter", [x, mask, -x], x.masked_scatter(mask, -x))
    case("MaskedSelect", [x, mask], x.masked_select(mask))
    backward("MaskedSelectBackward", lambda a: a.masked_select(mask), [x], x, mask)
    for operand in (mask, real()):
        case("Nonzero", [operand], operand.nonzero())
    ids, weight = whole(2, 4, high=4), real(5, 3)
    case("OneHot", [ids, -1], F.one_hot(ids))
    case("Embedding", [weight, ids, -1, False, False], F.embedding(ids, weight))
    for scales in (False, True):
        function = lambda w, scales=scales: F.embedding(ids, w, 1, scale_grad_by_freq=scales)
        backward("EmbeddingBackward", function, [weight], ids, 5, 1, scales, False)
    case("EmbeddingRenorm_", [weight, ids, 2, 2], torch.embedding_renorm_(weight.clone(), ids, 2, 2))


def linear_algebra():
    a, b, c = real(2, 3, 4), real(2, 4, 5), real(2, 3, 5)
    case("Matmul Bmm", [a, b], a @ b)
    case("Mm SpMM", [a[0], b[0]], a[0] @ b[0])
    backward("MatmulBackward", torch.matmul, [a, b[0]], a, b[0])
    case("Addmm", [c[0, 0], a[0], b[0], 2, 0.5], torch.addmm(c[0, 0], a[0], b[0], beta=2, alpha=0.5))
    case("Addmm", [c[0] * torch.nan, a[0], b[0], 0, 1], a[0] @ b[0])
    case("Baddbmm BaddbmmInp", [c, a, b, 0.5, -1], c.baddbmm(a, b, beta=0.5, alpha=-1))
    weight = real(5, 4)
    for x, bias in ((a, real(5)), (a[0], real(3, 5))):
        case("Linear", [x, weight, bias], F.linear(x, weight, bias))
        backward("LinearBackward", F.linear, [x, weight, bias], x, weight)
    left, right = a[0].relu(), b[0].relu()
    for other in (right, compressed(right.numpy())):
        case("SpMM", [compressed(left.numpy()), other], left @ right)
    square = a @ a.mT + torch.eye(3)
    for upper in (False, True):
        factor = lambda x, upper=upper: torch.linalg.cholesky(x, upper=upper)
        case("Cholesky", [square, upper, True], torch.linalg.cholesky_ex(square, upper=upper))
        backward("CholeskyBackward", factor, [square], factor(square), upper)
        flags = [upper, not upper, upper]
        solve = lambda y, x, flags=flags: torch.triangular_solve(y, x, *flags)
        case("TriangularSolve", [c, square[0], *flags], solve(c, square[0]))
        rest = [None, solve(c, square[0])[0], c, square[0], *flags]
        backward("TriangularSolveBackward", lambda y, x, solve=solve: solve(y, x)[0], [c, square[0]], *rest)
    for mode in ("reduced", "complete", "r"):
        case("LinalgQR", [a.mT, mode], torch.linalg.qr(a.mT, mode))


def convolution(rank):
    x, weight, bias = real(2, 4, *[5] * rank), real(4, 2, *[2] * rank), real(4)
    stride, padding, dilation, extra = [2] * rank, [1] * rank, [1] * (rank - 1) + [2], [1] + [0] * (rank - 1)
    forward = lambda *primals: getattr(F, f"conv{rank}d")(*primals, stride, padding, dilation, 2)
    case(f"Convolution{rank}d", [x, weight, bias, stride, padding, dilation, 2], forward(x, weight, bias))
    backward(f"Convolution{rank}dBackward", forward, [x, weight, bias], x, weight, [4], stride, padding, dilation, 2)
    back = lambda *primals: getattr(F, f"conv_transpose{rank}d")(*primals, stride, padding, extra, 2, dilation)
    case(f"ConvTranspose{rank}d", [x, weight, None, stride, padding, extra, 2, dilation], back(x, weight, None))
    rest = [x, weight, [4], stride, padding, dilation, extra, 2]
    backward(f"ConvTranspose{rank}dBackward", back, [x, weight, bias], *rest)


def pooling(rank):
    x = real(2, 2, *[6] * rank)
    size, stride, padding, dilation, target = ([n] * rank for n in (3, 2, 1, 1, 4))
    window, divisor = [size, stride, padding, dilation, True], [None] * (rank > 1)
    largest = lambda a: getattr(F, f"max_pool{rank}d")(a, *window, True)
    adaptive = lambda a: getattr(F, f"adaptive_max_pool{rank}d")(a, target, True)
    for name, function, more, saved in (("Max", largest, window, window), ("AdaptiveMax", adaptive, [target], [])):
        values, positions = function(x)
        first = lambda a, function=function: function(a)[0]
        case(f"{name}Pool{rank}d", [x, *more], values)
        case(f"{name}Pool{rank}dWithIndices", [x, *more], [values, positions])
        backward(f"{name}Pool{rank}dBackward", first, [x], x, *saved, positions)
        case(f"Pool{rank}d", [x, "max", *window, False, not saved, target], values)
        backward(f"Pool{rank}dBackward", first, [x], x, "max", *window, False, not saved, positions)
    settings = [size, stride, padding, True, False, *divisor]
    average = lambda a: getattr(F, f"avg_pool{rank}d")(a, *settings)
    adaptive = lambda a: getattr(F, f"adaptive_avg_pool{rank}d")(a, target)
    for name, function, more, saved in (("Avg", average, settings, settings), ("AdaptiveAvg", adaptive, [target], [])):
        case(f"{name}Pool{rank}d", [x, *more], function(x))
        backward(f"{name}Pool{rank}dBackward", function, [x], x, *saved)
        case(f"Pool{rank}d", [x, "avg", *window, True, not saved, target], function(x))
        backward(f"Pool{rank}dBackward", function, [x], x, "avg", *window, True, not saved, None)


def images():
    x, window = real(2, 2, 4, 5), [[2, 2], [1, 2], [1, 0], [2, 1]]
    columns = F.unfold(x, *window)
    case("Im2Col", [x, *window], columns)
    case("Col2Im", [columns, [4, 5], *window], F.fold(columns, (4, 5), *window))
    nearest = lambda a: F.interpolate(a, (8, 10))
    case("UpsampleNearest", [x, [8, 10]], nearest(x))
    backward("UpsampleNearestBackward", nearest, [x], [8, 10], x.shape)
    for aligns, mode in ((True, "bilinear"), (False, "bicubic")):
        smooth = lambda a, aligns=aligns, mode=mode: F.interpolate(a, (7, 3), mode=mode, align_corners=aligns)
        case("UpsampleLinear", [x, [7, 3], aligns, mode], smooth(x))
        backward("UpsampleLinearBackward", smooth, [x], [7, 3], x.shape, aligns, mode)
    case("AdaptiveAvgPool2d", [x, [0, 3]], F.adaptive_avg_pool2d(x, (0, 3)))
    backward("AdaptiveAvgPool2dBackward", lambda a: a[:, :, :0, :3], [x], x)
    case("AdaptiveMaxPool2dWithIndices", [x, [3, 0]], F.adaptive_max_pool2d(x, (3, 0), True))
    grid = real(2, 3, 3, 2, low=-1.2, high=1.2)
    case("GridSample", [x, grid, "bilinear"], F.grid_sample(x, grid, align_corners=False))


def losses(total):
    x, y, weight = real(4, 3), real(4, 3, low=0.1, high=0.9), real(3, low=0.5)
    classes, kind = torch.tensor([0, 2, 1, 2]), {"reduction": TOTALS[total]}
    likelihood = lambda a: F.nll_loss(a, classes, weight, ignore_index=1, **kind)
    for name, function, first, more in [
        ("MSELoss", lambda a: F.mse_loss(a, y, **kind), x, [y, total]),
        ("SmoothL1Loss", lambda a: F.smooth_l1_loss(a, y, beta=0.7, **kind), x, [y, total, 0.7]),
        ("BCELoss", lambda a: F.binary_cross_entropy(a, y, weight, **kind), x.sigmoid(), [y, weight, total]),
        (
            "BCEWithLogits",
            lambda a: F.binary_cross_entropy_with_logits(a, y, None, pos_weight=weight, **kind),
            x,
            [y, None, weight, total],
        ),
        (
            "CrossEntropyLoss",
            lambda a: F.cross_entropy(a, classes, weight, ignore_index=1, label_smoothing=0.1, **kind),
            x,
            [classes, weight, total, 1, 0.1],
        ),
        ("NLLLoss", likelihood, x, [classes, weight, total, 1]),
    ]:
        case(name, [first, *more], function(first))
        backward(f"{name}Backward", function, [first], first, *more)
    counted = weight[0] + 2 * weight[2]
    case("NLLLossV2", [x, classes, weight, total, 1], [likelihood(x), counted])
    backward("NLLLossV2Backward", likelihood, [x], x, classes, weight, counted, total, 1)
    focal = lambda a: sigmoid_focal_loss(a, y, 0.25, 1.5, **kind)
    case("SigmoidFocalLoss", [x, y, 0.25, 1.5, total], focal(x))
    backward("SigmoidFocalLossBackward", focal, [x], x, y, 1.5, 0.25, total)


def normalisation():
    x, eps, shape = real(3, 4, 5), 0.125, [4, 5]
    w, b = real(4, 5), real(4, 5)
    layer = lambda *primals: torch.native_layer_norm(primals[0], shape, *primals[1:], eps)
    saved = layer(x, w, b)[1:]
    case("LayerNorm", [x, w, b, shape, eps], layer(x, w, b))
    case("LayerNormGB", [x, None, None, eps, 1], layer(x, None, None))
    backward("LayerNormBackward", lambda *p: layer(*p)[0], [x, w, b], x, w, b, *saved, shape)
    backward("LayerNormGBBackward", lambda *p: layer(*p)[0], [x, w, b], x, w, b, *saved, 1)
    rms = lambda a, weight, bias: F.rms_norm(a, shape, weight, eps) + bias
    inverse = (x.square().mean((1, 2)) + eps).rsqrt()
    case("RMSNorm", [x, shape, w, b, eps], [rms(x, w, b), inverse])
    backward("RMSNormBackward", rms, [x, w, b], x, w, b, inverse, shape, eps)

    w, b = real(4), real(4)
    group = lambda *primals: torch.native_group_norm(*primals, 3, 4, 5, 2, eps)
    case("GroupNorm", [x, w, b, 2, eps], group(x, w, b))
    backward("GroupNormBackward", lambda *p: group(*p)[0], [x, w, b], x, w, *group(x, w, b)[1:], 2)
    instance = lambda a, weight, bias: F.instance_norm(a, weight=weight, bias=bias, eps=eps)
    case("InstanceNorm", [x, 2, w, b, eps], instance(x, w, b))
    backward("InstanceNormBackward", instance, [x, w, b], x, w, b, 2, eps)
    unit = lambda a: F.normalize(a, 3, 1, eps)
    case("Normalize", [x, 3, 1, eps], unit(x))
    backward("NormalizeBackward", unit, [x], x, 3, 1, eps)

    running = [real(4), real(4, low=0.5)]
    moved = [item.clone() for item in running]
    y, mean, scale = torch.native_batch_norm(x, w, b, *moved, True, 0.25, eps)
    case("BatchNorm", [x, w, b, *running, True, 0.25, eps], [y, mean, scale, *moved])
    case("BatchNorm", [x, w, b, None, None, True, 0.25, eps], [y, mean, scale, None, None])
    fixed = lambda a, weight, bias: F.batch_norm(a, *running, weight, bias, eps=eps)
    case("BatchNorm", [x, w, b, *running, False, 0.25, eps], [fixed(x, w, b), None, None, *running])
    backward("BatchNormBackward", fixed, [x, w, b], x, w, *running, None, None, False, eps)
    gradient, gradients = pulled(lambda a, *p: F.batch_norm(a, None, None, *p, True, eps=eps), x, w, b)
    case("BatchNormBackward", [gradient, x, w, *running, mean, scale, True, eps], gradients)

    # PyTorch has these steps on CUDA only, so the whole batch's norm is their reference.
    case("BatchNormStats", [x, eps], [mean, scale])
    parts = [torch.native_batch_norm(part, None, None, None, None, True, 0, eps) for part in (x[:1], x[1:])]
    means, scales = (torch.stack([part[k] for part in parts]) for k in (1, 2))
    counts = torch.tensor([5, 10], dtype=torch.int32)
    case("BatchNormGatherStatsWithCounts", [x, means, scales, *running, 0.25, eps, counts], [mean, scale, *moved])
    case("BatchNormElemt", [x, w, b, mean, scale, eps], y)
    sums = [gradients[2], gradients[1] / scale]
    case("BatchNormBackwardReduce", [gradient, x, mean, scale, w, True, True, True], [*sums, *gradients[1:]])
    case("BatchNormBackwardElemt", [gradient, x, mean, scale, w, *sums, counts], gradients[0])


def optimisers():
    x, g, signed, other = (real(3, 5) for _ in range(4))
    squares, more = real(3, 5, low=5, high=6), real(3, 5, low=4, high=7)

    def stepped(kind, state, **settings):
        param = x.clone()
        param.grad = g
        optimiser = kind([param], lr=0.25, weight_decay=0.125, **settings)
        optimiser.state[param] = {"step": torch.tensor(2.0)} | {key: item.clone() for key, item in state.items()}
        optimiser.step()
        return [param, *(optimiser.state[param][key] for key in state)]

    sgd = lambda state, **settings: stepped(torch.optim.SGD, state, **settings)
    buffer = {"momentum_buffer": other}
    case("Sgd", [x, g, other, 0.25, 0.5, 0.25, 0.125, False], sgd(buffer, momentum=0.5, dampening=0.25))
    case("Sgd", [x, g, other, 0.25, 0, 0, 0.125, False], sgd(buffer))
    case("Sgd", [x, g, None, 0.25, 0.5, 0, 0.125, True], [*sgd({}, momentum=0.5, nesterov=True), None])
    state = {"exp_avg": signed, "exp_avg_sq": squares, "max_exp_avg_sq": more}
    rates, settings = [0.25, 0.5, 0.75, 0.125, 0.125], {"betas": (0.5, 0.75), "eps": 0.125}
    for amsgrad in (False, True):
        for name in ("Adam", "AdamW"):
            results = stepped(getattr(torch.optim, name), state, amsgrad=amsgrad, **settings)
            case(name, [x, g, *state.values(), *rates, 3, amsgrad], results)
        results = stepped(torch.optim.AdamW, state, amsgrad=amsgrad, maximize=True, **settings)
        lists = [[item] * 2 for item in (x, g, *state.values(), torch.tensor(3.0))]
        case("FusedAdamW", [*lists, *rates, amsgrad, True], [item for item in results for _ in range(2)])
    results = stepped(torch.optim.Adadelta, {"square_avg": squares, "acc_delta": more}, rho=0.75, eps=0.125)
    case("Adadelta", [x, g, squares, more, 0.25, 0.75, 0.125, 0.125], results)
    state = {"square_avg": squares, "grad_avg": signed, "momentum_buffer": other}
    for momentum, centered in ((0, False), (0.5, True)):
        results = stepped(torch.optim.RMSprop, state, alpha=0.75, eps=0.125, momentum=momentum, centered=centered)
        case("Rmsprop", [x, g, *state.values(), 0.25, 0.75, 0.125, 0.125, momentum, centered], results)
    params = [torch.empty_like(x) for _ in range(2)]
    params[0].grad, params[1].grad = x.clone(), g.clone()
    norm = torch.nn.utils.clip_grad_norm_(params, 2, 3)
    case("ClipGradNorm", [[x, g], 2, 3, True], [norm, *(param.grad for param in params)])


def rotary():
    for shape in [(6,), (2, 3, 2, 2, 6)]:
        x, angles = real(*shape), real(*shape[2:-1], 3)
        for sign in (1, -1):
            turn = torch.polar(torch.ones_like(angles), sign * angles)
            halves = torch.complex(*x.chunk(2, -1)) * turn
            pairs = torch.view_as_real(torch.complex(x[..., ::2], x[..., 1::2]) * turn).flatten(-2)
            tables = [x, angles.cos(), angles.sin(), sign < 0]
            case("RotaryEmbedding", [*tables, False], torch.cat([halves.real, halves.imag], -1))
            case("RotaryEmbedding", [*tables, True], pairs)
    query, key, angles = real(3, 8), real(3, 4), real(3, 1, 2)
    turned = lambda x: torch.complex(*x.view(3, -1, 4).chunk(2, -1)) * (1j * angles).exp()
    results = [torch.cat([turned(x).real, turned(x).imag], -1).flatten(1) for x in (query, key)]
    case("RotaryEmbeddingV2", [query, key, angles.cos().tile(2), angles.sin().tile(2), 4], results)


def attended(q, k, v, is_causal, before=-1, after=-1, slopes=None):
    """The result and the log of its denominators, for [batch, length, heads, width]."""
    ahead = torch.arange(k.shape[1]) - torch.arange(k.shape[1] - q.shape[1], k.shape[1])[:, None]
    hidden = (ahead > 0) & is_causal | (ahead > after) & (after >= 0) | (ahead < -before) & (before >= 0)
    k, v = (x.repeat_interleave(q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = torch.einsum("bqhd,bkhd->bhqk", q, k) * 0.5
    scores = (scores if slopes is None else scores - slopes[:, None, None] * ahead.abs()).masked_fill(
        hidden, -torch.inf
    )
    return torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1), v), scores.logsumexp(-1)


def attention(length, *rules):
    """The arguments that are None stand for what a backward function is given, and does not read."""
    qkv, no_mask = [real(2, length, 4, 3), real(2, 5, 2, 3), real(2, 5, 2, 3)], real(0)
    is_causal, before, after, slopes = rules
    settings, unread = [0, 0.5, is_causal, before, after], [None] * 2
    function = lambda *primals: attended(*primals, *rules)[0]
    results = attended(*qkv, *rules)
    case("FlashAttention", [None, *qkv, slopes, *settings], results)
    backward("FlashAttentionBackward", function, qkv, None, *qkv, slopes, *unread, *settings)
    layouts = {"BSND": lambda x: x, "BNSD": lambda x: x.transpose(1, 2), "BSH": lambda x: x.flatten(2)}
    layouts["SBH"] = lambda x: x.flatten(2).transpose(0, 1)
    gradient, gradients = pulled(function, *qkv)
    for layout, arranged in layouts.items() if slopes is None else []:
        given, rest = [*map(arranged, qkv), slopes], [*settings, 4, layout]
        case("CustomizedFlashAttention", [None, *given, None, *rest], [arranged(results[0]), *[None] * 4])
        case(
            "CustomizedFlashAttentionBackward",
            [arranged(gradient), *given, *unread * 3, *rest],
            map(arranged, gradients),
        )

    packed, cut = [x.flatten(0, 1) for x in qkv], length - 1
    ends = [[cut, 2 * length], [4, 10]]
    bounds, longest = [torch.tensor([0, *item], dtype=torch.int32) for item in ends], [length + 1, 6]

    def each(q, k, v):
        parts = zip(q.tensor_split([cut]), k.tensor_split([4]), v.tensor_split([4]), strict=True)
        return [attended(*(x[None] for x in part), *rules) for part in parts]

    joined = lambda *primals: torch.cat([result[0] for result, _ in each(*primals)])
    sums = torch.cat([F.pad(x, (0, length + 1 - x.shape[-1])) for _, x in each(*packed)])
    case("FlashAttentionVarLen", [None, *packed, *bounds, slopes, *longest, *settings], [joined(*packed), sums])
    backward(
        "FlashAttentionVarLenBackward", joined, packed, None, *packed, *bounds, slopes, *unread, *longest, *settings
    )
    given, rest = [*packed, *ends, slopes], [*longest, *settings]
    case("CustomizedFlashAttentionVarLen", [None, *given, None, *rest], [joined(*packed), *[None] * 4])
    backward("CustomizedFlashAttentionVarLenBackward", joined, packed, *given, *unread * 3, *rest)
    if slopes is None:
        forward, back = [0, is_causal, False, 0.5, None], [0, is_causal, None, 0.5]
        case("MultiHeadAttention", [*qkv, *forward], [*results, no_mask])
        backward("MultiHeadAttentionBackward", function, qkv, *qkv, *unread, *back)
        case("MultiHeadAttentionVarLen", [*packed, *bounds, *longest, *forward], [joined(*packed), sums, no_mask])
        backward("MultiHeadAttentionVarLenBackward", joined, packed, *packed, *unread, *bounds, *longest, *back)


def detection():
    x, boxes = real(2, 3, 6, 7), torch.cat([whole(4, 1, high=2), real(4, 2, high=4), real(4, 2, low=3, high=16)], 1)
    for ratio, aligned in ((2, False), (-1, True)):
        function = lambda x, ratio=ratio, aligned=aligned: roi_align(x, boxes, (2, 3), 0.5, ratio, aligned)
        case("RoiAlign", [x, boxes, 0.5, 2, 3, ratio, aligned], function(x))
        gradient, leaf = real(4, 3, 2, 3), x.clone().requires_grad_()
        of_x = torch.autograd.grad(function(leaf), leaf, gradient)
        case("RoiAlignBackward", [gradient, boxes, 0.5, 2, 3, *x.shape, ratio, aligned], of_x)
    corners, scores = real(30, 2), real(30)
    boxes = torch.cat([corners, corners + real(30, 2, low=1)], 1)
    case("Nms", [boxes, scores, 0.3], nms(boxes, scores, 0.3))


def transcription():
    log_probs, lengths = (
        real(6, 3, 4).log_softmax(2).requires_grad_(),
        [torch.tensor([6, 4, 1]), torch.tensor([3, 0, 2])],
    )
    for targets, total in ((whole(3, 3, high=3), MEAN), (whole(5, high=3), NONE), (whole(5, high=3), SUM)):
        zeroes = total != NONE
        loss = F.ctc_loss(log_probs, targets, *lengths, 3, TOTALS[total], zeroes)
        given, gradient = [log_probs.detach(), targets, *lengths], real(*loss.shape)
        results = [loss.detach(), F.ctc_loss(*given, 3, "none"), torch.zeros(3, 6, 7, dtype=torch.float64)]
        case("CTCLoss", [*given, 3, total, zeroes], results)
        case(
            "CTCLossBackward",
            [gradient, *given, results[1], None, 3, total, zeroes],
            torch.autograd.grad(loss, log_probs, gradient),
        )


def penalties():
    logits, presence, frequency = real(3, 5), real(3), real(3)
    tokens, rows, counts = torch.tensor([4, 0, 1, 4, 2]), torch.tensor([0, 0, 2, 2, 2]), whole(5, low=1, high=4).int()
    lowered = logits.index_put((rows, tokens), -presence[rows] - frequency[rows] * counts, True)
    case("ApplyPenalty", [logits, presence, frequency, tokens.int(), counts, torch.tensor([0, 2, 2, 5]), 3], lowered)
    seen, repetition = logits[rows, tokens], real(5, low=1)
    seen = torch.where(seen > 0, seen / repetition, seen * repetition) - presence[rows] - frequency[rows] * counts
    given = [logits, presence[rows], frequency[rows], repetition, rows * 5 + tokens, counts]
    case("ApplyPenaltyV2", given, logits.index_put((rows, tokens), seen))


def serving():
    """Four heads of width 4 share two. What no sequence owns is NaN in an input, and must stay in an output."""
    lengths, starts = [3, 1, 19], [22, 0, 2]
    runs, where = (
        [slice(start, start + n) for start, n in zip(starts, lengths, strict=True)],
        [*map(torch.tensor, (starts, lengths))],
    )
    attend = lambda q, k, v: attended(q[None], k[None], v[None], True)[0][0]
    q, k, v, before = real(25, 4, 4), real(25, 2, 4), real(25, 2, 4), real(25, 4, 4)
    k[[1, 21]] = v[[1, 21]] = torch.nan
    after = before.clone()
    for run in runs:
        after[run] = attend(q[run], k[run], v[run])
    case("ContextAttentionInference", [before, q, k, v, *where, 19], after)

    # A row of slots ends at the longest length.
    slots, newest, before = torch.full((3, 20), -7), q[[run.stop - 1 for run in runs]], real(4, 25)
    scores, results = before.clone(), torch.stack([after[run.stop - 1] for run in runs])
    for i, run in enumerate(runs):
        slots[i, 19 - lengths[i] : 19] = torch.arange(25)[run]
        scores[:, run] = torch.einsum("hd,khd->hk", newest[i], k[run].repeat_interleave(2, 1)) / 2
    case("TokenAttentionInference", [before, newest, k, slots, *where, 19], scores)
    case("TokenSoftmaxReduceVInference", [scores, v, slots, *where, 19, 0], results)

    def padded(x, longest, fill):
        return torch.stack(
            [F.pad(x[run], (0, 0, 0, 0, 0, longest - n), value=fill) for run, n in zip(runs, lengths, strict=True)]
        )

    prompts, hidden = [padded(x, 19, torch.nan).flatten(2) for x in (q, k, v)], torch.ones(19, 19).triu(1).bool()
    for mask, arranged in ((None, lambda x: x), (hidden.expand(3, 19, 19), lambda x: x.flatten(0, 1))):
        case(
            "PromptFlashAttention",
            [*map(arranged, prompts), mask, lengths, 19, 4, 2, 4],
            arranged(padded(after, 19, 0).flatten(2)),
        )
    hidden = torch.tensor([[False, True, True], [False, False, True], [False, True, False]])
    first = [x[runs[0]] for x in (q, k, v)]
    masked = torch.cat([attend(first[0][i : i + 1], first[1][~hidden[i]], first[2][~hidden[i]]) for i in range(3)])
    case("PromptFlashAttention", [*(x.flatten(1) for x in first), hidden, [3], 3, 4, 2, 4], masked.flatten(1))

    order = torch.randperm(15, generator=SEEDED)
    caches, blocks = [padded(x, 20, torch.nan).view(15, 4, 8)[order] for x in (k, v)], order.argsort().view(3, 5).int()
    blocks[1, 1:] = -1
    rest = [lengths, 4, 2, 4, blocks, 4]
    case("PagedAttention", [newest.flatten(1), *(x.flatten(0, 1) for x in caches), None, *rest], results.flatten(1))
    later = torch.stack([attend(q[run][-1:], k[run][1:], v[run][1:])[0] for run in runs]).view(3, 1, 16)
    case("PagedAttention", [newest.view(3, 1, 16), *caches, torch.arange(19)[None] == 0, *rest], later)


for family in (detection, transcription, penalties, serving):
    family()
for family in (elementwise, activations, reductions, movement, indexing, linear_algebra, images, normalisation):
    family()
for axes in (2, 3):
    convolution(axes)
for axes in (1, 2, 3):
    pooling(axes)
for reduction in TOTALS:
    losses(reduction)
optimisers()
rotary()
long = [real(1, 260, 1, 2) for _ in range(3)]  # more than one block of queries
case("FlashAttention", [None, *long, None, 0, 0.5, True, -1, -1], attended(*long, True))
attention(5, True, -1, -1, None)
attention(3, True, -1, -1, None)
attention(4, False, 2, 1, real(4, low=0.1))
