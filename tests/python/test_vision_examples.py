import json
import re
from pathlib import Path

import numpy as np
import pytest
import sklearn.datasets
from PIL import Image, ImageCms
from safetensors.numpy import save_file
from test_examples import run  # which puts the examples on the path

import resnet  # isort: skip

PHOTOS = Path(sklearn.datasets.__file__).parent / "images"
PREPARATION = {
    "input_size": [3, 32, 32],
    "interpolation": "bilinear",
    "crop_pct": 0.875,
    "mean": [0.5] * 3,
    "std": [0.25] * 3,
}


@pytest.mark.full
def test_digits_are_learned():
    result = run("digits.py")
    assert result.returncode == 0, result.stderr
    assert "100%" in result.stderr  # the progress bar
    right, total = map(int, re.search(r"(\d+) of (\d+) held-out", result.stdout).groups())
    assert total == 450
    assert right / total > 0.97


def with_config(folder, **config):
    (folder / "config.json").write_text(
        json.dumps({"architecture": "resnet18", "pretrained_cfg": PREPARATION} | config)
    )
    return str(folder)


@pytest.fixture
def colour_model(tmp_path):
    """A ResNet without blocks, whose logits are the normalised colour of a plain image, where that is positive."""
    weights = {f"bn1.{name}": np.zeros(3) for name in ("running_mean", "bias")}
    weights |= {f"bn1.{name}": np.ones(3) for name in ("running_var", "weight")}
    weights |= {"conv1.weight": np.eye(3).reshape(3, 3, 1, 1), "fc.weight": np.eye(3)}
    save_file(weights, tmp_path / "model.safetensors")
    return with_config(tmp_path, label_names=["rouge", "vert", "bleu foncé"])


def test_an_image_file_is_classified(tmp_path, colour_model):
    Image.new("RGBA", (50, 41), (0, 0, 255, 255)).save(tmp_path / "blue.png")
    result = run("resnet.py", tmp_path / "blue.png", "--model", colour_model)
    assert result.stdout.splitlines()[0] == f"{np.exp(2) / (np.exp(2) + 2):6.1%}  bleu foncé", result.stderr


