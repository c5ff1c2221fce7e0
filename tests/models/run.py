"""Runs model tests: python3 -m tests.models.run FILE_OR_FOLDER ..."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from tests.models.check import Checker
from tests.models.configurations import CONFIGURATIONS, Device, configurations_of, is_usual
from tests.models.script import read_test


def passes(
    path: Path, only: list[str] | None, part: str | None, keep: Path | None, device: Device
) -> bool:
    test = read_test(path)
    configurations = configurations_of(test, device, only or ())
    if part:
        configurations = [c for c in configurations if is_usual(test, c) == (part == "usual")]
    with tempfile.TemporaryDirectory(prefix="snug-test-") as temporary:
        folder = keep / path.stem if keep else Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        complaints = list(Checker(test, folder, device).check(configurations))
    print(*complaints, f"{'FAILED' if complaints else 'ok'} {path}", sep="\n", flush=True)
    return not complaints


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    parser.add_argument(
        "--only",
        action="append",
        choices=[configuration.name for configuration in CONFIGURATIONS],
        help="leave out the other configurations (repeatable)",
    )
    parser.add_argument(
        "--part", choices=["usual", "rest"], help="what `make test` runs, or leaves"
    )
    parser.add_argument("--keep", type=Path, help="keep executables and inputs in this folder")
    Device.add_arguments(parser)
    arguments = parser.parse_args()
    device = Device.from_arguments(arguments)
    files = [
        file
        for path in arguments.paths
        for file in (sorted(path.rglob("[!_]*.snug")) if path.is_dir() else [path])
    ]
    if not files:
        parser.error("there are no tests in those folders")
    results = [
        passes(file, arguments.only, arguments.part, arguments.keep, device) for file in files
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
