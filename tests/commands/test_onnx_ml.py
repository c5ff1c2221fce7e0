"""Models of ai.onnx.ml: how their trees and labels are imported, and what is refused."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.commands.onnx_models import constant, imported, model, node, port, run, save

ML = {"domain": "ai.onnx.ml"}


def chain(length, **changes):
    """One tree, whose branch i leads to a leaf of the weight i if the feature is at most i."""
    ids = range(2 * length + 1)
    leaves = [*ids[1::2], 2 * length]
    attributes = {
        "nodes_treeids": [0 for _ in ids],
        "nodes_nodeids": ids,
        "nodes_featureids": [1 for _ in ids],
        "nodes_modes": ["LEAF" if i in leaves else "BRANCH_LEQ" for i in ids],
        "nodes_values": [i / 2 for i in ids],
        "nodes_truenodeids": [i + 1 for i in ids],
        "nodes_falsenodeids": [i + 2 for i in ids],
        "target_treeids": [0 for _ in leaves],
        "target_nodeids": leaves,
        "target_ids": [0 for _ in leaves],
        "target_weights": [float(i // 2) for i in leaves],
    }
    tree = node("TreeEnsembleRegressor", "x", "y", n_targets=1, **ML, **attributes | changes)
    return model([tree], [port("x", ["B", 2])])


def test_a_deep_tree_is_walked_to_its_end(snug, cpu_or_cuda):
    x = np.array([[0, 0], [0, 6.5], [0, 299], [0, 1e9], [0, np.nan]], np.float32)
    found = run(snug, save(snug, chain(300)), *cpu_or_cuda, x=x)
    assert found["y"][:, 0].tolist() == [0, 7, 299, 300, 300]


def test_trees_are_weights_and_a_call_does_not_go_through_them(snug):
    source = imported(snug, chain(300))
    assert "slots: u32[602, 3]" in source
    assert len(source) < 3000
    plan = snug("ir", "model.onnx", "--max-dim", "B=4", "--after", "plan").stdout
    assert not re.search(r"(arena|thread) .*\[602\b", plan)


def test_sets_of_categories(snug, cpu_or_cuda):
    members = [9, 2, 40, 5, 7]
    tree = node(
        "TreeEnsemble",
        "x",
        "y",
        **ML,
        n_targets=2,
        tree_roots=[0],
        nodes_featureids=[0, 0],
        nodes_modes=constant("", [6, 6], np.uint8),
        nodes_splits=constant("", [0, 0]),
        nodes_missing_value_tracks_true=[0, 1],
        membership_values=constant("", [*members, np.nan, np.nan]),
        nodes_trueleafs=[1, 1],
        nodes_truenodeids=[0, 1],
        nodes_falseleafs=[0, 1],
        nodes_falsenodeids=[1, 2],
        leaf_targetids=[1, 0, 0],
        leaf_weights=constant("", [1, 2, 3]),
    )
    x = np.array([*range(42), np.inf, -np.inf, np.nan], np.float32)[:, None]
    found = run(snug, save(snug, model([tree], [port("x", x.shape)])), *cpu_or_cuda, x=x)
    wanted = np.where(np.isin(x, members), [0, 1], np.where(np.isnan(x), [2, 0], [3, 0]))
    assert found["y"].tolist() == wanted.tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_falsenodeids": [2, 0, 0, 0, 0]}, "a tree with a cycle"),
        ({"nodes_falsenodeids": [2, 0, 7, 0, 0]}, "a node that its tree lacks"),
        ({"nodes_nodeids": [0, 1, 2, 3, 3]}, "a node twice"),
        ({"nodes_values": [1.0]}, "the wrong number of elements in nodes_values"),
        ({"nodes_featureids": [-1] * 5}, "out of range in nodes_featureids"),
        ({"nodes_featureids": [2] * 5}, "reads 3 features, but there are 2"),
        ({"target_ids": [0, 0, 1]}, "out of range in target_ids"),
        ({"nodes_modes": ["BRANCH_NEAR"] * 5}, "BRANCH_NEAR"),
        ({"novelty": 1}, "the attribute novelty of TreeEnsembleRegressor"),
    ],
)
def test_faulty_trees_are_refused(snug, changes, message):
    outcome = snug("check", save(snug, chain(2, **changes)), "--max-dim", "B=2", status=1)
    assert message in outcome.stderr


def classifier(*more):
    linear = {"coefficients": [1.0, -1.0], "intercepts": [0.0, 0.0]}
    first = node(
        "LinearClassifier", "x", "label scores", **ML, **linear, classlabels_strings=["yes", "né"]
    )
    return model([first, *more], [port("x", [2, 1])])


def test_labels_that_are_strings_are_positions_in_another_output(snug):
    proto = classifier(node("Cast", "label", "y", to=TensorProto.STRING))
    proto.graph.output[0].type.CopyFrom(helper.make_tensor_type_proto(TensorProto.STRING, [2]))
    found = run(snug, save(snug, proto), x=np.array([[-1], [1]], np.float32))
    names = [bytes(row).rstrip(b"\0").decode() for row in found["class_labels"]]
    assert [names[each] for each in found["y"]] == ["né", "yes"]


def test_positions_never_pass_for_the_strings(snug):
    path = save(snug, classifier(node("Cast", "label", "y", to=TensorProto.INT64)))
    assert "computing with strings" in snug("check", path, status=1).stderr
