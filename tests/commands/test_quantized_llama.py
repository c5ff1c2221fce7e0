"""A Llama from a quantised GGUF file, against its formula in NumPy."""

import numpy as np
import pytest

from tests.harness.gguf_tensors import quantized, write, write_zeros
from tests.harness.machine import SLACK_BYTES

VOCABULARY, WIDTH, HIDDEN, LAYERS, HEADS, KV_HEADS, HEAD = 50, 64, 96, 2, 4, 2, 8
BASE, EPSILON = 500.0, 1e-3
METADATA = {
    "llama.embedding_length": WIDTH,
    "llama.feed_forward_length": HIDDEN,
    "llama.block_count": LAYERS,
    "llama.attention.head_count": HEADS,
    "llama.attention.head_count_kv": KV_HEADS,
    "llama.attention.key_length": HEAD,
    "llama.rope.freq_base": BASE,
    "llama.attention.layer_norm_rms_epsilon": EPSILON,
}
LAYER = {
    "attn_norm": (WIDTH,),
    "attn_q": (HEADS * HEAD, WIDTH),
    "attn_k": (KV_HEADS * HEAD, WIDTH),
    "attn_v": (KV_HEADS * HEAD, WIDTH),
    "attn_output": (WIDTH, HEADS * HEAD),
    "ffn_norm": (WIDTH,),
    "ffn_gate": (HIDDEN, WIDTH),
    "ffn_up": (HIDDEN, WIDTH),
    "ffn_down": (WIDTH, HIDDEN),
}
SHAPES = {
    "token_embd": (VOCABULARY, WIDTH),
    "output_norm": (WIDTH,),
    **{f"blk.{layer}.{name}": LAYER[name] for layer in range(LAYERS) for name in LAYER},
}
OPTIONAL = {"output": (VOCABULARY, WIDTH), "rope_freqs": (HEAD // 2,)}


def random_file(path, shapes):
    generator = np.random.default_rng(0)
    tensors = {
        name: quantized("F32", generator.uniform(0.5, 2, shape).astype(np.float32))
        if len(shape) == 1
        else quantized("Q4_0", generator.standard_normal(shape, np.float32) / 8)
        for name, shape in shapes.items()
    }
    write(path, {f"{name}.weight": tensor for name, tensor in tensors.items()}, METADATA)
    return {name: tensor.values().astype(np.float64) for name, tensor in tensors.items()}


def norm(x, weight):
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + EPSILON) * weight


def attend(x, p, turns):
    """A pair of neighbours is a complex number, which a position turns."""
    q, k, v = ((x @ p[f"attn_{name}"].T).reshape(len(x), -1, HEAD) for name in "qkv")
    q, k = ((part.view(complex) * turns[:, None]).view(float) for part in (q, k))
    k, v = (np.repeat(part, HEADS // KV_HEADS, axis=1) for part in (k, v))
    shares = np.tril(np.exp(np.einsum("qhd,khd->hqk", q, k) / np.sqrt(HEAD)))
    mixed = np.einsum("hqk,khd->qhd", shares / shares.sum(-1, keepdims=True), v)
    return mixed.reshape(len(x), -1) @ p["attn_output"].T


def logits(weights, tokens):
    frequencies = BASE ** (-np.arange(0, HEAD, 2) / HEAD) / weights.get("rope_freqs", 1)
    turns = np.exp(1j * np.outer(np.arange(len(tokens)), frequencies))
    x = weights["token_embd"][tokens]
    for layer in range(LAYERS):
        p = {name: weights[f"blk.{layer}.{name}"] for name in LAYER}
        x = x + attend(norm(x, p["attn_norm"]), p, turns)
        gate, up = (norm(x, p["ffn_norm"]) @ p[name].T for name in ("ffn_gate", "ffn_up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ p["ffn_down"].T
    return norm(x, weights["output_norm"]) @ weights.get("output", weights["token_embd"]).T


@pytest.mark.parametrize(
    ("optional", "options", "tolerance"),
    [({}, [], 0.05), (OPTIONAL, ["--precision", "f32"], 1e-5)],
)
def test_a_prompt_and_a_step_follow_the_formula(snug, optional, options, tolerance):
    weights = random_file(snug.folder / "llama.gguf", SHAPES | optional)
    assert not snug("compile", "llama.gguf", "--context", 32, *options, "-o", "llama").stderr
    tokens = np.random.default_rng(1).integers(0, VOCABULARY, 21)
    first = snug.call("./llama", "--entry", "prompt", "--save", "cache.npz", tokens=tokens[:-1])
    second = snug.call("./llama", "--entry", "step", "--load", "cache.npz", token=tokens[-1])
    wanted = logits(weights, tokens)[-2:]
    error = np.abs(np.stack([first["logits"], second["logits"]]) - wanted).max()
    assert error <= tolerance * np.abs(wanted).max()


@pytest.mark.parametrize("kind", ["Q4_K", "Q8_0"])
def test_wide_layers_need_under_96_mib_beside_the_file_and_the_cache(snug, kind):
    """They have the sizes of Llama 3.2 1B's, and the prompt may fill the context."""
    sizes = dict(zip(METADATA, [2048, 8192, LAYERS, 32, 8, 64], strict=False))
    scaled = {VOCABULARY: 4096, WIDTH: 2048, HIDDEN: 8192, HEADS * HEAD: 2048, KV_HEADS * HEAD: 512}
    shapes = {f"{name}.weight": [scaled[size] for size in SHAPES[name]] for name in SHAPES}
    path = write_zeros(snug.folder / "llama.gguf", kind, shapes, sizes)
    plan = snug.plan(path, "--max-threads", "2")
    beside = plan["total_bytes"] - plan["state_bytes"] - path.stat().st_size
    assert beside + SLACK_BYTES <= 96 * 2**20


def test_an_imported_source_is_checked_without_its_weights(snug):
    random_file(snug.folder / "llama.gguf", SHAPES)
    snug("import", "llama.gguf", "-o", "mine.snug")
    assert not snug("check", "mine.snug").stderr


def test_a_setting_that_is_not_supported_is_refused_by_name(snug):
    write(snug.folder / "llama.gguf", {}, METADATA | {"llama.attention.clamp_kqv": 8.0})
    assert (
        "`llama.attention.clamp_kqv` is not supported"
        in snug("plan", "llama.gguf", status=1).stderr
    )
