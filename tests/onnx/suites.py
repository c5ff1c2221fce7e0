"""Finds cases by name."""

from __future__ import annotations

import fnmatch
from collections.abc import Sequence

from tests.onnx.cases import Case, node_cases
from tests.onnx.older import older_cases

SUITES = ("node", "older")


def find_cases(patterns: Sequence[str] = ()) -> list[Case]:
    """Those whose name, with or without its suite, matches one of the shell patterns."""
    cases = node_cases()
    cases += older_cases(cases)
    return [
        case
        for case in cases
        if not patterns
        or any(
            fnmatch.fnmatchcase(name, pattern.removeprefix("test_"))
            for pattern in patterns
            for name in (case.name, case.name.partition("/")[2])
        )
    ]
