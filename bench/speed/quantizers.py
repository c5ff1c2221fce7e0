"""Quantises a row's model with ONNX Runtime's tools, as its manual tells a user to."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from onnxruntime import quantization

from tests.harness.values import Array


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, calls: Iterable[dict[str, Array]]) -> None:
        self.calls = iter(calls)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.calls, None)


def write_dynamic(model: Path, path: Path) -> None:
    """Weights are i8. Each call finds the range of what meets them, and rounds that to u8."""
    quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QInt8)


def write_static(
    model: Path, path: Path, calls: Iterable[dict[str, Array]], form: str = "QDQ"
) -> None:
    """Activations are u8 in the ranges that the calls show, and weights i8 by the channel."""
    prepared = path.with_name("prepared.onnx")
    quantization.quant_pre_process(model, prepared, skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared,
        path,
        Calibration(calls),
        quant_format=quantization.QuantFormat[form],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )
    prepared.unlink()
