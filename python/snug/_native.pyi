from collections.abc import Callable
from typing import Any, TypeAlias, TypedDict

import numpy as np

from snug._elements import Array, DlpackType, Shape

__version__: str

# A name, the element type, each axis's bound, and the declared type.
_Tensor: TypeAlias = tuple[str, np.dtype[Any], Shape, str]

class _Description(TypedDict):
    entries: list[tuple[str, list[_Tensor], list[_Tensor]]]  # With their inputs and outputs.
    states: list[tuple[_Tensor, bool]]  # And whether each is a weight.
    total_bytes: int
    is_for_device: bool
    offloads: bool

class Context:
    def __new__(
        cls, library: bytes, threads: int, seed: int, device: int, offload_folder: bytes, /
    ) -> Context: ...
    def describe(self) -> _Description: ...

    # Gives None, and calls nothing, if an input has to be converted.
    def call(self, entry: int, inputs: tuple[object, ...], /) -> tuple[Array, ...] | None: ...

    # Queues the call on the default stream, and gives the outputs' shapes. Inputs are addresses
    # and shapes. `allocate` turns each output's bytes into its address.
    def call_device(
        self, entry: int, inputs: tuple[tuple[int, Shape], ...], allocate: Callable[[int], int], /
    ) -> tuple[Shape, ...]: ...

    # Gives rows of f32 or verdicts, a row's width, how many texts were cut, and the context.
    def encode(
        self,
        texts: list[tuple[str, str | None]],
        classifies: bool,
        wants_rows: bool,
        prompt: str | None,
        prompt_name: str | None,
        /,
    ) -> tuple[Any, int, int, int]: ...

    # Reads a prompt: roles and contents. Gives the folder's settings that are not applied.
    def begin_speech(
        self,
        path: bytes | None,
        samples: object,
        rate: int,
        language: str | None,
        task: str | None,
        is_timed: bool,
        /,
    ) -> object:
        """Of a WAV file, or else of a buffer of f32. The rate 0 is the model's."""
    def next_speech(
        self, speech: object, /
    ) -> tuple[float, float, str, list[int]] | dict[str, Any]:
        """The next segment of what `begin_speech` gave, or at the end the transcript's facts."""
    def begin_text(
        self,
        transcript: list[tuple[int, str]],
        sampling: tuple[float, ...],
        seed: int,
        may_guess: bool,
        is_chat: bool,
        reuses_cache: bool,
        /,
    ) -> str | None: ...

    # The next piece, and after the last a summary. None if the state has been changed meanwhile.
    def next_text(self) -> str | dict[str, Any] | None: ...
    def read(self, state: int, data: Array, /) -> None: ...
    def write(self, state: int, data: Array, /) -> None: ...
    def save(self, path: bytes, inputs: bytes = b"", /) -> None: ...
    def load(self, path: bytes, /) -> None: ...
    def reset(self) -> None: ...

    # Or else why there are none.
    def tokenizer_tables(self) -> bytes | str: ...

    # Copies the counts of calls, and whether a failed one has spoilt the state.
    def take_history(self, other: Context, /) -> None: ...

    # Keeps the child of a fork from waiting for threads that only its parent has.
    def mark_inherited(self) -> None: ...

class Lock:
    """Re-entrant. Entries call `context` without asking their program, unless it is None."""

    context: Context | None
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

    # Frees it in the child of a fork, whichever thread held it.
    def reset(self) -> None: ...

class Caller:
    def __init__(
        self, lock: Lock, entry: int, input_names: tuple[str, ...], result_type: type, /
    ) -> None: ...
    def __call__(self, /, *inputs: object, **named: object) -> Any: ...

class Tokenizer:
    def __new__(cls, tables: bytes, /) -> Tokenizer: ...

    # Gives the ids, and the types if they are wanted. `ranges` holds SnugByteRanges.
    def encode(
        self,
        texts: tuple[str | bytes | tuple[str | bytes, str | bytes], ...],
        uses_template: bool,
        is_plain: bool,
        ranges: bytes,
        limit: int,
        wants_types: bool,
        /,
    ) -> tuple[list[list[int]], list[list[int]]]: ...
    def begin(self, skips_special: bool, is_continuation: bool, /) -> None: ...

    # The ids have 64 bits each.
    def decode(self, ids: bytes, is_end: bool, /) -> str: ...
    def find(self, spelling: str, /) -> int: ...
    def spelling(self, token_id: int, /) -> str | None: ...
    def size(self) -> int: ...

# The address, the element type, the shape and the strides.
def dlpack_read(capsule: object, /) -> tuple[int, DlpackType, Shape, Shape | None]: ...

# A capsule of a dense tensor, which keeps `owner` alive.
def dlpack_wrap(
    owner: object, address: int, device: tuple[int, int], element: DlpackType, shape: Shape, /
) -> Any: ...
