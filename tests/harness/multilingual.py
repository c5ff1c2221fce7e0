"""The commands of the multilingual example's page, for its test and its benchmark."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.harness.compiler import ROOT, Word, run, snug
from tests.harness.training import read_log

SOURCE = ROOT / "examples" / "multilingual" / "multilingual.snug"


@dataclass(frozen=True)
class Recipe:
    """Texts are `PART.LANGUAGE` in the folder, for the parts train, valid and test."""

    folder: Path
    pairs: Sequence[str]

    @property
    def program(self) -> Path:
        return self.folder / "multilingual"

    @property
    def weights(self) -> Path:
        return self.folder / "run" / "best.safetensors"

    def vocabulary(self, language: str) -> Path:
        return self.folder / f"{language}.vocabulary.json"

    def make_vocabulary(self, language: str, size: int) -> None:
        options: list[Word] = ["--by", "words", "--end", "</s>", "--max-vocabulary", size]
        output = self.folder / f"{language}.safetensors"
        snug("dataset", self.folder / f"train.{language}", *options, "-o", output)

    def make_data(self, pair: str, part: str, source_part: str | None = None) -> Path:
        source, target = pair.split("_")
        source_part = source_part or part
        output = self.folder / f"{source_part}.{pair}.safetensors"
        snug(
            "dataset",
            f"source={self.folder / f'{source_part}.{source}'}",
            f"target={self.folder / f'{part}.{target}'}",
            f"--vocabulary=source={self.vocabulary(source)}",
            f"--vocabulary=target={self.vocabulary(target)}",
            f"--output={output}",
        )
        return output

    def training_command(self) -> list[Word]:
        words: list[Word] = [self.program, "train", "--bucket", 1]
        for pair in self.pairs:
            words += ["--data", f"train_{pair}={self.make_data(pair, 'train')}"]
            words += ["--valid", f"valid_{pair}={self.make_data(pair, 'valid')}"]
        return [*words, "--checkpoint", self.folder / "run", "--log", self.folder / "run.jsonl"]

    def perplexity(self, pair: str, shuffles_sources: bool, *options: Word) -> float:
        """On the validation text: an epoch of an entry that assigns nothing."""
        source = pair.split("_")[0]
        if shuffles_sources:
            lines = (self.folder / f"valid.{source}").read_text().splitlines(keepends=True)
            random.Random(0).shuffle(lines)
            (self.folder / f"shuffled.{source}").write_text("".join(lines))
        data = self.make_data(pair, "valid", "shuffled" if shuffles_sources else None)
        log = self.folder / "score.jsonl"
        words: list[Word] = ["--data", f"valid_{pair}={data}", "--bucket", 1, "--log", log]
        run(self.program, "train", "--load", self.weights, *words, *options)
        return math.exp(read_log(log, "epoch_loss")[0]["epoch_loss"])

    def translate(self, pair: str, *options: Word) -> str:
        """The test text, a line for each sentence."""
        output = self.folder / f"translation.{pair}.safetensors"
        words: list[Word] = ["--data", self.make_data(pair, "test"), "--bucket", 1, "-o", output]
        words += ["--entry", f"translate_{pair}", "--load", self.weights]
        run(self.program, "run", *words, *options)
        vocabulary = self.vocabulary(pair.split("_")[1])
        return snug("dataset", output, "--name=translation", "--vocabulary", vocabulary, "--decode")
