import itertools

import numpy as np
from checking import FLOATS
from scipy.special import expit

import onefold as of

from .record import Bad, Call, Operand, Record, Values, indices


def lstm_step(of_input, of_hidden, _, cell):
    i, f, g, o = np.split(of_input + of_hidden, 4)
    cell = expit(f) * cell + expit(i) * np.tanh(g)
    return expit(o) * np.tanh(cell), cell


def gru_step(of_input, of_hidden, hidden):
    (a, b, c), (d, e, f) = np.split(of_input, 3), np.split(of_hidden, 3)
    return [(1 - expit(b + e)) * np.tanh(c + expit(a + d) * f) + expit(b + e) * hidden]


def layer(step, names):
    """The output with the last states after it, a sequence at a time."""

    def reference(x, weight_ih, weight_hh, bias_ih=0, bias_hh=0, lengths=None, reverse=False, **first):
        shape = (*x.shape[1:-1], weight_hh.shape[1])
        result = np.zeros((len(x) + len(names), *shape))
        for item in np.ndindex(shape[:-1]):
            state = [np.broadcast_to(first.get(name, 0), shape)[item] for name in names]
            for t in range(len(x) if lengths is None else lengths[item])[:: -1 if reverse else 1]:
                state = step(weight_ih @ x[t][item] + bias_ih, weight_hh @ state[0] + bias_hh, *state)
                result[t][item] = state[0]
            result[(slice(len(x), None), *item)] = state
        return result

    return reference


def peer_layer(name, names):
    def peer(torch, x, *weights, lengths=None, reverse=False, **first):
        shape = (*x.shape[1:-1], weights[1].shape[1])
        zeros, outputs = x.new_zeros(shape).view(-1, shape[-1]), []
        state = [first[name].expand(shape).reshape(zeros.shape) if name in first else zeros for name in names]
        for t in range(len(x))[:: -1 if reverse else 1]:
            now = getattr(torch, f"{name}_cell")(
                x[t].view(-1, x.shape[-1]), state if name == "lstm" else state[0], *weights
            )
            now, runs = (
                now if name == "lstm" else [now],
                torch.tensor(True) if lengths is None else t < lengths.view(-1, 1),
            )
            state = [new.where(runs, old) for new, old in zip(now, state, strict=True)]
            outputs.append(now[0] * runs)
        return torch.stack([*outputs[:: -1 if reverse else 1], *state]).view(-1, *shape)

    return peer


def recurrent(name, step, gates, names):
    def weights(width, biases=2):
        unit = Values(-1, 1)
        shapes = [(gates * width, 3), (gates * width, width), *[(gates * width,)] * biases]
        return [Operand(*shape, values=unit) for shape in shapes]

    x = Operand(4, 2, 3)
    return Record(
        name,
        layer(step, names),
        [
            Call(x, *weights(5), **{name: Operand(2, 5) for name in names}),
            Call(Operand(3, 3), *weights(2, 0), reverse=True),
            Call(Operand(4, 2, 2, 3), *weights(2), hidden=Operand(2), lengths=indices(2, 2, high=4), reverse=True),
            Call(Operand(0, 2, 3), *weights(2), hidden=Operand(2, 2)),
        ],
        [
            Bad(Call(Operand(3), *weights(2)), ValueError, "x must", "[3]"),
            Bad(Call(Operand(4, 2, 5), *weights(2)), ValueError, "weight_ih", "5]", "3]"),
            Bad(Call(x, Operand(8, 3), Operand(7, 2)), ValueError, "weight_hh", "[7, 2]"),
            Bad(Call(x, *weights(2, 0), Operand(5)), ValueError, "bias", "[5]"),
            Bad(Call(x, *weights(2), hidden=Operand(3, 2)), ValueError, "state", "[2, 2]", "[3, 2]"),
            Bad(Call(x, *weights(2), lengths=indices(2, low=5, high=5)), ValueError, "[0, 4]", "got 5"),
            Bad(Call(x, *weights(2), lengths=indices(3, high=4)), ValueError, "lengths", "[2]", "[3]"),
            Bad(Call(x, *weights(2), lengths=Operand(2)), of.DTypeError, "lengths", "float32"),
        ],
        dtypes=FLOATS,
        ulps=16,
        cancels=True,
        peer=peer_layer(name, names),
        has_out=False,
        joined=lambda results: of.concat([results[0], of.stack(results[1:])]),
    )


