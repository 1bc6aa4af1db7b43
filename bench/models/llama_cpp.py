"""The language model in llama.cpp, timed by its own tool on a GGUF file that is written from the same weights."""

import ctypes
import json
import re
import shutil
import statistics
import struct
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

import onefold as of

from ..process import CACHE
from .workloads import LLAMA, PROMPT_TOKENS, Workload, example

NAME = "llama.cpp"
PROGRAM = "llama-bench"
DECODED_TOKENS = 8
ALIGNMENT = 32
GGML_TYPES = {of.float32: 0, of.bfloat16: 30}
LAYER_NAMES = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


def obstacle() -> str | None:
    """Why it cannot be timed fairly. conda-forge's build, for one, stops at SSE3 and is several times too slow."""
    program = shutil.which(PROGRAM)
    if program is None:
        return f"`{PROGRAM}` is not on the PATH"
    linked = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    library = re.search(r"libggml-cpu\S* => (/.*) \(", linked)
    if library and "avx2" in of.cpu_paths() and not ctypes.CDLL(library[1]).ggml_cpu_has_avx2():
        return f"this build of `{PROGRAM}` does not use the processor's AVX2"
    return None


def _string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def _setting(key: str, value: str | float) -> bytes:
    if isinstance(value, str):
        return _string(key) + struct.pack("<I", 8) + _string(value)
    return _string(key) + (struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value))


def _settings(config: dict[str, Any]) -> dict[str, str | float]:
    return {
        "general.architecture": "llama",
        "tokenizer.ggml.model": "no_vocab",  # the tool makes up its tokens
        "llama.vocab_size": config["vocab_size"],
        "llama.context_length": config["max_position_embeddings"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.block_count": config["num_hidden_layers"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "llama.rope.freq_base": float(config["rope_theta"]),
    }


def _tensors(model: Any) -> dict[str, of.Tensor]:
    """llama.cpp turns adjacent channels of queries and keys, and wants the weights of norms in float32."""
    tensors = {"token_embd": model.parameters.embeddings, "output_norm": model.parameters.norm}
    for index, layer in enumerate(model.parameters.layers):
        for ours, theirs in LAYER_NAMES.items():
            weight = layer[f"{ours}.weight"]
            if theirs in ("attn_q", "attn_k"):
                halves = of.reshape(weight, (-1, 2, model.head_width // 2, weight.shape[1]))
                weight = of.reshape(of.moveaxis(halves, 1, 2), weight.shape)
            tensors[f"blk.{index}.{theirs}"] = weight
    return {f"{name}.weight": x if x.ndim == 2 else of.astype(x, of.float32) for name, x in tensors.items()}


def _gguf_file(dtype: str) -> Path:
    checkpoint = example("checkpoint").Checkpoint(LLAMA, "cpu", getattr(of, dtype))
    path = CACHE / f"{checkpoint.folder.name}-{dtype}.gguf"
    if path.exists():
        return path
    settings, tensors = _settings(checkpoint.config), _tensors(example("llama").Llama(checkpoint))
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(settings))
    header += b"".join(_setting(key, value) for key, value in settings.items())
    data, offset = [], 0
    for name, x in tensors.items():
        header += _string(name) + struct.pack(f"<I{x.ndim}QIQ", x.ndim, *x.shape[::-1], GGML_TYPES[x.dtype], offset)
        data.append(np.asarray(x).tobytes())
        offset += len(data[-1]) + -len(data[-1]) % ALIGNMENT
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part")
    with unfinished.open("wb") as file:
        file.writelines(part + bytes(-len(part) % ALIGNMENT) for part in (header, *data))
    return unfinished.rename(path)


def time_workload(workload: Workload, threads: int, rounds: int) -> tuple[str, list[float]]:
    """The version, and the seconds per step in each round, with the better of llama.cpp's two kinds of attention."""
    decoding = workload.kind == "decode"
    prompt, generated, depth = (0, DECODED_TOKENS, PROMPT_TOKENS) if decoding else (PROMPT_TOKENS, 0, 0)
    options = {"-p": prompt, "-n": generated, "-d": depth, "-t": threads, "-r": rounds, "-fa": "0,1", "-o": "json"}
    command = [PROGRAM, "-m", _gguf_file(workload.dtype), *(part for pair in options.items() for part in pair)]
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if finished.returncode != 0:
        raise RuntimeError(f"{PROGRAM} failed: {finished.stderr.strip()}")
    best = min(json.loads(finished.stdout), key=lambda test: statistics.median(test["samples_ns"]))
    seconds = [nanoseconds * 1e-9 / max(generated, 1) for nanoseconds in best["samples_ns"]]
    return f"{NAME} {best['build_commit']} ({best['backends']})", seconds
