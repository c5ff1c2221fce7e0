"""`snug ir` prints a valid program that gives the model's results.

Every model test that makes calls is dumped, and the dump is checked. A sample of the dumps is also
compiled, and must meet the model's own expectations and repeat its random draws.
"""

import dataclasses
import json

import pytest

from tests.harness.compiler import ROOT
from tests.models.check import Checker
from tests.models.configurations import Configuration
from tests.models.script import read_test

MODELS = ROOT / "tests" / "models"
RUNNABLE = [test for test in map(read_test, sorted(MODELS.rglob("[!_]*.snug"))) if test.calls]

# Each compilation takes a second or so, which is too long for all of them.
SAMPLE = [
    test
    for number, test in enumerate(RUNNABLE)
    if not test.is_large and (number % 5 == 0 or any(call.agreeing for call in test.calls))
]

# The front end has applied these, so the dump no longer has what they name.
APPLIED = {"-D", "--dim", "--max-dim", "--max-size", "--const", "--entry"}


def name_of(test):
    return str(test.path.relative_to(MODELS).with_suffix(""))


def dumped(snug, test):
    """The same test, of the dump of its model."""
    dump = snug.write(snug("ir", test.path, *test.options).stdout, "dump.snug")
    options = [
        word
        for before, word in zip([None, *test.options], test.options, strict=False)
        if before not in APPLIED and word.split("=")[0] not in APPLIED
    ]
    # A failure in the dump names the dump's own line.
    calls = [call for call in test.calls if test.path.name not in "".join(call.failure or ())]
    return dataclasses.replace(test, path=dump, options=options, calls=calls)


def interface(snug, test):
    """The dimensions, weights, state and entries that a user of the model meets."""
    module = json.loads(snug("ir", test.path, *test.options, "--format", "json").stdout)
    leaf_keys = ["name", "element", "shape", "file_name", "is_state", "is_required"]
    entries = [function for function in module["functions"] if function["kind"] == "entry"]
    return (
        module["dims"],
        module["joint_bounds"],
        [[leaf.get(key) for key in leaf_keys] for leaf in module["globals"]],
        [[entry[key] for key in ["name", "inputs", "outputs"]] for entry in entries],
    )


@pytest.mark.parametrize("test", RUNNABLE, ids=name_of)
def test_a_dump_is_valid_and_has_the_same_interface(snug, test):
    dump = dumped(snug, test)
    snug("check", dump.path, *dump.options)
    assert interface(snug, dump) == interface(snug, test)


@pytest.mark.parametrize("test", SAMPLE, ids=name_of)
def test_a_dump_gives_the_same_results(snug, test):
    original = Checker(test, snug.folder)
    if any(call.agreeing for call in test.calls):
        assert list(original.check_configuration(Configuration("model"))) == []
    dump = Checker(dumped(snug, test), snug.folder, first_results=original.first_results)
    assert list(dump.check_configuration(Configuration("dump"))) == []
