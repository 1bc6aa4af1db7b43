"""ONNX Runtime and OpenVINO, in float32, on a model that PyTorch has exported."""

import hashlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers

from ..cases import Array, Call
from ..process import CACHE
from . import models


def exported(name: str, model: Any, inputs: tuple[Any, ...]) -> Path:
    """The file is kept, under a name that changes with the models' code and with the libraries that make them."""
    versions = [library.__version__ for library in (torch, torchvision, transformers)]
    recipe = repr((Path(models.__file__).read_text(), versions, [x.shape for x in inputs]))
    path = CACHE / "onnx" / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        torch.onnx.export(model, inputs, verbose=False).save(unfinished, external_data=False)
        unfinished.rename(path)
    return path


def _onnxruntime(path: Path, inputs: Sequence[Array], threads: int) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    named = {each.name: array for each, array in zip(session.get_inputs(), inputs, strict=True)}
    return Call(lambda: session.run(None, named)[0])


def _openvino(path: Path, inputs: Sequence[Array], threads: int) -> Call:
    sys.modules["openvino.tools"] = None  # type: ignore[assignment]  # its converter would start a telemetry client
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # the default is bfloat16, where the processor has it
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # so that it takes all the threads that it is given
        "ENABLE_CPU_PINNING": False,  # it would pin the thread that the other libraries run on
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return Call(lambda: request.infer(list(inputs), share_inputs=True, share_outputs=True)[0])


ENGINES: dict[str, Callable[[Path, Sequence[Array], int], Call]] = {"onnxruntime": _onnxruntime, "openvino": _openvino}
