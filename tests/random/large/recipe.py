"""What a seed decides: a list of steps, which still makes a program when some are left out."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from tests.random.large.matrices import CHANGES, SOURCES, Change, Source, product
from tests.random.large.readers import READERS, Reader, reduce_axis
from tests.random.large.writer import Input, N, Writer

Kind = TypeVar("Kind")

SHORTEST_AXIS = 9  # At the small N. A change that would leave less is skipped.
LONGEST_AXIS = 4 * N.small


@dataclass(frozen=True)
class Step(Generic[Kind]):
    write: Kind
    seed: int  # For the step's own choices.


def draw(generator: random.Random, kinds: Mapping[Kind, float]) -> Step[Kind]:
    return Step(generator.choices(list(kinds), list(kinds.values()))[0], generator.getrandbits(32))


@dataclass(frozen=True)
class Program:
    body: str
    inputs: list[Input]
    is_bounded: bool

    def text(self, n: int) -> str:
        size = f"dim N <= {n}" if self.is_bounded else f"const N = {n}"
        return f"import nn\n{size}\n{self.body}"


@dataclass(frozen=True)
class Recipe:
    source: Step[Source]
    changes: tuple[Step[Change], ...]
    readers: tuple[tuple[int, Step[Reader]], ...]  # Each comes so many changes before the end.
    has_gradient: bool
    is_bounded: bool

    @staticmethod
    def of(seed: int) -> Recipe:
        generator = random.Random(seed)
        source = draw(generator, SOURCES)
        changes = tuple(draw(generator, CHANGES) for _ in range(generator.randint(1, 4)))
        places = [0, *(generator.randrange(3) for _ in range(generator.choice([0, 0, 1, 1, 2])))]
        readers = tuple((place, draw(generator, READERS)) for place in places)
        return Recipe(source, changes, readers, generator.random() < 0.5, generator.random() < 0.3)

    def program(self) -> Program:
        w = Writer(random.Random(self.source.seed), has_gradient=self.has_gradient)
        chain = [self.source.write(w, N, N)]
        for change in self.changes:
            lines, inputs, matrices = list(w.lines), list(w.inputs), list(w.matrices)
            w.generator = random.Random(change.seed)
            changed = change.write(w, chain[-1])
            if all(SHORTEST_AXIS <= size.small <= LONGEST_AXIS for size in changed.shape):
                chain.append(changed)
            else:
                w.lines, w.inputs, w.matrices = lines, inputs, matrices
        for place, reader in self.readers:
            w.generator = random.Random(reader.seed)
            w.outputs.append(w.let(reader.write(w, chain[max(len(chain) - 1 - place, 0)]), "y"))
        if self.has_gradient:
            loss = w.let(" + ".join(f"mean(square({y}))" for y in w.outputs), "loss")
            leaves = [given.name for given in w.inputs if not given.extent]
            gradients = w.let(f"grad({loss}, [{', '.join(leaves)}])", "g")
            w.outputs = [loss, *(f"{gradients}[{at}]" for at in range(len(leaves)))]
        if not any(N in given.shape for given in w.inputs):
            w.floats(N)  # A call reads N off an input.
        w.line(f"return {', '.join(w.outputs)}")
        names = ", ".join(f"out{at}" for at in range(len(w.outputs)))
        head = f"entry f({', '.join(map(str, w.inputs))}) -> ({names}) {{"
        return Program("\n".join([head, *w.lines, "}\n"]), w.inputs, self.is_bounded)

    def simpler(self) -> Iterator[Recipe]:
        """The recipes that lack one thing of this one, or have a plainer step in its place."""
        for at in range(len(self.readers)) if len(self.readers) > 1 else ():
            yield replace(self, readers=self.readers[:at] + self.readers[at + 1 :])
        for at in range(len(self.changes)):
            yield replace(self, changes=self.changes[:at] + self.changes[at + 1 :])
        if self.has_gradient:
            yield replace(self, has_gradient=False)
        if self.is_bounded:
            yield replace(self, is_bounded=False)
        if self.source != PLAIN_SOURCE:
            yield replace(self, source=PLAIN_SOURCE)
        for at, (place, reader) in enumerate(self.readers):
            if reader.write is not reduce_axis:
                plain = ((place, Step[Reader](reduce_axis, reader.seed)),)
                yield replace(self, readers=self.readers[:at] + plain + self.readers[at + 1 :])

    def __str__(self) -> str:
        """What is not plain about it."""
        steps = [self.source.write, *(change.write for change in self.changes)]
        steps += [reader.write for _, reader in self.readers]
        words = [step.__name__ for step in steps if step not in (product, reduce_axis)]
        words += ["several readers"] * (len(self.readers) > 1)
        words += ["gradient"] * self.has_gradient + ["bounded"] * self.is_bounded
        return ", ".join(words) or "plain"


PLAIN_SOURCE = Step[Source](product, 0)
