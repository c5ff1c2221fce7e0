"""`Model.embed`, `Model.score` and `Model.classify`, over the encoder that executables have."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from snug._compiler import note
from snug._program import Program

Texts: TypeAlias = str | Iterable[str | Sequence[str]]


def parts_of(text: object) -> tuple[str, str | None]:
    if isinstance(text, str):
        return text, None
    parts = list(text) if isinstance(text, tuple | list | np.ndarray) else []
    if len(parts) != 2 or not all(isinstance(part, str) for part in parts):
        raise TypeError(f"a text is a str or a pair of them, not {text!r:.80}")
    return parts[0], parts[1]


def encode(
    program: Program,
    texts: Texts,
    prompt: str | None,
    prompt_name: str | None,
    *,
    classifies: bool,
    wants_rows: bool,
) -> Any:
    """An array with a row for each text, or a list of verdicts. One str gives one of them."""
    items = [parts_of(text) for text in ([texts] if isinstance(texts, str) else texts)]
    with program.lock:
        results, width, truncated, context = program.store.context.encode(
            items, classifies, wants_rows, prompt, prompt_name
        )
    if truncated:
        verb = "was" if truncated == 1 else "were"
        note(f"{truncated} of {len(items)} texts {verb} cut to the context of {context} tokens")
    if wants_rows:
        results = np.frombuffer(results, np.float32).reshape(len(items), width)
    return results[0] if isinstance(texts, str) else results
