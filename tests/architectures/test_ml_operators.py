"""The operators of ai.onnx.ml against ONNX Runtime, alone and in the files that skl2onnx writes."""

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, neighbors, neural_network, svm
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.architectures.onnx_graphs import Graph, check, compare, own_results, peer_results

pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = np.random.default_rng(0)
EXAMPLES = RANDOM.standard_normal((140, 6)).astype(np.float32)
AMOUNTS = EXAMPLES[:, 0] + EXAMPLES[:, 1] * EXAMPLES[:, 2]
CLASSES = np.digitize(AMOUNTS, [-0.7, 0, 0.7])
NAMES = np.array(["ant", "bee", "émeu", "gnu"])[CLASSES]
PAIRS = np.where(AMOUNTS > 0, 7, -2)
TRAINED = 100


def test_preprocessing_and_linear_models(tmp_path, target):
    net = Graph()
    x, counts = net.given(5, 12), net.input(net.random.integers(0, 5, (5, 2)))
    holes = net.input([[1, np.nan, 0], [np.nan, 0, 2]], np.float32)

    def floats(count):
        return net.normal(count).tolist()

    net.case("ml.Scaler", x, offset=floats(12), scale=floats(12))
    net.case("ml.Scaler", counts, offset=[1.0], scale=[0.3])
    for norm in ["MAX", "L1", "L2"]:
        net.case("ml.Normalizer", x, norm=norm)
    net.case("ml.Binarizer", x, threshold=0.2)
    net.case("ml.Imputer", holes, imputed_value_floats=floats(3), replaced_value_float=np.nan)
    net.case("ml.Imputer", counts, imputed_value_int64s=[9], replaced_value_int64=2)
    net.case("ml.OneHotEncoder", counts, cats_int64s=[4, 1, 2])
    net.case("ml.OneHotEncoder", counts, cats_int64s=[4, 1, 2, 0, 3], zeros=0)
    net.case(
        "ml.LabelEncoder", counts, keys_int64s=[3, 1], values_floats=[0.5, 2.0], default_float=7.0
    )
    net.case("ml.LabelEncoder", holes, keys_floats=[np.nan, 2.0], values_int64s=[5, 6])
    net.case("ml.ArrayFeatureExtractor", x, net.constant([[3], [0]]))
    net.case("ml.FeatureVectorizer", x, x, inputdimensions=[4, 14])
    for transform in ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]:
        linear = {"coefficients": floats(36), "intercepts": floats(3), "post_transform": transform}
        net.case("ml.LinearRegressor", x, targets=3, **linear)
        net.case("ml.LinearClassifier", x, results="ls", classlabels_ints=[4, 9, 1], **linear)
    net.case(
        "ml.LinearClassifier",
        x,
        results="ls",
        classlabels_ints=[4, 9],
        coefficients=floats(12),
        intercepts=[0.1],
    )
    shares = net.input([[0.1], [0.7], [0.99]], np.float32)
    net.case("ml.LinearRegressor", shares, coefficients=[1.0], post_transform="PROBIT")
    compare(tmp_path, net, *target)


def random_trees(random, targets, count=9):
    """With every kind of test, on small whole numbers so that equalities hold."""
    modes = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
    fields = "treeids nodeids featureids modes values truenodeids falsenodeids"
    nodes, votes = [], []

    def grow(tree, name, depth):
        if depth <= 0:
            nodes.append((tree, name, 0, "LEAF", 0.0, 0, 0, 0))
            voted = random.permutation(targets)[:2]
            votes.extend((tree, name, int(each), random.normal()) for each in voted)
            return
        test = (
            int(random.integers(4)),
            "BRANCH_" + random.choice(modes),
            float(random.integers(-1, 2)),
        )
        nodes.append((tree, name, *test, 2 * name + 1, 2 * name + 2, int(random.integers(2))))
        for child in (2 * name + 1, 2 * name + 2):
            grow(tree, child, depth - random.integers(1, 3))

    for tree in range(count):
        grow(tree, 0, tree % 6)
    names = [f"nodes_{each}" for each in [*fields.split(), "missing_value_tracks_true"]]
    names += ["target_treeids", "target_nodeids", "target_ids", "target_weights"]
    lists = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return dict(zip(names, lists, strict=True), n_targets=targets)


