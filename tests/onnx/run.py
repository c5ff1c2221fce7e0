"""Runs ONNX's conformance cases: python3 -m tests.onnx.run [PATTERN ...]"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tests.harness import compiler, emulator, machine
from tests.onnx import record
from tests.onnx.batches import batches_of
from tests.onnx.cases import Case
from tests.onnx.judge import Result, Verdict, judge, refusal
from tests.onnx.suites import SUITES, find_cases


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="such as 'conv*' or 'older/*'")
    add("--faithful", action="store_true", help="`snug run model.onnx` on each case by itself")
    add("--cuda", action="store_true", help="compile for CUDA, and run on the emulator")
    add("--optimise", action="store_true", help="do not compile batches with -Og")
    add("--part", default="1/1", metavar="I/N", help="only every Nth batch, from the Ith")
    add("--jobs", type=int, default=1, help="how many batches to run at once")
    add("--verbose", action="store_true", help="print the message of each refusal")
    add("--update", action="store_true", help="rewrite passing.txt and docs/operators.md")
    return parser.parse_args()


def compiler_options(arguments: argparse.Namespace) -> list[str]:
    options = list(emulator.OPTIONS) if arguments.cuda else []
    if not arguments.faithful and not arguments.optimise:
        options += ["--cc", f"{machine.C_COMPILER} -Og"]
    return options


def results_of(
    cases: Sequence[Case], listed: set[str], arguments: argparse.Namespace
) -> Iterator[Result]:
    options = compiler_options(arguments)
    first, step = map(int, arguments.part.split("/"))

    def judge_batch(batch: list[Case]) -> list[Result]:
        # A refusal would spoil the batch, so cases that are not known to pass are checked first.
        refusals = {c: refusal(c) for c in batch if c.name not in listed and len(batch) > 1}
        accepted = [case for case in batch if not refusals.get(case)]
        return [*filter(None, refusals.values()), *(judge(accepted, options) if accepted else [])]

    batches = [[case] for case in cases] if arguments.faithful else list(batches_of(cases))
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for results in pool.map(judge_batch, batches[first - 1 :: step]):
            yield from results


def report(result: Result, listed: set[str], arguments: argparse.Namespace) -> bool:
    """Prints what is worth printing, and returns whether the result is acceptable."""
    name, verdict = result.case.name, result.verdict
    is_sound = verdict not in (Verdict.WRONG, Verdict.FAILED)
    is_as_listed = arguments.update or (verdict == Verdict.PASSED) == (name in listed)
    if verdict == Verdict.PASSED and not is_as_listed:
        print(f"passed {name}, which --update adds to {record.LIST.name}", flush=True)
    elif not (is_sound and is_as_listed) or (arguments.verbose and verdict == Verdict.REFUSED):
        print(f"{verdict.value} {name}: {result.detail[:1000]}", flush=True)
    return is_sound and is_as_listed


def summarise(results: Sequence[Result]) -> None:
    for suite in SUITES:
        counts = Counter(result.verdict for result in results if result.case.suite == suite)
        if counts:
            parts = [f"{counts[verdict]} {verdict.value}" for verdict in Verdict]
            print(f"{suite}: of {counts.total()}, " + ", ".join(parts))


def update_record(results: Sequence[Result], listed: set[str]) -> None:
    """Cases that were not run keep their place."""
    cases = find_cases()
    passing = (listed & {case.name for case in cases}) - {result.case.name for result in results}
    passing |= {result.case.name for result in results if result.verdict == Verdict.PASSED}
    record.write_list(passing)
    record.PAGE.write_text(record.page(cases, passing))


def main() -> int:
    arguments = parse_arguments()
    cases, listed = find_cases(arguments.patterns), record.read_list()
    if not cases:
        sys.exit("no case matches")
    results, is_good = [], True
    with compiler.variables(emulator.environment() if arguments.cuda else {}):
        for result in results_of(cases, listed, arguments):
            is_good &= report(result, listed, arguments)
            results.append(result)
    summarise(results)
    if arguments.update:
        update_record(results, listed)
    return 0 if is_good else 1


if __name__ == "__main__":
    sys.exit(main())
