"""examples/transformer's translation in NumPy, as an oracle that shares nothing with the library.

It takes one sentence at a time, without padding or a cache: a hypothesis is a list of tokens, and
each round runs the decoder over all of it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tests.harness.values import Array

Tokens = list[int]


def log_softmax(x: Array) -> Array:
    shifted = x - x.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def affine(x: Array, weight: Array, bias: Array) -> Array:
    rows = x.reshape(-1, x.shape[-1]) @ weight.T + bias
    return np.asarray(rows.reshape(*x.shape[:-1], -1))


@dataclass(frozen=True)
class Translator:
    """The defaults are the small configuration's."""

    weights: Mapping[str, Array]
    heads: int = 4
    begin: int = 0
    end: int = 0
    beam: int = 5
    length_penalty: float = 1
    longest: int = 100

    def weight(self, name: str) -> Array:
        return self.weights[f"model.{name}"]

    def linear(self, x: Array, name: str) -> Array:
        return affine(x, self.weight(f"{name}.weight"), self.weight(f"{name}.bias"))

    def norm(self, x: Array, name: str) -> Array:
        standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return np.asarray(standard * self.weight(f"{name}.weight") + self.weight(f"{name}.bias"))

    def attend(self, x: Array, memory: Array, name: str, is_causal: bool = False) -> Array:
        matrices = np.split(self.weight(f"{name}.in_proj_weight"), 3)
        biases = np.split(self.weight(f"{name}.in_proj_bias"), 3)
        q, k, v = (
            affine(given, matrix, bias).reshape(*given.shape[:2], self.heads, -1).swapaxes(1, 2)
            for given, matrix, bias in zip([x, memory, memory], matrices, biases, strict=True)
        )
        scores = q @ k.swapaxes(2, 3) / q.shape[-1] ** 0.5
        if is_causal:
            scores = np.where(np.tri(x.shape[1], dtype=bool), scores, -np.inf)
        mixed = np.exp(log_softmax(scores)) @ v
        return self.linear(mixed.swapaxes(1, 2).reshape(x.shape), f"{name}.out_proj")

    def embed(self, rows: list[Tokens], name: str) -> Array:
        table = self.weight(f"{name}.weight")
        width = table.shape[1]
        angles = np.outer(np.arange(len(rows[0])), 10000 ** (-np.arange(0, width, 2) / width))
        positions = np.hstack([np.sin(angles), np.cos(angles)]).astype(table.dtype)
        return np.asarray(table[np.array(rows)] * width**0.5 + positions)

    def stack(self, x: Array, name: str, memory: Array | None = None) -> Array:
        """The encoder, or with its output the decoder."""
        for layer in self.layers(name):
            y = self.norm(x, f"{layer}.norms.0")
            x = x + self.attend(y, y, f"{layer}.own", is_causal=memory is not None)
            if memory is not None:
                x = x + self.attend(self.norm(x, f"{layer}.norms.1"), memory, f"{layer}.cross")
            y = self.norm(x, f"{layer}.norms.{1 if memory is None else 2}")
            x = x + self.linear(self.linear(y, f"{layer}.widen").clip(0), f"{layer}.narrow")
        return self.norm(x, f"{name}.norm")

    def layers(self, stack: str) -> Iterator[str]:
        names = (f"{stack}.layers.{i}" for i in itertools.count())
        return itertools.takewhile(lambda name: f"model.{name}.widen.bias" in self.weights, names)

    def encode(self, source: Tokens) -> Array:
        table = "source_embed" if "model.source_embed.weight" in self.weights else "embed"
        return self.stack(self.embed([source], table), "encoder")

    def predict(self, memory: Array, prefixes: list[Tokens]) -> Array:
        """The log-probabilities of the token that follows each prefix."""
        x = self.embed([[self.begin, *prefix] for prefix in prefixes], "embed")
        return log_softmax(self.stack(x, "decoder", memory)[:, -1] @ self.weight("embed.weight").T)

    def score(self, total: float, length: int) -> float:
        return float(total / ((5 + length) / 6) ** self.length_penalty)

    def translate(self, source: Tokens) -> tuple[Tokens, float]:
        """The best hypothesis, without its end mark, and its score."""
        memory, limit = self.encode(source), min(2 * len(source) + 10, self.longest)
        live: list[tuple[float, Tokens]] = [(0, [])]
        best: tuple[Tokens, float] = [], -np.inf
        for length in range(1, limit + 1):
            rows = self.predict(memory, [prefix for _, prefix in live])
            longer = [
                (total + float(row[token]), [*prefix, int(token)])
                for (total, prefix), row in zip(live, rows, strict=True)
                for token in np.flatnonzero(row >= np.sort(row)[-self.beam - 1 :][0])
            ]
            longer.sort(key=lambda each: -each[0])
            for total, tokens in longer[: self.beam]:
                has_ended = tokens[-1] == self.end
                if (has_ended or length == limit) and self.score(total, length) > best[1]:
                    best = tokens[: length - has_ended], self.score(total, length)
            live = [each for each in longer if each[1][-1] != self.end][: self.beam]
            if self.score(live[0][0], limit) <= best[1]:
                break
        return best
