"""`snug.compile`, and the model that it returns."""

import operator
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, Unpack

from snug._arrays import as_array
from snug._compiler import Recipe
from snug._device import DeviceArray, gpu_numbered, upload
from snug._elements import Array
from snug._embed import Texts, encode
from snug._entry import Entry
from snug._errors import Error, suggestion
from snug._files import Scratch, flatten
from snug._generate import GenerateOptions, Generation, Stream
from snug._hub import local_path
from snug._options import AnyPath, Options
from snug._program import Program
from snug._tokenizer import Tokenizer
from snug._transcribe import Sound, Transcript, transcribe


class Tensors(Mapping[str, Array]):
    """A model's weights, or its state. Reading gives a read-only copy, and assigning sets."""

    def __init__(self, program: Program, are_weights: bool) -> None:
        self._program = program
        self._are_weights = are_weights

    def _names(self) -> Collection[str]:
        with self._program.lock:
            program = self._program
            return program.declared.weights if self._are_weights else program.store.others

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __contains__(self, name: object) -> bool:
        with self._program.lock:
            is_assigned = self._are_weights and name in self._program.store.weights
        return is_assigned or name in self._names()

    def __repr__(self) -> str:
        return f"<{'weights' if self._are_weights else 'state'} {list(self)}>"

    def _check(self, name: str) -> None:
        if name not in self:
            lack = "there is no weight" if self._are_weights else "no entry assigns a state"
            raise KeyError(f"{lack} '{name}'{suggestion(name, self)}")

    def __getitem__(self, name: str) -> Array:
        self._check(name)
        with self._program.lock:
            array = self._program.holder(name).read(name)
        array.flags.writeable = False  # A change to it would not reach the model.
        return array

    def __setitem__(self, name: str, value: object) -> None:
        self.update({name: value})

    def update(self, values: Mapping[str, Any]) -> None:
        """Sets several at once. A name or a value that does not suit changes none."""
        leaves = dict(flatten(values))
        for name in leaves:
            self._check(name)
        with self._program.lock:
            self._program.assign(leaves)


def refusal(names: list[str]) -> Callable[..., Any]:
    def refuse(*inputs: object, **named: object) -> Any:
        raise TypeError(f"call one of the model's entries: {', '.join(names)}")

    return refuse


class Model:
    """A compiled model with its state. Each entry is a method, and `model["name"]` too."""

    def __init__(
        self, program: Program, make_entry: Callable[[Program, int], Entry] = Entry
    ) -> None:
        count = len(program.description["entries"])
        entries = (make_entry(program, number) for number in range(count))
        self.__program = program
        self.__tokenizer: Tokenizer | None = None
        self.__entries = {entry.name: entry for entry in entries}
        self.__only_entry = (
            next(iter(self.__entries.values())) if count == 1 else refusal(list(self.__entries))
        )
        # An entry hides a method of the same name, but no property.
        vars(self).update(self.__entries)

    def __getattr__(self, name: str) -> Entry:
        advice = suggestion(name, vars(self).get("_Model__entries", ()))
        raise AttributeError(f"the model has no entry '{name}'{advice}")

    def __getitem__(self, name: str) -> Entry:
        if name not in self.__entries:
            raise KeyError(f"the model has no entry '{name}'{suggestion(name, self.__entries)}")
        return self.__entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.__entries)

    if TYPE_CHECKING:

        def __call__(self, /, *inputs: object, **named: object) -> Any:
            """Calls the only entry."""

    else:  # A method would take longer than a small entry does.
        __call__ = property(operator.attrgetter("_Model__only_entry"))

    def __repr__(self) -> str:
        return "\n  ".join(["snug.Model", *map(repr, self.__entries.values())])

    def __reduce__(self) -> Any:
        raise TypeError("a model cannot be copied or pickled; compile it again, and load its state")

    @property
    def entries(self) -> Mapping[str, Entry]:
        return MappingProxyType(self.__entries)

    @property
    def weights(self) -> Tensors:
        """Every weight, by its name in a weights file."""
        return Tensors(self.__program, are_weights=True)

    @property
    def state(self) -> Tensors:
        """Every state that an entry assigns and that is not read like a weight."""
        return Tensors(self.__program, are_weights=False)

    @property
    def total_bytes(self) -> int:
        """All that the program holds at its bounds, by its plan."""
        return self.__program.description["total_bytes"]

    @property
    def tokenizer(self) -> Tokenizer:
        """The one that it was compiled with."""
        with self.__program.lock:
            if self.__tokenizer is None:
                tables = self.__program.store.context.tokenizer_tables()
                if isinstance(tables, str):
                    raise Error(tables)
                self.__tokenizer = Tokenizer._of_tables(tables)
            return self.__tokenizer

    def generate(self, text: str | None = None, **options: Unpack[GenerateOptions]) -> Generation:
        """Continues a text, or answers `messages`, as the command `generate` does."""
        return Stream(self.__program, text, options).finish()

    def stream(self, text: str | None = None, **options: Unpack[GenerateOptions]) -> Stream:
        """The same, piece by piece."""
        return Stream(self.__program, text, options)

    def transcribe(
        self,
        sound: Sound,
        rate: int | None = None,
        *,
        language: str | None = None,
        task: str | None = None,
        timestamps: bool = False,
    ) -> Transcript:
        """The text of a WAV file, or of samples at `rate` or else the model's own."""
        return transcribe(self.__program, sound, rate, language, task, timestamps)

    def embed(
        self, texts: Texts, *, prompt: str | None = None, prompt_name: str | None = None
    ) -> Any:
        """An array with a vector for each text, as the command `embed` saves."""
        return encode(self.__program, texts, prompt, prompt_name, classifies=False, wants_rows=True)

    def classify(
        self, texts: Texts, *, prompt: str | None = None, prompt_name: str | None = None
    ) -> Any:
        """The likeliest `label` of each text or pair, with its `score`."""
        return encode(self.__program, texts, prompt, prompt_name, classifies=True, wants_rows=False)

    def score(
        self, texts: Texts, *, prompt: str | None = None, prompt_name: str | None = None
    ) -> Any:
        """An array with the scores of all labels for each text or pair."""
        return encode(self.__program, texts, prompt, prompt_name, classifies=True, wants_rows=True)

    def save(self, path: AnyPath) -> None:
        """Writes the weights and state that entries assign, as an executable's --save does."""
        with self.__program.lock:
            inputs = b"".join(file + b"\0" for file in self.__program.recipe.inputs)
            self.__program.store.context.save(os.fsencode(path), inputs)

    def load(self, path: AnyPath) -> None:
        """Reads a file that `save` or an executable wrote, or a folder of checkpoints."""
        with self.__program.lock:
            self.__program.store.context.load(os.fsencode(path))

    def reset(self) -> None:
        """Gives all that entries assign its first value, and starts the random numbers again."""
        with self.__program.lock:
            self.__program.store.context.reset()

    def to_device(self, array: object) -> DeviceArray:
        """Copies an array to the model's GPU."""
        if not self.__program.description["is_for_device"]:
            raise Error('to_device needs a model compiled with target="cuda"')
        return upload(as_array(array, "to_device"), gpu_numbered(self.__program.device))

    def close(self) -> None:
        """Releases the memory and the threads now, and not when the last reference goes."""
        with self.__program.lock:
            self.__program.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        Model.close(self)


def compile(path: AnyPath, **options: Unpack[Options]) -> Model:
    """Compiles a model, or finds it in the cache, and starts it.

    The model is a .snug, .onnx or .gguf file, a downloaded folder, or a name on the Hub.
    """
    return Model(Program(Recipe(local_path(path), options, Scratch()), options))
