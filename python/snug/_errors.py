"""The exceptions, and which of them each status of the compiler and of the runtime becomes."""

import difflib
from collections.abc import Iterable


class Error(Exception):
    """Any failure that Snug reports. Its text is the compiler's or the runtime's message."""


class CompileError(Error):
    """A mistake in the model, its weights or the options, or a missing tool."""


class DataError(Error, ValueError):
    """A shape, a value or a file that the compiled model cannot take."""


class DoesNotFitError(Error, MemoryError):
    """The model exceeds its memory budget, or the memory that there is."""

    # The smallest budget that the compiler can meet, if a budget is the cause.
    smallest_budget_bytes: int | None = None
    # The nearest to that under which a call is estimated to take at most twice the time.
    quick_budget_bytes: int | None = None


def compiler_error(status: int, message: str, output: bytes) -> Error:
    """If the compiler misses a budget, its output is the smallest one, and the quick one."""
    if status < 0:
        return CompileError(f"the compiler was ended by signal {-status}\n{message}".rstrip())
    if status != 3:
        return CompileError(message)
    error = DoesNotFitError(message)
    if output:
        error.smallest_budget_bytes, error.quick_budget_bytes = map(int, output.split())
    return error


def runtime_error(status: int, message: str) -> Error:
    """The status is a SnugStatus."""
    return {1: DataError, 2: DataError, 3: DoesNotFitError}.get(status, Error)(message)


def suggestion(word: object, names: Iterable[str]) -> str:
    """The end of a message about a name that was not found."""
    names = list(names)
    for nearest in difflib.get_close_matches(str(word), names, 1):
        return f"; did you mean '{nearest}'?"
    listed = ", ".join(f"'{name}'" for name in names[:8]) + (" and more" if names[8:] else "")
    return f"; there {'is' if len(names) == 1 else 'are'} {listed or 'none'}"
