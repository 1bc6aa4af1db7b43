"""Seven models on their real weights under torch.compile, with Onefold's back end, with Inductor, and eager."""

import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import onefold as of

from .cases import Call
from .measure import OURS, Row, format_time, time_row
from .models.measure import check_results
from .models.workloads import LLAMA, example
from .options import Options
from .process import in_new_process
from .results import Result
from .rows import Workload

TOKENS, DECODED_TOKENS = 128, 32


Shapes = dict[str, tuple[int, ...]]


class Model(NamedTuple):
    repository: str
    kind: str
    """Its class in transformers."""
    inputs: Shapes
    """Their shapes. Token ids have two axes."""


TEXT: Shapes = {"input_ids": (1, TOKENS)}
DECODED: Shapes = {"decoder_input_ids": (1, DECODED_TOKENS)}
IMAGE: Shapes = {"pixel_values": (1, 3, 224, 224)}
AUDIO: Shapes = {"input_features": (1, 80, 3000)}
MODELS = {
    "llama": Model(LLAMA, "LlamaForCausalLM", TEXT),
    "gpt2": Model("openai-community/gpt2", "GPT2LMHeadModel", TEXT),
    "bert": Model("google-bert/bert-base-uncased", "BertModel", TEXT),
    "t5": Model("google-t5/t5-small", "T5ForConditionalGeneration", TEXT | DECODED),
    "vit": Model("google/vit-base-patch16-224", "ViTForImageClassification", IMAGE),
    "whisper": Model("openai/whisper-tiny", "WhisperForConditionalGeneration", AUDIO | DECODED),
    "resnet": Model("microsoft/resnet-50", "ResNetForImageClassification", IMAGE),
}


def prepare(name: str, threads: int) -> tuple[Any, dict[str, Any]]:
    """The model and its inputs."""
    import torch
    import transformers

    torch.set_num_threads(threads)
    of.set_num_threads(threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    repository, kind, shapes = MODELS[name]
    folder = example("checkpoint").download(repository, ["config.json", "model.safetensors"])
    model = getattr(transformers, kind).from_pretrained(folder, dtype=torch.float32).eval()
    torch.manual_seed(0)
    inputs = {key: torch.randint(1000, 30000, s) if len(s) == 2 else torch.randn(s) for key, s in shapes.items()}
    return model, inputs


def _forward(library: str, model: Any, inputs: dict[str, Any]) -> Callable[[], Any]:
    import torch

    if library != "eager":
        options = {"strict": True} if library == OURS else None
        model = torch.compile(model, backend=library, fullgraph=True, dynamic=False, options=options)
    return lambda: model(**inputs)[0]


def _first_call(name: str, threads: int, library: str, others: Sequence[str], rounds: int) -> tuple[float, Row]:
    """The seconds to the library's first result. If there are others, it then takes turns with them."""
    import torch

    model, inputs = prepare(name, threads)
    row = Row(Workload(name, "x".join(map(str, next(iter(MODELS[name].inputs.values()))))), threads)
    with torch.no_grad():
        start = time.perf_counter()
        runs = {library: _forward(library, model, inputs)}
        runs[library]()
        seconds = time.perf_counter() - start
        if library == "inductor":
            from torch._inductor import async_compile

            from .torch_support import require_vectorised_inductor

            async_compile.shutdown_compile_workers()
            require_vectorised_inductor()
        if others:
            runs |= {other: _forward(other, model, inputs) for other in others}
            check_results(row.label(), {key: run().double().numpy() for key, run in runs.items()}, "float32")
            time_row(row, {key: Call(run) for key, run in runs.items()}, rounds)
    return seconds, row


def _versions() -> list[str]:
    return [
        f"Onefold {of.__version__} ({of.cpu_path()})",
        f"PyTorch {version('torch')}",
        f"transformers {version('transformers')}",
    ]


def measure(options: Options, result: Result) -> None:
    """Each first call has a new process and an empty cache. Eager always runs, since it gives the right results."""
    threads = max(options.threads)
    result.versions = _versions()
    turns: dict[str, list[str]] = {OURS: ["eager"]}
    if "inductor" in options.peers:
        turns = {OURS: [], "inductor": [OURS, "eager"]}
    for name in MODELS:
        print(f"{name:12}", end="", file=sys.stderr, flush=True)
        for library, others in turns.items():
            with tempfile.TemporaryDirectory() as cache:
                environment = {"TORCHINDUCTOR_CACHE_DIR": cache, "TORCHINDUCTOR_COMPILE_THREADS": str(threads)}
                arguments = (name, threads, library, others, options.rounds)
                seconds, row = in_new_process(options.cpus[:threads], environment, _first_call, *arguments)
            result.figures[f"{name} {library} first call"] = seconds
            print(f"{library} starts in {seconds:.1f} s", end="   ", file=sys.stderr, flush=True)
        print(*(f"{key} {format_time(row.seconds(key)):>8}" for key in row.turns), sep="   ", file=sys.stderr)
        result.rows.append(row)
