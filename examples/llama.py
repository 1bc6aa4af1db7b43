"""A Llama-family language model, in float32, with a cache of keys and values."""

import math
from collections.abc import Iterator
from typing import Any

from checkpoint import Checkpoint, Weights, linear, under

import onefold as of
from onefold import Tensor

# A prompt is read this many tokens at a time, and attention's window on the cache grows by as many. So the shapes
# change, and a layer is traced again, only once in this many tokens.
BLOCK = 128


@of.compile
def project(x: Tensor, weights: Weights, cos: Tensor, sin: Tensor, eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """From x, [tokens, width], to queries, keys and values, each [heads, tokens, head width]."""
    normed = of.rms_norm(x, weights["input_layernorm.weight"], eps)
    split = (x.shape[0], -1, 2 * cos.shape[1])
    query, key, value = (
        of.moveaxis(of.reshape(linear(normed, weights, f"self_attn.{name}"), split), 1, 0)
        for name in ("q_proj", "k_proj", "v_proj")
    )
    return of.rotary_embedding(query, cos, sin), of.rotary_embedding(key, cos, sin), value


@of.compile
def attend(x: Tensor, weights: Weights, query: Tensor, keys: Tensor, values: Tensor, positions: Tensor) -> Tensor:
    """Each token sees the cache up to its own position."""
    visible = of.arange(keys.shape[1]) <= positions[:, None]
    attended = of.scaled_dot_product_attention(query, keys, values, visible, enable_gqa=True)
    return x + linear(of.reshape(of.moveaxis(attended, 0, 1), (x.shape[0], -1)), weights, "self_attn.o_proj")


@of.compile
def feed_forward(x: Tensor, weights: Weights, eps: float) -> Tensor:
    normed = of.rms_norm(x, weights["post_attention_layernorm.weight"], eps)
    hidden = of.silu(linear(normed, weights, "mlp.gate_proj")) * linear(normed, weights, "mlp.up_proj")
    return x + linear(hidden, weights, "mlp.down_proj")


def rotary_frequencies(head_width: int, rope: dict[str, Any]) -> Tensor:
    """Radians per position, for each pair of channels."""
    frequencies: Tensor = rope["rope_theta"] ** (of.arange(0, head_width, 2, dtype=of.float64) / -head_width)
    if rope["rope_type"] == "default":
        return frequencies
    # Llama 3 slows the pairs that turned few times within the context that it was first trained on.
    turns = frequencies * rope["original_max_position_embeddings"] / (2 * math.pi)
    kept = of.clip((turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"]), 0, 1)
    return frequencies * (kept + (1 - kept) / float(rope["factor"]))


def rotary_settings(config: dict[str, Any]) -> dict[str, Any]:
    """transformers 5 gathers them in rope_parameters. Before, they were rope_theta and rope_scaling."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    return {"rope_theta": config.get("rope_theta", 10000), "rope_type": rope.get("type", "default"), **rope}


class Llama:
    def __init__(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.config
        rope = rotary_settings(config)
        checkpoint.require("model_type", config.get("model_type"), "llama")
        checkpoint.require("hidden_act", config.get("hidden_act", "silu"), "silu")
        checkpoint.require("quantization_config", config.get("quantization_config"), None)
        checkpoint.require("rope_type", rope["rope_type"], "default", "llama3")

        self.device = checkpoint.device
        self.eps: float = config["rms_norm_eps"]
        self.context: int = config["max_position_embeddings"]
        self.head_width: int = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
        self.cached_heads: int = config.get("num_key_value_heads") or config["num_attention_heads"]
        self.frequencies = rotary_frequencies(self.head_width, rope)
        ends = (checkpoint.settings("generation_config.json") or config).get("eos_token_id")
        self.end_tokens = ends if isinstance(ends, list) else [ends]

        weights = checkpoint.weights()
        self.embeddings = weights["model.embed_tokens.weight"]
        self.layers = [under(f"model.layers.{i}.", weights) for i in range(config["num_hidden_layers"])]
        self.norm = weights["model.norm.weight"]
        self.head = self.embeddings if config.get("tie_word_embeddings") else weights["lm_head.weight"]

    def generate(self, prompt: list[int], limit: int) -> Iterator[int]:
        """The likeliest next token, again and again: up to an end token, the limit, or the end of the context."""
        if not 0 < len(prompt) < self.context:
            raise ValueError(f"the prompt must have 1 to {self.context - 1} tokens, got {len(prompt)}")
        length = min(len(prompt) + limit, self.context)
        sequence = Sequence(self, length)
        unread = prompt
        for _ in range(length - len(prompt)):
            token = int(of.argmax(sequence.extend(unread)))
            yield token
            if token in self.end_tokens:
                return
            unread = [token]


class Sequence:
    """The tokens that a model has read, as each layer's keys and values. All their memory is allocated at the start."""

    def __init__(self, model: Llama, capacity: int) -> None:
        self.model = model
        self.length = 0
        shape = (model.cached_heads, capacity, model.head_width)
        self.caches = [
            (of.zeros(shape, device=model.device), of.zeros(shape, device=model.device)) for _ in model.layers
        ]
        # The angles need float64, which not every device has, so the tables are made on the CPU.
        angles = of.arange(capacity)[:, None] * model.frequencies
        self.cos, self.sin = (of.astype(f(angles), of.float32).to_device(model.device) for f in (of.cos, of.sin))

    def extend(self, tokens: list[int]) -> Tensor:
        """Reads the tokens, and returns the logits of the next one."""
        for start in range(0, len(tokens), BLOCK):
            x = self._read_block(tokens[start : start + BLOCK])
        return of.linear(of.rms_norm(x[-1], self.model.norm, self.model.eps), self.model.head)

    def _read_block(self, tokens: list[int]) -> Tensor:
        start, end = self.length, self.length + len(tokens)
        window = math.ceil(end / BLOCK) * BLOCK
        positions = of.asarray(range(start, end), device=self.model.device)
        x = of.embedding(of.asarray(tokens, device=self.model.device), self.model.embeddings)
        for weights, (keys, values) in zip(self.model.layers, self.caches, strict=True):
            query, key, value = project(x, weights, self.cos[start:end], self.sin[start:end], self.model.eps)
            keys[:, start:end] = key
            values[:, start:end] = value
            x = attend(x, weights, query, keys[:, :window], values[:, :window], positions)
            x = feed_forward(x, weights, self.model.eps)
        self.length = end
        return x
