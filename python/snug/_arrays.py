"""Turns what a caller gives into NumPy arrays, with a copy only where one is needed."""

from typing import Any, NamedTuple

import numpy as np

from snug import _native
from snug._elements import BY_DLPACK_TYPE, BY_DTYPE, CARRIERS, Array, Shape
from snug._errors import DataError

# DLPack's numbers for kinds of memory, and for CUDA's default stream.
CPU, CUDA, CUDA_PINNED, CUDA_MANAGED = 1, 2, 3, 13
DEFAULT_STREAM = 1
CACHE_LINE, STRIP = 64, 16  # In bytes, and in elements.


class Borrowed(NamedTuple):
    """Another library's tensor, which lasts as long as the capsule."""

    capsule: object
    address: int
    dtype: np.dtype[Any]
    shape: Shape
    strides: Shape | None  # In elements.

    def is_dense(self) -> bool:
        if self.strides is None or 0 in self.shape:
            return True
        step = 1
        for length, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if length != 1 and stride != step:
                return False
            step *= length
        return True


class HostMemory:
    """Shows NumPy a borrowed tensor as plain bytes, and is the base of the array."""

    def __init__(self, tensor: Borrowed) -> None:
        size = tensor.dtype.itemsize
        self.tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.address, True),
            "typestr": f"<u{size}",
            "shape": tensor.shape,
            "strides": tensor.strides and tuple(stride * size for stride in tensor.strides),
        }


def gpu_of(value: Any) -> int | None:
    """The GPU that holds a DLPack tensor, or None for anything else."""
    kind, number = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (CPU, 0)
    return int(number) if kind in (CUDA, CUDA_MANAGED) else None


def borrow(value: Any, label: str, stream: int | None = None) -> Borrowed:
    # PyTorch exports no tensor that it tracks, such as a parameter.
    value = value.detach() if getattr(value, "requires_grad", False) else value
    try:
        capsule = value.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = value.__dlpack__(stream=stream)
    address, dlpack_type, shape, strides = _native.dlpack_read(capsule)
    if dlpack_type not in BY_DLPACK_TYPE:
        given = getattr(value, "dtype", dlpack_type)
        raise TypeError(f"{label} was given elements of type {given}, which Snug does not have")
    return Borrowed(capsule, address, BY_DLPACK_TYPE[dlpack_type].dtype, shape, strides)


def view_of(value: Any, label: str) -> Array:
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        try:
            return np.asarray(value)
        except ValueError as error:  # As for rows of unequal lengths.
            raise DataError(f"{label} was given what makes no array: {error}") from None
    if value.__dlpack_device__()[0] not in (CPU, CUDA_PINNED):
        raise TypeError(f"{label} must be in host memory, but was given a tensor on a device")
    tensor = borrow(value, label)
    if 0 in tensor.shape:  # Its address may be null.
        return np.empty(tensor.shape, tensor.dtype)
    return np.asarray(HostMemory(tensor)).view(tensor.dtype)


def check_range(array: Array, dtype: np.dtype[Any], label: str) -> None:
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for extreme in int(array.min()), int(array.max()):
        if not low <= extreme <= high:
            raise DataError(f"{label} is of type {BY_DTYPE[dtype].name}, which lacks {extreme}")


def is_transposed(array: Array) -> bool:
    """Whether it is large, and a copy in order would use little of each cache line."""
    if array.size < 2**16 or array.shape[-1] <= 4 * STRIP:
        return False
    steps = [
        abs(step) for step, length in zip(array.strides, array.shape, strict=True) if length > 1
    ]
    return 0 < min(steps) < CACHE_LINE <= steps[-1]


def transposed(array: Array, dtype: np.dtype[Any]) -> Array:
    """Copies it in strips, whose lines stay in the cache until all of them is used."""
    result = np.empty(array.shape, dtype)
    for start in range(0, array.shape[-1], STRIP):
        result[..., start : start + STRIP] = array[..., start : start + STRIP]
    return result


def as_array(value: object, label: str, dtype: np.dtype[Any] | None = None) -> Array:
    """A dense array. Any number becomes any float, and an integer any type that holds it."""
    array = view_of(value, label)
    if array.dtype is dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    if array.dtype in CARRIERS:
        array = array.astype(CARRIERS[array.dtype])
    given = array.dtype.newbyteorder("=") if array.dtype.byteorder == ">" else array.dtype
    if given not in BY_DTYPE:
        found = type(value).__name__ if array.ndim == 0 else f"an array of {array.dtype}"
        raise TypeError(f"{label} takes real numbers of at most 64 bits, but was given {found}")
    dtype = given if dtype is None else dtype
    if dtype.kind in "iub" and array.size > 0 and not np.can_cast(given, dtype):
        if given.kind not in "iub":
            name = BY_DTYPE[dtype].name
            raise TypeError(f"{label} is of type {name}, but was given {given}; round it first")
        check_range(array, dtype, label)
    array = transposed(array, dtype) if is_transposed(array) else array
    array = array.astype(dtype, order="C", copy=False)
    return array if array.flags.aligned else array.copy()


def bytes_of(array: Array) -> Array:
    """A view of a dense array that Python's buffers can take, whatever its type."""
    return array.reshape(-1).view(np.uint8)
