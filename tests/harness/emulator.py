"""Environments in which the compiler and its programs find the CUDA emulator instead of a GPU.

The same environment serves to compile and to run: kernels compiled by the emulator run only on it.
tests/emulator/README.md lists the settings.
"""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path

from tests.harness.compiler import compiler_path

ORDERS = ("ascending", "descending")

# These compile for the emulated device alone.
OPTIONS = ("--target", "cuda", "--arch", "sm_80")


def folder() -> Path:
    """Where the stand-in libraries lie."""
    named = os.environ.get("SNUG_EMULATOR")
    return Path(named).resolve() if named else compiler_path().parent / "tests" / "emulator"


def environment(order: str = "ascending", **settings: str | int | Path) -> dict[str, str]:
    """The variables to add to a command's environment. `devices=2` sets SNUG_EMULATOR_DEVICES."""
    if not (folder() / "libcuda.so.1").exists():
        raise FileNotFoundError(f"{folder()} has no emulator: build the target 'emulator'")
    return {
        **{
            name: os.pathsep.join(filter(None, [str(folder()), os.environ.get(name, "")]))
            for name in ("LD_LIBRARY_PATH", "LIBRARY_PATH")
        },
        "SNUG_EMULATOR_ORDER": order,
        **{f"SNUG_EMULATOR_{name.upper()}": str(value) for name, value in settings.items()},
    }


def read_log(log: Path) -> list[list[str]]:
    """The words of each line that the setting `log` has collected."""
    return [line.split() for line in log.read_text().splitlines()]


def count_calls(log: Path) -> Counter[str]:
    """How often each function was called, and under "kernel" how many kernels ran."""
    return Counter(words[0] for words in read_log(log))


def allocations(log: Path) -> list[int]:
    """The bytes of each allocation of device memory."""
    return [int(words[1]) for words in read_log(log) if words[0] == "allocated"]
