"""A GGUF file's tensors as weights: their exact values, and that they stay quantised."""

import numpy as np
import pytest

from tests.harness.gguf_tensors import KINDS, QUANTIZED, random_tensor, write
from tests.harness.values import round_to_bf16

ROWS, DEPTH = 48, 256
EXACT = ["--weights", "w.gguf", "--precision", "f32"]


def declare(snug, kinds, element="f32", shape=(ROWS, DEPTH)):
    """Source that declares the list `w`, with a tensor of each kind; and those tensors."""
    tensors = [random_tensor(kind, shape) for kind in kinds]
    write(snug.folder / "w.gguf", {f"w.{place}": tensor for place, tensor in enumerate(tensors)})
    return f"weight w = [{element}{list(shape)} for _ in range({len(kinds)})]\n", tensors


def values_of(tensors):
    return np.stack([tensor.values() for tensor in tensors])


def picks(places, length):
    """A product with these rows has one term that is not 0, so it is exact in any order."""
    return np.eye(length, dtype=np.float32)[places]


def assert_stored_as_in_the_file(snug, tensors, *options):
    stored = snug.plan("model.snug", *options)["weight_bytes"]
    assert stored <= 1.4 * sum(tensor.stored.nbytes for tensor in tensors)  # Panels are padded.


def test_each_type_has_its_exact_values_however_it_is_read(snug, cpu_or_cuda):
    source, tensors = declare(snug, KINDS)
    source += f"""
    entry read(x: f32[{DEPTH}, {DEPTH}], g: f32[{ROWS}, {ROWS}], ids: i64[3], factor: f32[]) ->
        (product, row, transposed, gathered, scaled) {{
      let reads = [[x @ m.T, m @ x[7], g @ m, m[ids], m * factor] for m in w]
      return [stack([read[way] for read in reads]) for way in range(5)]
    }}"""
    program = snug.compile(source, *EXACT, *cpu_or_cuda)
    ids = np.array([47, 0, 17])
    inputs = {"x": np.eye(DEPTH), "g": np.eye(ROWS), "ids": ids, "factor": np.float32(3)}
    found, wanted = snug.call(program, **inputs), values_of(tensors)
    assert np.array_equal(found["product"], wanted.swapaxes(1, 2))
    assert np.array_equal(found["row"], wanted[:, :, 7])
    assert np.array_equal(found["transposed"], wanted)
    assert found["gathered"].tobytes() == wanted[:, ids].tobytes()
    assert found["scaled"].tobytes() == (wanted * 3).tobytes()


@pytest.mark.parametrize("kind", QUANTIZED)
def test_a_table_that_is_read_in_every_way_is_stored_once_as_blocks(snug, cpu_or_cuda, kind):
    source, tensors = declare(snug, [kind], shape=(256, 512))
    source += """dim T <= 64
    entry many(ids: i64[T]) -> (y) { return (w[0][ids] @ w[0].T) @ w[0] }
    entry one(x: f32[512]) -> (y) { return w[0] @ x + sum(w[0] * x[0], axis = 1) }"""
    snug.write(source)
    stored = snug.plan("model.snug", "--weights", "w.gguf", *cpu_or_cuda)["weight_bytes"]
    assert stored <= 1.02 * tensors[0].stored.nbytes


def test_activations_are_rounded_unless_the_precision_is_f32(snug):
    source, tensors = declare(snug, ["Q4_0"])
    source += f"entry e(x: f32[5, {DEPTH}]) -> (y) {{ return x @ w[0].T }}"
    x = np.random.default_rng(0).standard_normal((5, DEPTH), np.float32)
    wanted = x.astype(np.float64) @ tensors[0].values().T
    for options, least, most in (EXACT, 0, 1e-6), (["--weights", "w.gguf"], 1e-3, 1e-2):
        found = snug.call(snug.compile(source, *options), x=x)["y"]
        assert least <= np.std(found - wanted) / np.std(wanted) <= most


@pytest.mark.parametrize("element", ["bf16", "f16", "f64"])
def test_the_declared_float_type_neither_rounds_nor_widens_a_tensor(snug, element):
    source, tensors = declare(snug, ["Q6_K"], element)
    source += f"""entry read(x: f32[2, {DEPTH}], ids: i64[2]) -> (widened, gathered, own) {{
      return x @ f32(w[0]).T, f32(w[0][ids]), f32({element}(x) @ w[0].T)
    }}"""
    program = snug.compile(source, *EXACT)
    found = snug.call(program, x=picks([3, 200], DEPTH), ids=np.array([5, 1]))
    wanted = tensors[0].values()
    rounded = {"bf16": round_to_bf16, "f16": np.float16, "f64": np.float64}[element](wanted)
    assert np.array_equal(found["widened"], wanted.T[[3, 200]])
    assert np.array_equal(found["gathered"], wanted[[5, 1]])
    assert np.array_equal(found["own"], rounded.T[[3, 200]])
    assert_stored_as_in_the_file(snug, tensors, *EXACT)


