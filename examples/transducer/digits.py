"""Joins spoken digits into strings: python3 digits.py RECORDINGS OUT

RECORDINGS is the Free Spoken Digit Dataset's folder of DIGIT_SPEAKER_INDEX.wav. For each of train,
valid and test, OUT gets a list of recordings, PART.list, and their transcripts, PART.txt.
"""

import argparse
import os
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
LONGEST = 7
USES = {"train": 10, "valid": 2, "test": 10}  # Each recording is in so many strings.


def part_of(index: int) -> str:
    """The data set names the first five recordings of each digit and speaker as its test set."""
    return "test" if index < 5 else "valid" if index < 8 else "train"


def find_recordings(folder: Path) -> dict[str, dict[str, list[Path]]]:
    """By part, and then by speaker."""
    found: dict[str, dict[str, list[Path]]] = {part: defaultdict(list) for part in USES}
    for path in sorted(folder.glob("*.wav")):
        if match := re.fullmatch(r"\d_(.+)_(\d+)", path.stem):
            found[part_of(int(match[2]))][match[1]].append(path)
    return found


def strings(recordings: list[Path], generator: random.Random) -> Iterator[list[Path]]:
    """Uses each recording once."""
    left = generator.sample(recordings, len(recordings))
    while left:
        count = generator.randint(1, LONGEST)
        yield left[:count]
        left = left[count:]


def write_part(folder: Path, part: str, speakers: dict[str, list[Path]]) -> None:
    generator = random.Random(part)
    rows = [
        row
        for _ in range(USES[part])
        for own in speakers.values()
        for row in strings(own, generator)
    ]
    names = ("\t".join(os.path.relpath(path, folder) for path in row) for row in rows)
    texts = (" ".join(WORDS[int(path.name[0])] for path in row) for row in rows)
    (folder / f"{part}.list").write_text("".join(f"{line}\n" for line in names), "utf-8")
    (folder / f"{part}.txt").write_text("".join(f"{line}\n" for line in texts), "utf-8")
    print(f"{part}: {len(rows)} strings of {sum(map(len, speakers.values()))} recordings")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    found = find_recordings(given.recordings.resolve())
    if missing := [part for part, speakers in found.items() if not speakers]:
        parser.error(f"'{given.recordings}' has no DIGIT_SPEAKER_INDEX.wav for {missing[0]}")
    given.out.mkdir(parents=True, exist_ok=True)
    for part, speakers in found.items():
        write_part(given.out.resolve(), part, speakers)


if __name__ == "__main__":
    main()
