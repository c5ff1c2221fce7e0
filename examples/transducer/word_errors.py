"""Scores transcripts, line by line: python3 word_errors.py REFERENCE FOUND"""

import argparse
from pathlib import Path


def distance(wanted: list[str], found: list[str]) -> int:
    """The fewest words to replace, insert or delete."""
    above = list(range(len(found) + 1))
    for row, word in enumerate(wanted, 1):
        current = [row]
        for column, other in enumerate(found):
            replaced = above[column] + (word != other)
            current.append(min(replaced, above[column + 1] + 1, current[column] + 1))
        above = current
    return above[-1]


def read_words(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8-sig") as lines:
        return [line.split() for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("found", type=Path)
    given = parser.parse_args()
    try:
        wanted, found = read_words(given.reference), read_words(given.found)
    except (OSError, UnicodeError) as error:
        parser.error(str(error))
    if len(wanted) != len(found):
        parser.error(f"the reference has {len(wanted)} lines, but '{given.found}' has {len(found)}")
    words = sum(map(len, wanted))
    if words == 0:
        parser.error("the reference has no words")
    errors = list(map(distance, wanted, found))
    print(
        f"{100 * sum(errors) / words:.2f}% word errors: {sum(errors)} in {words} words; "
        f"{errors.count(0)} of {len(errors)} lines are right"
    )


if __name__ == "__main__":
    main()
