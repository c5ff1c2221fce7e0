"""The ResNet example gives, by the command on its page, what timm gives."""

import shutil
import sys

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image

from tests.harness.compiler import ROOT, run, snug

needs_toolkit = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no CUDA Toolkit")


def example(name, *words):
    return run(sys.executable, ROOT / "examples" / name / f"{name}.py", *words)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # It may hold several copies of the weights.


def test_resnet_names_the_classes_that_timm_finds(folder):
    rows, columns = np.mgrid[:236, :236]
    tiles = (rows // 16 + columns // 16) % 2
    picture = Image.fromarray(np.uint8(np.stack([tiles * 200, rows, tiles * columns], -1)))
    picture.save(folder / "tiles.png")
    side = 0.95 * 236
    box = (118 - side / 2,) * 2 + (118 + side / 2,) * 2
    pixels = np.asarray(picture.resize((224, 224), Image.Resampling.BICUBIC, box)) / 255
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    x = (pixels - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    with torch.no_grad():
        best = model(torch.tensor(x).float().permute(2, 0, 1)[None])[0].softmax(0).topk(5)
    names = timm.data.ImageNetInfo()
    lines = example("resnet", folder / "tiles.png").splitlines()[1:]
    for line, probability, number in zip(lines, best.values, best.indices, strict=True):
        percent, name = line.split("%  ")
        assert name == names.index_to_description(int(number), detailed=False)
        assert abs(float(percent) - 100 * probability) <= 0.051


@needs_toolkit
def test_it_compiles_with_nvrtc(folder):
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    options = ["--weights", weights, "--target", "cuda", "--arch", "sm_80"]
    snug("compile", ROOT / "examples/resnet/resnet.snug", *options, "-o", folder / "model")
    assert "sm_80" in run(folder / "model", "info")
