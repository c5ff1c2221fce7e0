"""A mixture of experts stores each expert once, and a call reads only the chosen ones, in place."""

import json

import numpy as np
import pytest

EXPERTS, WIDTH, HIDDEN, CHOSEN = 16, 128, 192, 2
EXPERT_WEIGHTS = 3 * WIDTH * HIDDEN
SOURCE = f"""import nn
const E = {EXPERTS}
dim T <= 40
weight experts = {{gate_proj: f32[E, {HIDDEN}, {WIDTH}], up_proj: f32[E, {HIDDEN}, {WIDTH}],
                  down_proj: f32[E, {WIDTH}, {HIDDEN}]}}
fn block(x, chosen) {{ return nn.mixture(x, ones(shape(chosen)), chosen, experts) }}
entry step(x: f32[{WIDTH}], chosen: i64[{CHOSEN}]) -> (y) {{ return block(x, chosen) }}
entry prompt(x: f32[T, {WIDTH}], chosen: i64[T, {CHOSEN}]) -> (y) {{ return block(x, chosen) }}
entry slope(x: f32[T, {WIDTH}], chosen: i64[T, {CHOSEN}]) -> (y) {{
  return grad(sum(block(x, chosen)), x)
}}
"""
BITS = {
    "": 32,
    "--precision bf16": 16,
    "--quantize int8": 8.25,
    "--quantize int8 --precision int8": 8.5,
    "--quantize int4": 4.5,
    "--quantize int4 --precision int8": 4.5,
}
X = np.random.default_rng(0).standard_normal((40, WIDTH), np.float32)
PICKS = np.resize([3, 9, 15, 3, 0, 9], (40, CHOSEN))


@pytest.mark.parametrize("options", BITS)
def test_experts_are_stored_once_and_never_copied(snug, options):
    words = [snug.write(SOURCE), *options.split()]
    assert snug.plan(*words)["weight_bytes"] <= EXPERTS * EXPERT_WEIGHTS * BITS[options] / 8
    graph = snug("ir", *words, "--after", "fuse").stdout
    assert "prim.pack" not in graph[graph.index("\nentry") :]
    assert snug.plan(*words, "--entry", "step")["arena_bytes"] < WIDTH * HIDDEN / 4


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_step_does_not_grow_with_the_experts(snug, target):
    words = [snug.write(SOURCE), "--entry", "step", "--target", target]
    few, many = snug.plan(*words), snug.plan(*words, "-D", "E=512")
    for figure in "kernels", "arena_bytes":
        assert few[figure] == many[figure]


def test_rounded_experts_give_what_the_interpreter_does(snug):
    np.savez(snug.folder / "inputs.npz", x=X, chosen=PICKS)
    options = ["--random-weights", "--quantize", "int4", "--entry", "slope"]
    snug("verify", snug.write(SOURCE), "inputs.npz", *options)


def test_only_the_chosen_experts_are_fetched(snug):
    """Offload copies all that a call reads, and counts it."""
    snug.environment["SNUG_POISON"] = "1"
    options = ["--random-weights", "--entry", "step", "--entry", "prompt"]
    resident = snug.compile(SOURCE, *options, name="resident")
    offloaded = snug.compile(SOURCE, *options, "--offload", "--dial", "offload=9")
    for entry, rows, distinct in ("step", 0, CHOSEN), ("prompt", slice(None), 4):
        inputs = {"x": X[rows], "chosen": PICKS[rows]}
        wanted = snug.call(resident, "--entry", entry, **inputs)["y"]
        np.testing.assert_array_equal(snug.call(offloaded, "--entry", entry, **inputs)["y"], wanted)
        words = ["bench", "--entry", entry, "inputs.npz", "--seconds", "0.01", "--json"]
        fetched = json.loads(snug.execute(offloaded, *words).stdout)["fetched_bytes"]
        assert distinct <= fetched / (EXPERT_WEIGHTS * 4) < distinct + 0.1  # And the activations.


def test_a_star_stacks_numbered_tensors(snug):
    source = """weight w: f32[3, 2] from "layer.*.w"
    entry f() -> (y) { return w }"""
    parts = {f"layer.{i}.w": np.float32([i, -i]) for i in (2, 0, 1)}
    np.savez(snug.folder / "w.npz", **parts)
    found = snug.call(snug.compile(source, "--weights", "w.npz"))["y"]
    np.testing.assert_array_equal(found, [[0, 0], [1, -1], [2, -2]])

    for name, value, complaint in (
        ("layer.1.w", np.float32([1]), "'layer.1.w' cannot be stacked with 'layer.0.w'"),
        ("layer.3.w", np.float32([1, 2]), "is [4, 2]"),
    ):
        np.savez(snug.folder / "w.npz", **parts | {name: value})
        assert complaint in snug("plan", "model.snug", "--weights", "w.npz", status=1).stderr


def test_a_mixture_does_not_hold_back_writes_to_state(snug):
    """It has no check to wait for, so what a layer's state is cut from can die with the layer."""
    source = """import nn
    const LAYERS = 2
    weight experts = {gate_up_proj: f32[4, 128, 64], down_proj: f32[4, 64, 64]}
    state recent = [f32[3, 64] for _ in range(LAYERS)]
    entry f(x: f32[500, 64], w: f32[64, 1, 4]) -> (y) {
      for layer in range(LAYERS) {
        x, recent[layer] = nn.causal_conv(x, recent[layer], w)
        x = nn.mixture(x, *nn.route(x[:, :4], 2), experts)
      }
      return x
    }"""
    few, many = snug.plan(snug.write(source)), snug.plan("model.snug", "-D", "LAYERS=8")
    assert many["arena_bytes"] < 1.1 * few["arena_bytes"]
