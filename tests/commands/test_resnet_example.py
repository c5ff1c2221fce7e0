"""The ResNet example at a tiny size, against NumPy, on the CPU and on the emulator."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file

from tests.harness.compiler import ROOT

RESNET = ROOT / "examples/resnet/resnet.snug"


def definitions(**constants):
    return [word for name, value in constants.items() for word in ("-D", f"{name}={value}")]


class Weights(dict):
    """Draws each weight when a reference model first asks for it."""

    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __call__(self, name, *shape, around=0.0, spread=0.3):
        drawn = self.generator.uniform(around - spread, around + spread, shape)
        return self.setdefault(name, drawn.astype(np.float32)).astype(np.float64)

    def options(self, snug):
        save_file(dict(self), snug.folder / "model.safetensors")
        return ["--weights", snug.folder]


def log_softmax(x):
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def resnet(weights, pictures):
    def windows(x, side, stride, fill=0.0):
        padded = np.pad(x, [(0, 0), (0, 0), *[(side // 2,) * 2] * 2], constant_values=fill)
        return sliding_window_view(padded, (side, side), (2, 3))[:, :, ::stride, ::stride]

    def conv_norm(x, conv, norm, width, side, stride):
        shape = width, x.shape[1], side, side
        filters = weights(f"{conv}.weight", *shape, spread=2 / np.sqrt(np.prod(shape[1:])))
        y = np.einsum("nchwij,ocij->nhwo", windows(x, side, stride), filters)
        y -= weights(f"{norm}.running_mean", width)
        y /= np.sqrt(weights(f"{norm}.running_var", width, around=0.7) + 1e-5)
        y = y * weights(f"{norm}.weight", width, around=1) + weights(f"{norm}.bias", width)
        return y.transpose(0, 3, 1, 2)

    x = ((pictures / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2)
    x = windows(conv_norm(x, "conv1", "bn1", 2, 7, 2).clip(0), 3, 2, -np.inf).max((-1, -2))
    for stage in range(4):
        name, width, stride = f"layer{stage + 1}.0.", 2 << stage, 2 if stage else 1
        y = conv_norm(x, name + "conv1", name + "bn1", width, 3, stride).clip(0)
        if stage:
            x = conv_norm(x, name + "downsample.0", name + "downsample.1", width, 1, 2)
        x = (conv_norm(y, name + "conv2", name + "bn2", width, 3, 1) + x).clip(0)
    logits = x.mean((2, 3)) @ weights("fc.weight", 10, 16, spread=0.1).T + weights("fc.bias", 10)
    return np.exp(log_softmax(logits))


def test_resnet_classifies(snug, cpu_or_cuda):
    weights = Weights()
    pictures = np.random.default_rng(1).integers(256, size=(3, 37, 37, 3), dtype=np.uint8)
    wanted = resnet(weights, pictures)
    tiny = definitions(CLASSES=10, SIZE=37, WIDTH=2, BLOCKS=[1, 1, 1, 1])
    executable = snug.compile(RESNET.read_text(), *tiny, *weights.options(snug), *cpu_or_cuda)
    found = snug.call(executable, pictures=pictures)
    np.testing.assert_array_equal(found["classes"], np.argsort(-wanted)[:, :5])
    np.testing.assert_allclose(found["probabilities"], -np.sort(-wanted)[:, :5], rtol=1e-4)
