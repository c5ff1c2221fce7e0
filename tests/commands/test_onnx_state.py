"""ONNX outputs that are kept as the next call's inputs, and text from an exported decoder."""

import json

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_models import BOOL, INT64, constant, graph, model, node, port, run, save

TOKENS, WIDTH = 12, 4
TABLE, PLACES, HEAD = (
    np.random.default_rng(seed).normal(size=shape).astype(np.float32)
    for seed, shape in enumerate([(TOKENS, WIDTH), (16, WIDTH), (WIDTH, TOKENS)])
)


def recurrence():
    """A sum of fixed size, and a history that grows."""
    nodes = [
        node("Add", "state x", "stateN"),
        node("Unsqueeze", "stateN one", "row"),
        node("Concat", "past.0 row", "present.0", axis=1),
        node("ReduceSum", "present.0 one", "y", keepdims=0),
    ]
    inputs = [port("x", ["B", 2]), port("state", ["B", 2]), port("past.0", ["B", "steps", 2])]
    return model(nodes, inputs, "y stateN present.0", [constant("one", [1], np.int64)])


STATE = ["--state", "state=stateN", "--state", "present.*=past.*"]
BOUNDS = ["--max-dim", "B=3", "--max-dim", "steps=4"]


def test_state_starts_empty_and_keeps_its_bounds_and_its_batch(snug, cpu_or_cuda):
    snug("compile", save(snug, recurrence()), *STATE, *BOUNDS, *cpu_or_cuda, "-o", "model")
    x = np.arange(4, dtype=np.float32).reshape(2, 2)
    assert snug.call("./model", "--repeat", 3, "--save", "three.npz", x=x)["y"].tolist() == (
        (6 * x).tolist()
    )
    assert snug.call("./model", "--load", "three.npz", x=x)["y"].tolist() == (10 * x).tolist()
    for words, text in [
        (["inputs.npz", "--repeat", 5], "would grow to 5, beyond its bound 4"),
        (["x=[[1, 2]]", "--load", "three.npz"], "made with B = 2, not 1"),
    ]:
        assert text in snug.execute("./model", "run", *words, status=1).stderr


def test_an_import_has_the_state(snug):
    snug("import", save(snug, recurrence()), *STATE, "-o", "model.snug")
    found = run(snug, "model.snug", "--repeat", 2, x=np.ones((1, 2), np.float32))
    assert {name: y.tolist() for name, y in found.items()} == {"y": [[3, 3]]}


@pytest.mark.parametrize(
    ("options", "text"),
    [
        (["--state", "h=hn"], 'names no input; the model has "x", "state", "past.0"'),
        (["--state", "past.*=next.*"], 'with "next.0", which is no output'),
        (["--state", "past.*=present.0"], "as many stars"),
        ([*STATE, "--state", "state=y"], "paired twice"),
        ([*STATE, "--const", "state=[[1, 2]]"], "it is given a value"),
        ([*STATE, "--max-dim", "B=3"], "--max-dim steps="),
        (["--state", "state=present.0", *BOUNDS], "cannot be kept for an input like f32[3, 2]"),
    ],
)
def test_a_wrong_pair_is_named(snug, options, text):
    assert text in snug("plan", save(snug, recurrence()), *options, status=None).stderr


def test_state_that_cannot_start_empty_is_refused(snug):
    nodes = [node("Concat", "past x", "present", axis=0), node("Gather", "past last", "y")]
    inputs = [port("x", [1]), port("past", ["n"])]
    path = save(snug, model(nodes, inputs, "y present", [constant("last", -1, np.int64)]))
    outcome = snug("plan", path, "--state", "past=present", "--max-dim", "n=4", status=2)
    assert "the graph needs n to be at least 1" in outcome.stderr


def test_every_output_may_be_kept(snug):
    proto = model([node("Add", "h x", "y")], [port("x", [2]), port("h", [2])])
    snug("run", save(snug, proto), "x=[1, 2]", "--state", "h=y", "--repeat", 2, "--save", "h.npz")
    assert np.load(snug.folder / "h.npz")["h"].tolist() == [2, 4]


def decoder(past="past_key_values.0.key", present="present.0.key", length="T", is_merged=False):
    """The last token attends to all so far, under the mask."""
    join = node("Concat", [past, "x"], [present], axis=1)
    inputs = [port(name, ["B", length], INT64) for name in ["input_ids", "position_ids"]]
    inputs += [port("attention_mask", ["B", "total"], INT64), port(past, ["B", "past", WIDTH])]
    if is_merged:
        later = graph([node("Concat", [past, "x"], "joined", axis=1)], [], "joined")
        first = graph([node("Identity", "x", "alone")], [], "alone")
        join = node("If", "use_cache_branch", [present], then_branch=later, else_branch=first)
        inputs.append(port("use_cache_branch", [1], BOOL))
    nodes = [
        node("Gather", "table input_ids", "words"),
        node("Gather", "places position_ids", "where"),
        node("Add", "words where", "x"),
        join,
        node("Transpose", [present], "keys", perm=[0, 2, 1]),
        node("MatMul", "x keys", "scores"),
        node("CastLike", "attention_mask x", "mask"),
        node("Mul", "scores mask", "masked"),
        node("Sin", "masked", "weights"),
        node("MatMul", ["weights", present], "mixed"),
        node("MatMul", "mixed head", "logits"),
    ]
    weights = [constant("table", TABLE), constant("places", PLACES), constant("head", HEAD)]
    return model(nodes, inputs, ["logits", present], weights)


