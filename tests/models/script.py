"""Reads the script in a model test's `#:` comments. README.md defines its statements."""

from __future__ import annotations

import inspect
import math
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tests.harness.values import Array, typed


def script_line() -> int:
    """The line of the test file that is being executed."""
    return next(frame.lineno for frame in inspect.stack(0) if frame.filename.endswith(".snug"))


@dataclass
class Call:
    line: int
    entry: str | None
    inputs: dict[str, ArrayLike]
    close: dict[str, ArrayLike] = field(default_factory=dict)
    exact: dict[str, ArrayLike] = field(default_factory=dict)
    conditions: list[Callable[..., object]] = field(default_factory=list)
    agreeing: list[str] = field(default_factory=list)
    failure: tuple[str, ...] | None = None

    def gives(self, /, **outputs: ArrayLike) -> Call:
        self.close.update(outputs)
        return self

    def gives_exactly(self, /, **outputs: ArrayLike) -> Call:
        self.exact.update(outputs)
        return self

    def satisfies(self, condition: Callable[..., object]) -> Call:
        self.conditions.append(condition)
        return self

    def agrees(self, *outputs: str) -> Call:
        self.agreeing.extend(outputs)
        return self

    def fails(self, *texts: str) -> None:
        self.failure = texts


@dataclass
class Dump:
    after: str | None
    options: list[str] = field(default_factory=list)
    is_source: bool = False
    present: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    sequence: list[str] = field(default_factory=list)

    def has(self, *texts: str) -> Dump:
        self.present.extend(texts)
        return self

    def in_order(self, *texts: str) -> Dump:
        self.sequence.extend(texts)
        return self

    def lacks(self, *texts: str) -> Dump:
        self.absent.extend(texts)
        return self


@dataclass(frozen=True)
class CompileError:
    texts: tuple[str, ...]
    line: int | None
    status: int


@dataclass
class ModelTest:
    """All that a file expects."""

    path: Path
    options: list[str] = field(default_factory=list)
    weights: dict[str, Array] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    error: CompileError | None = None
    kernels: int | None = None
    limits: dict[str, int] = field(default_factory=dict)
    dumps: list[Dump] = field(default_factory=list)
    is_large: bool = False
    emulates: bool = True
    configurations: tuple[str, ...] | None = None


class Double(np.ndarray):
    """An array that the script asked to keep as f64."""


class Statements:
    """The names that a script may use. Each method records its part of the test."""

    def __init__(self, test: ModelTest) -> None:
        self._test = test
        self._generator = np.random.default_rng(0)

    def call(self, entry: str | None = None, /, **inputs: ArrayLike) -> Call:
        # Copies, since a script may go on to change an array in place.
        copies = {name: v.copy() if isinstance(v, np.ndarray) else v for name, v in inputs.items()}
        self._test.calls.append(Call(script_line(), entry, copies))
        return self._test.calls[-1]

    def weights(self, paths: Mapping[str, ArrayLike] | None = None, /, **names: ArrayLike) -> None:
        for name, value in {**(paths or {}), **names}.items():
            array = np.array(value)
            narrows = array.dtype == np.float64 and not isinstance(value, Double)
            self._test.weights[name] = array.astype(np.float32) if narrows else array

    def typed(self, value: ArrayLike, element: str) -> Array:
        array = typed(value, element)
        return array.view(Double) if element == "f64" else array

    def options(self, words: str) -> None:
        self._test.options.extend(shlex.split(words))

    def error(self, *texts: str, line: int | None = 0, status: int = 1) -> None:
        self._test.error = CompileError(texts, script_line() if line == 0 else line, status)

    def kernels(self, count: int) -> None:
        self._test.kernels = count

    def at_most(self, **limits: int) -> None:
        self._test.limits.update(limits)

    def ir(self, after: str | None = None, options: str = "") -> Dump:
        self._test.dumps.append(Dump(after, shlex.split(options)))
        return self._test.dumps[-1]

    def source(self) -> Dump:
        self._test.dumps.append(Dump(None, is_source=True))
        return self._test.dumps[-1]

    def too_large_to_interpret(self) -> None:
        self._test.is_large = True

    def too_large_to_emulate(self) -> None:
        self._test.emulates = False

    def configurations(self, *names: str) -> None:
        self._test.configurations = names

    def normal(self, *shape: int) -> Array:
        return typed(typed(self._generator.normal(size=shape), "f32"), "f64")

    def uniform(self, low: float, high: float, *shape: int) -> Array:
        return typed(typed(self._generator.uniform(low, high, shape), "f32"), "f64")

    def integers(self, low: int, high: int, *shape: int) -> Array:
        return self._generator.integers(low, high, shape)


def read_test(path: Path) -> ModelTest:
    # Other lines stay as blank ones, so that Python's line numbers are the file's.
    comments = (re.search(r"#: ?(.*)", line) for line in path.read_text("utf-8-sig").split("\n"))
    script = "\n".join(comment[1] if comment else "" for comment in comments)
    test = ModelTest(path)
    statements = Statements(test)
    names: dict[str, Any] = {"np": np, "inf": math.inf, "nan": math.nan}
    names |= {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
    names |= {name: getattr(statements, name) for name in vars(Statements) if name[0] != "_"}
    with np.errstate(all="ignore"):
        exec(compile(script, str(path), "exec"), names)
    return test
