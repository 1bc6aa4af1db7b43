import numpy as np
from checking import FLOATS
from scipy import special, stats

import onefold as of

from .normalization import cosine_similarity
from .record import POSITIVE, Bad, Call, Operand, Record, Values, indices


def total(terms, reduction):
    if reduction == "batchmean":
        return terms.sum() / len(terms)
    return terms if reduction == "none" else getattr(np, reduction)(terms)


def class_loss(log_probabilities):
    def reference(x, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0):
        axis = min(x.ndim - 1, 1)
        classes = x.shape[axis]
        weight = np.ones(classes) if weight is None else weight
        has_indices = target.dtype.kind != "f"
        hard = target[..., None] == np.arange(classes) if has_indices else np.moveaxis(target, axis, -1)
        counts = target != ignore_index if has_indices else True
        soft = (1 - label_smoothing) * hard + label_smoothing / classes
        terms = np.where(counts, -(soft * weight * log_probabilities(np.moveaxis(x, axis, -1))).sum(-1), 0)
        if reduction == "mean" and has_indices:
            return terms.sum() / ((hard * weight).sum(-1) * counts).sum()
        return total(terms, reduction)

    return reference


def peer_class_loss(name):
    def call(torch, x, target, *args, **kwargs):
        target = target if target.is_floating_point() else target.long()
        return getattr(torch.nn.functional, name)(x, target, *args, **kwargs)

    return call


def of_difference(term):
    return lambda x, target, reduction="mean", **options: total(term(x - target, **options), reduction)


def binary_loss(log_of_1, log_of_0):
    def reference(x, target, weight=1, reduction="mean", pos_weight=1):
        return total(-weight * (pos_weight * target * log_of_1(x) + (1 - target) * log_of_0(x)), reduction)

    return reference


def kl_div(x, target, reduction="mean", log_target=False):
    return total(special.rel_entr(np.exp(target) if log_target else target, np.exp(x)), reduction)


def poisson_nll_loss(x, target, log_input=True, full=False, eps=1e-8, reduction="mean"):
    terms = np.exp(x) - target * x if log_input else x - target * np.log(x + eps)
    stirling = np.log(np.sqrt(2 * np.pi * target) * (target / np.e) ** target)
    return total(terms + np.where(full & (target > 1), stirling, 0), reduction)


def gaussian_nll_loss(x, target, var, full=False, reduction="mean"):
    deviation = np.sqrt(var[..., None] if var.shape == x.shape[:-1] else var)
    return total(-stats.norm.logpdf(target, x, deviation) - (0 if full else np.log(2 * np.pi) / 2), reduction)


def margin_ranking_loss(x1, x2, target, margin=0, reduction="mean"):
    return total(np.maximum(0, margin - target * (x1 - x2)), reduction)


def cosine_embedding_loss(x1, x2, target, margin=0, reduction="mean"):
    cosine = cosine_similarity(x1, x2, -1, 1e-6)
    return total((target == 1) * (1 - cosine) + (target == -1) * np.maximum(0, cosine - margin), reduction)


def triplet_margin_loss(anchor, positive, negative, margin=1, p=2, eps=1e-6, swap=False, reduction="mean"):
    apart = lambda a, b: np.linalg.norm(a - b + eps, p, -1)
    far = np.minimum(apart(anchor, negative), apart(positive, negative) if swap else np.inf)
    return total(np.maximum(0, margin + apart(anchor, positive) - far), reduction)


def signs(*shape):
    return Operand(*shape, values=Values(-1, 1, nonzero=True), dtype="int8")


def peer_binary_cross_entropy(torch, x, target, weight=1, reduction="mean"):
    """PyTorch's own has no second derivative by the target."""
    terms = -weight * (target * x.log() + (1 - target) * (-x).log1p())
    return terms if reduction == "none" else getattr(terms, reduction)()


def peer_broadcasting(name):
    return lambda torch, x, target, **kwargs: getattr(torch.nn.functional, name)(x, target.expand_as(x), **kwargs)


def fixed_weights(*shape):
    """PyTorch has no gradient by these."""
    return Operand(*shape, values=POSITIVE, dtype="float32")


def chances(*shape):
    return Operand(*shape, values=Values(0.05, 0.95))


def distance(name, term, bad=(), **options):
    calls = [
        Call(Operand(3, 37), Operand(3, 37)),
        Call(Operand(2, 7), Operand(7), reduction="none", **options),
        Call(Operand(), Operand(), reduction="sum", **options),
        Call(Operand(0, 2), Operand(0, 2)),
    ]
    return Record(name, of_difference(term), calls, [*BAD_PAIRS, *bad], peer=peer_broadcasting(name), **OPTIONS)


