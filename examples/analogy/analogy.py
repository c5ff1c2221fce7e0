#!/usr/bin/env python3
"""Compiles analogy.snug with your own word vectors, and asks it questions. Needs only NumPy."""

from __future__ import annotations

import argparse
import gzip
import io
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).resolve().parent
BATCH = 1024  # The bound of B in analogy.snug.

Vectors = NDArray[np.float32]


def open_bytes(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def read_words(path: Path) -> list[str]:
    """One to a line. Unlike `splitlines`, this breaks no word at an unusual character."""
    return path.read_text("utf-8-sig").removesuffix("\n").split("\n")


def read_text(file: io.BufferedIOBase, limit: int | None) -> tuple[list[str], Vectors]:
    """GloVe's format, or word2vec's, which starts with the number of words and their width."""
    lines = (line.decode("utf-8-sig", "replace").rstrip() for line in file if line.strip())
    first = next(lines, "")
    fields = first.split(" ")
    has_header = len(fields) == 2 and all(field.isdigit() for field in fields)
    width = int(fields[1]) if has_header else len(fields) - 1
    words, rows = [], []
    for line in itertools.islice(lines if has_header else itertools.chain([first], lines), limit):
        word, *numbers = line.rsplit(" ", width)  # A word may hold spaces.
        if len(numbers) != width:
            raise ValueError(f"{word!r} has {len(numbers)} numbers, not {width}")
        words.append(word)
        rows.append(np.array(numbers, np.float32))
    return words, np.array(rows)


def read_binary(file: io.BufferedIOBase, limit: int | None) -> tuple[list[str], Vectors]:
    """word2vec's binary format: a line of sizes, then each word, a space and its f32 values."""
    count, width = map(int, file.readline().split())
    vectors = np.empty((min(count, limit or count), width), "<f4")
    words: list[str] = []
    for row in vectors:
        word = bytearray()
        while (letter := file.read(1)) not in (b" ", b""):
            word += letter
        if file.readinto(row.data) != row.nbytes:
            raise ValueError(f"the file ends after {len(words)} of {count} words")
        words.append(word.lstrip(b"\n").decode(errors="replace"))
    return words, vectors


def read_bfloat16(file: io.BufferedIOBase, count: int) -> Vectors:
    data = file.read()
    if len(data) % (2 * count):
        raise ValueError(f"{len(data)} bytes are not {count} rows of bfloat16")
    return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(count, -1)


def read_vectors(path: Path, names: Path | None, limit: int | None) -> tuple[list[str], Vectors]:
    kind = Path(path.name.removesuffix(".gz")).suffix
    with open_bytes(path) as file:
        if names is not None:
            words = read_words(names)
            vectors = np.load(file) if kind == ".npy" else read_bfloat16(file, len(words))
        elif kind == ".npy":
            raise ValueError("a .npy file needs --words")
        else:
            words, vectors = (read_binary if kind == ".bin" else read_text)(file, limit)
    if vectors.ndim != 2 or len(vectors) != len(words) or not vectors.size:
        raise ValueError(f"{path} has shape {vectors.shape} for {len(words)} words")
    return words[:limit], vectors[:limit].astype(np.float32)


def build(arguments: argparse.Namespace) -> None:
    words, vectors = read_vectors(arguments.vectors, arguments.words, arguments.limit)
    folder: Path = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "weights.npz", vectors=vectors)
    compiler = os.environ.get("SNUG", HERE.parents[1] / "build" / "snug")
    sizes = {"V": len(words), "D": vectors.shape[1], "K": arguments.answers}
    command = [compiler, "compile", HERE / "analogy.snug", "-o", folder / "analogy"]
    command += [word for name, size in sizes.items() for word in ("-D", f"{name}={size}")]
    subprocess.run([*command, "--weights", folder / "weights.npz"], check=True)
    (folder / "words.txt").write_text("\n".join(words) + "\n", "utf-8")
    print(f"{folder / 'analogy'}: {len(words)} words of width {vectors.shape[1]}")


class Model:
    """A folder that `build` made."""

    def __init__(self, folder: Path) -> None:
        self.executable = folder.resolve() / "analogy"
        self.words = read_words(folder / "words.txt")
        self.rows = {word: row for row, word in reversed(list(enumerate(self.words)))}

    def answer(self, questions: Sequence[Sequence[str]]) -> list[list[str]]:
        """The best words for each question a, b, c."""
        answers = []
        with tempfile.TemporaryDirectory() as folder:
            inputs, outputs = Path(folder, "in.npz"), Path(folder, "out.npz")
            for first in range(0, len(questions), BATCH):
                batch = questions[first : first + BATCH]
                a, b, c = np.array([[self.rows[word] for word in words] for words in batch]).T
                np.savez(inputs, a=a, b=b, c=c)
                subprocess.run([self.executable, "run", inputs, "-o", outputs], check=True)
                with np.load(outputs) as results:
                    answers += [[self.words[row] for row in rows] for rows in results["best"]]
        return answers


def ask(arguments: argparse.Namespace) -> None:
    model = Model(arguments.folder)
    for word in arguments.question:
        if word not in model.rows:
            raise ValueError(f"there is no vector for {word!r}")
    print(*model.answer([arguments.question])[0], sep="\n")


def score(arguments: argparse.Namespace) -> None:
    model = Model(arguments.folder)
    lines = read_words(arguments.questions)
    questions = [line.split() for line in lines if line.strip() and not line.startswith(":")]
    if arguments.lowercase:
        questions = [[word.lower() for word in question] for question in questions]
    for question in questions:
        if len(question) != 4:
            raise ValueError(f"{' '.join(question)!r} is not four words")
    covered = [words for words in questions if all(word in model.rows for word in words)]
    answers = model.answer([words[:3] for words in covered])
    right = sum(best[0] == words[3] for best, words in zip(answers, covered, strict=True))
    print(f"{right} of {len(covered)} right; {len(questions) - len(covered)} had an unknown word")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    building = commands.add_parser("build", help="turn a vectors file into weights, and compile")
    asking = commands.add_parser("ask", help="answer: a is to b as c is to what?")
    scoring = commands.add_parser("score", help="answer a file of lines 'a b c answer'")
    for command, action in (building, build), (asking, ask), (scoring, score):
        command.add_argument("folder", type=Path, help="holds the executable and its word list")
        command.set_defaults(action=action)
    building.add_argument("vectors", type=Path, help="text, .bin, .npy or raw bfloat16; or .gz")
    building.add_argument("--words", type=Path, help="names the rows of .npy or raw vectors")
    building.add_argument("--limit", type=int, help="keep only the first so many words")
    building.add_argument("--answers", type=int, default=1, help="answers for each question")
    asking.add_argument("question", nargs=3, metavar="word")
    scoring.add_argument("questions", type=Path)
    scoring.add_argument("--lowercase", action="store_true", help="for vectors without capitals")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    try:
        arguments.action(arguments)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    except (OSError, EOFError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
