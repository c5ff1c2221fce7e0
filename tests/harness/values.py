"""Snug's element types as NumPy sees them, and the one rule by which results are compared."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

# NumPy has no bfloat16, so float32 carries those values.
DTYPES: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(np.float32),
    "i8": np.dtype(np.int8),
    "i16": np.dtype(np.int16),
    "i32": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "u8": np.dtype(np.uint8),
    "u16": np.dtype(np.uint16),
    "u32": np.dtype(np.uint32),
    "u64": np.dtype(np.uint64),
    "bool": np.dtype(np.bool_),
}

TOLERANCES = {"f32": 1e-5, "f64": 1e-12, "f16": 2.0**-10, "bf16": 2.0**-7}


def round_to_bf16(value: Array) -> Array:
    """The nearest bfloat16 values, ties to even, as float32."""
    bits = value.astype(np.float32).view(np.uint32).astype(np.int64)
    rounded = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).astype(np.uint32)
    return np.where(np.isnan(value), np.float32("nan"), rounded.view(np.float32))


def typed(value: ArrayLike, element: str) -> Array:
    """The value as an array of one of Snug's element types."""
    with np.errstate(over="ignore"):
        array = np.array(value, dtype=DTYPES[element], order="C")
    return round_to_bf16(array) if element == "bf16" else array


def allowance(wanted: Array, element: str) -> Array:
    """How far each element of a float result may be from the wanted one."""
    size = np.abs(wanted.astype(np.float64))
    finite = size[np.isfinite(size)]
    largest = finite.max(initial=0)
    scale = largest * np.sqrt(np.mean((finite / largest) ** 2)) if largest else 0
    return np.asarray(TOLERANCES[element] * (size + scale))


def matches(found: Array, wanted: Array, element: str, exactly: bool) -> Array:
    """Which elements are as wanted."""
    if element not in TOLERANCES:
        return np.asarray(found == wanted)
    both_nan = np.isnan(found) & np.isnan(wanted)
    if exactly:
        return np.asarray(both_nan | (found == wanted) & (np.signbit(found) == np.signbit(wanted)))
    with np.errstate(invalid="ignore"):
        is_near = np.abs(found.astype(np.float64) - wanted) <= allowance(wanted, element)
    return np.asarray(both_nan | (found == wanted) | is_near & np.isfinite(wanted))


def difference(found: Array, value: ArrayLike, element: str, exactly: bool = False) -> str | None:
    """How a result differs from the wanted value, or None if it does not."""
    wanted = typed(value, element if exactly or element not in TOLERANCES else "f64")
    if found.shape != wanted.shape:
        return f"has shape {list(found.shape)}, not {list(wanted.shape)}"
    wrong = np.argwhere(np.atleast_1d(~matches(found, wanted, element, exactly)))
    if len(wrong) == 0:
        return None
    found, wanted = np.atleast_1d(found, wanted)
    examples = "; ".join(
        f"{index} is {found[tuple(index)]!s}, not {wanted[tuple(index)]!s}"
        for index in wrong[:4].tolist()
    )
    return f"differs in {len(wrong)} of {found.size} elements: {examples}"