def test_every_kind_of_branch(tmp_path, target):
    net = Graph()
    rows = net.random.choice([-np.inf, -1, 0, 0.5, 1, np.inf, np.nan], (300, 4))
    x = net.input(rows, np.float32)
    for targets, aggregate in [(1, "SUM"), (4, "AVERAGE"), (5, "MIN"), (1, "MAX")]:
        trees = random_trees(net.random, targets)
        if aggregate != "MIN":  # There ONNX Runtime drops the base of a target without votes.
            trees["base_values"] = [0.5] * targets
        net.case("ml.TreeEnsembleRegressor", x, aggregate_function=aggregate, **trees)
    trees = random_trees(net.random, 2)
    for name in ["nodes_values", "target_weights"]:
        doubles = np.array(trees.pop(name)) * (1 + 1e-12)
        trees[f"{name}_as_tensor"] = onnx.numpy_helper.from_array(doubles)
    net.case("ml.TreeEnsembleRegressor", net.input(rows), **trees)
    compare(tmp_path, net, *target)


def joined(estimators):
    """One model with the graphs of all, which share its input."""
    models = [
        onnx.compose.add_prefix(
            to_onnx(each.fit(EXAMPLES[:TRAINED], answers[:TRAINED]), EXAMPLES[:1], target_opset=18),
            f"{i}_",
            rename_inputs=False,
        )
        for i, (each, answers) in enumerate(estimators)
    ]
    whole = models[0]
    for part in models[1:]:
        for field in ["node", "initializer", "output"]:
            getattr(whole.graph, field).extend(getattr(part.graph, field))
    del whole.opset_import[:]
    whole.opset_import.extend(
        onnx.helper.make_opsetid(*each) for each in [("", 18), ("ai.onnx.ml", 1)]
    )
    return whole


def as_tensor(result, labels):
    """Maps become rows, and strings their positions among the labels."""
    if isinstance(result, list):
        assert list(result[0]) == labels
        return np.array([list(each.values()) for each in result], np.float32)
    return np.searchsorted(labels, result) if result.dtype == object else result


def boosted():
    return ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0)


def forest():
    return ensemble.RandomForestClassifier(10, random_state=0)


FAMILIES = {
    "strings": (
        NAMES,
        [
            forest(),
            boosted(),
            svm.SVC(probability=True, random_state=0),
            neighbors.KNeighborsClassifier(),
            neural_network.MLPClassifier([8], max_iter=20, random_state=0),
            make_pipeline(SimpleImputer(), StandardScaler(), linear_model.LogisticRegression()),
        ],
    ),
    "two_classes": (
        PAIRS,
        [
            forest(),
            boosted(),
            svm.SVC(kernel="poly"),
            svm.SVC(kernel="sigmoid", probability=True, random_state=0),
            svm.LinearSVC(),
            linear_model.LogisticRegression(),
        ],
    ),
    "amounts": (
        AMOUNTS,
        [ensemble.ExtraTreesRegressor(5, random_state=0), svm.SVR(), linear_model.Ridge()],
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_files_of_scikit_learn(tmp_path, target, family):
    answers, estimators = FAMILIES[family]
    model, inputs = joined([(each, answers) for each in estimators]), {"X": EXAMPLES[TRAINED:]}
    found = own_results(tmp_path, model, inputs, "--shape", "X=Bx6", "--max-dim", "B=64", *target)
    labels = sorted(set(answers.tolist()))
    if family == "strings":
        assert [bytes(row).rstrip(b"\0").decode() for row in found.pop("class_labels")] == labels
    elif family == "two_classes":
        assert found.pop("class_labels").tolist() == labels
    wanted = {name: as_tensor(each, labels) for name, each in peer_results(model, inputs).items()}
    assert found.keys() == wanted.keys()
    check(found, wanted)
