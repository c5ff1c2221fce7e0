"""Calls the stand-ins directly, through ctypes. Each test has a fresh context."""

import ctypes as c
import functools

import numpy as np
import pytest

from tests.harness import emulator

PRELUDE = """
struct Arguments { float *x; float *y; long long n; };
#define KERNEL(name, threads) \\
  extern "C" __global__ void __launch_bounds__(threads) name(const Arguments a)
"""


class CudaError(Exception):
    """Its text is the name of a status."""


def wide(argument):
    """Plain integers are passed as 64 bits, which also serves a narrower parameter."""
    return c.c_int64(argument) if isinstance(argument, int) else argument


@functools.cache
def library(name):
    return c.CDLL(str(emulator.folder() / name))


@functools.cache
def compile_source(source, options):
    nvrtc = library("libnvrtc.so.13")
    nvrtc.nvrtcGetErrorString.restype = c.c_char_p
    program = c.c_void_p()
    headers, names = (c.c_char_p * 1)(PRELUDE.encode()), (c.c_char_p * 1)(b"some/prelude.cuh")
    text = b'#include "some/prelude.cuh"\n' + source.encode()
    assert nvrtc.nvrtcCreateProgram(c.byref(program), text, b"test.cu", 1, headers, names) == 0
    words = (c.c_char_p * len(options))(*(option.encode() for option in options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), words)
    results = {}
    for kind in ("ProgramLog", "CUBIN", "PTX"):
        size = c.c_size_t()
        assert nvrtc[f"nvrtcGet{kind}Size"](program, c.byref(size)) == 0
        buffer = c.create_string_buffer(size.value)
        assert nvrtc[f"nvrtcGet{kind}"](program, buffer) == 0
        results[kind] = buffer.raw
    assert nvrtc.nvrtcDestroyProgram(c.byref(program)) == 0
    if status:
        name = nvrtc.nvrtcGetErrorString(status).decode()
        raise CudaError(f"{name}: {results['ProgramLog'].decode()}")
    return results


class Cuda:
    """Any function of the driver or cuBLAS is a method, which raises on a bad status."""

    def __init__(self):
        self.driver = library("libcuda.so.1")
        self.cublas = library("libcublas.so.13")
        self.cublas.cublasGetStatusName.restype = c.c_char_p
        self.cuInit(0)
        self.context = self.make("cuDevicePrimaryCtxRetain", 0)
        self.cuCtxSetCurrent(self.context)
        self.stream = self.make("cuStreamCreate", 1)

    def __getattr__(self, name):
        is_cublas = name.startswith("cublas")
        function = (self.cublas if is_cublas else self.driver)[name]

        def call(*arguments):
            status = function(*map(wide, arguments))
            if status and is_cublas:
                raise CudaError(self.cublas.cublasGetStatusName(status).decode())
            if status:
                text = c.c_char_p()
                self.driver.cuGetErrorName(status, c.byref(text))
                raise CudaError(text.value.decode())

        return call

    @staticmethod
    def raises(text):
        return pytest.raises(CudaError, match=text)

    @staticmethod
    def compile(source, *options, kind="CUBIN"):
        return compile_source(source, ("--gpu-architecture=sm_80", *options))[kind]

    def make(self, name, *arguments):
        """Calls a function whose first parameter receives a handle or an address."""
        made = c.c_int64()
        getattr(self, name)(c.byref(made), *arguments)
        return made.value

    def kernel(self, source, name, *options):
        module = self.make("cuModuleLoadData", self.compile(source, *options))
        return self.make("cuModuleGetFunction", module, name.encode())

    def launch(self, kernel, blocks, threads, x=0, y=0, n=0, stream=None):
        parameter = (c.c_int64 * 3)(x, y, n)
        parameters = (c.c_void_p * 1)(c.addressof(parameter))
        stream = self.stream if stream is None else stream
        self.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, None)

    def wait(self):
        self.cuStreamSynchronize(self.stream)

    def upload(self, array):
        address = self.make("cuMemAlloc_v2", array.nbytes)
        self.cuMemcpyHtoD_v2(address, array.ctypes.data, array.nbytes)
        return address

    def floats(self, values):
        return self.upload(np.array(values, np.float32))

    def peek(self, address, count, dtype=np.float32):
        """Reads device memory without waiting for non-blocking streams."""
        array = np.empty(count, dtype)
        self.cuMemcpyDtoH_v2(array.ctypes.data, address, array.nbytes)
        return array

    def download(self, address, count, dtype=np.float32):
        self.wait()
        return self.peek(address, count, dtype)

    def pinned(self, count):
        address = self.make("cuMemHostAlloc", 4 * count, 0)
        return np.ctypeslib.as_array((c.c_float * count).from_address(address))

    def end_capture(self):
        graph = c.c_int64()
        self.cuStreamEndCapture(self.stream, c.byref(graph))
        return self.make("cuGraphInstantiateWithFlags", graph.value, 0)


@pytest.fixture
def cuda():
    made = Cuda()
    yield made
    made.cuDevicePrimaryCtxRelease_v2(0)


@pytest.fixture(params=emulator.ORDERS)
def order(request, monkeypatch):
    monkeypatch.setenv("SNUG_EMULATOR_ORDER", request.param)
    return request.param
