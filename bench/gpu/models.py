"""Models of transformers with random weights, so that nothing is downloaded. Each library gets the same module."""

from collections.abc import Callable
from typing import Any

import torch
import transformers

from ..cases import Call
from ..measure import OURS
from ..rows import Workload
from ..torch_support import rewinder

# Four layers of the size of Llama 3.2 1B's. More would only add to the time that compiling takes.
LLAMA = {
    "num_hidden_layers": 4,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 32000,
}
BACKENDS = {OURS: "onefold", "eager": None, "inductor": "inductor"}

CallOf = Callable[[Any], Call]
"""Gives the call of a module, which may be compiled."""


def _llama(workload: Workload) -> tuple[Any, Any]:
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**LLAMA)).to(getattr(torch, workload.dtype))
    return model.eval(), torch.randint(LLAMA["vocab_size"], workload.shape())


def llama_prefill(workload: Workload) -> tuple[Any, CallOf]:
    model, prompt = _llama(workload)
    return model, lambda forward: Call(lambda: forward(prompt, logits_to_keep=1).logits, torch.inference_mode)


def llama_decode(workload: Workload) -> tuple[Any, CallOf]:
    """One token after the prompt."""
    model, prompt = _llama(workload)
    token = prompt[:, :1].clone()
    with torch.inference_mode():
        cache = model(prompt, logits_to_keep=1).past_key_values
    rewind = rewinder(cache)

    def step(forward: Any) -> Any:
        rewind()
        return forward(token, past_key_values=cache).logits

    return model, lambda forward: Call(lambda: step(forward), torch.inference_mode)


def llama_training(workload: Workload) -> tuple[Any, CallOf]:
    """Forward and backward. An optimiser would be the same for each library."""
    model, tokens = _llama(workload)
    first_weight = model.train().model.layers[0].self_attn.v_proj.weight

    def step(forward: Any) -> Any:
        model.zero_grad()
        loss = forward(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        return loss, first_weight.grad

    return model, lambda forward: Call(lambda: step(forward))


def resnet50(workload: Workload) -> tuple[Any, CallOf]:
    form = {"dtype": getattr(torch, workload.dtype), "memory_format": torch.channels_last}
    model = transformers.ResNetModel(transformers.ResNetConfig()).to(**form).eval()
    images = torch.randn(workload.shape()).to(**form)
    return model, lambda forward: Call(lambda: forward(images).pooler_output, torch.inference_mode)


def calls(workload: Workload, device: str) -> dict[str, Call]:
    torch.compiler.reset()
    torch.manual_seed(0)
    makers = {make.__name__: make for make in (llama_prefill, llama_decode, llama_training, resnet50)}
    with torch.device(device):
        model, call_of = makers[workload.case](workload)
    return {
        name: call_of(torch.compile(model, backend=backend, dynamic=False) if backend else model)
        for name, backend in BACKENDS.items()
    }
