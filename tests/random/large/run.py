"""Tries random programs that have small inputs and outputs, and N x N values between them.

`growth` plans each at N and at 2N, and counts those whose smallest budget grows about as N does.
`verify` runs each at a small N, in tiles, and compares it with the interpreter.
`show` prints the programs.
"""

from __future__ import annotations

import argparse
import collections
import shlex
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.harness.compiler import CheckError, plan, save_arrays, snug
from tests.random.large.recipe import Recipe
from tests.random.large.writer import SMALL_N
from tests.random.run import LAST_LEVELS, seed_range

LARGE_N = 20_000  # One matrix takes 1.5 GiB, and all inputs a few MiB.
MOST_GROWTH = 2.5
DIALS = [f"--dial={name}={last}" for name, last in LAST_LEVELS.items() if name != "offload"]
FORCED = (["--tile", "4"], ["--tile", "7", *DIALS])


@dataclass(frozen=True)
class Checker:
    folder: Path
    options: Sequence[str]

    def model(self, recipe: Recipe, n: int) -> Path:
        path = self.folder / "large.snug"
        path.write_text(recipe.program().text(n))
        return path

    def smallest_budget(self, recipe: Recipe, n: int) -> int:
        return int(plan(self.model(recipe, n), "--sweep", *self.options)["smallest_budget_bytes"])

    def growth_complaint(self, recipe: Recipe) -> str | None:
        small, large = (self.smallest_budget(recipe, n) for n in (LARGE_N, 2 * LARGE_N))
        if large <= MOST_GROWTH * small:
            return None
        return f"{small / 2**20:,.1f} MiB, then {large / 2**20:,.1f} MiB"

    def result_complaint(self, recipe: Recipe) -> str | None:
        generator = np.random.default_rng(recipe.source.seed)
        arrays = {}
        for given in recipe.program().inputs:
            shape = [size.small for size in given.shape]
            arrays[given.name] = (
                generator.integers(given.extent.small, size=shape, dtype=np.int32)
                if given.extent
                else generator.standard_normal(shape, dtype=np.float32)
            )
        inputs = save_arrays(self.folder / "inputs.npz", arrays)
        n = SMALL_N + 11 * recipe.is_bounded
        budget = ["--memory-budget", str(self.smallest_budget(recipe, n))]
        for options in (*FORCED, budget):
            snug("verify", self.model(recipe, n), inputs, *options, *self.options)
        return None


Check = Callable[[Recipe], str | None]


def complaint_of(check: Check, recipe: Recipe) -> str | None:
    try:
        return check(recipe)
    except CheckError as error:
        return str(error)


def shrink(check: Check, recipe: Recipe) -> Recipe:
    while simpler := next((r for r in recipe.simpler() if complaint_of(check, r)), None):
        recipe = simpler
    return recipe


def share_that_passes(check: Check, seeds: range, shrinks: bool, keep: Path) -> float:
    """Prints the failures by cause: what is left of a program once all else has been taken out."""
    causes = collections.defaultdict(list)
    for seed in seeds:
        recipe = Recipe.of(seed)
        complaint = complaint_of(check, recipe)
        if complaint:
            recipe = shrink(check, recipe) if shrinks else recipe
            causes[str(recipe)].append(seed)
            keep.mkdir(parents=True, exist_ok=True)
            (keep / f"large_{seed}.snug").write_text(recipe.program().text(LARGE_N))
            print(f"FAILED {seed} ({recipe}): {complaint}", flush=True)
    for cause, failed in sorted(causes.items(), key=lambda item: (-len(item[1]), item[0])):
        print(f"{len(failed):4}  {cause}: {' '.join(map(str, failed))}")
    passed = len(seeds) - sum(map(len, causes.values()))
    print(f"{passed} of {len(seeds)} pass ({passed / len(seeds):.1%})")
    if causes:
        print(f"The others are in {keep}")
    return passed / len(seeds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["growth", "verify", "show"])
    parser.add_argument("seeds", type=seed_range, help="a seed, or a range such as 0-499")
    parser.add_argument("--options", default="", help="for the compiler, such as --target cuda")
    parser.add_argument("--share", type=float, default=1, help="of the seeds that must pass")
    parser.add_argument("--no-shrink", action="store_true", help="keep failing programs whole")
    failures = Path(tempfile.gettempdir()) / "snug-random-failures"
    parser.add_argument("--keep", type=Path, default=failures, help="where failing programs go")
    given = parser.parse_args()
    if given.command == "show":
        print(*(Recipe.of(seed).program().text(LARGE_N) for seed in given.seeds), sep="\n")
        return 0
    options = shlex.split(given.options)
    options = options if "cuda" in options else ["--max-threads=2", *options]
    with tempfile.TemporaryDirectory(prefix="snug-random-") as folder:
        checker = Checker(Path(folder), options)
        checks = {"growth": checker.growth_complaint, "verify": checker.result_complaint}
        share = share_that_passes(
            checks[given.command], given.seeds, not given.no_shrink, given.keep
        )
    return 0 if share >= given.share else 1


if __name__ == "__main__":
    sys.exit(main())
