"""Classifies an image file with a ResNet in timm's layout, and prints the likeliest classes."""

import argparse
import sys
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
from checkpoint import Checkpoint, Weights, add_model_options, linear, under
from PIL import Image, ImageCms, ImageOps, ImageStat

import onefold as of
from onefold import Tensor

DEFAULT_MODEL = "timm/resnet18.a1_in1k"
ARCHITECTURES = ("resnet18", "resnet26", "resnet34", "resnet50", "resnet101", "resnet152")
# timm's ImageNet models do not name their classes. This one has the same classes, and only its settings are read.
IMAGENET_NAMES = "microsoft/resnet-50"
CLASSES_SHOWN = 5
MOST_ELONGATION = 1000
NEARLY_WHITE = 224
SRGB = ImageCms.createProfile("sRGB")


def convolved(x: Tensor, weights: Weights, conv: str, norm: str, stride: int = 1) -> Tensor:
    kernel = weights[f"{conv}.weight"]
    x = of.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
    mean, variance, scale, bias = (
        weights[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias")
    )
    return of.batch_norm(x, mean, variance, scale, bias)


def block(x: Tensor, weights: Weights, stride: int) -> Tensor:
    """A basic block has two convolutions, and a bottleneck has three. The first that is 3 by 3 takes the stride."""
    depth = 3 if "conv3.weight" in weights else 2
    y = x
    for i in range(1, depth + 1):
        y = convolved(of.relu(y) if i > 1 else y, weights, f"conv{i}", f"bn{i}", stride if i == depth - 1 else 1)
    if "downsample.0.weight" in weights:
        x = convolved(x, weights, "downsample.0", "downsample.1", stride)
    return of.relu(x + y)


@of.compile
def logits_of(images: Tensor, weights: Weights) -> Tensor:
    x = of.max_pool2d(of.relu(convolved(images, weights, "conv1", "bn1", 2)), 3, stride=2, padding=1)
    for stage in range(1, 5):
        number = 0
        while block_weights := under(f"layer{stage}.{number}.", weights):
            x = block(x, block_weights, 2 if stage > 1 and number == 0 else 1)
            number += 1
    return linear(of.mean(x, axis=(2, 3)), weights, "fc")


def in_8_bits(image: Image.Image) -> Image.Image:
    """Converting 16-bit grey would clip it to white."""
    levels = np.asarray(image)
    opaque = levels != image.info.get("transparency", -1)
    return Image.fromarray(np.dstack([levels >> 8, opaque * 255]).astype(np.uint8))


def backdrop_for(image: Image.Image) -> str:
    """White, unless a white drawing would vanish on it."""
    opacity = image.getchannel("A")
    drawn = ImageStat.Stat(image.convert("L"), opacity)
    return "black" if drawn.count[0] > 0 and drawn.extrema[0][0] >= NEARLY_WHITE else "white"


def read_image(path: Path) -> Image.Image:
    """As a viewer shows it: upright, in 8-bit sRGB, and with a backdrop behind what is clear."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith("I;16") or (image.mode == "I" and file.format == "PPM"):
        image = in_8_bits(image)
    elif image.mode in ("I", "F"):
        raise ValueError(f"{path} has pixels of Pillow's mode {image.mode}, which does not say what value is white")
    colours = image.convert("RGBA")
    if profile := file.info.get("icc_profile"):
        stored = image if image.mode == "CMYK" else colours.convert("L" if image.mode in ("1", "L", "LA") else "RGB")
        with suppress(ImageCms.PyCMSError):  # viewers also pass over a profile that is broken, or is another mode's
            shown = ImageCms.profileToProfile(stored, BytesIO(profile), SRGB, outputMode="RGB")
            assert shown is not None
            colours = Image.merge("RGBA", (*shown.split(), colours.getchannel("A")))
    return Image.alpha_composite(Image.new("RGBA", image.size, backdrop_for(colours)), colours).convert("RGB")


class ResNet:
    def __init__(self, name: str, device: str = "cpu") -> None:
        self.device = device
        checkpoint = Checkpoint(name, device)
        self.config = checkpoint.config
        checkpoint.require("architecture", self.config.get("architecture"), *ARCHITECTURES)
        checkpoint.require("model_args", self.config.get("model_args"), None, {})
        checkpoint.require("global_pool", self.config.get("global_pool", "avg"), "avg")
        self.preparation = self.config["pretrained_cfg"]
        checkpoint.require("crop_mode", self.preparation.get("crop_mode", "center"), "center")
        checkpoint.require("interpolation", self.preparation["interpolation"], "bilinear", "bicubic")
        self.weights = checkpoint.weights()

    def prepared(self, image: Image.Image) -> Tensor:
        """[3, side, side]: resized, cropped to its centre and normalised, as the model was evaluated."""
        side = self.preparation["input_size"][-1]
        shorter = int(side / self.preparation["crop_pct"])
        width, height = (shorter * length // min(image.size) for length in image.size)
        if max(width, height) > MOST_ELONGATION * shorter:  # resizing it could take gigabytes
            raise ValueError(f"an image can be at most {MOST_ELONGATION} times as long as it is wide, got {image.size}")
        image = image.resize((width, height), Image.Resampling[self.preparation["interpolation"].upper()])
        left, top = round((width - side) / 2), round((height - side) / 2)
        pixels = of.asarray(np.array(image.crop((left, top, left + side, top + side))), device=self.device)
        mean, deviation = (of.asarray(self.preparation[key], device=self.device) for key in ("mean", "std"))
        return of.moveaxis((pixels / 255 - mean) / deviation, 2, 0)

    def logits(self, images: list[Image.Image]) -> Tensor:
        return logits_of(of.stack([self.prepared(image) for image in images]), self.weights)

    def class_names(self) -> list[str]:
        """Where no names can be had, the classes' numbers."""
        count = self.weights["fc.weight"].shape[0]
        names: list[str] = self.config.get("label_names", [])
        if not names and self.preparation.get("tag", "").endswith("in1k") and count == 1000:
            try:
                by_number = Checkpoint(IMAGENET_NAMES).config["id2label"]
                names = [by_number[str(i)] for i in range(count)]
            except ValueError as error:
                print(f"resnet: the classes have no names, as {error}", file=sys.stderr)
        return names or [f"class {i}" for i in range(count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="IMAGE")
    add_model_options(parser, DEFAULT_MODEL)
    arguments = parser.parse_args()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        image = read_image(arguments.file)
        model = ResNet(arguments.model, arguments.device)
        chances = of.softmax(model.logits([image])[0], axis=-1).tolist()
    except KeyError as error:
        sys.exit(f"resnet: {arguments.model} lacks the weight or setting {error}")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        sys.exit(f"resnet: {error}")
    for chance, name in sorted(zip(chances, model.class_names(), strict=True), reverse=True)[:CLASSES_SHOWN]:
        print(f"{chance:6.1%}  {name}")


if __name__ == "__main__":
    main()
