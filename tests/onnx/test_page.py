"""The manual's table of operators follows from the list of passing cases, which meets its goals."""

from tests.onnx import record
from tests.onnx.suites import find_cases

CASES = find_cases()
PASSING = record.read_list()


def test_the_page_is_current():
    assert record.PAGE.read_text() == record.page(CASES, PASSING), "run tests.onnx.run --update"


def test_the_list_names_only_cases():
    assert {case.name for case in CASES} >= PASSING


def test_most_node_cases_pass():
    assert sum(name.startswith("node/") for name in PASSING) >= 1900


def test_all_cases_of_the_other_suites_pass():
    assert {case.name for case in CASES if case.suite != "node"} <= PASSING
