"""Finds the Python package that CMake has built beside the compiler."""

import sys

from tests.harness.compiler import compiler_path


def put_on_path() -> None:
    folder = compiler_path().parent / "python"
    if not (folder / "snug" / "_native.abi3.so").exists():
        raise FileNotFoundError(f"{folder} has no package: build the target 'snug_python'")
    sys.path.insert(0, str(folder))