def test_images_are_read_upright_and_in_8_bits(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # the orientation of a camera on its side
    Image.new("L", (6, 4)).save(tmp_path / "turned.jpg", exif=exif)
    assert resnet.read_image(tmp_path / "turned.jpg").size == (4, 6)
    Image.fromarray(np.full((2, 2), 0x4000, np.uint16)).save(tmp_path / "deep.png")
    assert resnet.read_image(tmp_path / "deep.png").getpixel((0, 0)) == (64, 64, 64)


def read_back(image, path, **options):
    image.save(path, **options)
    return np.asarray(resnet.read_image(path)).tolist()


BLACK, WHITE = [0] * 3, [255] * 3


@pytest.mark.parametrize(
    ("mode", "pixels", "name", "options"),
    [
        ("RGBA", [(0, 0, 0, 255), (0, 0, 0, 0)], "x.png", {}),
        ("RGBA", [(0, 0, 0, 255), (0, 0, 0, 0)], "x.webp", {"lossless": True}),
        ("LA", [(0, 255), (0, 0)], "x.png", {}),
        ("LA", [(0, 255), (0, 0)], "x.tif", {}),
        ("P", [0, 1], "x.png", {"transparency": 1}),
        ("P", [0, 1], "x.png", {"transparency": b"\xff\x00"}),
        ("P", [0, 1], "x.gif", {"transparency": 1}),
        ("L", [0, 1], "x.png", {"transparency": 1}),
        ("RGB", [(0, 0, 0), (0, 0, 1)], "x.png", {"transparency": (0, 0, 1)}),
        ("I;16", [0, 1], "x.png", {"transparency": 1}),
        ("I;16", [255, 65535], "x.pgm", {}),
        ("I;16B", [255, 65535], "x.tif", {}),
        ("1", [0, 1], "x.bmp", {}),
        ("CMYK", [(0, 0, 0, 255), (0, 0, 0, 0)], "x.tif", {}),
    ],
)
def test_a_black_drawing_is_read_on_white(tmp_path, mode, pixels, name, options):
    image = Image.new(mode, (2, 1))
    if mode == "P":
        image.putpalette([0, 0, 0, 1, 1, 1])
    for column, pixel in enumerate(pixels):
        image.putpixel((column, 0), pixel)
    assert read_back(image, tmp_path / name, **options) == [[BLACK, WHITE]]


def test_a_white_drawing_is_read_on_black_and_what_is_half_clear_is_blended(tmp_path):
    read = lambda *pixels: read_back(Image.fromarray(np.uint8([pixels])), tmp_path / "x.png")[0]
    assert read([255] * 4, [255, 255, 255, 0]) == [WHITE, BLACK]
    assert read([255, 0, 0, 51], [0] * 4) == [[255, 204, 204], WHITE]
    assert read([0] * 4) == [WHITE]


def test_a_colour_profile_is_applied_unless_it_is_broken(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    red = Image.new("RGBA", (1, 1), "red")
    assert read_back(red, tmp_path / "x.png", icc_profile=swapped) == [[[0, 0, 255]]]
    assert read_back(red, tmp_path / "x.png", icc_profile=b"broken") == [[[255, 0, 0]]]


def test_unusable_images_and_settings_are_refused(tmp_path, colour_model):
    Image.fromarray(np.ones((2, 2), np.float32)).save(tmp_path / "floats.tif")
    with pytest.raises(ValueError, match="mode F"):
        resnet.read_image(tmp_path / "floats.tif")
    with pytest.raises(ValueError, match=r"times as long .* \(1, 2000\)"):
        resnet.ResNet(colour_model).prepared(Image.new("RGB", (1, 2000)))
    (tmp_path / "config.json").write_text("[1]")
    with pytest.raises(ValueError, match="JSON object"):
        resnet.ResNet(colour_model)


@pytest.mark.parametrize(("content", "cause"), [(b"text", "cannot identify image"), (None, "No such file")])
def test_a_file_that_is_no_image_gets_its_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "image").write_bytes(content)
    result = run("resnet.py", tmp_path / "image", "--model", tmp_path)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("resnet: ")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"architecture": "resnet18d"}, "architecture 'resnet18d'"),
        ({"model_args": {"output_stride": 8}}, "model_args"),
        ({"pretrained_cfg": PREPARATION | {"crop_mode": "squash"}}, "crop_mode 'squash'"),
    ],
)
def test_networks_that_are_not_implemented_are_refused(tmp_path, config, cause):
    with pytest.raises(ValueError, match=cause):
        resnet.ResNet(with_config(tmp_path, **config))


def assert_logits_match(name, reference, preparation):
    import timm
    import torch

    images = [resnet.read_image(PHOTOS / file) for file in ("china.jpg", "flower.jpg")]
    images[1] = images[1].transpose(Image.Transpose.ROTATE_90)
    prepare = timm.data.create_transform(**timm.data.resolve_data_config(preparation))
    want = reference.eval()(torch.stack([prepare(image) for image in images])).detach().numpy()
    got = np.asarray(resnet.ResNet(name).logits(images))
    print("the largest difference in a logit is", np.abs(got - want).max(), "among logits up to", np.abs(want).max())
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max())


@pytest.mark.peers
def test_resnet18_gives_the_logits_of_timm():
    import timm

    reference = timm.create_model(f"hf-hub:{resnet.DEFAULT_MODEL}", pretrained=True)
    assert_logits_match(resnet.DEFAULT_MODEL, reference, reference.pretrained_cfg)


@pytest.mark.peers
def test_random_bottlenecks_give_the_logits_of_timm(tmp_path):
    import timm
    import torch

    torch.manual_seed(0)
    reference = timm.create_model("resnet26", num_classes=7, zero_init_last=False)
    save_file({name: x.numpy() for name, x in reference.state_dict().items()}, tmp_path / "model.safetensors")
    assert_logits_match(with_config(tmp_path, architecture="resnet26"), reference, PREPARATION)


@pytest.mark.peers
def test_imagenet_classes_have_the_names_that_timm_gives():
    import timm

    names, theirs = resnet.ResNet(resnet.DEFAULT_MODEL).class_names(), timm.data.ImageNetInfo()
    assert [names[i] for i in (0, 698, 999)] == [theirs.index_to_description(i) for i in (0, 698, 999)]
