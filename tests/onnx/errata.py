"""Cases whose expected outputs depart from the definitions of their operators, and the outputs that
follow from those. Such a case does not count as passing, but must give these, at its tolerances."""

from __future__ import annotations

import fnmatch
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from tests.harness.values import Array
from tests.onnx.cases import Case


def exact_inverse_transform(case: Case) -> Array:
    """Where the result is 0, the package has a rounding error of twice its own tolerance."""
    pairs = case.input(0).astype(np.float64)
    signal = np.fft.ifft(pairs[..., 0] + 1j * pairs[..., 1], axis=1)
    return np.stack([signal.real, signal.imag], -1).astype(np.float32)


def average_without_overhang(case: Case) -> Array:
    """The node has no pads, but the package counts zeros where `ceil_mode` lets a window overhang.
    ONNX Runtime, PyTorch, which the definition cites, and onnx 1.21 count only what is there."""
    image = np.pad(case.input(0)[0, 0], (0, 1), constant_values=np.nan)
    windows = sliding_window_view(image, (9, 9, 9))[::3, ::3, ::3, ::2, ::2, ::2]
    return np.asarray(np.nanmean(windows, (3, 4, 5), np.float64), np.float32)[None, None]


def node_by_node(case: Case, *operators: type[OpRun]) -> Array:
    """The bodies of LogSoftmax before opset 29 take the logarithm of a sum that has been rounded
    to 1. The package expects the operator's result, which its own evaluator does not get either."""
    inputs = {port.name: case.input(i) for i, port in enumerate(case.model.graph.input)}
    outputs = ReferenceEvaluator(case.model, new_ops=list(operators)).run(None, inputs)
    assert isinstance(outputs, list)
    return np.asarray(outputs[0])


class Softmax(OpRun):
    def _run(self, x: Array, axis: int) -> tuple[Array]:
        terms = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
        return ((terms / terms.sum(axis, keepdims=True)).astype(x.dtype),)


def with_exact_softmax(case: Case) -> Array:
    """The package rounds each step inside Softmax to f16, and allows one unit of the result."""
    return node_by_node(case, Softmax)


CORRECTIONS: dict[str, Callable[[Case], Array]] = {
    "node/dft_inverse": exact_inverse_transform,
    "node/dft_inverse_opset19": exact_inverse_transform,
    "node/averagepool_3d_dilations_large_*_is_1_ceil_mode_is_True": average_without_overhang,
    "node/logsoftmax_small_log_probability_*_expanded": node_by_node,
    "node/logsoftmax_small_log_probability_*_expanded_ver18": node_by_node,
    "node/attention_4d_causal_fp16_expanded": with_exact_softmax,
}


def corrected_outputs(case: Case) -> list[Array] | None:
    for pattern, correct in CORRECTIONS.items():
        if fnmatch.fnmatchcase(case.name, pattern):
            return [correct(case)]
    return None
