"""The ResNet and GPT-2 examples at tiny sizes, against NumPy, on the CPU and on the emulator."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file

from tests.harness import machine
from tests.harness.compiler import ROOT

GPT2 = ROOT / "examples/gpt2/gpt2.snug"
RESNET = ROOT / "examples/resnet/resnet.snug"
MIB = 2**20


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


TINY_GPT2 = definitions(VOCABULARY=70, CONTEXT=12, WIDTH=16, HEADS=2, LAYERS=2, TOP_K=3)


def gpt2(weights, tokens):
    """The log-probabilities of the next token, without a cache."""

    def norm(x, name):
        unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return unit * weights(f"{name}.weight", 16, around=1) + weights(f"{name}.bias", 16)

    def linear(x, name, width):
        matrix = weights(f"{name}.weight", x.shape[-1], width, spread=0.6)
        return x @ matrix + weights(f"{name}.bias", width)

    table = weights("wte.weight", 70, 16)
    x = table[tokens] + weights("wpe.weight", 12, 16, spread=2)[: len(tokens)]
    for h in "h.0", "h.1":
        joined = linear(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn", 48)
        q, k, v = joined.reshape(-1, 3, 2, 8).transpose(1, 2, 0, 3)
        shares = np.tril(np.exp(q @ k.transpose(0, 2, 1) / np.sqrt(8)))
        mixed = np.hstack(shares / shares.sum(-1, keepdims=True) @ v)
        x = x + linear(mixed, f"{h}.attn.c_proj", 16)
        wide = linear(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc", 64)
        wide *= (1 + np.tanh(np.sqrt(2 / np.pi) * (wide + 0.044715 * wide**3))) / 2
        x = x + linear(wide, f"{h}.mlp.c_proj", 16)
    return log_softmax(norm(x[-1], "ln_f") @ table.T)


def test_gpt2_continues_from_its_cache(snug, cpu_or_cuda):
    weights, text = Weights(), [5, 69, 0, 17, 5]
    gpt2(weights, text)
    executable = snug.compile(GPT2.read_text(), *TINY_GPT2, *weights.options(snug), *cpu_or_cuda)
    options, inputs = ["--entry", "prompt"], {"tokens": text}
    for _ in range(4):
        found = snug.call(executable, *options, "--save", "state.npz", temperature=0.0, **inputs)
        wanted = gpt2(weights, text)
        assert found["next"] == wanted.argmax()
        np.testing.assert_allclose(found["log_probability"], wanted.max(), rtol=1e-5)
        text = [*text, found["next"]]
        options, inputs = ["--entry", "step", "--load", "state.npz"], {"token": found["next"]}


def test_the_c_program_prints_greedy_and_sampled_text(snug):
    weights, text = Weights(), [5, 69, 0]
    likeliest = set(gpt2(weights, text).argsort()[-3:])
    snug("compile", GPT2, *TINY_GPT2, *weights.options(snug), "--emit", "lib", "-o", "gpt2")
    linking = ["-I", "gpt2", "gpt2/libgpt2.a", "-lm", "-pthread", "-o", "generate"]
    warnings = ["-Wall", "-Wextra", "-Werror"]
    snug.execute(machine.C_COMPILER, *warnings, GPT2.with_name("generate.c"), *linking)
    snug.write(b"".join(b"\3%3d" % token for token in range(70)), "vocabulary")

    def generate(count, temperature, seed=0, status=0):
        words = ["./generate", "vocabulary", count, temperature, seed, *text[:3]]
        return [int(word) for word in snug.execute(*words, status=status).stdout.split()]

    assert {generate(1, 100, seed)[-1] for seed in range(20)} == likeliest
    while len(text) <= 12:
        text.append(gpt2(weights, text).argmax())
    assert generate(6, 0) == generate(6, 1e-6) == text[:9]
    assert generate(99, 0, status=1) == text


def test_gpt2_stores_its_table_once_and_updates_its_cache_in_place(snug):
    both, step = snug.plan(GPT2), snug.plan(GPT2, "--entry", "step")
    assert both["weight_bytes"] < 124_439_808 * 4 + MIB
    assert both["state_bytes"] < 73 * MIB
    assert step["arena_bytes"] < MIB  # One layer's keys take 3 MiB.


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