def continued(text, count):
    text = list(text)
    for _ in range(count):
        x = TABLE[text] + PLACES[: len(text)]
        text.append(int(np.argmax(np.sin(x @ x[-1]) @ x @ HEAD)))
    return text[-count:]


@pytest.mark.parametrize(
    "form",
    [{}, dict(is_merged=True), dict(past="cache_0", present="cat_7", length=1)],
    ids=["with past", "merged", "other names, token by token"],
)
def test_a_decoder_generates_from_an_empty_cache(snug, cpu_or_cuda, form):
    if form and cpu_or_cuda:
        pytest.skip("the forms differ only in the importer")
    snug.write('{"max_position_embeddings": 16}', "config.json")
    outcome = snug("generate", save(snug, decoder(**form)), "[3, 1, 4]", "--json", *cpu_or_cuda)
    assert "its text is token ids" in outcome.stderr
    reply = json.loads(outcome.stdout)
    assert (reply["tokens"], reply["stop"]) == (continued([3, 1, 4], 13), "context")
    assert reply["text"].split() == [str(token) for token in reply["tokens"]]


def grouped_query_decoder():
    """In the GenAI builder's form, which leaves the width of a head open."""
    kinds = ["key", "value"]
    pasts, presents = (
        [f"{stem}.0.{kind}" for kind in kinds] for stem in ["past_key_values", "present"]
    )
    nodes = [
        node("Gather", "table input_ids", "x"),
        node("ReduceSum", "attention_mask one", "count", keepdims=0),
        node("Sub", "count one", "last"),
        node("Shape", "attention_mask", "total", start=1),
        *(node("Cast", name, f"{name}32", to=TensorProto.INT32) for name in ["last", "total"]),
        node(
            "GroupQueryAttention",
            ["x", "x", "x", *pasts, "last32", "total32"],
            ["mixed", *presents],
            domain="com.microsoft",
            num_heads=1,
            kv_num_heads=1,
        ),
        node("MatMul", "mixed head", "logits"),
    ]
    inputs = [port("input_ids", ["B", "T"], INT64), port("attention_mask", ["B", "total"], INT64)]
    inputs += [port(name, ["B", 1, "past", "width"]) for name in pasts]
    weights = [constant("table", TABLE), constant("head", HEAD), constant("one", [1], np.int64)]
    proto = model(nodes, inputs, "logits", weights)
    proto.graph.output.extend(port(name, ["B", 1, "total", "width"]) for name in presents)
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return proto


def test_grouped_query_attention_appends_to_a_cache_whose_width_is_inferred(snug, cpu_or_cuda):
    path = save(snug, grouped_query_decoder())
    snug.write('{"model": {"context_length": 9}}', "genai_config.json")
    text = [3, 1, 4]
    while len(text) < 9:
        x = TABLE[text]
        text.append(int(np.argmax(np.exp(x @ x[-1] / 2) @ x @ HEAD)))
    assert snug("generate", path, "3 1 4", *cpu_or_cuda).stdout.split() == list(map(str, text[3:]))


def test_the_tokenizer_and_the_settings_lie_beside_the_decoder_or_above_it(snug):
    letters = "abcdefghijkl"
    vocabulary = {letter: number for number, letter in enumerate(letters)}
    tokenizer = {"model": {"vocab": vocabulary, "merges": []}, "decoder": {"type": "Fuse"}}
    expected = continued([2, 0, 1], 9)
    snug.write(json.dumps(tokenizer), "hub/tokenizer.json")
    snug.write(json.dumps({"eos_token_id": expected[-1]}), "hub/config.json")
    snug("compile", save(snug, decoder(), "hub/onnx/model.onnx"), "--context", 16, "-o", "model")
    text = "".join(letters[token] for token in expected[: expected.index(expected[-1])])
    assert snug.execute("./model", "generate", "cab").stdout == text + "\n"
    refusal = snug("generate", "hub/onnx/model.onnx", "1 12", "--tokenizer", "ids", status=1)
    assert "'12' is none of the model's tokens" in refusal.stderr


@pytest.mark.parametrize(("make", "caches"), [(decoder, 1), (grouped_query_decoder, 2)])
def test_the_cache_is_planned_once(snug, make, caches):
    cache_bytes = 4 * WIDTH << 16
    plan = snug.plan(save(snug, make()), "--context", 1 << 16, "--entry", "step")
    assert plan["state_bytes"] == pytest.approx(caches * cache_bytes, rel=0.01)
    assert plan["arena_bytes"] < cache_bytes


def test_what_keeps_a_model_from_generating_is_said(snug):
    assert (
        "it takes no input_ids" in snug("generate", save(snug, recurrence()), "1", status=1).stderr
    )
    proto = decoder()
    proto.graph.input.append(port("bias", [TOKENS]))
    proto.graph.node[-1].output[0] = "plain"
    proto.graph.node.append(helper.make_node("Add", ["plain", "bias"], ["logits"]))
    message = snug("generate", save(snug, proto), "1", status=1).stderr
    assert 'cannot make up the input "bias"' in message
