"""Sources that add an entry to a downloaded model's architecture."""

from __future__ import annotations

import shutil
from pathlib import Path

from tests.harness.compiler import Word, snug


def with_architecture(source: Path, model: Path, folder: Path) -> tuple[Path, list[Word]]:
    """A copy of the source that finds its import, and the options that give it the weights."""
    snug("import", model, "-o", folder / "architecture.snug")
    return Path(shutil.copy(source, folder)), ["--weights", model]
