"""`--quantize int8`, `--precision bf16` and `--no-winograd`: what they store, give and report."""

import re

import numpy as np
import pytest

from tests.harness import emulator
from tests.harness.values import round_to_bf16

MODEL = """\
import nn
dim T <= 9
weight table: f32[80, 64]
weight up: f32[64, 130]
weight down: f32[64, 130]
entry predict(ids: i64[T]) -> (hidden: f32[T, 64], logits: f32[T, 80]) {
  let hidden = (down @ relu(table[ids] @ up).T).T
  return hidden, hidden @ table.T
}
entry one(x: f32[64]) -> (y: f32[130]) { return x @ up }
"""
CONVOLUTION = """\
import nn
weight w: f32[64, 64, 3, 3]
entry e(x: f32[1, 64, 24, 24]) -> (y: f32[1, 64, 24, 24]) { return nn.conv2d(x, w, padding = 1) }
"""
TARGETS = ["", "--cpu x86-64-v3", "--cpu generic", "--tile 3", "--target cuda"]


def in_bf16(x):
    return round_to_bf16(x).astype(np.float64)


def in_int8(w, depth_axis):
    unit = np.abs(w).max(depth_axis, keepdims=True) / np.float32(127)
    return np.round(w / np.where(unit > 0, unit, 1)) * unit.astype(np.float64)


