"""Checks one model test: the compiler's results once, and the calls in each configuration."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tests.harness import ranks
from tests.harness.aarch64 import CallError, Emulated
from tests.harness.compiler import (
    CheckError,
    Executable,
    Signature,
    Word,
    attempt,
    choose,
    compiler_path,
    plan,
    require,
    save_arrays,
    snug,
    variables,
)
from tests.harness.values import Array, difference
from tests.models.configurations import EMULATOR, Configuration, Device, is_only_for_cuda
from tests.models.script import CompileError, Dump, ModelTest

if TYPE_CHECKING:
    from tests.harness.device import OnDevice

# Plans and dumps are made for this machine, which need not be the one at hand.
REFERENCE_MACHINE = {"--cpu": "x86-64-v3", "--max-threads": "2"}


@dataclass
class Checker:
    """Each check yields a complaint for every expectation that is not met."""

    test: ModelTest
    folder: Path
    device: Device = EMULATOR
    options: list[Word] = field(init=False)
    first_results: dict[tuple[int, str], Array] = field(default_factory=dict)
    first_bits: dict[tuple[Path, int], dict[str, Array]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.options = list(self.test.options)
        if self.test.weights:
            weights = save_arrays(self.folder / "weights.npz", self.test.weights)
            self.options += ["--weights", weights]

    def check(self, configurations: Sequence[Configuration]) -> Iterator[str]:
        test = self.test
        if not (test.calls or test.error or test.limits or test.dumps or test.kernels is not None):
            yield f"{test.path}: the file expects nothing"
        try:
            if test.error:
                self.check_error(test.error)
            yield from self.check_plan()
            yield from self.check_dumps()
        except CheckError as error:
            yield f"{test.path}: {error}"
        for configuration in configurations if test.calls else ():
            try:
                yield from self.check_configuration(configuration)
            except CheckError as error:
                yield f"{test.path}: {configuration.name}: {error}"

    def reference_options(self) -> list[Word]:
        if is_only_for_cuda(self.test):
            return self.options
        defaults = (pair for pair in REFERENCE_MACHINE.items() if pair[0] not in self.options)
        return [*(word for pair in defaults for word in pair), *self.options]

    def check_error(self, error: CompileError) -> None:
        output = self.folder / "refused"
        command = ["compile", self.test.path, "-o", output, *self.reference_options()]
        outcome = attempt(compiler_path(), *command)
        # A message quotes the source line, and with it the comment that holds the wanted texts.
        outcome.stderr = "\n".join(line.split("#:")[0] for line in outcome.stderr.split("\n"))
        place = [f"{self.test.path.name}:{error.line}:"] if error.line else []
        require(outcome, error.status, [*error.texts, *place])
        if output.exists():
            raise CheckError("a failed compilation left its output behind")

    def check_plan(self) -> Iterator[str]:
        test = self.test
        if test.kernels is None and not test.limits:
            return
        found = plan(test.path, *self.reference_options())
        if test.kernels not in (None, found["kernels"]):
            yield f"{test.path}: the plan has {found['kernels']} kernels, not {test.kernels}"
        for name, limit in test.limits.items():
            if found[name] > limit:
                yield f"{test.path}: {name} is {found[name]}, more than {limit}"

    def text_of(self, dump: Dump) -> str:
        options = self.options if "cuda" in dump.options else self.reference_options()
        if dump.is_source:
            folder = self.folder / "source"
            snug("compile", self.test.path, "--emit", "source", "-o", folder, *options)
            return "".join(path.read_text() for path in sorted(folder.glob("*_kernels_*.c")))
        after = ["--after", dump.after] if dump.after else []
        return snug("ir", self.test.path, *after, *options, *dump.options)

    def check_dumps(self) -> Iterator[str]:
        for dump in self.test.dumps:
            text = rest = self.text_of(dump)
            faults = [f"lacks {part!r}" for part in dump.present if part not in text]
            faults += [f"has {part!r}" for part in dump.absent if part in text]
            for part in dump.sequence:
                _, found, rest = rest.partition(part)
                if not found:
                    faults.append(f"lacks {part!r} after the texts before it")
                    break
            if faults:
                what = "source" if dump.is_source else "IR"
                yield f"{self.test.path}: the {what} {' and '.join(faults)}:\n{text[:4000]}"

    def loader_for(self, configuration: Configuration) -> type[Emulated | OnDevice] | None:
        """What makes all the calls in one process, where starting one is slow."""
        if configuration.is_cuda and not self.device.is_emulated:
            from tests.harness.device import OnDevice  # Only a GPU needs the Python package.

            return OnDevice
        return Emulated if configuration.is_aarch64 else None

    def check_configuration(self, configuration: Configuration) -> Iterator[str]:
        options = [*configuration.options, *self.options]
        environments: dict[str, dict[str, str]] = {"": {}}
        if configuration.is_cuda:
            options += self.device.options()
            environments = self.device.environments(configuration.orders)
        # Named after the model, it shares its compiled kernels with `snug verify`.
        path = self.folder / configuration.name / self.test.path.stem
        path.parent.mkdir(exist_ok=True)
        if loader := self.loader_for(configuration):
            with closing(loader(self.test.path, path.parent, *options)) as model:
                yield from list(self.check_loaded_calls(configuration.name, model))
            return
        with variables(next(iter(environments.values()))):
            executable = Executable.compile(self.test.path, path, *options)
        if configuration.ranks:
            devices = f"SNUG_EMULATOR_DEVICES={configuration.ranks}"
            executable.launcher = ("env", devices, *ranks.launcher(configuration.ranks))
        verifies = configuration.verifies and not self.test.is_large
        for number, (name, environment) in enumerate(environments.items()):
            label = f"{configuration.name} {name}".strip()
            with variables(environment):
                verified = options if verifies and number == 0 else None
                yield from list(self.check_calls(label, executable, verified))

    def check_calls(
        self, label: str, executable: Executable, verified: list[Word] | None
    ) -> Iterator[str]:
        """`snug verify` makes each call too, with the options in `verified`, unless it is None."""
        load: list[Word] = []
        for number, call in enumerate(self.test.calls):
            place = f"{self.test.path}:{call.line}: {label}"
            state = executable.path.with_suffix(f".{number}.safetensors")
            try:
                words = [*executable.arguments(call.entry, call.inputs), *load]
                outcome = executable.attempt(*words, "--save", state)
                if call.failure is not None:
                    require(outcome, 1, call.failure)
                    continue
                require(outcome)
                load = ["--load", state]
                # With --load, `snug verify` takes the whole program, which is compiled already.
                if "--load" not in words and not executable.info["states"]:
                    words += load
                outputs = executable.outputs()
                # The order of a GPU's threads must not change a bit.
                earlier = self.first_bits.setdefault((executable.path, number), outputs)
                faults = self.faults(number, executable.signature(call.entry), outputs, earlier)
                yield from (f"{place}: {fault}" for fault in faults)
                if verified is not None:
                    snug("verify", self.test.path, *verified, *words)
            except CheckError as error:
                yield f"{place}: {error}"

    def check_loaded_calls(self, label: str, model: Emulated | OnDevice) -> Iterator[str]:
        for number, call in enumerate(self.test.calls):
            place = f"{self.test.path}:{call.line}: {label}"
            signature = choose(model.signatures, call.entry)
            try:
                outputs = model.call(signature, call.inputs)
            except CallError as error:
                if call.failure is None or any(text not in str(error) for text in call.failure):
                    yield f"{place}: the call fails with {str(error)!r}"
                continue
            if call.failure is not None:
                yield f"{place}: the call does not fail"
            faults = self.faults(number, signature, outputs, outputs)
            yield from (f"{place}: {fault}" for fault in faults)

    def faults(
        self,
        number: int,
        signature: Signature,
        outputs: dict[str, Array],
        earlier: dict[str, Array],
    ) -> Iterator[str]:
        """What is wrong with the outputs of a call, which must have the bits of `earlier`."""
        call = self.test.calls[number]
        unknown = {*call.close, *call.exact, *call.agreeing} - outputs.keys()
        if unknown:
            raise CheckError(f"{signature.name} has no output {min(unknown)}")
        wanted = [(name, value, False) for name, value in call.close.items()]
        wanted += [(name, value, True) for name, value in call.exact.items()]
        for name in call.agreeing:
            first = self.first_results.setdefault((number, name), outputs[name])
            wanted.append((name, first, False))
        if earlier is not outputs:
            wanted += [(name, value, True) for name, value in earlier.items()]
        for name, value, exactly in wanted:
            fault = difference(outputs[name], value, signature.outputs[name], exactly)
            if fault:
                yield f"{signature.name}: {name} {fault}"
        for condition in call.conditions:
            named = {name: outputs[name] for name in inspect.signature(condition).parameters}
            if not np.all(np.asarray(condition(**named))):
                yield f"{signature.name}: a condition does not hold for {named}"
