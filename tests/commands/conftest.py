"""Helpers for the tests that use the compiler and its executables as a user would.

The environment variable SNUG names the compiler. The `snug` fixture works in the test's own
temporary folder, and all tests share one cache, so the runtime is compiled once.
"""

import json
import os
import subprocess

import pytest

from tests.harness import emulator
from tests.harness.compiler import compiler_path, load_arrays, save_arrays, variables


class Snug:
    """Runs the compiler, and what it builds, in one folder."""

    def __init__(self, folder, cache):
        self.path = compiler_path()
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
        save_arrays(self.folder / "inputs.npz", inputs)
        files = ["inputs.npz"] if inputs else []
        self.execute(executable, "run", *files, "-o", "outputs.npz", *options)
        return load_arrays(self.folder / "outputs.npz")

    def plan(self, model, *options, status=0, env=None):
        return json.loads(self("plan", model, "--json", *options, status=status, env=env).stdout)

    def info(self, executable):
        return json.loads(self.execute(executable, "info", "--json").stdout)


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """It is put in the environment, where the functions of tests/harness find it too."""
    folder = os.environ.get("SNUG_CACHE") or str(tmp_path_factory.mktemp("cache"))
    with variables({"SNUG_CACHE": folder}):
        yield folder


@pytest.fixture
def snug(tmp_path, cache):
    return Snug(tmp_path, cache)


@pytest.fixture(scope="module")
def module_snug(tmp_path_factory, cache):
    """For what all tests of a file share."""
    return Snug(tmp_path_factory.mktemp("module"), cache)


@pytest.fixture(params=["cpu", "cuda"])
def cpu_or_cuda(request, snug):
    """The options of each target in turn. For CUDA, `snug` is put on the emulator."""
    if request.param == "cpu":
        return []
    snug.environment |= emulator.environment()
    return list(emulator.OPTIONS)
