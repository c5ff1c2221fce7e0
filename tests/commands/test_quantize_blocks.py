"""`--quantize int4` and `--precision int8`, and the ways in which products meet blocks."""

import numpy as np
import pytest

from tests.harness import emulator
from tests.harness.blocks import rounded_by_chunks

# The rows of `ragged` are no whole blocks. Each entry gives one product.
SPELLINGS = """\
import nn
dim T <= 30
weight w: f32[72, 128]
weight ragged: f32[75, 40]
weight experts: f32[3, 24, 128]
weight kernel: f32[20, 8, 3, 3]
entry products(x: f32[T, 128], pick: i64[], image: f32[2, 8, 6, 6]) -> (
    plain, left, vector, split, joined, short, expert, batched, heads, windows) {
  let q, k = split(w, 2)
  return (x @ w.T, (w @ x.T).T, w @ x[0], x @ k.T, x @ concat([k, q]).T, x[:, :75] @ ragged,
          x @ experts[pick].T, einsum("td,end->etn", x, experts),
          einsum("htd,hnd->htn", stack([x, -x, x]), experts), nn.conv2d(image, kernel))
}
"""
SHAPES_AND_DEPTHS = {
    "w": ((72, 128), [1]),
    "ragged": ((75, 40), [0]),
    "experts": ((3, 24, 128), [2]),
    "kernel": ((20, 8, 3, 3), [2, 3, 1]),
}
VARIANTS = ["", "--tile 3", "--disable-pass layout", "--gemm openblas", "--target cuda"]
IDENTITY = """weight w: {element}[{columns}, {depth}]
entry e(x: f32[{depth}, {depth}]) -> (y) {{ return f32({element}(x) @ w.T) }}
"""


