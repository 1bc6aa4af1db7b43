"""The workloads in PyTorch: transformers' models, eager and compiled by Inductor with freezing."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch._inductor.config
from torch import Tensor
from torch.nn import functional

from ..cases import Call
from ..torch_support import require_vectorised_inductor, rewinder
from .workloads import LLAMA, MINILM, RATE, VISCOSITY, Workload, burgers, example, token_ids


def start(threads: int) -> str:
    import transformers

    torch.set_num_threads(threads)
    torch._inductor.config.freezing = True
    torch._inductor.config.cpp.threads = threads  # the code depends on it, so it must be in the key of the cache
    warnings.filterwarnings("ignore", category=FutureWarning, module="torch")  # about its own internals
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    capability = torch.backends.cpu.get_cpu_capability().lower()
    return f"PyTorch {torch.__version__} ({capability}), transformers {transformers.__version__}"


def as_numpy(result: Tensor) -> Any:
    return result.detach().double().numpy()


@functools.lru_cache(1)
def _model(kind: str, name: str, dtype: str, **options: bool) -> Any:
    import transformers

    checkpoint = example("checkpoint")
    checkpoint.download(name, ["model.safetensors"])
    folder = checkpoint.Checkpoint(name).folder
    return getattr(transformers, kind).from_pretrained(folder, dtype=getattr(torch, dtype), **options).eval()


def _compiled(function: Callable[..., Any]) -> Any:
    require_vectorised_inductor()
    torch.compiler.reset()  # frees the frozen weights of earlier rows
    return torch.compile(function, fullgraph=True, dynamic=False)


def prefill(workload: Workload, compile: bool = False) -> Call:
    model = _model("LlamaForCausalLM", LLAMA, workload.dtype)
    forward = _compiled(model) if compile else model
    prompt = torch.tensor(token_ids(workload.shape))
    return Call(lambda: forward(prompt, use_cache=True, logits_to_keep=1).logits[0, -1], torch.inference_mode)


def decode(workload: Workload, compile: bool = False) -> Call:
    """With transformers' default cache, which needs no mask and attends to no empty position."""
    model = _model("LlamaForCausalLM", LLAMA, workload.dtype)
    forward = _compiled(model) if compile else model
    prompt = torch.tensor(token_ids(workload.shape))
    token = prompt[:, :1].clone()
    with torch.inference_mode():
        cache = model(prompt, use_cache=True, logits_to_keep=1).past_key_values
    rewind = rewinder(cache)

    def call() -> Any:
        rewind()
        return forward(token, past_key_values=cache, use_cache=True).logits[0, -1]

    return Call(call, torch.inference_mode)


def encode(workload: Workload) -> Call:
    model = _model("BertModel", MINILM, workload.dtype, add_pooling_layer=False)
    ids = torch.tensor(token_ids(workload.shape))
    mask = torch.ones_like(ids)

    def call() -> Any:
        states = model(ids, mask).last_hidden_state
        return functional.normalize((states * mask[..., None]).sum(1).float())

    return Call(call, torch.inference_mode)


def _network(parameters: list[Tensor], x: Tensor, t: Tensor) -> Tensor:
    hidden = torch.stack([x, t], 1)
    for weight, bias in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
        hidden = torch.tanh(functional.linear(hidden, weight, bias))
    return functional.linear(hidden, parameters[-2], parameters[-1])[:, 0]


def train(workload: Workload) -> Call:
    problem = burgers(workload.dtype, torch.tensor)
    x, t, *parameters = (leaf.requires_grad_() for leaf in (problem.x, problem.t, *problem.parameters))
    adam = torch.optim.Adam(parameters, RATE, fused=True)

    def call() -> Any:
        u = _network(parameters, x, t)
        u_x, u_t = torch.autograd.grad(u.sum(), (x, t), create_graph=True)
        (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
        misfit = _network(parameters, problem.boundary_x, problem.boundary_t) - problem.boundary_u
        loss = (u_t + u * u_x - VISCOSITY * u_xx).square().mean() + misfit.square().mean()
        adam.zero_grad()
        loss.backward(inputs=parameters)
        adam.step()
        return loss

    return Call(call)