def sigmoid_focal_loss(x, target, alpha=0.25, gamma=2, reduction="none"):
    hit = special.expit(x) * target + special.expit(-x) * (1 - target)
    terms = -(target * special.log_expit(x) + (1 - target) * special.log_expit(-x)) * (1 - hit) ** gamma
    terms = terms * (1 if alpha < 0 else alpha * target + (1 - alpha) * (1 - target))
    return total(terms, reduction)


def peer_focal_loss(torch, *args, **kwargs):
    from torchvision.ops import sigmoid_focal_loss

    return sigmoid_focal_loss(*args, **kwargs)


def focal(*shape, **options):
    return Call(Operand(*shape), Operand(*shape, values=Values(0, 1)), **options)


OPTIONS = {"dtypes": FLOATS, "ulps": 8, "cancels": True}
LIKELY = Operand(values=Values(0.5, 1))
BAD_PAIRS = [
    Bad(Call(Operand(3, 1), Operand(3)), ValueError, "target", "[3, 1]", "[3]"),
    Bad(Call(Operand(3), Operand(3), reduction="batch"), ValueError, "reduction", "batch"),
]
LABELLED = [
    Call(Operand(3, 37), indices(3, high=36)),
    Call(Operand(7, 3), indices(7, high=2, dtype="uint8"), fixed_weights(3), ignore_index=1),
    Call(Operand(2, 3, 2, 5), indices(2, 2, 5, low=-1, high=2, dtype="int32"), ignore_index=-1, reduction="none"),
    Call(Operand(7), indices(high=6), fixed_weights(7), reduction="sum"),
    Call(Operand(0, 3), indices(0, high=2)),
]
BAD_LABELS = [
    Bad(Call(Operand(2, 3), indices(2, low=3, high=3)), IndexError, "3", "[0, 3)"),
    Bad(Call(Operand(2, 3), indices(2, low=-1, high=-1)), IndexError, "-1", "[0, 3)"),
    Bad(Call(Operand(2, 3), indices(3, high=1)), ValueError, "[2]", "[2, 3]", "[3]"),
    Bad(Call(Operand(2, 0), indices(2, high=0)), ValueError, "class", "[2, 0]"),
    Bad(Call(Operand(), indices(high=0)), ValueError, "[N, C, ...]", "[]"),
    Bad(Call(Operand(2, 3), Operand(2, dtype="bool")), of.DTypeError, "integers", "bool"),
    Bad(Call(Operand(2, 3), indices(2, high=1), Operand(2)), ValueError, "weight", "[2]", "[2, 3]"),
    Bad(Call(Operand(2, 3), indices(2, high=1), reduction="batchmean"), ValueError, "reduction", "batchmean"),
]

