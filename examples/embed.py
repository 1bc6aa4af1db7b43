"""Embeds each line of a UTF-8 text file with a BERT sentence encoder, and prints the line's nearest neighbour."""

import argparse
import sys
from pathlib import Path

from checkpoint import DTYPES, Checkpoint, Weights, add_dtype_option, add_model_options, linear, under

import onefold as of
from onefold import Tensor

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LINES_PER_BATCH = 32
LINES_PER_SEARCH = 512


def norm(x: Tensor, weights: Weights, name: str, eps: float) -> Tensor:
    return of.layer_norm(x, weights[f"{name}.weight"], weights[f"{name}.bias"], eps)


def embed_tokens(ids: Tensor, weights: Weights, eps: float) -> Tensor:
    x = of.embedding(ids, weights["word_embeddings.weight"]) + weights["token_type_embeddings.weight"][0]
    return norm(x + weights["position_embeddings.weight"][: ids.shape[1]], weights, "LayerNorm", eps)


def encoder_layer(x: Tensor, mask: Tensor, weights: Weights, heads: int, eps: float) -> Tensor:
    """x is [lines, tokens, width], and mask [lines, tokens] is false on padding."""
    query, key, value = (
        of.moveaxis(of.reshape(linear(x, weights, f"attention.self.{name}"), (*mask.shape, heads, -1)), 2, 1)
        for name in ("query", "key", "value")
    )
    attended = of.scaled_dot_product_attention(query, key, value, mask[:, None, None, :])
    attended = of.reshape(of.moveaxis(attended, 1, 2), x.shape)
    x = norm(x + linear(attended, weights, "attention.output.dense"), weights, "attention.output.LayerNorm", eps)
    hidden = of.gelu(linear(x, weights, "intermediate.dense"))
    return norm(x + linear(hidden, weights, "output.dense"), weights, "output.LayerNorm", eps)


def pool(x: Tensor, mask: Tensor) -> Tensor:
    """The mean over each line's tokens, scaled to length 1. That scaling cancels the division by their count."""
    total = of.sum(of.where(mask[:, :, None], x, 0), axis=1, dtype=of.float32)
    return total / of.linalg.vector_norm(total, axis=-1, keepdims=True)


@of.compile
def encode(ids: Tensor, mask: Tensor, embeddings: Weights, layers: list[Weights], heads: int, eps: float) -> Tensor:
    """The whole model as one native call: from [lines, tokens] to a float32 unit vector for each line."""
    x = embed_tokens(ids, embeddings, eps)
    for weights in layers:
        x = encoder_layer(x, mask, weights, heads, eps)
    return pool(x, mask)


def check_implemented(checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    checkpoint.require("model_type", config.get("model_type"), "bert")
    checkpoint.require("hidden_act", config["hidden_act"], "gelu")
    checkpoint.require("position_embedding_type", config.get("position_embedding_type", "absolute"), "absolute")
    for module in checkpoint.settings("modules.json"):
        checkpoint.require("module", module["type"].rpartition(".")[2], "Transformer", "Pooling", "Normalize")
    for key, value in checkpoint.settings("1_Pooling/config.json").items():
        if key.startswith("pooling_mode") and value:
            checkpoint.require("pooling", key if value is True else value, "mean", "pooling_mode_mean_tokens")


class Encoder:
    def __init__(self, name: str, device: str = "cpu", dtype: of.DType = of.float32) -> None:
        self.device = device
        checkpoint = Checkpoint(name, device, dtype)
        check_implemented(checkpoint)
        config = checkpoint.config
        self.heads: int = config["num_attention_heads"]
        self.eps: float = config["layer_norm_eps"]

        # Text is prepared as sentence-transformers prepares it, which can differ from the tokenizer's own settings.
        sentence_config = checkpoint.settings("sentence_bert_config.json")
        positions = config["max_position_embeddings"]
        tokenizer_limit = checkpoint.settings("tokenizer_config.json").get("model_max_length", positions)
        self.lower_case: bool = sentence_config.get("do_lower_case", False)
        self.tokenizer = checkpoint.tokenizer()
        self.tokenizer.enable_truncation(min(sentence_config.get("max_seq_length") or tokenizer_limit, positions))
        self.tokenizer.enable_padding()

        weights = checkpoint.weights()
        weights = under("bert.", weights) or weights
        self.embeddings = under("embeddings.", weights)
        self.layers = [under(f"encoder.layer.{i}.", weights) for i in range(config["num_hidden_layers"])]

    def embed_batch(self, lines: list[str]) -> Tensor:
        encodings = self.tokenizer.encode_batch([line.lower() if self.lower_case else line for line in lines])
        mask = of.asarray([encoding.attention_mask for encoding in encodings], of.bool, device=self.device)
        ids = of.asarray([encoding.ids for encoding in encodings], device=self.device)
        return encode(ids, mask, self.embeddings, self.layers, self.heads, self.eps)

    def embed(self, lines: list[str]) -> Tensor:
        """One unit vector per line. Lines of like length share a batch, so that little of it is padding."""
        vectors = of.empty((len(lines), self.embeddings["word_embeddings.weight"].shape[1]), device=self.device)
        order = sorted(range(len(lines)), key=lambda i: len(lines[i]))
        for start in range(0, len(lines), LINES_PER_BATCH):
            batch = order[start : start + LINES_PER_BATCH]
            vectors[batch] = self.embed_batch([lines[i] for i in batch])
        return vectors


@of.compile
def best_matches(rows: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
    itself = rows[:, None] == of.arange(vectors.shape[0])
    cosines = of.where(itself, -of.inf, vectors[rows] @ vectors.T)
    return of.argmax(cosines, axis=1), of.max(cosines, axis=1)


def nearest_neighbours(vectors: Tensor) -> list[tuple[int, float]]:
    """For each unit vector, the index of the nearest other one and their cosine."""
    found: list[tuple[int, float]] = []
    count = vectors.shape[0]
    for start in range(0, count, LINES_PER_SEARCH):
        rows = of.arange(start, min(start + LINES_PER_SEARCH, count), device=vectors.device)
        indices, cosines = best_matches(rows, vectors)
        found += zip(indices.tolist(), cosines.tolist(), strict=True)
    return found


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, without the space around them."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8 ({error})") from error
    if "\0" in text:
        raise ValueError(f"{path} holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8 text")
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if len(lines) < 2:
        raise ValueError(f"finding neighbours needs at least two lines of text, but {path} has {len(lines)}")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    add_model_options(parser, DEFAULT_MODEL)
    add_dtype_option(parser)
    arguments = parser.parse_args()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        lines = read_lines(arguments.file)
        vectors = Encoder(arguments.model, arguments.device, DTYPES[arguments.dtype]).embed(lines)
    except KeyError as error:
        sys.exit(f"embed: {arguments.model} lacks the weight or setting {error}")
    except (OSError, ValueError) as error:
        sys.exit(f"embed: {error}")
    for line, (neighbour, cosine) in zip(lines, nearest_neighbours(vectors), strict=True):
        print(f"{line}\n    {cosine:.3f}  {lines[neighbour]}")


if __name__ == "__main__":
    main()
