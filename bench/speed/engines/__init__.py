"""The contenders. Each module has `load(threads, ...)`, which a worker process calls.

A module imports only what its contender needs, since a worker's start and memory are measured.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64


@dataclass
class Task:
    call: Callable[[], object]
    outputs: Callable[[], Sequence[NDArray[Any]]]  # Makes a call, and gives its results in order.
    repeats: int = 1  # How many times one call does the work.
    warm_up: Callable[[], object] | None = None  # What precedes a burst, if not a call.


def aligned(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, as the tensors do that the peers allocate."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = np.zeros(size + CACHE_LINE, np.uint8)
    start = -room.ctypes.data % CACHE_LINE
    return room[start : start + size].view(dtype).reshape(shape)


def aligned_copy(array: NDArray[Any]) -> NDArray[Any]:
    copy = aligned(array.shape, array.dtype)
    copy[...] = array
    return copy


def read_inputs(path: str) -> dict[str, NDArray[Any]]:
    with np.load(path) as archive:
        return {name: aligned_copy(array) for name, array in archive.items()}
