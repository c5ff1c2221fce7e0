"""Tensors in a GPU's memory, through the CUDA driver that the compiled model has loaded."""

import contextlib
import ctypes
import functools
import os
import queue
import sys
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from snug import _native
from snug._arrays import CUDA, DEFAULT_STREAM, Borrowed, as_array, borrow, gpu_of
from snug._elements import BY_DTYPE, Array, Shape, Tensor
from snug._errors import DataError, DoesNotFitError, Error

OUT_OF_MEMORY = 2
CAPTURE_MODE_THREAD_LOCAL = 1


class Gpu:
    """A device's primary context, in which the model and other libraries work too."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.process = os.getpid()
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.context = ctypes.c_void_p()
        self.unfreed: queue.SimpleQueue[int] = queue.SimpleQueue()  # Finalizers run anywhere.
        device = ctypes.c_int()
        self.call("cuDeviceGet", ctypes.byref(device), number)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), device)

    def call(self, function: str, *arguments: object) -> None:
        result = getattr(self.driver, function)(*arguments)
        if result != 0:
            name = ctypes.c_char_p(b"an unknown error")
            self.driver.cuGetErrorName(result, ctypes.byref(name))
            kind = DoesNotFitError if result == OUT_OF_MEMORY else Error
            raise kind(f"{function} failed on device {self.number}: {(name.value or b'').decode()}")

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        # In this mode, another thread's capture of a graph does not forbid our calls.
        mode = ctypes.c_uint(CAPTURE_MODE_THREAD_LOCAL)
        self.call("cuCtxPushCurrent_v2", self.context)
        self.call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
        try:
            yield
        finally:
            self.call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
            self.call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))

    def run(self, function: str, *arguments: object) -> None:
        with self.current():
            self.call(function, *arguments)

    def wait(self) -> None:
        self.run("cuStreamSynchronize", None)

    def free(self, address: int) -> None:
        # A consumer may still have work queued on the memory, on a stream of its own. The wait
        # fails while any thread captures a graph, and then the memory goes with the next.
        if os.getpid() != self.process:
            return
        addresses = [address]
        with contextlib.suppress(queue.Empty):
            while True:
                addresses.append(self.unfreed.get_nowait())
        with contextlib.suppress(Error), self.current():
            self.call("cuCtxSynchronize")
            while addresses:
                self.call("cuMemFree_v2", ctypes.c_uint64(addresses.pop()))
        for left in addresses:
            self.unfreed.put(left)


@functools.cache
def gpu_numbered(number: int) -> Gpu:
    return Gpu(number)


class Allocation:
    def __init__(self, gpu: Gpu, size: int) -> None:
        address = ctypes.c_uint64()
        gpu.run("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(max(size, 1)))
        self.gpu = gpu
        self.address = address.value
        weakref.finalize(self, gpu.free, self.address).atexit = False


class DeviceArray:
    """A dense tensor on a GPU. Other libraries take it with their `from_dlpack`, without a copy."""

    def __init__(self, memory: Allocation, shape: Shape, dtype: np.dtype[Any]) -> None:
        self._memory = memory
        self.shape = shape
        self.dtype = dtype

    def __repr__(self) -> str:
        return f"<snug.DeviceArray {self.dtype}{list(self.shape)} on GPU {self._memory.gpu.number}>"

    def numpy(self) -> Array:
        """A copy in host memory."""
        array = np.empty(self.shape, self.dtype)
        if array.size > 0:
            host, device = ctypes.c_void_p(array.ctypes.data), ctypes.c_uint64(self._memory.address)
            self._memory.gpu.run("cuMemcpyDtoH_v2", host, device, ctypes.c_size_t(array.nbytes))
        return array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor on a GPU becomes a NumPy array only by a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, self._memory.gpu.number

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        # Its values were complete before it was handed out, so no stream needs to wait.
        device = self.__dlpack_device__()
        if copy or dl_device not in (None, device):
            raise BufferError("a DeviceArray is shared only where it lies; numpy() copies it")
        element = BY_DTYPE[self.dtype].dlpack_type
        return _native.dlpack_wrap(self, self._memory.address, device, element, self.shape)


def upload(array: Array, gpu: Gpu) -> DeviceArray:
    """The array is dense."""
    memory = Allocation(gpu, array.nbytes)
    if array.size > 0:
        host, device = ctypes.c_void_p(array.ctypes.data), ctypes.c_uint64(memory.address)
        gpu.run("cuMemcpyHtoD_v2", device, host, ctypes.c_size_t(array.nbytes))
        gpu.wait()
    return DeviceArray(memory, array.shape, array.dtype)


def export_from(gpu: Gpu, value: object, label: str) -> Borrowed:
    """A stream's number means the current device's, and PyTorch exports from no other device."""
    with contextlib.ExitStack() as stack:
        # PyTorch may remember a current device that CUDA has not been told of.
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor):
            stack.enter_context(torch.cuda.device(gpu.number))
        stack.enter_context(gpu.current())
        return borrow(value, label, DEFAULT_STREAM)


def borrow_input(value: object, declared: Tensor, gpu: Gpu) -> Borrowed:
    label = f"input '{declared.name}'"
    if gpu_of(value) is None:
        value = upload(as_array(value, label, declared.dtype), gpu)
    if gpu_of(value) != gpu.number:
        raise DataError(f"{label} is on GPU {gpu_of(value)}, but the model is on GPU {gpu.number}")
    tensor = export_from(gpu, value, label)
    if tensor.dtype != declared.dtype:
        raise TypeError(f"{label} is {declared.type}, but was given {tensor.dtype} on the GPU")
    if not tensor.is_dense():
        raise DataError(f"{label} is on the GPU and is not contiguous; pass a contiguous copy")
    return tensor


def call_on_device(
    context: _native.Context,
    entry: int,
    inputs: Sequence[tuple[object, Tensor]],
    outputs: Sequence[Tensor],
    gpu: Gpu,
) -> tuple[DeviceArray, ...]:
    tensors = [borrow_input(value, declared, gpu) for value, declared in inputs]
    allocations: list[Allocation] = []

    def allocate(size: int) -> int:
        allocations.append(Allocation(gpu, size))
        return allocations[-1].address

    places = tuple(
        (tensor.address if 0 not in tensor.shape else 0, tensor.shape) for tensor in tensors
    )
    try:
        shapes = context.call_device(entry, places, allocate)
    finally:
        gpu.wait()  # The inputs' owners may reuse their memory as soon as the capsules go.
    dtypes = (output.dtype for output in outputs)
    return tuple(map(DeviceArray, allocations, shapes, dtypes))
