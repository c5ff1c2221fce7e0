"""Text to token ids and back, with the tables and the code that executables use."""

import os
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import index
from typing import Self, SupportsIndex, TypeAlias

from snug import _native
from snug._compiler import tokenizer_tables
from snug._errors import DataError
from snug._options import AnyPath

Text: TypeAlias = str | bytes
Rows: TypeAlias = list[list[int]]

LONGEST_LIMIT = 2**31 - 1


def packed_ranges(text: Text, ranges: Iterable[tuple[int, int]]) -> bytes:
    """Ranges of a text's items, as ranges of its bytes."""
    offsets = array("Q")
    previous = offset = 0
    for place in (place for start, end in ranges for place in (start, end)):
        if not previous <= place <= len(text):
            raise DataError("the plain ranges must ascend, and lie in the text")
        part = text[previous:place]
        offset += len(part.encode(errors="replace") if isinstance(part, str) else part)
        previous = place
        offsets.append(offset)
    return offsets.tobytes()


class Tokenizer:
    """The tokenizer of a model's folder, a tokenizer.json or a GGUF file. Threads may share it."""

    def __init__(self, path: AnyPath) -> None:
        self._tables = tokenizer_tables(os.path.abspath(path))
        self._idle: list[_native.Tokenizer] = []

    @classmethod
    def _of_tables(cls, tables: bytes) -> Self:
        tokenizer = cls.__new__(cls)
        tokenizer._tables, tokenizer._idle = tables, []
        return tokenizer

    def __getstate__(self) -> dict[str, object]:
        return {"_tables": self._tables, "_idle": []}

    @contextmanager
    def _workspace(self) -> Iterator[_native.Tokenizer]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _native.Tokenizer(self._tables)
        try:
            yield workspace
        finally:
            self._idle.append(workspace)

    def _encode(
        self,
        texts: tuple[Text | tuple[Text, Text], ...],
        add_special_tokens: bool,
        plain: bool | bytes,
        max_length: int | None,
        wants_types: bool = False,
    ) -> tuple[Rows, Rows]:
        if max_length is not None and max_length < 0:
            raise DataError(f"max_length is {max_length}, and cannot be negative")
        limit = -1 if max_length is None or max_length > LONGEST_LIMIT else max_length
        ranges = plain if isinstance(plain, bytes) else b""
        try:
            with self._workspace() as workspace:
                return workspace.encode(
                    texts, add_special_tokens, plain is True, ranges, limit, wants_types
                )
        except UnicodeEncodeError as error:
            raise DataError(f"the text has a lone surrogate at index {error.start}") from None

    def encode(
        self,
        text: Text,
        pair: Text | None = None,
        *,
        add_special_tokens: bool = True,
        plain: bool | Sequence[tuple[int, int]] = False,
        max_length: int | None = None,
    ) -> list[int]:
        """With `plain`, nothing in the text, or in those ranges of it, becomes a special token."""
        guard = plain if isinstance(plain, bool) else packed_ranges(text, plain)
        item = text if pair is None else (text, pair)
        return self._encode((item,), add_special_tokens, guard, max_length)[0][0]

    def encode_batch(
        self,
        texts: Iterable[Text | tuple[Text, Text]],
        *,
        add_special_tokens: bool = True,
        plain: bool = False,
        max_length: int | None = None,
    ) -> Rows:
        """Each item is a text or a pair of them."""
        return self._encode(as_batch(texts), add_special_tokens, bool(plain), max_length)[0]

    def encode_with_types(
        self,
        texts: Iterable[Text | tuple[Text, Text]],
        *,
        add_special_tokens: bool = True,
        plain: bool = False,
        max_length: int | None = None,
    ) -> tuple[Rows, Rows]:
        """As `encode_batch`, and also the type ids."""
        return self._encode(as_batch(texts), add_special_tokens, bool(plain), max_length, True)

    def decode(self, ids: Iterable[SupportsIndex], *, skip_special_tokens: bool = True) -> str:
        with self._workspace() as workspace:
            workspace.begin(skip_special_tokens, False)
            return workspace.decode(array("q", map(index, ids)).tobytes(), True)

    def decode_batch(
        self, rows: Iterable[Iterable[SupportsIndex]], *, skip_special_tokens: bool = True
    ) -> list[str]:
        return [self.decode(ids, skip_special_tokens=skip_special_tokens) for ids in rows]

    def decode_stream(
        self,
        ids: Iterable[SupportsIndex],
        *,
        skip_special_tokens: bool = True,
        continues: bool = False,
    ) -> Iterator[str]:
        """Gives text as soon as it is certain. If it continues a text, a leading space stays."""
        with self._workspace() as workspace:
            workspace.begin(skip_special_tokens, continues)
            for token in ids:
                if piece := workspace.decode(array("q", [index(token)]).tobytes(), False):
                    yield piece
            if piece := workspace.decode(b"", True):
                yield piece

    def token_to_id(self, token: str) -> int | None:
        with self._workspace() as workspace:
            found = workspace.find(token)
        return found if found >= 0 else None

    def id_to_token(self, token_id: SupportsIndex) -> str | None:
        with self._workspace() as workspace:
            return workspace.spelling(index(token_id))

    def __len__(self) -> int:
        """One more than the greatest id."""
        with self._workspace() as workspace:
            return workspace.size()


def as_batch(texts: Iterable[Text | tuple[Text, Text]]) -> tuple[Text | tuple[Text, Text], ...]:
    if isinstance(texts, str | bytes):
        raise TypeError("a batch is a list of texts; for one text, call encode")
    return tuple(texts)
