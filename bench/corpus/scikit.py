"""Files from skl2onnx, with its default options, of estimators fitted to made-up data."""

from __future__ import annotations

import functools
import importlib
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.corpus.files import File

FEATURES, EXAMPLES, CLASSES = 20, 600, 3
Step = str | tuple[str, Mapping[str, Any]]  # A class within sklearn, and its settings.


def estimator(step: Step) -> Any:
    path, settings = (step, {}) if isinstance(step, str) else step
    module, name = path.split(".")
    made = getattr(importlib.import_module(f"sklearn.{module}"), name)(**settings)
    return made.set_params(random_state=0) if "random_state" in made.get_params() else made


def write(steps: Sequence[Step], classes: int, path: Path) -> None:
    from skl2onnx import to_onnx
    from sklearn import base, pipeline

    random = np.random.default_rng(0)
    x = random.standard_normal((EXAMPLES, FEATURES), np.float32)
    scores = np.tanh(x @ random.normal(0, 0.4, (FEATURES, 8))) @ random.normal(0, 1, (8, classes))
    parts = [estimator(step) for step in steps]
    model = pipeline.make_pipeline(*parts) if len(parts) > 1 else parts[0]
    with warnings.catch_warnings(action="ignore"):
        model.fit(x, scores.argmax(1) if base.is_classifier(model) else scores[:, 0])
        path.write_bytes(to_onnx(model, x[:1]).SerializeToString())


def fitted(name: str, *steps: Step, classes: int = CLASSES) -> File:
    writer = functools.partial(write, steps, classes)
    return File(f"sklearn-{name}", writer, {"rows": (1000, 1, 37)}, {"X": ("rows", FEATURES)})


SCALER = "preprocessing.StandardScaler"
FILES = [
    fitted("logistic", SCALER, "linear_model.LogisticRegression"),
    fitted("ridge", "preprocessing.MinMaxScaler", "preprocessing.Normalizer", "linear_model.Ridge"),
    fitted("linear-svc", "svm.LinearSVC", classes=2),
    fitted("tree", "tree.DecisionTreeClassifier"),
    fitted("forest", "ensemble.RandomForestClassifier"),
    fitted("forest-regressor", ("ensemble.RandomForestRegressor", {"n_estimators": 50})),
    fitted("boosting", "ensemble.GradientBoostingClassifier", classes=2),
    fitted("boosting-regressor", "impute.SimpleImputer", "ensemble.GradientBoostingRegressor"),
    fitted("adaboost", ("ensemble.AdaBoostClassifier", {"n_estimators": 10})),
    fitted("svc", SCALER, ("svm.SVC", {"probability": True})),
    fitted("svr", "svm.SVR"),
    fitted("mlp", SCALER, ("neural_network.MLPClassifier", {"max_iter": 30})),
    fitted("naive-bayes", "naive_bayes.GaussianNB"),
    fitted("neighbours", "neighbors.KNeighborsClassifier"),
    fitted("k-means", ("decomposition.PCA", {"n_components": 8}), "cluster.KMeans"),
    fitted("mixture", ("mixture.GaussianMixture", {"n_components": 4})),
]
