"""Trains the small attention bridge on Multi30k, and measures its memory, perplexities and BLEU.

SNUG_DATA=data python3 -m bench.multilingual FOLDER

`$SNUG_DATA/multi30k` holds the tokenised texts. Training resumes from FOLDER. BLEU needs sacrebleu.
"""

from __future__ import annotations

import argparse
import itertools
import os
import shutil
import sys
from pathlib import Path

from bench.measure import describe_machine
from tests.harness.compiler import CheckError, Word, run, snug
from tests.harness.machine import children_seconds, resident_memory
from tests.harness.multilingual import SOURCE, Recipe
from tests.harness.training import start

LANGUAGES = ["cs", "de", "en", "fr"]
PAIRS = [f"{a}_{b}" for a, b in itertools.permutations(LANGUAGES, 2) if {a, b} != {"cs", "en"}]
PARTS = {"train": "train", "valid": "val", "test": "test_2016_flickr"}
VOCABULARY = 5000
VALIDATIONS = 10
KIB = 1024


def prepare(recipe: Recipe, texts: Path) -> None:
    recipe.folder.mkdir(parents=True, exist_ok=True)
    for language in LANGUAGES:
        for part, name in PARTS.items():
            text = texts / f"{name}.lc.norm.tok.{language}"
            shutil.copyfile(text, recipe.folder / f"{part}.{language}")
        recipe.make_vocabulary(language, VOCABULARY)


def train(command: list[Word]) -> list[int]:
    """Gives the resident bytes after each validation."""
    resident = []
    began = children_seconds()
    with start(*command) as process:
        for line in process.stderr or ():
            print(line, end="", file=sys.stderr)
            if line.startswith("valid at step"):
                sample = resident_memory(process.pid)
                resident += [sample[0]] if sample else []
        summary = process.communicate()[0]
    if process.returncode != 0:
        raise CheckError(f"training ended with status {process.returncode}")
    print(f"{children_seconds() - began:.0f} s of CPU time: {summary}", end="")
    print("resident KiB after each validation:", *(size // KIB for size in resident))
    return resident


def uses_sources(recipe: Recipe, pair: str, *options: Word) -> bool:
    true, shuffled = (recipe.perplexity(pair, shuffles, *options) for shuffles in (False, True))
    print(f"{pair}: perplexity {true:.2f}, and {shuffled:.1f} with shuffled sources")
    return true < shuffled / 2


def report_bleu(recipe: Recipe, pair: str, *options: Word) -> None:
    output = recipe.folder / f"translation.{pair}"
    output.write_text(recipe.translate(pair, *options))
    reference = recipe.folder / f"test.{pair.split('_')[1]}"
    words: list[Word] = [reference, "-i", output, "--tokenize", "none", "--force", "-b"]
    print(f"{pair}: BLEU {run(sys.executable, '-m', 'sacrebleu', *words).strip()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=7000)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if "SNUG_DATA" not in os.environ:
        parser.error("SNUG_DATA is not set")
    print(describe_machine(options.threads))
    recipe = Recipe(options.folder.resolve(), PAIRS)
    prepare(recipe, Path(os.environ["SNUG_DATA"]) / "multi30k")
    snug("compile", SOURCE, "-DSMALL=true", f"-DSTEPS={options.steps}", "-o", recipe.program)
    threads = f"--threads={options.threads}"
    limits = [f"--steps={options.steps}", f"--valid-every={options.steps // VALIDATIONS}"]
    resident = train([*recipe.training_command(), *limits, threads, "--json"])
    failed = [pair for pair in PAIRS if not uses_sources(recipe, pair, threads)]
    for pair in ("de_cs", "en_cs", "cs_de", "cs_en", "de_en"):
        report_bleu(recipe, pair, threads)
    if failed:
        raise CheckError(f"shuffled sources do not double the perplexity of {', '.join(failed)}")
    if resident and max(resident) - resident[0] > KIB * KIB:
        raise CheckError("resident memory grew by more than 1 MiB")


if __name__ == "__main__":
    main()
