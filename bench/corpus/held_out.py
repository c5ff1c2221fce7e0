"""Files of the same kinds as the others, which show how Snug does on what it was not built for."""

from __future__ import annotations

from bench.corpus.files import File

FILES: list[File] = []
