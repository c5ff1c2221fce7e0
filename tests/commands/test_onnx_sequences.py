"""Sequences and optionals in ONNX models, at several sizes of one executable."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.commands.onnx_models import BOOL, INT64, constant, graph, model, node, port, run, save
from tests.onnx.judge import items_of

NUMBERS = [constant(name, n, np.int64) for name, n in (("zero", 0), ("one", 1), ("two", 2))]
VECTORS = [constant("origin", [0], np.int64), constant("last", -1, np.int64)]
ROWS = np.arange(24, dtype=np.float32).reshape(8, 3) - 7


def untyped(names):
    return [helper.make_empty_tensor_value_info(name) for name in names.split()]


def loop(inputs, outputs, parameters, nodes, results):
    return node("Loop", inputs, outputs, body=graph(nodes, untyped(parameters), results))


def branch(condition, output, *arms):
    """Each arm is one node."""
    graphs = [graph([arm], [], list(arm.output)) for arm in arms]
    return node("If", condition, output, then_branch=graphs[0], else_branch=graphs[1])


def saved(snug, nodes, inputs, outputs):
    return save(snug, model(nodes, inputs, outputs, NUMBERS + VECTORS))


def check(found, name, wanted):
    if isinstance(wanted, list):
        assert [each.tolist() for each in items_of(name, found)] == [w.tolist() for w in wanted]
    else:
        assert (found[name].shape, found[name].tolist()) == (wanted.shape, wanted.tolist()), name


def lists_as_exporters_write_them():
    unbind = [
        node("SplitToSequence", "x one", "rows", keepdims=0),
        node("SequenceLength", "rows", "n"),
        node("SequenceEmpty", "", "empty"),
    ]
    body = [
        node("SequenceAt", "rows i", "row"),
        node("Add", "h row", "h2"),
        node("SequenceInsert", "sums h2", "sums2"),
        node("Unsqueeze", "i origin", "stop"),
        node("Slice", "x origin stop", "prefix"),
        node("SequenceInsert", "prefixes prefix zero", "prefixes2"),
        node("Mod", "i two", "rest"),
        node("Equal", "rest zero", "is_even"),
        branch(
            "is_even",
            "kept2",
            node("SequenceInsert", "kept row", "a"),
            node("Identity", "kept", "b"),
        ),
    ]
    return [
        *unbind,
        node("SequenceAt", "rows last", "end"),
        loop(
            ["n", "", "end", "empty", "empty", "empty"],
            "final sums_out prefixes_out kept_out",
            "i go h sums prefixes kept",
            body,
            "go h2 sums2 prefixes2 kept2",
        ),
        node("ConcatFromSequence", "sums_out", "stacked", axis=-1, new_axis=1),
        node("ConcatFromSequence", "prefixes_out", "joined", axis=0),
        node("SplitToSequence", "x two", "pairs"),
        node(
            "SequenceMap",
            "pairs end",
            "moved",
            body=graph([node("Sub", "p q", "r")], untyped("p q"), "r"),
        ),
        node("SequenceErase", "moved k", "others"),
        node("SequenceAt", "pairs k", "picked"),
    ]


@pytest.mark.parametrize("is_bounded", [True, False])
def test_lists_of_any_length_with_items_of_any_size(snug, cpu_or_cuda, is_bounded):
    ports = [port("x", ["T", 3]), port("k", [], INT64)]
    outputs = "stacked joined prefixes_out kept_out others picked"
    path = saved(snug, lists_as_exporters_write_them(), ports, outputs)
    options = ["--max-dim", "T=8"] if is_bounded else []
    for length, k in [(5, -1), (8, 1), (1, 0)] if is_bounded else [(5, 1)]:
        x = ROWS[:length]
        found = run(snug, path, *options, *cpu_or_cuda, x=x, k=k)
        prefixes = [x[:i] for i in reversed(range(length))]
        pairs = [x[i : i + 2] for i in range(0, length, 2)]
        check(found, "stacked", (x[-1] + x.cumsum(0)).T)
        check(found, "joined", np.concatenate(prefixes))
        check(found, "prefixes_out", prefixes)
        check(found, "kept_out", list(x[::2]))
        check(found, "picked", pairs.pop(k))
        check(found, "others", [pair - x[-1] for pair in pairs])
        assert ("kept_out.0" in found) != is_bounded
    result = snug("run", path, "inputs.npz", "k=9", *options, *cpu_or_cuda, status=1)
    assert "position 9 in a sequence" in result.stderr


def test_a_list_of_growing_items_from_a_loop_without_a_count(snug, cpu_or_cuda):
    body = [
        node("Concat", "h x", "h2", axis=0),
        node("SequenceInsert", "made h2", "made2"),
        node("Less", "i k", "more"),
    ]
    nodes = [
        node("SequenceEmpty", "", "empty"),
        node("Less", "zero k", "start"),
        loop(["", "start", "x", "empty"], "final y", "i go h made", body, "more h2 made2"),
    ]
    path = saved(snug, nodes, [port("x", [1, 3]), port("k", [], INT64)], "y")
    assert "--max-size" in snug("check", path, status=2).stderr
    options = ["--max-size", "9", "--max-size", "sequence_items=4", *cpu_or_cuda]
    for k, count in (0, 0), (3, 4):
        found = run(snug, path, *options, x=ROWS[:1], k=k)
        check(found, "y", [np.tile(ROWS[:1], [i + 2, 1]) for i in range(count)])
    message = snug("run", path, "inputs.npz", "k=4", *options, status=1).stderr
    assert "--max-size sequence_items=5" in message


def test_a_split_by_lengths_that_come_at_run_time(snug):
    nodes = [node("SplitToSequence", "x lengths", "y")]
    path = saved(snug, nodes, [port("x", [8, 3]), port("lengths", ["N"], INT64)], "y")
    for options in [], ["--max-dim", "N=4"]:
        check(run(snug, path, *options, x=ROWS, lengths=[3, 0, 5]), "y", np.split(ROWS, [3, 3]))
    assert "add up" in snug("run", path, "inputs.npz", "lengths=[9]", *options, status=1).stderr


def test_an_optional_that_a_loop_may_fill(snug, cpu_or_cuda):
    body = [
        node("Gather", "x i", "row"),
        node("ReduceMin", "row", "least", keepdims=0),
        node("Cast", "zero", "limit", to=TensorProto.FLOAT),
        node("Greater", "least limit", "is_good"),
        branch("is_good", "best2", node("Optional", "row", "a"), node("Identity", "best", "b")),
    ]
    nodes = [
        node("Optional", "", "nothing", type=port("", [3]).type),
        node("Shape", "x", "n", end=1),
        loop(["n", "", "nothing"], "found", "i go best", body, "go best2"),
        node("OptionalHasElement", "found", "has"),
        branch("has", "y", node("OptionalGetElement", "found", "c"), node("Gather", "x zero", "d")),
    ]
    path = saved(snug, nodes, [port("x", ["T", 3])], "found y nothing")
    for length, best in (2, 0), (6, 5):
        found = run(snug, path, "--max-dim", "T=8", *cpu_or_cuda, x=ROWS[:length])
        assert (found["found.present"], found["nothing.present"]) == (best > 0, False)
        check(found, "y", ROWS[best])
    check(found, "found", ROWS[5])


def test_an_item_is_read_only_in_the_branch_that_is_taken(snug):
    nodes = [
        node("SplitToSequence", "x", "rows"),
        node("SequenceEmpty", "", "empty"),
        node(
            "If",
            "c",
            "y",
            then_branch=graph(
                [node("SequenceAt", "rows k", "item"), node("SequenceConstruct", "item x", "a")],
                [],
                "a",
            ),
            else_branch=graph([node("Identity", "empty", "b")], [], "b"),
        ),
    ]
    path = saved(snug, nodes, [port("x", [8, 3]), port("k", [], INT64), port("c", [], BOOL)], "y")
    check(run(snug, path, x=ROWS, k=2, c=True), "y", [ROWS[2:3], ROWS])
    check(run(snug, path, x=ROWS, k=99, c=False), "y", [])


def sequence_and_optional(snug):
    inputs = [
        helper.make_tensor_sequence_value_info("x", TensorProto.FLOAT, ["n"]),
        helper.make_value_info("more", helper.make_optional_type_proto(port("", [3]).type)),
    ]
    longer = [node("OptionalGetElement", "more", "item"), node("SequenceInsert", "x item", "a")]
    arms = graph(longer, [], "a"), graph([node("Identity", "x", "b")], [], "b")
    nodes = [
        node("OptionalHasElement", "more", "has"),
        node("If", "has", "y", then_branch=arms[0], else_branch=arms[1]),
    ]
    return saved(snug, nodes, inputs, "y")


def test_the_forms_of_inputs(snug):
    path = sequence_and_optional(snug)
    assert snug("run", path, "x.0=[1,2]", "x.1=[3]").stdout.splitlines() == [
        "y.0: f32[2] = [1.0, 2.0]",
        "y.1: f32[1] = [3.0]",
    ]
    check(run(snug, path, x=ROWS[:2], more=ROWS[2]), "y", list(ROWS[:3]))
    assert "--max-dim x_length=" in snug("compile", path, "-o", "model", status=2).stderr
    options = ["--max-dim", "x_length=8", "--dim", "n=3"]
    for length in 0, 5:
        check(
            run(snug, path, *options, x=ROWS[:length], more=ROWS[length]), "y", ROWS[: length + 1]
        )
    snug("import", path, *options, "--const", "more=none", "-o", "model.snug")
    check(run(snug, "model.snug", x=ROWS), "y", ROWS)
    assert "both as one" in snug("run", path, "x.0=[1]", "x=[[1]]", status=2).stderr


def test_what_no_buffer_can_hold_is_refused(snug):
    nodes = [node("SequenceConstruct", "x k", "s"), node("SequenceAt", "s k", "y")]
    path = saved(snug, nodes, [port("x", [2], INT64), port("k", [], INT64)], "y")
    assert "one type and number of axes" in snug("check", path, status=1).stderr