def test_stacks_vectors_and_loops_read_blocks(snug):
    source, tensors = declare(snug, ["Q5_0"], shape=(3, 96, 96))
    source += """entry read(x: f32[96], expert: i64[]) -> (each, chosen, vector, looped) {
      let looped = x
      scan _ in arange(2) { looped = w[0][1] @ x + looped }
      return scan m in w[0] { yield m @ x }, w[0][expert] @ x, w[0][2, 5] + x, looped
    }"""
    x, wanted = picks(40, 96), tensors[0].values()
    found = snug.call(snug.compile(source, *EXACT), x=x, expert=np.array(2))
    assert np.array_equal(found["each"], wanted[:, :, 40])
    assert np.array_equal(found["chosen"], wanted[2, :, 40])
    assert np.array_equal(found["vector"], wanted[2, 5] + x)
    assert np.array_equal(found["looped"], wanted[1, :, 40] + (wanted[1, :, 40] + x))
    assert_stored_as_in_the_file(snug, tensors, *EXACT)


TRAINED = f"""
weight copy = w[0][:2] * 2
entry train(x: f32[{DEPTH}]) -> (y) {{
  w[1] += x
  return w[0] @ x + copy[0, 0]
}}
entry show() -> (y, copy) {{ return w[1], copy }}"""


def test_an_assigned_weight_starts_from_the_decoded_values(snug):
    source, tensors = declare(snug, ["Q4_K", "Q3_K"])
    program = snug.compile(source + TRAINED, *EXACT)
    x, wanted = picks(9, DEPTH), values_of(tensors)
    snug.call(program, "--entry", "train", "--save", "state.safetensors", x=x)
    found = snug.call(program, "--entry", "show", "--load", "state.safetensors")
    assert np.array_equal(found["y"], wanted[1] + x)
    assert np.array_equal(found["copy"], 2 * wanted[0, :2])


def test_saved_state_knows_a_frozen_tensor_by_its_values(snug):
    source, tensors = declare(snug, ["Q4_K", "Q3_K"])
    program = snug.compile(source + TRAINED, *EXACT)
    snug.call(program, "--entry", "train", "--save", "state.safetensors", x=picks(9, DEPTH))
    np.savez(snug.folder / "wide.npz", **{f"w.{n}": t.values() for n, t in enumerate(tensors)})
    write(snug.folder / "other.gguf", {"w.0": random_tensor("Q4_K", (ROWS, DEPTH), seed=1)})
    for base, status in ("w.gguf", 0), ("wide.npz", 0), ("other.gguf", 1):
        files = ["--weights", base, "--weights", "state.safetensors"]
        outcome = snug("compile", "model.snug", *files, "-o", "resumed", status=status)
        assert status == 0 or "'w.0'" in outcome.stderr


def test_every_command_takes_the_file(snug):
    source, _ = declare(snug, ["Q4_0", "IQ4_XS"])
    snug.write(f"{source}entry e(x: f32[5, {DEPTH}]) -> (y) {{ return x @ w[0].T + x @ w[1].T }}")
    np.save(snug.folder / "x.npy", np.random.default_rng(0).standard_normal((5, DEPTH)))
    for words in ["check"], ["plan"], ["ir"], ["verify"], ["run", "x=x.npy"]:
        snug(words[0], "model.snug", *words[1:], "--weights", "w.gguf")
    snug("bench", "model.snug", "--weights", "w.gguf", "--seconds", "0.01")
    assert "given with --weights" in snug("plan", "w.gguf", status=1).stderr


def test_a_dump_of_the_graph_takes_the_same_file(snug):
    source, tensors = declare(snug, ["Q5_K"])
    snug.write(f"{source}entry e(ids: i64[2]) -> (y) {{ return w[0][ids] }}")
    dump = snug("ir", "model.snug", "--weights", "w.gguf").stdout
    found = snug.call(snug.compile(dump, "--weights", "w.gguf"), ids=np.array([4, 2]))
    assert np.array_equal(found["y"], tensors[0].values()[[4, 2]])


@pytest.mark.parametrize(
    ("kind", "declared", "message"),
    [
        ("IQ2_XXS", "f32[48, 256]", "tensor 'w.0': the GGUF type IQ2_XXS is not supported"),
        ("Q4_0", "f32[256, 48]", "is it transposed?"),
        ("Q8_0", "u32[48, 256]", "u32"),
    ],
)
def test_a_tensor_that_cannot_be_the_weight_is_refused(snug, kind, declared, message):
    declare(snug, [kind])
    snug.write(f"weight w = [{declared}]\nentry e() -> (y) {{ return w[0] }}")
    assert message in snug("plan", "model.snug", "--weights", "w.gguf", status=1).stderr
