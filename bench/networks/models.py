"""The networks, as PyTorch modules that return one tensor. Their weights are random, and they have no dropout."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
import torchvision
import transformers
from torch import nn

from .rows import TRAINED

VOCABULARY = 30000


def _two_convolutions(channels: int, out_channels: int) -> Any:
    def layers(channels: int) -> list[Any]:
        return [nn.Conv2d(channels, out_channels, 3, padding=1, bias=False), nn.BatchNorm2d(out_channels), nn.ReLU()]

    return nn.Sequential(*layers(channels), *layers(out_channels))


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512), classes: int = 2) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(_two_convolutions(*pair) for pair in itertools.pairwise((3, *widths)))
        narrowing = list(itertools.pairwise(widths[::-1]))
        self.upsamplers = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, stride=2) for pair in narrowing)
        self.decoders = nn.ModuleList(_two_convolutions(*pair) for pair in narrowing)
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: Any) -> Any:
        skipped = []
        for encoder in self.encoders[:-1]:
            skipped.append(encoder(x))
            x = nn.functional.max_pool2d(skipped[-1], 2)
        x = self.encoders[-1](x)
        for upsampler, decoder in zip(self.upsamplers, self.decoders, strict=True):
            x = decoder(torch.cat((skipped.pop(), upsampler(x)), 1))
        return self.head(x)


class FirstOutput(nn.Module):  # type: ignore[misc]
    """Of a model of transformers."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Any) -> Any:
        return self.model(*inputs)[0]


def _whisper_encoder() -> Any:
    config = transformers.WhisperConfig(d_model=384, encoder_layers=4, encoder_attention_heads=6, encoder_ffn_dim=1536)
    return FirstOutput(transformers.WhisperModel(config).get_encoder())


def _minilm() -> Any:
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
    config = transformers.BertConfig(**sizes, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    return FirstOutput(transformers.BertModel(config, add_pooling_layer=False))


def _gpt2() -> Any:
    config = transformers.GPT2Config(resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, use_cache=False)
    return FirstOutput(transformers.GPT2LMHeadModel(config))


BUILDERS: dict[str, Callable[[], Any]] = {
    "resnet50": torchvision.models.resnet50,
    "mobilenet_v2": lambda: torchvision.models.mobilenet_v2(dropout=0),
    "convnext_tiny": lambda: torchvision.models.convnext_tiny(stochastic_depth_prob=0),
    "unet": UNet,
    "vit_base": lambda: FirstOutput(transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000))),
    "whisper_encoder": _whisper_encoder,
    "minilm": _minilm,
    "gpt2": _gpt2,
}


def inputs_of(name: str, batch: int) -> tuple[Any, ...]:
    shape, generator = (batch, *TRAINED[name].example), torch.Generator().manual_seed(0)
    if len(shape) > 2:
        return (torch.randn(shape, generator=generator),)
    ids = torch.randint(VOCABULARY, shape, generator=generator)
    return (ids, torch.ones_like(ids)) if name == "minilm" else (ids,)


def build(name: str) -> Any:
    """In evaluation mode, with values as varied as a trained model's.

    A new model's biases are 0 and its scales 1, which an exporter would drop. Its batch norms have no statistics yet,
    so that its activations would vanish or explode.
    """
    torch.manual_seed(0)
    model = BUILDERS[name]()
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.squeeze().ndim == 1:
                parameter += 0.1 * torch.randn_like(parameter)
        if norms:
            torch.optim.swa_utils.update_bn([inputs_of(name, 1)], model)
    return model.eval()


def loss_of(name: str) -> Callable[[Any], Any]:
    """Against made-up targets: the squared error for an encoder, and cross entropy for the others."""
    batch, generator = TRAINED[name].training_batch, torch.Generator().manual_seed(1)
    if name in ("whisper_encoder", "minilm"):
        embeddings = torch.randn((batch, 384), generator=generator)
        return lambda states: nn.functional.mse_loss(states.mean(1), embeddings)
    if name == "gpt2":
        tokens = torch.randint(VOCABULARY, (batch * TRAINED[name].example[0],), generator=generator)
        return lambda logits: nn.functional.cross_entropy(logits.flatten(0, 1), tokens)
    classes, shape = (2, (batch, *TRAINED[name].example[1:])) if name == "unet" else (1000, (batch,))
    labels = torch.randint(classes, shape, generator=generator)
    return lambda logits: nn.functional.cross_entropy(logits, labels)
