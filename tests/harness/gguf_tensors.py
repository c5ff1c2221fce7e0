"""Makes GGUF files with the gguf package, whose dequantisation defines their values."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from tests.harness.values import Array

FLOATS = ["F32", "F16", "BF16"]
# Where a block has its scales of f16. MXFP4 has an exponent instead, in its first byte.
SCALES = {
    **dict.fromkeys(["Q4_0", "Q5_0", "Q8_0", "IQ4_NL", "IQ4_XS"], (0,)),
    **dict.fromkeys(["Q4_1", "Q5_1", "Q4_K", "Q5_K"], (0, 2)),
    **{"Q2_K": (80, 82), "Q3_K": (108,), "Q6_K": (208,), "MXFP4": ()},
}
QUANTIZED = list(SCALES)
KINDS = FLOATS + QUANTIZED
METADATA = {
    "text": "é",
    "flag": True,
    "real": 0.5,
    "tokens": ["a", "", "bc"],
    "nested": [[1, 2], [3]],
}


@dataclass(frozen=True)
class Tensor:
    kind: str
    stored: Array  # The bytes of each row.

    def values(self) -> Array:
        return np.asarray(gguf.dequantize(self.stored, gguf.GGMLQuantizationType[self.kind]))

    def rows(self, count: int) -> Tensor:
        return Tensor(self.kind, self.stored[:count])


def quantized(kind: str, values: Array) -> Tensor:
    """The package can quantise only the types with blocks of 32, and the floats."""
    return Tensor(kind, gguf.quantize(values, gguf.GGMLQuantizationType[kind]).view(np.uint8))


def random_tensor(kind: str, shape: Sequence[int], seed: int = 0) -> Tensor:
    """Every bit of its blocks is random, but the scales are of moderate size."""
    generator = np.random.default_rng(seed)
    if kind in FLOATS:
        return quantized(kind, generator.standard_normal(shape, np.float32))
    length, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    blocks = generator.integers(0, 256, (*shape[:-1], shape[-1] // length, size), np.uint8)
    for at in SCALES.get(kind, ()):
        scales = generator.normal(0, 0.01, (*blocks.shape[:-1], 1))
        blocks[..., at : at + 2] = scales.astype(np.float16).view(np.uint8)
    if kind == "MXFP4":
        blocks[..., 0] = blocks[..., 0] % 4 + 120
    return Tensor(kind, blocks.reshape(*shape[:-1], blocks.shape[-2] * size))


def add_metadata(writer: gguf.GGUFWriter, metadata: Mapping[str, Any]) -> None:
    for key, value in metadata.items():
        if key == "general.alignment":
            writer.add_custom_alignment(value)
        else:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))


def write(
    path: Path,
    tensors: Mapping[str, Tensor],
    metadata: Mapping[str, Any] | None = None,
    **options: Any,
) -> Path:
    """The options go to the package's writer."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    add_metadata(writer, metadata or {})
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor.stored, raw_dtype=gguf.GGMLQuantizationType[tensor.kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_zeros(
    path: Path,
    kind: str,
    shapes: Mapping[str, Sequence[int]],
    metadata: Mapping[str, Any] | None = None,
) -> Path:
    """The tensors are a hole in the file, so any size is cheap."""
    writer, quantization = gguf.GGUFWriter(path, "llama"), gguf.GGMLQuantizationType[kind]
    add_metadata(writer, metadata or {})
    room = 0
    for name, shape in shapes.items():
        stored = gguf.quant_shape_to_byte_shape(shape, quantization)
        writer.add_tensor_info(name, stored, np.dtype(np.uint8), math.prod(stored), quantization)
        room += math.prod(stored) + 2 * writer.data_alignment
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    os.truncate(path, path.stat().st_size + room)
    return path
