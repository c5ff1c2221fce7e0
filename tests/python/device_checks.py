"""The package with a CUDA model. test_device.py runs these in a process that finds the emulator."""

import contextlib
import ctypes
import gc
import os
import struct
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import snug
from snug._device import gpu_numbered
from tests.harness import emulator

SOURCE = """
dim 0 <= B <= 8
weight w: f32[2, 2]
state calls = zeros([], i64)

entry step(x: f32[B, 2], n: i64[]) -> (y, first) {
  calls = calls + 1
  return x @ w, x[:n] + 1
}
"""
X = np.arange(6, dtype=np.float32).reshape(3, 2)
W = np.float32([[1, 2], [3, 4]])


@pytest.fixture(scope="module")
def model(write):
    return snug.compile(write(SOURCE), weights={"w": W}, target="cuda", arch="sm_80")


def driver_calls():
    return emulator.count_calls(Path(os.environ["SNUG_EMULATOR_LOG"]))


def current_context():
    context = ctypes.c_void_p()
    ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context))
    return context.value


class Foreign:
    """Another library's view of a DeviceArray: NumPy's capsule, with that array's address."""

    def __init__(self, array, view=lambda dense: dense, gpu=0):
        self.array, self.gpu = array, gpu
        address = fields_of(array.__dlpack__())[0]
        memory = (ctypes.c_char * X.nbytes).from_address(address)
        self.view = view(np.frombuffer(memory, array.dtype).reshape(array.shape))

    def __dlpack__(self, stream=None):
        assert stream == 1
        if current_context() != gpu_numbered(self.array.__dlpack_device__()[1]).context.value:
            raise BufferError("the tensor is not on the current device")
        return self.view.__dlpack__()

    def __dlpack_device__(self):
        return 2, self.gpu


def fields_of(capsule):
    """The address, device kind, device, rank, type code, bits and lanes."""
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return struct.unpack("PiiiBBH", ctypes.string_at(pointer, 24))


def test_host_arrays_give_host_arrays(model):
    y, first = model(X, 2)
    assert type(y) is np.ndarray
    assert_array_equal(y, X @ W)
    assert_array_equal(first, X[:2] + 1)


def test_device_tensors_stay_on_the_device(model):
    x, n = Foreign(model.to_device(X)), model.to_device(2)
    before = driver_calls()
    y, first = model(model(x, n).y, n)
    calls = driver_calls() - before
    assert calls["kernel"] > 0 and not any(name.startswith("cuMemcpyHtoD") for name in calls)
    assert isinstance(y, snug.DeviceArray) and first.shape == (2, 2)
    assert fields_of(y.__dlpack__())[1:] == (2, 0, 2, 2, 32, 1)
    assert_array_equal(y.numpy(), X @ W @ W, strict=True)
    assert_array_equal(np.asarray(first), (X @ W)[:2] + 1)


def test_host_inputs_join_device_ones(model):
    assert_array_equal(model(model.to_device(X), 1).first.numpy(), X[:1] + 1)
    assert model(model.to_device(X[:0]), 0).y.numpy().shape == (0, 2)


def test_a_slice_is_read_where_it_lies(model):
    y, first = model(Foreign(model.to_device(X), lambda x: x[1:]), 2)
    assert_array_equal(y.numpy(), X[1:] @ W)
    assert_array_equal(first.numpy(), X[1:] + 1)


def test_a_tensor_is_exported_while_its_device_is_current(write, monkeypatch):
    """PyTorch keeps a note of its own on which device that is."""
    noted = [0]

    @contextlib.contextmanager
    def device(number):
        noted.append(number)
        yield
        noted.pop()

    class Tensor(Foreign):
        def __dlpack__(self, stream=None):
            assert noted[-1] == self.gpu
            return super().__dlpack__(stream)

    torch = types.SimpleNamespace(Tensor=Tensor, cuda=types.SimpleNamespace(device=device))
    monkeypatch.setitem(sys.modules, "torch", torch)
    second = snug.compile(write(SOURCE), weights={"w": W}, target="cuda", arch="sm_80", device=1)
    for kind in Foreign, Tensor:
        assert_array_equal(second(kind(second.to_device(X), gpu=1), 1).y.numpy(), X @ W)
    assert (noted, current_context()) == ([0], None)


def test_memory_that_is_dropped_during_a_capture_is_freed_later(model):
    first, second = model.to_device(X), model.to_device(X)
    gc.collect()
    freed = driver_calls()["cuMemFree"]
    gpu, stream = gpu_numbered(0), ctypes.c_void_p()
    gpu.run("cuStreamCreate", ctypes.byref(stream), 1)
    gpu.run("cuStreamBeginCapture_v2", stream, 2)
    del first
    gpu.run("cuStreamDestroy_v2", stream)
    del second
    assert driver_calls()["cuMemFree"] == freed + 2


def test_a_capsule_keeps_the_memory(model):
    gc.collect()
    capsule = model.to_device(X).__dlpack__()
    freed = driver_calls()["cuMemFree"]
    del capsule
    assert driver_calls()["cuMemFree"] == freed + 1


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"view": lambda x: x[::2]}, snug.DataError, "not contiguous"),
        ({"view": lambda x: x.view(np.int32)}, TypeError, "given int32 on the GPU"),
        ({"view": lambda x: x.reshape(2, 3)}, snug.DataError, "given 3 on axis 1"),
        ({"gpu": 1}, snug.DataError, "on GPU 1, but the model is on GPU 0"),
    ],
)
def test_unsuitable_device_tensors_are_refused(model, options, error, text):
    with pytest.raises(error, match=text):
        model(Foreign(model.to_device(X), **options), 1)


def test_a_cpu_model_refuses_device_tensors(model, write):
    other = snug.compile(write("entry f(x: f32[250000]) -> (y) { return x[7] }"))
    with pytest.raises(TypeError, match="input 'x' must be in host memory"):
        other(model.to_device(X))


def test_weights_and_state(model, tmp_path):
    model.state["calls"] = 10
    model.save(tmp_path / "state.npz")
    model.weights["w"] = -model.weights["w"]
    assert_array_equal(model(X, 1).y, X @ -W)
    assert model.state["calls"] == 11
    with pytest.raises(snug.DataError, match="other frozen weights"):
        model.load(tmp_path / "state.npz")
    model.weights["w"] = W
    model.load(tmp_path / "state.npz")
    assert model.state["calls"] == 10
