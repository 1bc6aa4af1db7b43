"""Special functions. test_special_functions.py holds them to their stated errors over the whole range."""

from scipy import special

from .record import MISMATCH, POSITIVE, SMALL, Bad, Call, Operand, Record, Values, floating

SHAPES = [(), (2, 0, 3), (2, 19)]


class Probabilities(Values):
    def draw(self, rng, shape, dtype):
        return (Values(0.05, 0.95) if "float" in dtype else Values(0, 1)).draw(rng, shape, dtype)


INSIDE_UNIT = Probabilities()
FAR = Values(-30, 30)


def peer(name):
    return lambda torch, *operands: getattr(torch.special, name)(*operands)


def function(name, reference, values=SMALL, more=(), ulps=16, **options):
    calls = [Call(Operand(*shape, values=values)) for shape in SHAPES] + [
        Call(Operand(7, values=each)) for each in more
    ]
    return Record(name, reference, calls, result=floating, ulps=ulps, **{"peer": peer(name), **options})


def peer_digamma(torch, x, n=0):
    """PyTorch's trigamma has only nine digits, unlike its zeta."""
    first = (
        torch.digamma(x.detach()) if n == 0 else (-1) ** (n + 1) * special.factorial(n) * torch.special.zeta(n + 1, x)
    )
    step = x - x.detach()
    return first if n else first + step * peer_digamma(torch, x.detach(), 1) + step**2 / 2 * peer_digamma(torch, x, 2)


def peer_lgamma(torch, x):
    step, fixed = x - x.detach(), x.detach()
    return torch.lgamma(fixed) + step * torch.digamma(fixed) + step**2 / 2 * peer_digamma(torch, fixed, 1)


def peer_gammainc(torch, a, x):
    """The power series, since PyTorch's own has no gradient by `a`."""
    term = total = 1
    for n in range(1, 120):
        term = term * x / (a + n)
        total = total + term
    return torch.exp(a * torch.log(x) - x - peer_lgamma(torch, a + 1)) * total


def incomplete(name, peer):
    large = Values(8, 24)
    calls = [
        Call(Operand(values=POSITIVE), Operand(values=POSITIVE)),
        Call(Operand(0, 3, values=POSITIVE), Operand(1, 3, values=POSITIVE)),
        Call(Operand(3, 1, values=POSITIVE), Operand(7, values=POSITIVE)),
        Call(Operand(2, 1, values=large), Operand(9, values=large)),
    ]
    return Record(name, getattr(special, name), calls, [MISMATCH], result=floating, ulps=16, cancels=True, peer=peer)


RECORDS = [
    function("lgamma", special.gammaln, POSITIVE, [Values(4, 50)], cancels=True, peer=peer_lgamma),
    function("digamma", special.digamma, POSITIVE, [Values(4, 50)], cancels=True, peer=peer_digamma),
    Record(
        "polygamma",
        special.polygamma,
        [Call(n, Operand(*shape, values=Values(1, 9))) for n, shape in [(1, ()), (1, (0, 3)), (1, (19,)), (4, (2, 3))]],
        [Bad(Call(n, Operand(3)), ValueError, "[0, 1000]", str(n)) for n in (-1, 1001)],
        result=floating,
        ulps=16,
        peer=lambda torch, n, x: peer_digamma(torch, x, n),
    ),
    incomplete("gammainc", peer_gammainc),
    incomplete("gammaincc", lambda torch, a, x: 1 - peer_gammainc(torch, a, x)),
    function("i0", special.i0),
    function("i1", special.i1),
    function("i0e", special.i0e, Values(nonzero=True), [FAR]),
    function("i1e", special.i1e, Values(nonzero=True), [FAR]),
    function("erfcx", special.erfcx, Values(-1, 5)),
    function("ndtr", special.ndtr),
    function("log_ndtr", special.log_ndtr, more=[Values(-30, 0)]),
    function("ndtri", special.ndtri, INSIDE_UNIT),
    function("logit", special.logit, INSIDE_UNIT),
    Record(
        "xlogy",
        special.xlogy,
        [Call(Operand(*a), Operand(*b, values=POSITIVE)) for a, b in [((), ()), ((0, 3), (1, 3)), ((3, 1), (19,))]],
        [MISMATCH],
        result=floating,
        ulps=4,
    ),
]