def paths_to(target, steps, blank):
    spelt = lambda path: [label for label, _ in itertools.groupby(path) if label != blank]
    return [path for path in itertools.product({*target, blank}, repeat=steps) if spelt(path) == target]


def ctc_loss(log_probs, targets, input_lengths, target_lengths, blank=0, reduction="mean", zero_infinity=False, xp=np):
    """By listing every path. It takes PyTorch's tensors too."""
    steps, lengths = np.ravel(input_lengths), np.ravel(target_lengths)
    targets = np.asarray(targets)
    rows = targets if targets.ndim == 2 else np.split(targets, lengths.cumsum())
    table, losses = log_probs.reshape(len(log_probs), len(steps), log_probs.shape[-1]), []
    for n, (row, count, length) in enumerate(zip(rows, steps, lengths, strict=False)):
        paths = np.array(paths_to(row[:length].tolist(), count, blank), int)
        likelihood = xp.exp(table[np.arange(count), n, paths].sum(1)).sum() if len(paths) else None
        loss = table.sum() * 0 + (0 if zero_infinity else np.inf) if likelihood is None else 0 - xp.log(likelihood)
        losses.append(loss / (max(length, 1) if reduction == "mean" else 1))
    losses = xp.stack(losses).reshape(log_probs.shape[1:-1])
    return losses if reduction == "none" else getattr(losses, reduction)()


def scores(*shape):
    return Operand(*shape, values=Values(-3, 0))


def labels(*shape):
    return indices(*shape, low=1, high=2)


RECORDS = [
    recurrent("lstm", lstm_step, 4, ["hidden", "cell"]),
    recurrent("gru", gru_step, 3, ["hidden"]),
    Record(
        "ctc_loss",
        ctc_loss,
        [
            Call(
                scores(4, 9, 3),
                labels(9, 3),
                indices(9, high=4),
                indices(9, high=3),
                reduction="none",
                zero_infinity=True,
            ),
            Call(scores(5, 3, 4), labels(6), indices(3, low=3, high=5), indices(3, high=2, dtype="int32"), blank=3),
            Call(scores(5, 3), labels(3), 5, 3, reduction="sum"),
            Call(scores(3, 2, 3), labels(2, 0), (3, 0), (0, 0)),
        ],
        [
            Bad(Call(scores(4), labels(2), 4, 2), ValueError, "log_probs", "[4]"),
            Bad(Call(scores(4, 2), indices(2, low=2, high=2), 4, 2), IndexError, "2"),
            Bad(Call(scores(4, 3), labels(2), 5, 2), ValueError, "[0, 4]", "got 5"),
            Bad(Call(scores(4, 3), labels(2), 4, -1), ValueError, "[0, 2]", "got -1"),
            Bad(Call(scores(4, 2, 3), labels(3), (4, 4), (2, 2)), (ValueError, IndexError), "4"),
            Bad(Call(scores(4, 2, 3), labels(3, 2), (4, 4), (2, 2)), ValueError, "targets", "[3, 2]"),
            Bad(Call(scores(4, 2, 3), labels(2, 2), 4, (2, 2)), ValueError, "input_lengths", "[2]", "[]"),
            Bad(Call(scores(4, 3), Operand(2), 4, 2), of.DTypeError, "targets", "float32"),
            Bad(Call(scores(4, 3), labels(2), 4, 2, blank=3), IndexError, "blank", "3"),
            Bad(Call(scores(4, 3), labels(2), 4, 2, reduction="all"), ValueError, "reduction", "all"),
        ],
        dtypes=FLOATS,
        ulps=8,
        cancels=True,
        # PyTorch's own has another gradient, and no second one. test_torch_networks.py compares with it.
        peer=lambda torch, *args, **kwargs: ctc_loss(*args, **kwargs, xp=torch),
    ),
]
