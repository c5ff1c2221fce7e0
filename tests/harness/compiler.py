"""Runs the snug command, named by the environment variable SNUG, and the executables it makes."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import ArrayLike

from tests.harness.values import Array, typed

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_SECONDS = 600

Word = str | int | Path
Outcome = subprocess.CompletedProcess[str]


class CheckError(Exception):
    """The compiler or a compiled program did not do what was expected."""


def compiler_path() -> Path:
    return Path(os.environ.get("SNUG", ROOT / "build" / "snug")).resolve()


@contextlib.contextmanager
def variables(environment: Mapping[str, str]) -> Iterator[None]:
    """Adds to the environment of the commands that are run meanwhile."""
    with mock.patch.dict(os.environ, environment):
        yield


def attempt(*words: Word, poison: bool = False) -> Outcome:
    """Runs a command, whatever its status. With `poison`, arenas are filled with NaN."""
    return subprocess.run(
        [str(word) for word in words],
        env={**os.environ, "SNUG_POISON": "1"} if poison else None,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=TIMEOUT_SECONDS,
        check=False,
    )


def require(outcome: Outcome, status: int = 0, texts: Sequence[str] = ()) -> Outcome:
    """Checks a command's status, and that its message holds each of the texts."""
    missing = [text for text in texts if text not in outcome.stderr]
    if outcome.returncode != status:
        complaint = f"ended with status {outcome.returncode}, not {status}"
    elif missing:
        complaint = f"does not say {missing[0]!r}"
    else:
        return outcome
    printed = outcome.stdout[-2000:] + outcome.stderr[:4000]
    raise CheckError(f"{shlex.join(outcome.args)}\n{complaint}\n{printed}".rstrip())


def run(*words: Word) -> str:
    """The standard output of a command that must succeed."""
    return require(attempt(*words)).stdout


def snug(*words: Word) -> str:
    return run(compiler_path(), *words)


def plan(model: Path, *options: Word) -> dict[str, Any]:
    return dict(json.loads(snug("plan", model, "--json", *options)))


def save_arrays(path: Path, arrays: Mapping[str, Array]) -> Path:
    named: dict[str, Any] = dict(arrays)
    np.savez(path, **named)
    return path


def load_arrays(path: Path) -> dict[str, Array]:
    with np.load(path) as archive:
        return dict(archive)


@dataclass(frozen=True)
class Signature:
    """The element type of each input and output of an entry."""

    name: str
    inputs: dict[str, str]
    outputs: dict[str, str]


def choose(signatures: Sequence[Signature], entry: str | None) -> Signature:
    """That of the named entry, or of the only one."""
    found = [signature for signature in signatures if entry in (None, signature.name)]
    if len(found) != 1:
        raise CheckError(f"{len(found)} entries match the name {entry}")
    return found[0]


@dataclass
class Executable:
    """A compiled model. The files that its calls need are kept beside it."""

    path: Path
    launcher: Sequence[Word] = ()  # The command under which calls are made.

    @staticmethod
    def compile(model: Path, path: Path, *options: Word) -> Executable:
        snug("compile", model, "-o", path, *options)
        return Executable(path)

    @functools.cached_property
    def info(self) -> dict[str, Any]:
        return dict(json.loads(run(self.path, "info", "--json")))

    def signature(self, entry: str | None) -> Signature:
        signatures = []
        for item in self.info["entries"]:
            inputs, outputs = (
                {port["name"]: port["type"] for port in item[side]}
                for side in ("inputs", "outputs")
            )
            signatures.append(Signature(item["name"], inputs, outputs))
        return choose(signatures, entry)

    def arguments(self, entry: str | None, inputs: Mapping[str, ArrayLike]) -> list[Word]:
        """Writes the inputs in their declared types, and gives the words that make the call."""
        signature = self.signature(entry)
        unknown = inputs.keys() - signature.inputs.keys()
        if unknown:
            raise CheckError(f"{signature.name} has no input {min(unknown)}")
        arrays = {name: typed(value, signature.inputs[name]) for name, value in inputs.items()}
        files = [save_arrays(self.path.with_suffix(".in.npz"), arrays)] if arrays else []
        return ["--entry", signature.name, *files]

    def attempt(self, *words: Word) -> Outcome:
        output = self.path.with_suffix(".out.npz")
        output.unlink(missing_ok=True)
        return attempt(*self.launcher, self.path, "run", *words, "-o", output, poison=True)

    def outputs(self) -> dict[str, Array]:
        """Those of the last call."""
        return load_arrays(self.path.with_suffix(".out.npz"))

    def call(self, entry: str | None, /, *options: Word, **inputs: ArrayLike) -> dict[str, Array]:
        require(self.attempt(*self.arguments(entry, inputs), *options))
        return self.outputs()
