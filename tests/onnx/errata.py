"""Cases whose expected outputs depart from the operator's definition, and the outputs that follow
from it. Such a case does not count as passing, but must give these, at the same tolerances."""

from __future__ import annotations

import numpy as np

from tests.harness.values import Array
from tests.onnx.cases import Case


def saturated_product(case: Case) -> Array:
    """The package wraps results that are below -128, where quantising saturates."""
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = (
        case.tensor("input", number).astype(np.float64) for number in range(8)
    )
    product = ((a - a_zero) * a_scale) @ ((b - b_zero) * b_scale)
    return np.asarray(np.clip(np.rint(product / scale) + zero, -128, 127), np.int8)


def exact_inverse_transform(case: Case) -> Array:
    """Where the result is 0, the package has a rounding error of twice its own tolerance."""
    pairs = case.tensor("input", 0).astype(np.float64)
    signal = np.fft.ifft(pairs[..., 0] + 1j * pairs[..., 1], axis=1)
    return np.stack([signal.real, signal.imag], -1).astype(np.float32)


def corrected_outputs(case: Case) -> list[Array] | None:
    if case.name.startswith("node/qlinearmatmul_") and "_int8_" in case.name:
        return [saturated_product(case)]
    if case.name in ("node/dft_inverse", "node/dft_inverse_opset19"):
        return [exact_inverse_transform(case)]
    return None
