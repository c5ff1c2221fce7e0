"""Calls a compiled model as a library, whose context lasts from one call to the next."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Sequence
from pathlib import Path

from tests.harness.compiler import ROOT, CheckError, Word, run, snug, variables
from tests.harness.machine import C_COMPILER
from tests.harness.values import Array

ERROR_BYTES = 512
CALLS_MODEL = Path(__file__).with_name("cuda_calls.snug")


class Options(ctypes.Structure):
    """SnugOptions in runtime/core/snug.h."""

    _fields_ = (
        ("threads", ctypes.c_int),
        ("seed", ctypes.c_uint64),
        ("memory", ctypes.c_void_p),
        ("memory_bytes", ctypes.c_int64),
        ("device", ctypes.c_int),
        ("offload_folder", ctypes.c_char_p),
    )


def compile_library(model: Path, stem: Path, *options: Word) -> Path:
    library = stem.with_name(f"lib{stem.name}.so")
    snug("compile", model, "--emit", "lib", "-o", library, *options)
    return library


def watch_calls(library: Path) -> dict[str, int]:
    """What watched_calls.c reports of a library named `model`."""
    source, program = Path(__file__).with_name("watched_calls.c"), library.with_name("watch")
    flags: list[Word] = ["-O1", "-D_GNU_SOURCE", "-I", ROOT, f"-Wl,-rpath,{library.parent}"]
    run(C_COMPILER, *flags, source, library, "-o", program)
    # OpenBLAS's unused threads each map a buffer as they start, which can be during a call.
    with variables({"OPENBLAS_NUM_THREADS": "1"}):
        return dict(json.loads(run(program)))


def build_cuda_calls(folder: Path, driver: Path, *options: Word) -> Path:
    """The program of cuda_calls.c, linked with its model and with that CUDA driver."""
    snug("compile", CALLS_MODEL, "--emit", "lib", "-o", folder / "model", *options)
    libraries: list[Word] = [folder / "model/libmodel.a", driver, "-ldl", "-lm", "-pthread"]
    run(C_COMPILER, "-I", ROOT, CALLS_MODEL.with_suffix(".c"), *libraries, "-o", folder / "calls")
    return folder / "calls"


def addresses(arrays: Sequence[Array]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


class Context:
    def __init__(self, library: Path, threads: int = 0) -> None:
        self.functions = ctypes.CDLL(str(library))
        self.functions.snug_error.restype = ctypes.c_char_p
        self.handle = ctypes.c_void_p()
        model = ctypes.c_char.in_dll(self.functions, f"{library.stem.removeprefix('lib')}_model")
        error = ctypes.create_string_buffer(ERROR_BYTES)
        pointers = map(ctypes.byref, (model, Options(threads=threads), self.handle))
        if self.functions.snug_create(*pointers, error):
            raise CheckError(error.value.decode())

    def check(self, status: int) -> None:
        if status:
            raise CheckError(self.functions.snug_error(self.handle).decode())

    def call(
        self, entry: int, sizes: Sequence[int], inputs: Sequence[Array], outputs: Sequence[Array]
    ) -> None:
        """The arrays must be dense, and of the entry's types."""
        lengths = (ctypes.c_int64 * len(sizes))(*sizes)
        ports = addresses(inputs), addresses(outputs)
        self.check(self.functions.snug_call(self.handle, entry, lengths, *ports, None))

    def reset(self) -> None:
        self.check(self.functions.snug_reset(self.handle))

    def close(self) -> None:
        self.functions.snug_destroy(self.handle)