RECORDS = [
    Record(
        "cross_entropy",
        class_loss(lambda x: x - special.logsumexp(x, -1, keepdims=True)),
        [
            *LABELLED,
            Call(Operand(7, 3), indices(7, high=2), fixed_weights(3), ignore_index=1, label_smoothing=0.2),
            Call(Operand(2, 19), chances(2, 19)),
            Call(Operand(2, 3, 5), chances(2, 3, 5), Operand(3), reduction="none", label_smoothing=0.2),
        ],
        [
            *BAD_LABELS,
            Bad(Call(Operand(2, 3), Operand(2)), ValueError, "probabilities", "[2, 3]", "[2]"),
            Bad(Call(Operand(2, 3), Operand(2, 3), ignore_index=0), ValueError, "ignore_index", "0"),
            Bad(Call(Operand(2, 3), indices(2, high=1), label_smoothing=2), ValueError, "label_smoothing", "2"),
        ],
        peer=peer_class_loss("cross_entropy"),
        **OPTIONS,
    ),
    Record("nll_loss", class_loss(lambda x: x), LABELLED, BAD_LABELS, peer=peer_class_loss("nll_loss"), **OPTIONS),
    distance("mse_loss", np.square),
    distance("l1_loss", np.abs),
    distance(
        "smooth_l1_loss",
        lambda d, beta=1: special.huber(beta, d) / beta,
        [Bad(Call(Operand(3), Operand(3), beta=-1), ValueError, "beta", "-1")],
        beta=2.5,
    ),
    distance(
        "huber_loss",
        lambda d, delta=1: special.huber(delta, d),
        [Bad(Call(Operand(3), Operand(3), delta=0), ValueError, "delta", "0")],
        delta=2.5,
    ),
    Record(
        "binary_cross_entropy",
        binary_loss(np.log, lambda x: np.log1p(-x)),
        [
            Call(LIKELY, LIKELY, reduction="sum"),
            Call(chances(3, 37), chances(3, 37)),
            Call(chances(2, 7), chances(2, 7), Operand(7), reduction="none"),
        ],
        [*BAD_PAIRS, Bad(Call(Operand(3), Operand(3), Operand(2, 3)), ValueError, "weight", "[2, 3]")],
        peer=peer_binary_cross_entropy,
        **OPTIONS,
    ),
    Record(
        "binary_cross_entropy_with_logits",
        binary_loss(special.log_expit, lambda x: special.log_expit(-x)),
        [
            Call(Operand(), LIKELY, reduction="sum"),
            Call(Operand(3, 37), chances(3, 37)),
            Call(Operand(2, 7), chances(2, 7), fixed_weights(2, 1), reduction="none", pos_weight=fixed_weights(7)),
        ],
        [*BAD_PAIRS, Bad(Call(Operand(3), Operand(3), pos_weight=Operand(2)), ValueError, "pos_weight", "[2]")],
        **OPTIONS,
    ),
    Record(
        "kl_div",
        kl_div,
        [
            Call(Operand(2, 7), Operand(2, 7), reduction="none", log_target=True),
            Call(Operand(3, 37), chances(3, 37), reduction="batchmean"),
            Call(Operand(7), chances(7)),
        ],
        BAD_PAIRS,
        **OPTIONS,
    ),
    Record(
        "poisson_nll_loss",
        poisson_nll_loss,
        [
            Call(Operand(2, 19), indices(2, 19, high=3)),
            Call(Operand(9, values=POSITIVE), Operand(9, values=POSITIVE), False, True, eps=0.1, reduction="none"),
        ],
        BAD_PAIRS,
        **OPTIONS,
    ),
    Record(
        "gaussian_nll_loss",
        gaussian_nll_loss,
        [
            Call(Operand(19), Operand(19), Operand(19, values=POSITIVE)),
            Call(Operand(3, 3), Operand(3, 3), Operand(3, values=POSITIVE), True, reduction="none"),
        ],
        [Bad(Call(Operand(2, 3), Operand(2, 3), Operand(4)), ValueError, "var", "[2, 3]", "[4]")],
        **OPTIONS,
    ),
    Record(
        "margin_ranking_loss",
        margin_ranking_loss,
        [Call(Operand(19), Operand(19), signs(19)), Call(Operand(9), Operand(9), signs(9), 0.5, reduction="none")],
        [Bad(Call(Operand(3, 1), Operand(3, 1), signs(3)), ValueError, "target", "[3, 1]", "[3]")],
        **OPTIONS,
    ),
    Record(
        "cosine_embedding_loss",
        cosine_embedding_loss,
        [Call(Operand(19), Operand(19), signs()), Call(Operand(9, 3), Operand(9, 3), signs(9), -0.3, reduction="none")],
        [Bad(Call(Operand(2, 3), Operand(2, 3), signs(3)), ValueError, "target", "[2]", "[3]")],
        **OPTIONS,
    ),
    Record(
        "triplet_margin_loss",
        triplet_margin_loss,
        [
            Call(Operand(2, 19), Operand(2, 19), Operand(2, 19)),
            Call(Operand(9, 3), Operand(9, 3), Operand(1, 3), 0.5, 3.0, 0.1, True, reduction="none"),
        ],
        [
            Bad(Call(Operand(2, 3), Operand(2, 3), Operand(2, 4)), ValueError, "negative", "[2, 3]", "[2, 4]"),
            Bad(Call(Operand(3), Operand(3), Operand(3), -1), ValueError, "margin", "-1"),
        ],
        **OPTIONS | {"ulps": 16},
    ),
    Record(
        "sigmoid_focal_loss",
        sigmoid_focal_loss,
        [
            focal(3, 37),
            focal(2, 5, alpha=-1, gamma=0.5, reduction="mean"),
            focal(7, alpha=0.9, gamma=0, reduction="sum"),
            focal(),
            focal(0, 3),
        ],
        [
            Bad(focal(3, alpha=2), ValueError, "alpha", "2"),
            Bad(focal(3, gamma=-1), ValueError, "gamma", "-1"),
            Bad(focal(3, reduction="max"), ValueError, "reduction", "max"),
            Bad(Call(Operand(3), Operand(3, 1)), ValueError, "target", "[3, 1]"),
        ],
        peer=peer_focal_loss,
        **OPTIONS,
    ),
]
