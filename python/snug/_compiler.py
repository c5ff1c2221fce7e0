"""Runs the compiler that the package carries."""

import inspect
import os
import re
import subprocess
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from snug._errors import compiler_error
from snug._files import Scratch
from snug._options import AnyPath, Options, compiler_words

PACKAGE = Path(__file__).parent
COMPILER = PACKAGE / "bin" / "snug"


def frames_in_package() -> int:
    """How far up the stack a warning must go to point at the user's line."""
    frame, count = inspect.currentframe(), 0
    while frame is not None and Path(frame.f_code.co_filename).parent == PACKAGE:
        frame, count = frame.f_back, count + 1
    return count


def note(message: str) -> None:
    warnings.warn(message, stacklevel=frames_in_package())


def tokenizer_tables(path: str) -> bytes:
    command = [str(COMPILER), "dataset", "--tokenizer", path, "--tables"]
    outcome = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if outcome.returncode != 0:
        message = outcome.stderr.decode(errors="replace").rstrip()
        raise compiler_error(outcome.returncode, message, b"")
    return outcome.stdout


class Recipe:
    """A model and its options, which can be compiled again."""

    def __init__(self, model: AnyPath, options: Options, scratch: Scratch) -> None:
        self.scratch = scratch
        self.words = [os.path.abspath(model), *compiler_words(options, scratch)]
        self.inputs: set[bytes] = set()  # The files that its builds have read.

    def build(
        self, kind: Literal["library", "weights"], more: Sequence[str] = (), warns: bool = False
    ) -> bytes:
        """The path of a shared library in the compiler's cache."""
        command = [str(COMPILER), "compile", *self.words, *more, "--cached", kind, "--list-inputs"]
        variables = {"SNUG_PYTHON": sys.executable, **os.environ}  # For a chat template.
        outcome = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=variables
        )
        message = outcome.stderr.decode(errors="replace").rstrip()
        if self.scratch.folder is not None:
            message = re.sub(re.escape(str(self.scratch.folder)) + r"/\w+/", "", message)
        if outcome.returncode != 0:
            raise compiler_error(outcome.returncode, message, outcome.stdout)
        if message and warns:
            note(message)
        library, *inputs = outcome.stdout.split(b"\0")
        self.inputs.update(map(os.path.realpath, inputs))
        return library.removesuffix(b"\n")
