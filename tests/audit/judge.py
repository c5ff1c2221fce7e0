"""Measures a result against the right one, in units of rounding of its type."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from tests.audit.case import LARGEST
from tests.harness.values import Array

# A result of 16 bits is rounded once, and one of f32 at each step.
FEW_UNITS = {"f16": 2, "bf16": 2, "f32": 8}
# Two computations of equal quality differ by chance in their worst element.
CHANCE = 2

UNITS = {"f16": 2.0**-10, "bf16": 2.0**-7, "f32": 2.0**-23}
# The spacing of the subnormals of f16. Those of the other types are flushed.
FLOORS = {"f16": 2.0**-24, "bf16": 2.0**-126, "f32": 2.0**-126}


def errors(found: Array, right: Array, element: str, is_pointwise: bool) -> Array:
    """Each element's error. It is 0 where the right result is NaN or does not fit the type."""
    found, right = np.atleast_1d(found, right)
    fits = np.abs(right) <= LARGEST[element]
    size = np.where(fits, np.abs(right), 0)
    if not is_pointwise and fits.any():
        size = np.maximum(size, np.sqrt(np.mean(size[fits] ** 2)))
    with np.errstate(invalid="ignore", over="ignore"):
        units = np.abs(found - right) / np.maximum(UNITS[element] * size, FLOORS[element])
    units = np.where(np.isnan(units), np.inf, units)
    return np.where(fits | np.isinf(right) & (found != right), units, 0)


def complaint(
    found: Array, right: Array, peers: Iterable[Array], element: str, is_pointwise: bool
) -> str | None:
    """What is wrong, unless the result is within a few units or as close as the peer's.

    `peers` has the peer's errors on these inputs, and then on others of their kind. It is read only
    as far as need be.
    """
    if found.shape != right.shape:
        return f"has the shape {found.shape}, not {right.shape}"
    found, right = np.atleast_1d(found.astype(np.float64), right)
    own = errors(found, right, element, is_pointwise)
    theirs = 0.0
    remaining = enumerate(peers)
    while own.max(initial=0) > max(FEW_UNITS[element], CHANCE * theirs):
        draw, each = next(remaining, (0, None))
        if each is None:
            worst = np.unravel_index(own.argmax(), own.shape)
            values = f"is {found[worst]:.9g} for {right[worst]:.9g}"
            return f"{values}: {own[worst]:.3g} units, PyTorch {theirs:.3g}"
        is_lost = each >= 0.5 / UNITS[element]
        if is_pointwise:
            own = np.where(is_lost & (draw == 0), 0, own)
        elif is_lost.any():
            return None
        theirs = max(theirs, each[~is_lost].max(initial=0))
    return None
