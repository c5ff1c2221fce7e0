"""Helpers for the tests that use the compiler and its executables as a user would.

The environment variable SNUG names the compiler. The `snug` fixture works in the test's own
temporary folder, and all tests share one cache, so the runtime is compiled once.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]


class Snug:
    """Runs the compiler, and what it builds, in one folder."""

    def __init__(self, folder, cache):
        self.path = Path(os.environ.get("SNUG", ROOT / "build" / "snug")).resolve()
        self.folder = folder
        self.environment = {**os.environ, "SNUG_CACHE": str(cache)}

    def execute(self, *command, status=0, env=None):
        """Runs any command and checks its exit status, unless `status` is None."""
        result = subprocess.run(
            [str(word) for word in command],
            cwd=self.folder,
            env={**self.environment, **(env or {})},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
            check=False,
        )
        assert status in (None, result.returncode), (
            f"{command} ended with {result.returncode}, not {status}\n"
            f"{result.stdout}{result.stderr}"
        )
        return result

    def __call__(self, *arguments, status=0, env=None):
        """Runs the compiler."""
        return self.execute(self.path, *arguments, status=status, env=env)

    def write(self, source, name="model.snug"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source if isinstance(source, bytes) else source.encode())
        return path

    def compile(self, source, *options, name="model"):
        """Compiles a source string, and returns the executable's path."""
        self("compile", self.write(source, f"{name}.snug"), "-o", name, *options)
        return self.folder / name

    def call(self, executable, *options, **inputs):
        """Runs an executable on arrays, and returns its outputs by name."""
        np.savez(self.folder / "inputs.npz", **inputs)
        files = ["inputs.npz"] if inputs else []
        self.execute(executable, "run", *files, "-o", "outputs.npz", *options)
        with np.load(self.folder / "outputs.npz") as outputs:
            return dict(outputs)


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return os.environ.get("SNUG_CACHE") or tmp_path_factory.mktemp("cache")


@pytest.fixture
def snug(tmp_path, cache):
    return Snug(tmp_path, cache)
