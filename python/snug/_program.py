"""The running program behind a model: its context, the lock around it, and its weights.

A weight that no entry assigns is folded and packed into the library, where it cannot be reached.
It is read from a second library that holds the weights as declared, and set by compiling again.
"""

import os
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from snug._arrays import as_array, bytes_of
from snug._compiler import Recipe, note
from snug._elements import Array, Tensor
from snug._errors import DataError, Error
from snug._native import Context, Lock
from snug._options import Options


class Store:
    """The states of a context, by the names that they have in files."""

    def __init__(self, context: Context) -> None:
        states = context.describe()["states"]
        self.context = context
        self.tensors = {tensor[0]: Tensor(*tensor) for tensor, _ in states}
        self.numbers = {name: number for number, name in enumerate(self.tensors)}
        self.weights = {tensor[0]: None for tensor, is_weight in states if is_weight}.keys()
        self.others = {tensor[0]: None for tensor, is_weight in states if not is_weight}.keys()

    def read(self, name: str) -> Array:
        array = np.empty(self.tensors[name].max_shape, self.tensors[name].dtype)
        self.context.read(self.numbers[name], bytes_of(array))
        return array

    def convert(self, name: str, value: object) -> Array:
        tensor = self.tensors[name]
        array = as_array(value, f"'{name}'", tensor.dtype)
        if array.shape != tensor.max_shape:
            raise DataError(f"'{name}' is {tensor.type}, but was given the shape {array.shape}")
        return array

    def write(self, name: str, array: Array) -> None:
        self.context.write(self.numbers[name], bytes_of(array))


class Program:
    """Whoever uses it holds its lock."""

    def __init__(self, recipe: Recipe, options: Options) -> None:
        self.lock = Lock()
        self.recipe = recipe
        self.device = options.get("device") or 0
        folder = options.get("offload_dir")
        self.settings = (
            options.get("threads") or 0,
            options.get("seed") or 0,
            self.device,
            os.fsencode(os.path.abspath(folder)) if folder else b"",
        )
        self.replaced: list[str] = []  # The compiler's words for the constants that were set.
        self.library = recipe.build("library", warns=True)
        context = Context(self.library, *self.settings)
        self.description = context.describe()
        is_for_device = self.description["is_for_device"]
        if options.get("device") is not None and not is_for_device:
            note('device has no effect without target="cuda"')
        if folder and (is_for_device or not self.description["offloads"]):
            note("offload_dir has no effect: the program keeps nothing in a file")
        self.lock.context = context  # None once closed, and just after a fork.
        self._store: Store | None = Store(context)
        self._declared: Store | None = None
        self.text_turn = object()  # Stands for the text that was begun last.
        PROGRAMS.add(self)

    @property
    def store(self) -> Store:
        """What the entries can change."""
        if self._store is None:
            raise Error("the model is closed")
        if self.lock.context is None:
            if self.description["is_for_device"] or self.description["offloads"]:
                raise Error("a model on a GPU or with offload does not survive a fork")
            self._move_to(self.library, self._store)
        return self._store

    def _move_to(self, library: bytes, old: Store) -> None:
        new = Store(Context(library, *self.settings))
        for name in old.tensors:
            new.write(name, old.read(name))
        new.context.take_history(old.context)
        self.library, self._store, self.lock.context = library, new, new.context

    @property
    def declared(self) -> Store:
        """Every weight as it was compiled."""
        if self._store is None:
            raise Error("the model is closed")
        if self._declared is None:
            self._check_files()
            library = self.recipe.build("weights", self.replaced)
            self._declared = Store(Context(library, 1, self.settings[1], 0, b""))
        return self._declared

    def _check_files(self) -> None:
        library = self.recipe.build("library", self.replaced)
        if os.path.basename(library) != os.path.basename(self.library):
            raise Error(
                "the model's constant weights cannot be reached, because its source, its weights "
                "or the compiler have changed since it was compiled; compile it again"
            )

    def holder(self, name: str) -> Store:
        return self.store if name in self.store.tensors else self.declared

    def assign(self, values: Mapping[str, Any]) -> None:
        """A value that does not suit changes nothing."""
        arrays = {name: self.holder(name).convert(name, value) for name, value in values.items()}
        constants = {name: arrays.pop(name) for name in values if name not in self.store.tensors}
        if constants:
            self._replace_constants(constants)
        for name, array in arrays.items():
            self.store.write(name, array)

    def _replace_constants(self, arrays: Mapping[str, Array]) -> None:
        declared = self.declared
        self._check_files()
        path = self.recipe.scratch.new_path("weights.safetensors")
        words, unused = ["--weights", str(path)], [str(path)]
        self._declared = None  # After a failure it would hold what the program does not.
        try:
            for name, array in arrays.items():
                declared.write(name, array)
            declared.context.save(os.fsencode(path))
            self._move_to(self.recipe.build("library", words), self.store)
            unused, self.replaced, self._declared = self.replaced[1:], words, declared
        finally:
            for file in unused:
                self.recipe.scratch.discard(Path(file))

    def close(self) -> None:
        self.lock.context = self._store = self._declared = None
        self.recipe.scratch.clear()

    def inherit(self) -> None:
        """In the child of a fork, whose first use then copies the state into a new context."""
        self.lock.reset()
        self.lock.context = None
        if self._store is not None:
            self._store.context.mark_inherited()


PROGRAMS: weakref.WeakSet[Program] = weakref.WeakSet()


def inherit_programs() -> None:
    for program in PROGRAMS:
        program.inherit()


os.register_at_fork(after_in_child=inherit_programs)
