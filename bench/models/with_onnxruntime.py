"""The sentence encoder in ONNX Runtime, with all of its graph optimisations."""

from typing import Any

import numpy as np
import onnxruntime

from ..cases import Call
from .workloads import MINILM_ONNX, Workload, example, token_ids

FILE = "onnx/model.onnx"
OPTIONS = onnxruntime.SessionOptions()

as_numpy = np.asarray


def start(threads: int) -> str:
    OPTIONS.intra_op_num_threads = threads
    return f"ONNX Runtime {onnxruntime.__version__}"


def encode(workload: Workload) -> Call:
    path = example("checkpoint").download(MINILM_ONNX, [FILE]) / FILE
    session = onnxruntime.InferenceSession(path, OPTIONS, ["CPUExecutionProvider"])
    ids = token_ids(workload.shape)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    def call() -> Any:
        total = session.run(None, inputs)[0].sum(1)
        return total / np.linalg.norm(total, axis=1, keepdims=True)

    return Call(call)
