"""Rows of different lengths as data files hold them: end to end in NAME, with NAME.offsets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tests.harness.values import Array


def join_rows(name: str, rows: Sequence[Sequence[int] | Array]) -> dict[str, Array]:
    values = np.array([value for row in rows for value in row], np.int32)
    return {name: values, f"{name}.offsets": np.cumsum([0, *map(len, rows)])}


def split_rows(arrays: Mapping[str, Array], name: str) -> list[list[Any]]:
    return [row.tolist() for row in np.split(arrays[name], arrays[f"{name}.offsets"][1:-1])]
