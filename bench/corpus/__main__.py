"""Compares Snug with ONNX Runtime on a corpus of ONNX files, with bounds as the only options.

python3 -m bench.corpus [PATTERN ...] [--failed] [--until build|check|compare|time] [--held-out]

It needs the target `snug_python` and the packages in bench/corpus/requirements.txt. The files are
downloaded or exported once, into $SNUG_MODELS/corpus (by default, build/models/corpus). The last
results lie in corpus.json beside the compiler.
"""

from __future__ import annotations

import argparse
import collections
import dataclasses
import fnmatch
import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench import measure
from bench.corpus import held_out, optimum_files, published, pytorch, runtime_tools, scikit
from bench.corpus.files import File, build
from bench.corpus.trial import Result, command_of, judge
from bench.speed import report
from bench.speed.environment import QUIET
from tests.harness.compiler import compiler_path

GROUPS = {
    "published": published.FILES,
    "PyTorch": pytorch.FILES,
    "Optimum": optimum_files.FILES,
    "ONNX Runtime's tools": runtime_tools.FILES,
    "skl2onnx": scikit.FILES,
}
PASSES = "works", "checks"
FAILURES = "undecided", "refused", "wrong", "compiles and then fails"
MESSAGE_LINES = 6


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="only files with such names, as 'piper-*'")
    add("--failed", action="store_true", help="only files that have not passed yet")
    add("--held-out", action="store_true", help="the files that were added last, and no others")
    add("--until", choices=["build", "check", "compare", "time"], default="time")
    add("--report", action="store_true", help="run nothing, and show the last results")
    add("--threads", type=int, default=measure.CORES)
    add("--rounds", type=int, default=20)
    return parser.parse_args()


def load_results(path: Path) -> dict[str, Result]:
    records = json.loads(path.read_text()) if path.exists() else {}
    return {name: Result(**record) for name, record in records.items()}


def save_result(path: Path, name: str, result: Result) -> None:
    results = load_results(path) | {name: result}
    path.write_text(json.dumps({key: dataclasses.asdict(value) for key, value in results.items()}))


def speed_up(result: Result) -> report.Pair | None:
    return report.ratio(result.peer_times, result.times) if result.times else None


def show_files(files: Sequence[File], results: Mapping[str, Result]) -> None:
    rows = []
    for file in files:
        result = results[file.name]
        times = [report.milliseconds(t) if t else None for t in (result.times, result.peer_times)]
        figures = result.error, result.compile_seconds, *times, speed_up(result)
        rows.append([file.name, result.verdict, *figures])
        if result.verdict not in PASSES:
            lines = [command_of(file), *result.message.splitlines()[:MESSAGE_LINES]]
            print(f"\n{file.name}: {result.verdict}", *lines, sep="\n    ")
    header = ["file", "verdict", "error", "compiling, s", "Snug, ms", "ONNX Runtime", "speed-up"]
    report.show(header, rows)


def summary(results: Sequence[Result]) -> list[object]:
    counts = collections.Counter[str](result.verdict for result in results)
    failures = [counts[verdict] for verdict in FAILURES]
    ratios = [ratio for result in results if (ratio := speed_up(result))]
    speeds = [report.geometric_mean(ratios), report.least(ratios)] if ratios else []
    return [len(results), len(results) - sum(failures), *failures, *speeds]


def show_groups(groups: Mapping[str, Sequence[File]], results: Mapping[str, Result]) -> None:
    found = {name: [results[file.name] for file in files] for name, files in groups.items()}
    found["all"] = [result for group in found.values() for result in group]
    rows = [[name, *summary(group)] for name, group in found.items() if group]
    report.show(["group", "files", "pass", *FAILURES, "speed-up, geometric mean", "least"], rows)


def main() -> None:
    arguments = read_arguments()
    os.environ.update(QUIET)
    record = compiler_path().with_name("corpus.json")
    results = load_results(record)

    def is_chosen(name: str) -> bool:
        if arguments.report and name not in results:
            return False
        if arguments.failed and name in results and results[name].verdict in PASSES:
            return False
        return any(fnmatch.fnmatch(name, pattern) for pattern in arguments.patterns or ["*"])

    groups = {"held out": held_out.FILES} if arguments.held_out else GROUPS
    groups = {name: [file for file in all if is_chosen(file.name)] for name, all in groups.items()}
    files = [file for group in groups.values() for file in group]
    if not files:
        sys.exit("no file is chosen")
    for file in [] if arguments.report else files:
        build(file)
        if arguments.until != "build":
            result = judge(file, arguments.until, arguments.threads, arguments.rounds)
            save_result(record, file.name, result)
            print(f"{file.name}: {result.verdict}", report.spell(speed_up(result)), file=sys.stderr)
    if arguments.until != "build":
        results = load_results(record)
        show_files(files, results)
        show_groups(groups, results)


if __name__ == "__main__":
    main()
