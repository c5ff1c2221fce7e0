"""An entry as a Python function: its arguments by position or name, and its results."""

import collections
import functools
import keyword
import re
from collections.abc import Iterator, Mapping
from typing import Any

from snug._arrays import as_array, gpu_of
from snug._device import call_on_device, gpu_numbered
from snug._elements import Tensor
from snug._errors import suggestion
from snug._files import flatten
from snug._native import Caller
from snug._program import Program


def python_name(name: str) -> str:
    word = re.sub(r"\W", "_", name).lstrip("_")
    return f"{word}_" if keyword.iskeyword(word) else word


def branch_at(path: str, leaves: Mapping[str, object]) -> Any:
    """What lies below a path, as dicts and lists."""
    if path in leaves:
        return leaves[path]
    below = (name.removeprefix(f"{path}.") for name in leaves if name.startswith(f"{path}."))
    keys = list(dict.fromkeys(name.partition(".")[0] for name in below))
    if not keys:
        raise AttributeError(f"there is no output '{path}'{suggestion(path, leaves)}")
    items = {key: branch_at(f"{path}.{key}", leaves) for key in keys}
    return list(items.values()) if keys == [str(i) for i in range(len(keys))] else items


@functools.cache
def result_type(names: tuple[str, ...]) -> Any:
    """A named tuple that can also be indexed by the outputs' exact names, and has their trees."""
    fields = [name if python_name(name) in names else python_name(name) for name in names]
    base: Any = collections.namedtuple("Outputs", fields, rename=True)  # type: ignore[misc]
    places = {name: place for place, name in enumerate(names)}

    class Outputs(base):
        __slots__ = ()

        def __getitem__(self, key: Any) -> Any:
            return tuple.__getitem__(self, places[key] if isinstance(key, str) else key)

        def __getattr__(self, name: str) -> Any:
            return branch_at(name, dict(zip(names, self, strict=True)))

        def __reduce__(self) -> tuple[Any, ...]:
            return make_result, (names, tuple(self))

    return Outputs


def make_result(names: tuple[str, ...], values: tuple[object, ...]) -> Any:
    return result_type(names)._make(values)


class Entry(Caller):
    """A function of a compiled model.

    A call gives one output alone, several as a named tuple, and for none, None.
    """

    def __init__(self, program: Program, number: int) -> None:
        name, inputs, outputs = program.description["entries"][number]
        self.name = name
        self.inputs = tuple(Tensor(*tensor) for tensor in inputs)
        self.outputs = tuple(Tensor(*tensor) for tensor in outputs)
        self._program = program
        self._number = number
        self._names = tuple(tensor.name for tensor in self.inputs)
        self._places = {python_name(name): place for place, name in enumerate(self._names)}
        self._places |= {name: place for place, name in enumerate(self._names)}
        outputs_type = result_type(tuple(tensor.name for tensor in self.outputs))
        super().__init__(program.lock, number, self._names, outputs_type)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{tensor.name}: {tensor.type}" for tensor in tensors)
            for tensors in (self.inputs, self.outputs)
        )
        return f"entry {self.name}({inputs}) -> ({outputs})"

    def _bind(self, inputs: tuple[object, ...], named: Mapping[str, object]) -> tuple[object, ...]:
        if named and tuple(named) == self._names[len(inputs) :]:
            return (*inputs, *named.values())
        if len(inputs) > len(self.inputs):
            raise TypeError(f"{len(inputs)} inputs are too many for {self}")
        given = dict(enumerate(inputs))
        for name, value in self._leaves(named):
            if name not in self._places:
                advice = suggestion(name, self._names)
                raise TypeError(f"entry '{self.name}' has no input '{name}'{advice}")
            if self._places[name] in given:
                raise TypeError(f"input '{name}' of entry '{self.name}' was given twice")
            given[self._places[name]] = value
        try:
            return tuple([given[place] for place in range(len(self.inputs))])
        except KeyError as missing:
            name = self._names[missing.args[0]]
            raise TypeError(f"input '{name}' is missing for {self}") from None

    def _leaves(self, named: Mapping[str, object]) -> Iterator[tuple[str, object]]:
        """An input that is a tree has a port for each leaf."""
        for name, value in named.items():
            yield from [(name, value)] if name in self._places else flatten({name: value})

    def _convert_and_call(self, inputs: tuple[object, ...]) -> tuple[object, ...] | None:
        """The lock is held."""
        program = self._program
        context = program.store.context
        pairs = list(zip(inputs, self.inputs, strict=True))
        if program.description["is_for_device"] and any(gpu_of(x) is not None for x in inputs):
            gpu = gpu_numbered(program.device)
            return call_on_device(context, self._number, pairs, self.outputs, gpu)
        arrays = (as_array(x, f"input '{tensor.name}'", tensor.dtype) for x, tensor in pairs)
        return context.call(self._number, tuple(arrays))
