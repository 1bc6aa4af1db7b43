"""The workloads in Onefold. The two transformers are those of examples/."""

import functools
from typing import Any

import onefold as of
from onefold import Tensor

from ..cases import Call
from .workloads import LLAMA, MINILM, PROMPT_TOKENS, RATE, VISCOSITY, Burgers, Workload, burgers, example, token_ids


def start(threads: int) -> str:
    of.set_num_threads(threads)
    return f"Onefold {of.__version__} ({of.cpu_path()})"


def as_numpy(result: Tensor) -> Any:
    return of.astype(result, of.float64)


@functools.lru_cache(1)
def _llama(dtype: str) -> Any:
    return example("llama").Llama(example("checkpoint").Checkpoint(LLAMA, "cpu", getattr(of, dtype)))


def _reading(sequence: Any, tokens: list[int]) -> Call:
    """Reads the tokens at the same position on every call."""
    position = sequence.length

    def call() -> Any:
        sequence.length = position
        return sequence.extend(tokens)

    return Call(call)


def prefill(workload: Workload) -> Call:
    sequence = example("llama").Sequence(_llama(workload.dtype), 2 * PROMPT_TOKENS)
    return _reading(sequence, token_ids(workload.shape)[0].tolist())


def decode(workload: Workload) -> Call:
    sequence = example("llama").Sequence(_llama(workload.dtype), 2 * PROMPT_TOKENS)
    prompt = token_ids(workload.shape)[0].tolist()
    sequence.extend(prompt)
    return _reading(sequence, prompt[:1])


def encode(workload: Workload) -> Call:
    embed = example("embed")
    model = embed.Encoder(MINILM, "cpu", getattr(of, workload.dtype))
    ids, mask = of.asarray(token_ids(workload.shape)), of.ones(workload.shape, dtype=of.bool)
    return Call(lambda: embed.encode(ids, mask, model.embeddings, model.layers, model.heads, model.eps))


def _network(parameters: list[Tensor], x: Tensor, t: Tensor) -> Tensor:
    hidden = of.stack([x, t], axis=1)
    for weight, bias in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
        hidden = of.tanh(of.linear(hidden, weight, bias))
    return of.linear(hidden, parameters[-2], parameters[-1])[:, 0]


def _loss(parameters: list[Tensor], problem: Burgers) -> Tensor:
    def total(x: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        u = _network(parameters, x, t)
        return of.sum(u), u

    def total_slope(x: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor]]:
        (u_x, u_t), u = of.grad(total, (0, 1), has_aux=True)(x, problem.t)
        return of.sum(u_x), (u, u_x, u_t)

    u_xx, (u, u_x, u_t) = of.grad(total_slope, has_aux=True)(problem.x)
    misfit = _network(parameters, problem.boundary_x, problem.boundary_t) - problem.boundary_u
    return of.mean((u_t + u * u_x - VISCOSITY * u_xx) ** 2) + of.mean(misfit**2)


@of.compile
def _step(problem: Burgers, adam: of.optim.Adam) -> Any:
    loss, gradients = of.value_and_grad(_loss)(problem.parameters, problem)
    adam.step(problem.parameters, gradients, lr=RATE)
    return loss


def train(workload: Workload) -> Call:
    problem = burgers(workload.dtype, functools.partial(of.asarray, copy=True))
    return Call(functools.partial(_step, problem, of.optim.Adam.init(problem.parameters)))