@pytest.fixture
def weights(snug):
    generator = np.random.default_rng(0)
    shapes = {"table": (80, 64), "up": (64, 130), "down": (64, 130)}
    made = {name: generator.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    made["up"] *= np.logspace(-2, 2, 130, dtype=np.float32)  # One scale would not do for all.
    made["up"][:, 7] = 0
    np.savez(snug.folder / "weights.npz", **made)
    return made


def build(snug, target, *options):
    if "cuda" in target:
        snug.environment |= emulator.environment()
    return snug.compile(MODEL, "--weights", "weights.npz", *target.split(), *options)


def assert_close(found, wanted, tolerance=1e-5):
    assert np.abs(found - wanted).max() <= tolerance * np.abs(wanted).max()


def weight_bytes(snug, source, *options):
    return snug.plan(snug.write(source), *options)["weight_bytes"]


@pytest.mark.parametrize("target", TARGETS)
def test_int8_has_a_scale_for_each_channel(snug, weights, target):
    executable = build(snug, target, "--quantize", "int8")
    table, up, down = in_bf16(weights["table"]), in_int8(weights["up"], 0), weights["down"]
    ids = np.arange(9) * 7
    hidden = np.maximum(table[ids] @ up, 0) @ in_int8(down, 1).T
    found = snug.call(executable, "--entry", "predict", ids=ids)
    assert_close(found["hidden"], hidden)
    assert_close(found["logits"], hidden @ table.T)
    x = weights["table"][0]
    assert_close(snug.call(executable, "--entry", "one", x=x)["y"], x @ up)


@pytest.mark.parametrize("target", TARGETS)
def test_bf16_rounds_operands_and_sums_in_f32(snug, weights, target):
    executable = build(snug, target, "--precision", "bf16")
    found = snug.call(executable, "--entry", "predict", ids=np.arange(9))
    assert_close(found["logits"], in_bf16(found["hidden"]) @ in_bf16(weights["table"]).T)
    x = weights["table"][0]
    wanted = in_bf16(x) @ in_bf16(weights["up"])
    assert_close(snug.call(executable, "--entry", "one", x=x)["y"], wanted)


@pytest.mark.parametrize("target", ["--cpu x86-64-v3", "--cpu generic", "--target cuda"])
def test_narrow_weights_are_stored_narrow_and_once(snug, target):
    source = MODEL.replace("130", "1280").replace("[80,", "[800,").replace(" 80]", " 800]")
    table, matrices, scales = 800 * 64, 2 * 64 * 1280, 4 * (1280 + 64)
    found = weight_bytes(snug, source, *target.split(), "--quantize", "int8")
    assert found <= 2 * table + matrices + scales + 1024
    found = weight_bytes(snug, source, *target.split(), "--precision", "bf16")
    assert found <= 2 * (table + matrices) + 1024


@pytest.mark.parametrize("option", ["--quantize int8", "--precision bf16"])
def test_verify_reports_the_error(snug, option):
    model = snug.write(CONVOLUTION.replace("24", "6"))
    text = snug("verify", model, "--random-weights", *option.split()).stdout
    errors = re.search(r"y: largest error (\S+), root mean square (\S+)", text).groups()
    assert all(1e-4 < float(error) < 2e-2 for error in errors)
    assert "compiled   agrees" in text


def test_weights_that_train_stay_exact(snug):
    source = """\
weight w = normal([64, 64])
entry train(x: f32[8, 64]) -> (loss: f32[]) {
  let loss = sum((x @ w) ** 2)
  w = w - 1e-6 * grad(loss, w)
  return loss
}
"""
    dumps = [
        snug("ir", snug.write(source), "--after", "lower", *options).stdout
        for options in ([], ["--quantize", "int8"])
    ]
    assert dumps[0] == dumps[1]


def test_winograd_gives_way_to_its_switch_and_to_a_budget(snug):
    plain, target = 4 * 64 * 64 * 9, ["--cpu", "x86-64-v3"]
    grown = 4 * plain + plain + 4 * 64  # Mixed, as it came, and a gain for each channel.
    assert weight_bytes(snug, CONVOLUTION, *target) == grown
    assert weight_bytes(snug, CONVOLUTION, *target, "--no-winograd") == plain
    total = snug.plan("model.snug", *target)["total_bytes"]
    assert weight_bytes(snug, CONVOLUTION, *target, "--memory-budget", total) == grown
    assert weight_bytes(snug, CONVOLUTION, *target, "--memory-budget", total - 1) == plain


def test_winograd_serves_an_image_whose_height_and_width_both_vary(snug):
    source = """\
import nn
dim H <= 112
dim W <= 112
weight w: f32[64, 64, 3, 3]
entry e(x: f32[1, 64, H, W]) -> (y) { return nn.conv2d(x, w, padding = 1) }
"""
    assert weight_bytes(snug, source, "--cpu", "x86-64-v3") > 5 * 4 * 64 * 64 * 9


def test_winograd_takes_the_direct_way_only_around_an_outlier(snug):
    x = np.maximum(np.random.default_rng(0).normal(size=(1, 64, 24, 24)), 0).astype(np.float32)
    x[0, 3, 9, 12] = 1e6
    fast, direct = (
        snug.call(snug.compile(CONVOLUTION, "--random-weights", *more), x=x)["y"]
        for more in ([], ["--no-winograd"])
    )
    has_same_bits = (fast == direct).reshape(64, 6, 4, 6, 4).all(axis=(0, 2, 4))
    assert np.argwhere(has_same_bits).tolist() == [[2, 2], [2, 3]]


def test_offload_fetches_all_that_a_bf16_product_reads(snug):
    source = """\
weight w: f32[600, 2048]
weight v: f32[2048, 600]
entry e(x: f32[8, 600]) -> (y: f32[8, 600]) { return x @ w @ v }
"""
    options = ["--random-weights", "--precision", "bf16"]
    x = np.random.default_rng(0).normal(size=(8, 600)).astype(np.float32)
    wanted = snug.call(snug.compile(source, *options), x=x)["y"]
    offloaded = snug.compile(source, *options, "--offload", "--memory-budget", "3MiB")
    assert_close(snug.call(offloaded, x=x)["y"], wanted)


NARROW = """\
const TYPE = f32
weight w: TYPE[64, 128]
weight stack: TYPE[3, 64, 64]
weight across: TYPE[64, 3, 64]
entry e(x: f32[30, 64]) -> (widened: f32[30, 128], narrow: f32[30, 128], rows, columns) {
  let rows, columns = x, x[0]
  scan layer in stack { rows = rows @ cast(layer, f32).T }
  scan i in range(3) { columns = columns @ cast(across[:, i], f32) }
  return x @ cast(w, f32), cast(cast(x, TYPE) @ w, f32), rows, columns
}
"""


@pytest.mark.parametrize(
    ("element", "target"),
    [("f32", ""), ("bf16", ""), ("f16", "--cpu generic"), ("bf16", "--target cuda")],
)
def test_int8_takes_16_bit_weights_and_stacks_that_a_scan_walks(snug, element, target):
    generator = np.random.default_rng(0)
    shapes = {"x": (30, 64), "w": (64, 128), "stack": (3, 64, 64), "across": (64, 3, 64)}
    # Each of the types holds these exactly.
    made = {name: generator.integers(-200, 200, shape) / 256 for name, shape in shapes.items()}
    made["stack"] *= 2.0 ** -generator.integers(0, 6, (3, 64, 1))  # For each layer and channel.
    made = {name: array.astype(np.float32) for name, array in made.items()}
    x = made.pop("x")
    np.savez(snug.folder / "weights.npz", **made)
    if "cuda" in target:
        snug.environment |= emulator.environment()
    options = ["-D", f"TYPE={element}", "--quantize", "int8", *target.split()]
    found = snug.call(snug.compile(NARROW, "--weights", "weights.npz", *options), x=x)
    rows, columns = x, x[0]
    for i in range(3):
        rows = rows @ in_int8(made["stack"][i], 1).T
        columns = columns @ in_int8(made["across"][:, i], 0)
    assert_close(found["widened"], x @ in_int8(made["w"], 0))
    assert_close(
        found["narrow"], found["widened"], {"f32": 0, "bf16": 2**-8, "f16": 2**-11}[element]
    )
    assert_close(found["rows"], rows)
    assert_close(found["columns"], columns)
    levels, scales = sum(array.size for array in made.values()), 4 * (128 + 6 * 64)
    assert weight_bytes(snug, NARROW, *options) <= levels + scales + 1024
    assert weight_bytes(snug, NARROW, "--precision", "bf16", *target.split()) <= 2 * levels + 1024


def test_a_16_bit_embedding_stays_as_it_is(snug):
    source = MODEL.replace("f32", "f16")
    saved = weight_bytes(snug, source) - weight_bytes(snug, source, "--quantize", "int8")
    assert saved > 64 * 130
    assert "bf16" not in snug("ir", "model.snug", "--quantize", "int8", "--after", "hoist").stdout
