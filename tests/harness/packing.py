"""Checks an answer of pack-bench, with no code in common with the packer."""

from __future__ import annotations

import csv
import itertools
from pathlib import Path

from tests.harness.compiler import CheckError, compiler_path


def pack_bench_path() -> Path:
    return compiler_path().with_name("pack-bench")


def check_packing(problem: Path, capacity: int, answer: str) -> None:
    rows = list(csv.DictReader(problem.read_text(encoding="utf-8-sig").splitlines()))
    given = list(csv.DictReader(answer.splitlines()))
    if [row["id"] for row in given] != [row["id"] for row in rows]:
        raise CheckError("the answer does not have one row for each buffer")
    boxes = []
    for row, place in zip(rows, given, strict=True):
        bottom = int(place["offset"])
        top = bottom + int(row["size"])
        if bottom < 0 or top > capacity:
            raise CheckError(f"{row['id']} lies outside the capacity")
        boxes.append((row["id"], (int(row["lower"]), int(row["upper"])), (bottom, top)))
    for (one, life, bytes_), (other, other_life, other_bytes) in itertools.combinations(boxes, 2):
        if meet(life, other_life) and meet(bytes_, other_bytes):
            raise CheckError(f"{one} overlaps {other}")


def meet(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return max(one[0], other[0]) < min(one[1], other[1])
