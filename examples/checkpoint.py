"""Reads a model in Hugging Face's layout, from the hub or from a folder."""

import argparse
import json
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (gives NumPy the bfloat16 that safetensors asks it for)
from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import onefold as of

Weights = dict[str, of.Tensor]


def open_device(name: str) -> str:
    """The name of a device that works, from its name or the path of its plug-in."""
    try:
        if "/" in name:
            return of.load_plugin(name)
        of.synchronize(name)
    except (RuntimeError, ValueError) as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return name


def add_model_options(parser: argparse.ArgumentParser, default_model: str) -> None:
    parser.add_argument("--model", default=default_model, help="a name on the hub, or a folder (default: %(default)s)")
    parser.add_argument(
        "--device", type=open_device, default="cpu", help="cpu (the default), opencl, cuda, or the path of a plug-in"
    )


class Checkpoint:
    def __init__(self, name: str, device: str = "cpu") -> None:
        self.name = name
        self.device = device
        self.folder = Path(name) if Path(name).is_dir() else self._download(["*.json", "*.jinja"])
        self.config = self.settings("config.json")
        if not self.config:
            raise ValueError(f"{name} has no config.json")
        if not isinstance(self.config, dict):
            raise ValueError(f"{self.folder / 'config.json'} must hold a JSON object")

    def _download(self, patterns: list[str]) -> Path:
        try:
            return Path(snapshot_download(self.name, allow_patterns=patterns))
        except (OSError, ValueError) as error:
            raise ValueError(f"{self.name} is not a folder, and the hub does not give it: {error}") from error

    def settings(self, file: str) -> Any:
        """The content of a JSON file, or an empty dict if the model has no such file."""
        path = self.folder / file
        try:
            return json.loads(path.read_bytes()) if path.exists() else {}
        except ValueError as error:
            raise ValueError(f"cannot read {path}: {error}") from error

    def require(self, setting: str, value: object, *implemented: object) -> None:
        """Refuses a model that would otherwise run and give wrong results."""
        if value not in implemented:
            options = " or ".join(map(repr, implemented))
            raise ValueError(f"{self.name} has {setting} {value!r}, but this example implements only {options}")

    def tokenizer(self) -> Any:
        """With neither truncation nor padding, whatever was saved with it."""
        path = self.folder / "tokenizer.json"
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # tokenizers raises nothing narrower
            raise ValueError(f"cannot read {path}: {error}") from error
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer

    def weights(self) -> Weights:
        """Every tensor, as float32 on the device. They are downloaded only once the model is known to be of use."""
        shards = self.settings("model.safetensors.index.json").get("weight_map", {}).values()
        files = sorted(set(shards)) or ["model.safetensors"]
        folder = self.folder if Path(self.name).is_dir() else self._download(files)
        weights: Weights = {}
        for file in files:
            try:
                arrays = load_file(folder / file)
            except SafetensorError as error:
                raise ValueError(f"cannot read {folder / file}: {error}") from error
            weights |= {name: of.asarray(array, of.float32, device=self.device) for name, array in arrays.items()}
        return weights


def under(prefix: str, weights: Weights) -> Weights:
    """The weights whose names start with the prefix, named without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def linear(x: of.Tensor, weights: Weights, name: str) -> of.Tensor:
    return of.linear(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"))
