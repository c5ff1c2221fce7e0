"""PyTorch's twins of the networks in learners.snug, and batches for them."""

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn

CLASSES = 11
IGNORED = -100


class Recurrent(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(CLASSES, width)
        self.lstm = nn.LSTM(width, width, 2, bidirectional=True)
        self.gru = nn.GRU(2 * width, width)
        self.out = nn.Linear(width, CLASSES)

    def forward(self, x: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        packed = rnn.pack_padded_sequence(self.embed(x), lengths, True, enforce_sorted=False)
        y = self.gru(self.lstm(packed)[0])[0]
        return self.out(rnn.pad_packed_sequence(y, True, total_length=x.shape[1])[0])


class Transformer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(CLASSES, width)
        self.block = nn.TransformerEncoderLayer(
            width, 2, 4 * width, 0, "gelu", batch_first=True, norm_first=True
        )
        self.norm = nn.RMSNorm(width, 1e-6)
        self.out = nn.Linear(width, CLASSES)

    def forward(self, x: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        places = torch.arange(x.shape[1])
        y = self.block(self.embed(x), places > places[:, None], places >= lengths[:, None])
        return self.out(self.norm(y))


class Convolutional(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, 2 * width, 3, stride=2, padding=1, groups=2)
        self.out = nn.Linear(2 * width, CLASSES)

    def forward(self, x: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        y = functional.max_pool2d(self.norm(self.conv1(x)).relu(), 2)
        return self.out(self.conv2(y).relu().mean((2, 3)))


NETWORKS = {"lstm": Recurrent, "transformer": Transformer, "convolution": Convolutional}


def batch(network: nn.Module, width: int, dtype: torch.dtype) -> dict[str, torch.Tensor]:
    """Of random sizes that grow with the width, and with targets that can be learnt."""
    size, steps = (int(torch.randint(most // 2, most + 1, ())) for most in (width // 2, width))
    lengths = torch.randint(1, steps + 1, (size,))
    if isinstance(network, Convolutional):
        labels = torch.randint(CLASSES, (size,))
        images = torch.randn(size, 3, width, width, dtype=dtype) + labels[:, None, None, None] / 4
        return {"x": images, "lengths": lengths, "targets": labels}
    x = torch.randint(CLASSES, (size, steps))
    targets = torch.where(torch.arange(steps) < lengths[:, None], (x + 1) % CLASSES, IGNORED)
    return {"x": x, "lengths": lengths, "targets": targets}


def loss_of(network: nn.Module, given: dict[str, torch.Tensor]) -> torch.Tensor:
    logits = network(given["x"], given["lengths"]).flatten(0, -2)
    return functional.cross_entropy(logits, given["targets"].flatten(), label_smoothing=0.1)
