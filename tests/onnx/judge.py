"""Takes cases through the snug command, alone or in batches, and gives each a verdict."""

from __future__ import annotations

import enum
import itertools
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from tests.harness import compiler
from tests.harness.compiler import Outcome, Word
from tests.harness.values import Array
from tests.onnx.batches import joined
from tests.onnx.cases import Case, as_array, fed_inputs
from tests.onnx.errata import corrected_outputs

BOUND = "--max-size=1024"  # For a size that depends on values, where no input can be fixed.


class Verdict(enum.Enum):
    PASSED = "passed"
    REFUSED = "refused"  # At compile time, with a message.
    RANDOM = "random"  # It runs, but draws other numbers than NumPy does.
    DISPUTED = "disputed"  # It gives the outputs of errata.py instead of the package's.
    WRONG = "wrong"
    FAILED = "failed"  # A crash, or any error after the model was accepted.


@dataclass(frozen=True)
class Result:
    case: Case
    verdict: Verdict
    detail: str = ""


def snug(*words: Word) -> Outcome:
    return compiler.attempt(compiler.compiler_path(), *words, poison=True)


def compared(case: Case, outputs: Sequence[Array]) -> Result:
    complaint = case.difference(outputs, case.outputs())
    corrected = corrected_outputs(case)
    if case.is_random:
        return Result(case, Verdict.RANDOM)
    if not complaint:
        return Result(case, Verdict.PASSED)
    is_disputed = corrected is not None and not case.difference(outputs, corrected)
    return Result(case, Verdict.DISPUTED if is_disputed else Verdict.WRONG, complaint)


def items_of(name: str, outputs: dict[str, Array]) -> list[Array]:
    """A sequence, from any of the forms in docs/onnx.md."""
    if name not in outputs:
        names = (f"{name}.{i}" for i in itertools.count())
        return [outputs[each] for each in itertools.takewhile(outputs.__contains__, names)]
    rows = outputs[name]
    shapes = outputs.get(f"{name}.shapes", [row.shape for row in rows])
    return [row[(*map(slice, shape), ...)] for row, shape in zip(rows, shapes, strict=True)]


def named_arrays(name: str, value: object) -> dict[str, Array]:
    if isinstance(value, list) and value:
        return {f"{name}.{i}": as_array(item) for i, item in enumerate(value)}
    return {} if value is None else {name: as_array(value)}


class Trial:
    """A model whose inputs and outputs are those of some cases, and the files that it needs."""

    def __init__(self, cases: Sequence[Case], folder: Path) -> None:
        self.cases, self.folder = cases, folder
        self.path = folder / "model.onnx"
        model = joined(cases) if len(cases) > 1 else cases[0].model
        onnx.save(model, self.path)
        sources = [
            (case, number) for case in cases for number in range(len(fed_inputs(case.model.graph)))
        ]
        names = [port.name for port in fed_inputs(model.graph)]
        self.unfixed = dict(zip(names, sources, strict=True))
        self.flags: list[Word] = []
        self.output_names = [port.name for port in model.graph.output]
        for name, (case, number) in self.unfixed.items():
            if any(each is None or isinstance(each, list) for each in case.inputs):
                self.describe_input(name, case.inputs[number])

    def describe_input(self, name: str, value: object) -> None:
        """Cases with sequences or optionals leave the number of items and their shapes open."""
        if value is None:
            self.flags += ["--const", f"{name}=none"]
        for item, array in named_arrays(name, value).items():
            self.flags += ["--shape", f"{item}={'x'.join(map(str, array.shape))}"]

    def take_input(self, name: str) -> Array:
        case, number = self.unfixed.pop(name)
        return case.input(number)

    def check(self) -> Outcome:
        """Fixes just the inputs that the compiler's error asks for, as a user would."""
        while True:
            outcome = snug("check", self.path, *self.flags)
            named = re.findall(r"--const '?([^\s=']+)=", outcome.stderr)
            asked = [name for name in self.unfixed if name in named]
            if not asked and "--max-size" in outcome.stderr and BOUND not in self.flags:
                self.flags.append(BOUND)
            elif outcome.returncode == 0 or not asked:
                return outcome
            for name in asked:
                file = self.folder / f"const{len(self.flags)}.npy"
                np.save(file, self.take_input(name))
                self.flags += ["--const", f"{name}={file}"]

    def run(self, options: Sequence[Word]) -> Outcome:
        """A batch goes through `snug import`, so that the source that it writes is tested too."""
        model: list[Word] = [self.path, *self.flags]
        if len(self.cases) > 1:
            source, weights = self.folder / "batch.snug", self.folder / "batch.safetensors"
            outcome = snug("import", *model, "-o", source)
            if outcome.returncode != 0:
                return outcome
            model = [source, "--weights", weights] if weights.exists() else [source]
        inputs: dict[str, Array] = {}
        for name, (case, number) in self.unfixed.items():
            inputs |= named_arrays(name, case.inputs[number])
        files = [compiler.save_arrays(self.folder / "inputs.npz", inputs)] if inputs else []
        return snug("run", *model, *files, "-o", self.folder / "outputs.npz", *options)

    def results(self) -> Iterator[Result]:
        outputs = compiler.load_arrays(self.folder / "outputs.npz")
        names = iter(self.output_names)
        for case in self.cases:
            found: list[Array] = []
            for expected, name in zip(case.expected, names, strict=False):
                found += items_of(name, outputs) if isinstance(expected, list) else [outputs[name]]
            yield compared(case, found)


def stopped(case: Case, outcome: Outcome, is_accepted: bool) -> Result:
    is_refusal = (
        not is_accepted and outcome.returncode in (1, 2) and "internal error" not in outcome.stderr
    )
    message = outcome.stderr.strip()
    if is_refusal:
        return Result(case, Verdict.REFUSED, message)
    return Result(case, Verdict.FAILED, f"status {outcome.returncode}: {message}")


def refusal(case: Case) -> Result | None:
    """The verdict on a case that `snug check` does not accept."""
    with tempfile.TemporaryDirectory(prefix="snug-onnx-") as folder:
        outcome = Trial([case], Path(folder)).check()
    return stopped(case, outcome, is_accepted=False) if outcome.returncode != 0 else None


def judge(cases: Sequence[Case], options: Sequence[Word]) -> list[Result]:
    """Runs the cases as one model. If that fails, halves them until the cause stands alone."""
    with tempfile.TemporaryDirectory(prefix="snug-onnx-") as folder:
        trial = Trial(cases, Path(folder))
        outcome = trial.check()
        is_accepted = outcome.returncode == 0
        if is_accepted:
            outcome = trial.run(options)
        if outcome.returncode == 0:
            return list(trial.results())
    if len(cases) == 1:
        return [stopped(cases[0], outcome, is_accepted)]
    half = len(cases) // 2
    return judge(cases[:half], options) + judge(cases[half:], options)
