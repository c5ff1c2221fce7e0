#!/usr/bin/env python3
"""Downloads ResNet-18, compiles resnet.snug, and says what pictures show.

Other options, such as --target cuda, go to the compiler. Needs huggingface_hub, Pillow and NumPy.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

HERE = Path(__file__).resolve().parent
SIZE = 224  # As in resnet.snug.
BATCH = 8  # The bound of B there.
CROP = 0.95  # The part of the shorter side that these weights were validated with.


def fetch(source: str, name: str) -> Path:
    if Path(source).exists():
        return Path(source) / name if Path(source).is_dir() else Path(source)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(source, name))


def read_picture(path: Path) -> NDArray[np.uint8]:
    """Its middle, upright."""
    with Image.open(path) as file:
        picture = ImageOps.exif_transpose(file).convert("RGB")
    side = CROP * min(picture.size)
    left, top = ((extent - side) / 2 for extent in picture.size)
    middle = left, top, left + side, top + side
    return np.asarray(picture.resize((SIZE, SIZE), Image.Resampling.BICUBIC, middle))


def classify(arguments: argparse.Namespace, options: list[str]) -> None:
    labels = json.loads(fetch(arguments.labels, "config.json").read_text("utf-8"))
    if "id2label" not in labels:
        raise ValueError(f"{arguments.labels} has no id2label")
    compiler = os.environ.get("SNUG", HERE.parents[1] / "build" / "snug")
    weights = fetch(arguments.model, "model.safetensors")
    command = [compiler, "run", HERE / "resnet.snug", "--weights", weights, *options]
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "in.npz"), Path(folder, "out.npz")
        for first in range(0, len(arguments.pictures), BATCH):
            paths = arguments.pictures[first : first + BATCH]
            np.savez(inputs, pictures=np.stack([read_picture(path) for path in paths]))
            subprocess.run([*command, inputs, "-o", outputs], check=True)
            with np.load(outputs) as results:
                rows = zip(paths, results["probabilities"], results["classes"], strict=True)
            for path, probabilities, classes in rows:
                print(path)
                for probability, number in zip(probabilities, classes, strict=True):
                    print(f"{probability:8.1%}  {labels['id2label'][str(number)]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("pictures", type=Path, nargs="+", metavar="picture")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="on the hub, or a folder")
    parser.add_argument(
        "--labels",
        default="microsoft/resnet-50",
        help="on the hub, or a folder: its config.json names the classes in id2label",
    )
    try:
        classify(*parser.parse_known_args())
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
