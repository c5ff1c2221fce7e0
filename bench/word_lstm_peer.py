"""The training step of examples/word_lstm/word_lstm.snug in PyTorch.

As a program it takes a few steps, so that its memory can be measured in a process of its own:
python3 -m bench.word_lstm_peer eager|compiled fused|foreach WORDS WIDTH THREADS BATCH.npz
"""

from __future__ import annotations

import sys
from pathlib import Path

from tests.harness.compiler import load_arrays
from tests.harness.values import Array

try:
    import torch
    from torch import nn
except ImportError:
    sys.exit("This benchmark needs its peer: pip install torch")

VERSION: str = torch.__version__
MODES = ("eager", "compiled")
OPTIMISERS = ("fused", "foreach")


class Network(nn.Module):
    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, width)
        self.lstm = nn.LSTM(width, width, 2)
        self.out = nn.Linear(width, words)
        nn.init.normal_(self.embed.weight, std=0.06)

    def forward(self, text: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        tokens = text.T.long()
        logits = self.out(self.lstm(self.embed(tokens[:-1]))[0]).flatten(0, 1)
        is_word = torch.arange(1, len(tokens))[:, None] < lengths
        targets = torch.where(is_word, tokens[1:], -100).flatten()
        return nn.functional.cross_entropy(logits, targets, reduction="sum")


class Trainer:
    """Every trainer of one size starts from the same weights."""

    def __init__(self, mode: str, optimiser: str, words: int, width: int, threads: int) -> None:
        torch.set_flush_denormal(True)  # As Snug does. Threads that start later inherit it.
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        self.network = Network(words, width)
        self.total_loss = torch.compile(self.network) if mode == "compiled" else self.network
        self.adam = torch.optim.Adam(
            self.network.parameters(),
            lr=0.01,
            weight_decay=1e-5,
            fused=optimiser == "fused",
            foreach=optimiser == "foreach",
        )

    def weights(self) -> dict[str, Array]:
        return {f"model.{key}": value.numpy() for key, value in self.network.state_dict().items()}

    def step(self, text: Array, lengths: Array) -> float:
        self.adam.zero_grad()
        total = self.total_loss(torch.from_numpy(text), torch.from_numpy(lengths))
        (total / len(text)).backward()
        self.adam.step()
        return float(total.item() / (lengths - 1).sum())


def main(mode: str, optimiser: str, words: str, width: str, threads: str, path: str) -> None:
    trainer = Trainer(mode, optimiser, int(words), int(width), int(threads))
    batch = load_arrays(Path(path))
    for _ in range(3):
        trainer.step(batch["text"], batch["text_len"])


if __name__ == "__main__":
    main(*sys.argv[1:])
