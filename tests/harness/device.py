"""Calls a CUDA model in this process, since a real driver is slow to start."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tests.harness.aarch64 import CallError
from tests.harness.compiler import CheckError, Signature, Word, variables
from tests.harness.package import put_on_path
from tests.harness.values import DTYPES, Array, difference, typed

put_on_path()

import snug  # noqa: E402

# A sequence of launches is run the first time, captured the second, and replayed the third.
REPEATS = ("captured", "replayed", "on device pointers")


def elements_of(ports: Sequence[Any]) -> dict[str, str]:
    return {port.name: port.type.partition("[")[0] for port in ports}


class OnDevice:
    """One context, whose arena and outputs are filled with NaN before each call."""

    def __init__(self, model: Path, folder: Path, *options: Word) -> None:
        try:
            with variables({"SNUG_POISON": "1"}), warnings.catch_warnings(action="ignore"):
                self.model = snug.compile(model, flags=[str(option) for option in options])
        except snug.Error as error:
            raise CheckError(str(error)) from error
        self.state = folder / "state.safetensors"
        self.signatures = [
            Signature(entry.name, elements_of(entry.inputs), elements_of(entry.outputs))
            for entry in self.model.entries.values()
        ]

    def call_once(self, signature: Signature, inputs: Sequence[object]) -> dict[str, Array]:
        try:
            result = self.model[signature.name](*inputs)
        except snug.Error as error:
            snug.Model.load(self.model, self.state)
            raise CallError(str(error)) from error
        values = [result] if len(signature.outputs) == 1 else result or ()
        return {
            name: np.asarray(value).astype(DTYPES[element])
            for (name, element), value in zip(signature.outputs.items(), values, strict=True)
        }

    def call(self, signature: Signature, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """The call is repeated in each way from the same state, and must give the same bits."""
        arrays = [
            typed(inputs[port.name], signature.inputs[port.name]).astype(port.dtype)
            for port in self.model[signature.name].inputs
        ]
        # Entries hide the methods of their names.
        snug.Model.save(self.model, self.state)
        first = self.call_once(signature, arrays)
        for way in REPEATS:
            snug.Model.load(self.model, self.state)
            given: Sequence[object] = arrays
            if way == REPEATS[-1]:
                given = [snug.Model.to_device(self.model, array) for array in arrays]
            for name, again in self.call_once(signature, given).items():
                if fault := difference(again, first[name], signature.outputs[name], exactly=True):
                    raise CheckError(f"{signature.name}, {way}: {name} {fault}")
        return first

    def close(self) -> None:
        snug.Model.close(self.model)
