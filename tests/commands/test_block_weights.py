"""Block-quantised weights, in formats that use every field, through each way of reading them."""

import numpy as np
import pytest

from tests.harness.blocks import BF16, F32, POWER, Format, random_blocks, rounded_by_chunks

LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
FORMATS = {
    "four": Format(64, 4, 32, zero=8),
    "eight": Format(64, 8, 32, zero=128),
    "five_with_min": Format(32, 5, 32, has_min=1),
    "two_levels": Format(256, 4, 256, has_min=1, group=32, subscale_bits=6),
    "two_in_sixteens": Format(256, 2, 256, has_min=1, group=16, subscale_bits=4),
    "three": Format(256, 3, 256, zero=4, group=16, subscale_bits=6, subscale_zero=32),
    "six": Format(256, 6, 256, zero=32, group=16, subscale_bits=8, subscale_zero=128),
    "table": Format(128, 4, 32, scale_type=POWER, table=LEVELS),
    "own_zeros": Format(256, 4, 128, scale_type=F32, zero_bits=4),
    "short_spans": Format(64, 8, 16, scale_type=BF16, zero_bits=8),
}
ROWS, DEPTH = 70, 512


def declarations(snug, formats, rows=ROWS, depth=DEPTH):
    """Source that defines a matrix for each format, from weights.npz, and their values."""
    source, words, weights = "", {}, {}
    for name, form in formats.items():
        words[name], decoded = random_blocks(form, (rows, depth // form.length))
        weights[name] = decoded.reshape(rows, depth)
        source += f"weight {name}: u32{list(words[name].shape)}\n"
    np.savez(snug.folder / "weights.npz", **words)
    matrices = [f"flatten(prim.dequantize({n}, {f.record()}), 1)" for n, f in formats.items()]
    return f"{source}fn matrices() {{ return [{', '.join(matrices)}] }}\n", weights


def test_every_weight_has_its_exact_value(snug, cpu_or_cuda):
    source, weights = declarations(snug, FORMATS)
    source += """entry read(ids: i64[3], x: f32[]) -> (picked, whole) {
      return stack([w[ids] for w in matrices()]), stack([w.T * x for w in matrices()])
    }"""
    executable = snug.compile(source, "--weights", "weights.npz", *cpu_or_cuda)
    ids = np.array([69, 0, 31])
    found = snug.call(executable, ids=ids, x=np.float32(2))
    wanted = np.stack(list(weights.values()))
    assert np.array_equal(found["picked"], wanted[:, ids])
    assert np.array_equal(found["whole"], 2 * wanted.swapaxes(1, 2))
    snug("verify", "model.snug", "--weights", "weights.npz", *cpu_or_cuda)


PRODUCTS = """dim T <= 200
entry multiply(x: f32[T, 512]) -> (y) { return stack([x @ w.T for w in matrices()]) }
"""


def assert_products(found, x, weights):
    """Each sum is within a few roundings of the sizes of its terms."""
    for name, sums in zip(weights, found, strict=True):
        w = weights[name].astype(np.float64)
        assert (np.abs(sums - x @ w.T) <= 1e-6 * (np.abs(x) @ np.abs(w).T)).all(), name


def activations(rows, depth=DEPTH):
    generator = np.random.default_rng(rows)
    x = generator.normal(size=(rows, depth)) * np.logspace(-1, 1, depth)
    x[:1, 32:64] = 0
    return x.astype(np.float32)


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_products_of_any_height(snug, cpu_or_cuda, precision):
    source, weights = declarations(snug, FORMATS)
    options = ["--weights", "weights.npz", "--precision", precision, *cpu_or_cuda]
    executable = snug.compile(source + PRODUCTS, *options)
    for rows in (1, 2, 3, 4, 5, 11, 200):
        x = activations(rows)
        found = snug.call(executable, x=x)["y"]
        assert_products(found, rounded_by_chunks(x) if precision == "int8" else x, weights)


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("{length: 32, bits: 7, span: 32}", "a code has 2, 3, 4, 5, 6 or 8 bits"),
        ("{length: 32, bits: 4}", "a span is 16 or a multiple of 32"),
        ("{length: 512, bits: 4, span: 32}", "up to 256"),
        ("{length: 32, bits: 4, span: 32, zero: 16}", "the zero is a code"),
        ("{length: 32, bits: 4, span: 32, table: [1]}", "must have 16 levels"),
        ("{length: 32, bits: 4, span: 32, scales: 1}", "no field `scales`"),
        ("{length: 64, bits: 4, span: 32}", "blocks of 9 words"),
    ],
)
def test_a_wrong_format_is_named(snug, form, cause):
    model = snug.write(f"entry e(x: u32[2, 5]) -> (y) {{ return prim.dequantize(x, {form}) }}")
    assert cause in snug("plan", model, status=1).stderr


def test_products_across_the_blocks(snug, cpu_or_cuda):
    """As a gradient's are. Their activations are never rounded."""
    source, weights = declarations(snug, FORMATS, rows=300)
    source += """dim T <= 100
    entry multiply(x: f32[T, 300]) -> (right, left, scaled) {
      let right = stack([x @ w for w in matrices()])
      let left = stack([(w.T @ x.T).T for w in matrices()])
      return right, left, stack([x @ (w * 0.5) for w in matrices()]) * 2
    }"""
    options = ["--weights", "weights.npz", "--precision", "int8", *cpu_or_cuda]
    executable = snug.compile(source, *options)
    transposed = {name: weight.T for name, weight in weights.items()}
    for rows in (1, 4, 5, 25, 100):
        x = activations(rows, 300)
        for found in snug.call(executable, x=x).values():
            assert_products(found, x, transposed)


def test_the_gradient_of_a_loop_holds_no_stack_decoded(snug):
    form = FORMATS["four"]
    words, decoded = random_blocks(form, (16, 512, 512 // form.length))
    np.savez(snug.folder / "weights.npz", words=words)
    source = f"""weight words: u32{list(words.shape)}
    entry slope(x: f32[3, 512]) -> (g) {{
      let y = x
      scan w in flatten(prim.dequantize(words, {form.record()}), 2) {{ y += y @ w.T * 0.1 }}
      return grad(sum(y), x)
    }}"""
    executable = snug.compile(source, "--weights", "weights.npz")
    wanted = np.ones(512)
    for w in decoded.reshape(16, 512, 512)[::-1]:
        wanted += wanted @ w * 0.1
    found = snug.call(executable, x=activations(3))["g"]
    np.testing.assert_allclose(found, [wanted] * 3, atol=1e-5 * np.abs(wanted).max())
    plan = snug.plan("model.snug", "--weights", "weights.npz")
    assert plan["arena_bytes"] < decoded.nbytes / 8


def test_rows_of_a_quantised_table_are_activations_beside_a_weight(snug):
    """So they are what is rounded, also on the right or under scales."""
    source, weights = declarations(snug, {name: FORMATS[name] for name in ("four", "eight")})
    source += """entry embed(ids: i64[100], scales: f32[512]) -> (plain, right, scaled) {
      let table, w = matrices()
      return table[ids] @ w.T, (w @ table[ids].T).T, (table[ids] * scales) @ w.T
    }"""
    executable = snug.compile(source, "--weights", "weights.npz", "--precision", "int8")
    ids, scales = np.arange(100) % ROWS, activations(2)[1]
    found = snug.call(executable, ids=ids, scales=scales)
    rows = weights.pop("four")[ids]
    for name, x in {"plain": rows, "right": rows, "scaled": rows * scales}.items():
        assert_products([found[name]], rounded_by_chunks(x), weights)
