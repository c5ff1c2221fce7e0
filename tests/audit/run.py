"""Audits the numerics of the library and of the ONNX operators; see README.md."""

from __future__ import annotations

import argparse
import random
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import torch

from tests.audit import layers, onnx_layers, onnx_operators, onnx_sampling, prelude
from tests.audit.case import Case
from tests.audit.trial import TYPES, Trial
from tests.harness import emulator
from tests.harness.compiler import CheckError, Executable, variables

CASES = [*prelude.CASES, *layers.CASES]
CASES += [*onnx_operators.CASES, *onnx_layers.CASES, *onnx_sampling.CASES]
IMPORTS = "import nn\nimport optim\nimport audio\nimport fft\nimport onnx\n"
TRIALS_IN_A_PROGRAM = 12
LONGEST_EMULATED = 3001
# These are shown and counted, but do not fail the run. README.md has their causes.
KNOWN_MISSES = ("nn.attention, f32, long and equal:", "nn.attention that is causal, f32, offset:")


@dataclass
class Findings:
    checks: int = 0
    faults: list[tuple[Trial, str]] = field(default_factory=list)


def check_program(trials: list[Trial], options: list[str], folder: Path) -> Findings:
    model = folder / "audit.snug"
    model.write_text(IMPORTS + "".join(trial.source() for trial in trials))
    try:
        program = Executable.compile(model, folder / "audit", *options)
    except CheckError as error:
        if len(trials) == 1:
            return Findings(1, [(trials[0], "does not compile: " + str(error).splitlines()[2])])
        return combined([check_program([trial], options, folder) for trial in trials])
    findings = Findings()
    for trial in trials:
        for regime in trial.case.regimes(trial.element):
            for name, complaint in trial.check(program, regime):
                findings.checks += 1
                findings.faults += [(trial, f"{regime}: {name} {complaint}")] if complaint else []
    return findings


def combined(parts: list[Findings]) -> Findings:
    return Findings(sum(x.checks for x in parts), [fault for x in parts for fault in x.faults])


def audit(options: list[str], trials: list[Trial]) -> Findings:
    with tempfile.TemporaryDirectory() as folder:
        return check_program(trials, options, Path(folder))


def chosen_trials(arguments: argparse.Namespace) -> list[Trial]:
    cases: list[Case] = [case for case in CASES if re.search(arguments.only, case.name)]
    if arguments.cuda:
        cases = [replace(case, long=min(case.long, LONGEST_EMULATED)) for case in cases]
    trials = [Trial(case, each, arguments.seed) for case in cases for each in arguments.types]
    if arguments.sample:
        return random.Random(arguments.seed).sample(trials, arguments.sample)
    return trials


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the names of the cases")
    parser.add_argument("--types", nargs="+", default=list(TYPES), choices=list(TYPES))
    parser.add_argument("--seed", type=int, default=0, help="of the inputs and of the sample")
    parser.add_argument("--sample", type=int, help="so many pairs of a case and a type")
    parser.add_argument("--cuda", action="store_true", help="on the emulator")
    parser.add_argument("--jobs", type=int, default=1)
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    torch.set_num_threads(1)
    trials = chosen_trials(arguments)
    starts = range(0, len(trials), TRIALS_IN_A_PROGRAM)
    programs = [trials[start : start + TRIALS_IN_A_PROGRAM] for start in starts]
    parts = []
    has_new_fault = False
    environment = emulator.environment() if arguments.cuda else {}
    options = list(emulator.OPTIONS) if arguments.cuda else []
    with variables(environment), ThreadPoolExecutor(arguments.jobs) as pool:
        for part in pool.map(partial(audit, options), programs):
            for trial, fault in part.faults:
                line = f"{trial.case.name}, {trial.element}, {fault}"
                is_known = line.startswith(KNOWN_MISSES)
                has_new_fault |= not is_known
                print(line + " (known)" * is_known, flush=True)
            parts.append(part)
    findings = combined(parts)
    functions = {trial.case.function for trial in trials}
    faulty = {trial.case.function for trial, _ in findings.faults}
    print(
        f"{len(findings.faults)} faults in {findings.checks} checks, "
        f"in {len(faulty)} of {len(functions)} functions"
    )
    return 1 if has_new_fault or not findings.checks else 0


if __name__ == "__main__":
    sys.exit(main())
