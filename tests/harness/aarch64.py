"""Cross-compiles a model for aarch64, and calls it under qemu-user through tests/aarch64/runner.c.

The environment variable SNUG_AARCH64 names the folder in which the runner was built.
"""

from __future__ import annotations

import os
import platform
import shutil
import struct
import subprocess
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tests.harness.compiler import ROOT, TIMEOUT_SECONDS, CheckError, Signature, Word
from tests.harness.library import compile_library
from tests.harness.values import DTYPES, Array, typed

COMPILER = "aarch64-linux-gnu-gcc"
OPTIONS = ("--cpu", "aarch64", "--cc", COMPILER)
QEMU = ("qemu-aarch64", "-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu")


class CallError(CheckError):
    """The model refused a call, with this message."""


def is_emulated() -> bool:
    return platform.machine() == "x86_64" and shutil.which(COMPILER) is not None


def block(data: bytes) -> bytes:
    return struct.pack("<q", len(data)) + data


def encoded(value: ArrayLike, element: str) -> bytes:
    array = typed(value, element)
    data = (array.view(np.uint32) >> 16).astype(np.uint16) if element == "bf16" else array
    return block(np.array(array.shape, np.int64).tobytes()) + block(data.tobytes())


def decoded(axes: bytes, data: bytes, element: str) -> Array:
    if element == "bf16":
        data = (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).tobytes()
    return np.frombuffer(data, DTYPES[element]).reshape(np.frombuffer(axes, np.int64).tolist())


class Emulated:
    """One context, whose arena is filled with NaN before each call."""

    def __init__(self, model: Path, folder: Path, *options: Word) -> None:
        library = compile_library(model, folder / "model", *options)
        runner = Path(os.environ.get("SNUG_AARCH64", ROOT / "build/tests/aarch64")) / "runner"
        self.process = subprocess.Popen(
            ["timeout", str(TIMEOUT_SECONDS), *QEMU, runner, library],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "SNUG_POISON": "1"},
        )
        self.signatures = [
            Signature(self.read_text(), self.read_ports(), self.read_ports())
            for _ in range(self.read_number())
        ]

    def read(self, count: int) -> bytes:
        assert self.process.stdout
        data = self.process.stdout.read(count)
        if len(data) < count:
            raise CheckError(f"the runner ended with status {self.process.wait()}")
        return data

    def read_number(self) -> int:
        return int.from_bytes(self.read(8), "little")

    def read_block(self) -> bytes:
        return self.read(self.read_number())

    def read_text(self) -> str:
        return self.read_block().decode(errors="replace")

    def read_ports(self) -> dict[str, str]:
        return {self.read_text(): self.read_text() for _ in range(self.read_number())}

    def call(self, signature: Signature, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        assert self.process.stdin
        if self.process.poll() is not None:
            raise CheckError("the runner has ended")
        self.process.stdin.write(struct.pack("<q", self.signatures.index(signature)))
        for name, element in signature.inputs.items():
            self.process.stdin.write(encoded(inputs[name], element))
        self.process.stdin.flush()
        if message := self.read_text():
            raise CallError(message)
        return {
            name: decoded(self.read_block(), self.read_block(), element)
            for name, element in signature.outputs.items()
        }

    def close(self) -> None:
        self.process.communicate()