def on_levels(generator, shape, depth_axes):
    """Weights that 4 bits hold exactly: each 32 along the depth span the levels -8 to 7."""
    order = [axis for axis in range(len(shape)) if axis not in depth_axes] + list(depth_axes)
    depth = np.prod([shape[axis] for axis in depth_axes])
    levels = generator.integers(-8, 8, (np.prod(shape) // depth, depth))
    levels[:, 0::32], levels[:, 1::32] = -8, 7
    w = (levels * 2.0 ** generator.integers(-6, 0, (len(levels), 1))).astype(np.float32)
    return w.reshape([shape[axis] for axis in order]).transpose(np.argsort(order)).copy()


def assert_close(found, wanted, name=""):
    assert np.abs(found - wanted).max() <= 1e-5 * np.abs(wanted).max(), name


def options_for(snug, variant):
    if "cuda" in variant:
        snug.environment |= emulator.environment()
    return variant.split()


@pytest.mark.parametrize(
    ("variant", "precision"), [("", "f32"), *((variant, "int8") for variant in VARIANTS)]
)
def test_any_spelling_of_a_product(snug, variant, precision):
    generator = np.random.default_rng(0)
    weights = {name: on_levels(generator, *form) for name, form in SHAPES_AND_DEPTHS.items()}
    np.savez(snug.folder / "weights.npz", **weights)
    options = ["--weights", "weights.npz", "--quantize", "int4", "--precision", precision]
    executable = snug.compile(SPELLINGS, *options, *options_for(snug, variant))
    rounded = rounded_by_chunks if precision == "int8" else np.float64
    w, ragged, experts, kernel = weights.values()
    image = generator.normal(size=(2, 8, 6, 6)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), (2, 3))
    windows = rounded(windows.transpose(0, 2, 3, 4, 5, 1).reshape(2, 4, 4, 72))
    for rows in (1, 30):
        given = generator.normal(size=(rows, 128)).astype(np.float32)
        x = rounded(given)
        wanted = {
            "plain": x @ w.T,
            "left": x @ w.T,
            "vector": w @ x[0],
            "split": x @ w[36:].T,
            "joined": x @ np.roll(w, 36, 0).T,
            "short": rounded(given[:, :75]) @ ragged,
            "expert": x @ experts[2].T,
            "batched": x @ experts.mT,
            "heads": np.stack([x, -x, x]) @ experts.mT,
            "windows": (windows @ kernel.transpose(2, 3, 1, 0).reshape(72, 20)).transpose(
                0, 3, 1, 2
            ),
        }
        found = snug.call(executable, x=given, pick=np.int64(2), image=image)
        for name, values in wanted.items():
            assert_close(found[name], values, name)


def test_every_spelling_reads_the_blocks_themselves(snug):
    options = ["--quantize", "int4", "--after", "precision"]
    entry = snug("ir", snug.write(SPELLINGS), *options).stdout.partition("entry products")[2]
    assert "prim.quantized_contract" in entry
    assert " @ " not in entry
    assert "prim.contract" not in entry


def quantized(snug, w, *options, element="f32"):
    """The weights as a compiled product has them."""
    np.savez(snug.folder / "weights.npz", w=w)
    source = IDENTITY.format(element=element, columns=w.shape[0], depth=w.shape[1])
    executable = snug.compile(source, "--weights", "weights.npz", *options)
    return snug.call(executable, x=np.eye(w.shape[1], dtype=w.dtype))["y"].T.astype(np.float64)


def test_the_search_beats_the_plain_scale_at_any_magnitude(snug):
    w = np.random.default_rng(0).standard_t(8, (64, 256)) * np.logspace(-30, 30, 64)[:, None]
    w[5, 32:64] = 0
    w = w.astype(np.float32)
    chunks = w.reshape(64, 8, 32).astype(np.float64)
    scales = np.take_along_axis(chunks, np.abs(chunks).argmax(-1, keepdims=True), -1) / -8
    plain = (np.round(chunks / np.where(scales, scales, 1)).clip(-8, 7) * scales).reshape(w.shape)
    found = quantized(snug, w, "--quantize", "int4")
    ratios = np.square(found - w).sum(1) / np.square(plain - w).sum(1)
    assert ratios.max() < 1
    assert ratios.mean() < 0.92
    assert not found[5, 32:64].any()


@pytest.mark.parametrize("element", ["f16", "bf16", "f64"])
def test_weights_of_any_float_type(snug, element):
    w = on_levels(np.random.default_rng(0), (32, 64), [1])
    options = ["--quantize", "int4", "--precision", "int8"]
    assert_close(quantized(snug, w, *options, element=element), w)
    assert snug.plan("model.snug", *options)["weight_bytes"] == 64 * 64 * 9 // 16


def test_rounded_activations_leave_int8_weights_their_values(snug):
    w = np.random.default_rng(0).normal(size=(40, 96)).astype(np.float32)
    alone = quantized(snug, w, "--quantize", "int8")
    assert_close(quantized(snug, w, "--quantize", "int8", "--precision", "int8"), alone)


GRADIENT = """\
weight w: f32[128, 256]
entry train(x: f32[9, 256]) -> (y, slope) {
  let y = x @ w.T
  return y, grad(sum(y * y) / 2, x)
}
entry read(x: f32[256, 256]) -> (y) { return x @ w.T }
"""


@pytest.mark.parametrize(("scheme", "bits"), [("int4", 4.5), ("int8", 8.125)])
def test_a_gradient_reads_the_same_stored_weight(snug, cpu_or_cuda, scheme, bits):
    generator = np.random.default_rng(0)
    np.savez(snug.folder / "w.npz", w=generator.normal(size=(128, 256)).astype(np.float32))
    options = ["--weights", "w.npz", "--quantize", scheme, *cpu_or_cuda]
    executable = snug.compile(GRADIENT, *options)
    assert snug.plan("model.snug", *options)["weight_bytes"] == 128 * 256 * bits / 8
    w = snug.call(executable, "--entry", "read", x=np.eye(256, dtype=np.float32))["y"].T
    x = generator.normal(size=(9, 256)).astype(np.float32)
    found = snug.call(executable, "--entry", "train", x=x)
    assert_close(found["slope"], x.astype(np.float64) @ w.T @ w)


def test_a_tied_table_is_stored_once_in_8_bits(snug, cpu_or_cuda):
    table = np.random.default_rng(0).normal(size=(128, 64)).astype(np.float32)
    np.savez(snug.folder / "w.npz", table=table)
    source = """weight table: f32[128, 64]
    entry e(ids: i64[128]) -> (rows, scores) { return table[ids], table[ids[:5]] @ table.T }"""
    options = ["--weights", "w.npz", "--quantize", "int4", *cpu_or_cuda]
    found = snug.call(snug.compile(source, *options), ids=np.arange(128))
    assert snug.plan("model.snug", *options)["weight_bytes"] == 128 * 64 * 8.5 / 8
    assert np.abs(found["rows"] - table).max() < np.abs(table).max() / 250
    assert_close(found["scores"], found["rows"][:5].astype(np.float64) @ found["rows"].T)


@pytest.mark.parametrize(
    ("option", "bits"),
    [("--quantize=int4", 8.5), ("--quantize=int8", 16), ("--precision=bf16", 16)],
)
def test_a_table_that_is_only_gathered_is_stored_rounded(snug, option, bits):
    source = """weight table: f32[1024, 64]
    entry e(ids: i64[4]) -> (rows) { return table[ids] }"""
    assert snug.plan(snug.write(source), option)["weight_bytes"] == 1024 * 64 * bits / 8


def test_many_rows_on_a_gpu_never_hold_the_weights_decoded(snug):
    source = """weight w: f32[32768, 8192]
    entry e(x: f32[64, 8192]) -> (y) { return x @ w.T }"""
    plan = snug.plan(snug.write(source), "--quantize", "int4", "--target", "cuda")
    assert plan["total_bytes"] < 32768 * 8192


def test_rounding_without_quantised_weights_is_said_to_be_idle(snug):
    model = snug.write(IDENTITY.format(element="f32", columns=64, depth=64))
    assert "--precision has no effect" in snug("plan", model, "--precision", "int8").stderr
