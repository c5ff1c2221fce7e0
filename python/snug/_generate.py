"""`Model.generate` and `Model.stream`, over the generator that executables have."""

import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, TypeAlias, TypedDict

from snug._compiler import note
from snug._errors import DataError, Error, suggestion
from snug._program import Program

Messages: TypeAlias = Sequence[Mapping[str, str]]

ROLES = ("system", "user", "assistant")
SAMPLING = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty", "max_tokens")


class GenerateOptions(TypedDict, total=False):
    """The options of the command `generate`. None leaves one as the model's folder says."""

    messages: Messages | None
    chat: bool
    system: str | None
    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    seed: int | None
    guess: bool


class Generation(str):
    """The generated text. Its attributes are the other members of the command's JSON."""

    prompt_tokens: list[int]
    tokens: list[int]
    prompt_ms: float
    generate_ms: float
    stop: Literal["end", "max_tokens", "context"]
    cached_tokens: int
    guessed_tokens: int
    seed: int

    @property
    def text(self) -> str:
        return str(self)


def role_and_content(message: object) -> tuple[int, str]:
    if not isinstance(message, Mapping) or not isinstance(message.get("content"), str):
        raise TypeError(
            f"a message is a dict with a 'role' and a str as 'content', not {message!r}"
        )
    role = message.get("role")
    if role not in ROLES:
        raise DataError(f"there is no role {role!r}{suggestion(role, ROLES)}")
    if message.get("tool_calls"):
        raise DataError("a message with 'tool_calls' is not supported")
    return ROLES.index(role), message["content"]


def transcript_of(text: str | None, options: GenerateOptions) -> list[tuple[int, str]]:
    messages, system = options.get("messages"), options.get("system")
    if (text is None) == (messages is None):
        raise TypeError("give either a text or messages=")
    if messages is None and not isinstance(text, str):
        raise TypeError(f"the text is a str, not {type(text).__name__}; a chat is messages=")
    first = [] if system is None else [{"role": "system", "content": system}]
    rest = [{"role": "user", "content": text}] if messages is None else messages
    return [role_and_content(message) for message in (*first, *rest)]


def sampling_of(options: Mapping[str, object]) -> tuple[float, ...]:
    for name, value in options.items():
        if name not in GenerateOptions.__annotations__:
            advice = suggestion(name, GenerateOptions.__annotations__)
            raise TypeError(f"there is no option '{name}'{advice}")
        if name in SAMPLING and (value != value or isinstance(value, str)):
            raise TypeError(f"{name} takes a number, not {value!r}")
    given = (options.get(name) for name in SAMPLING)
    return tuple(math.nan if value is None else float(value) for value in given)  # type: ignore[arg-type]


class Stream(Iterator[str]):
    """The pieces of a text as they are made. After the last, `result` is the whole."""

    def __init__(self, program: Program, text: str | None, options: GenerateOptions) -> None:
        sampling = sampling_of(options)
        transcript = transcript_of(text, options)
        is_chat = text is None or len(transcript) > 1 or bool(options.get("chat"))
        # A first turn is always read afresh, so that the same call gives the same bits.
        continues = any(ROLES[role] == "assistant" for role, _ in transcript)
        seed = options.get("seed")
        self.result: Generation | None = None
        self._seed = secrets.randbits(53) if seed is None else seed
        self._program = program
        self._pieces: list[str] = []
        with program.lock:
            self._turn = program.text_turn = object()
            ignored = program.store.context.begin_text(
                transcript, sampling, self._seed, options.get("guess", True), is_chat, continues
            )
        if ignored:
            note(f"of the model's settings, 'generate' does not apply {ignored}")

    def __next__(self) -> str:
        while self.result is None:
            with self._program.lock:
                is_current = self._program.text_turn is self._turn
                piece = self._program.store.context.next_text() if is_current else None
            if piece is None:
                raise Error("the text cannot go on: the model has been used for something else")
            if not isinstance(piece, str):
                self.result = Generation("".join(self._pieces))
                vars(self.result).update(piece, seed=self._seed)
                if self.result.stop == "context":
                    note(
                        "the text ends here, since the context is full; compile's context= sets it"
                    )
            elif piece:
                self._pieces.append(piece)
                return piece
        raise StopIteration

    def finish(self) -> Generation:
        """Makes the rest, and gives the whole."""
        while self.result is None:
            next(self, None)
        return self.result
