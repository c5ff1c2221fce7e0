"""Ordinary spellings of formulas with large values fit tight budgets, at little cost in time."""

import pytest

from tests.harness.compiler import ROOT, plan

MIB = 2**20
CPU = ["--cpu", "x86-64-v4", "--max-threads", "2"]
BUDGETS = {
    "shifted_logits": 800,
    "contrastive": 200,
    "shared_mask": 300,
    "sinkhorn": 96,
    "large_image": 448,
    "table_adamw": 450,
    "table_sgd": 200,
}


def planned(name, *options):
    return plan(ROOT / f"bench/fit/{name}.snug", *options)


@pytest.mark.parametrize("name", BUDGETS)
def test_it_fits_a_cpu_without_a_cliff(name):
    found = planned(name, *CPU, "--memory-budget", BUDGETS[name] * MIB)
    assert found["total_bytes"] <= BUDGETS[name] * MIB
    assert found["estimated_slowdown"] <= 1.5


@pytest.mark.parametrize("cpu", ["x86-64-v3", "x86-64-v4"])
def test_a_large_image_is_tiled_without_a_budget(cpu):
    assert planned("large_image", "--cpu", cpu, "--max-threads", "2")["total_bytes"] <= 512 * MIB


@pytest.mark.parametrize("name", BUDGETS)
def test_it_fits_a_gpu(name):
    found = planned(name, "--target", "cuda", "--memory-budget", BUDGETS[name] * MIB)
    assert found["total_bytes"] <= BUDGETS[name] * MIB


@pytest.mark.parametrize(("name", "most"), [("causal_layers", 400), ("last_logits", 640)])
def test_it_needs_no_budget(name, most):
    assert planned(name, *CPU)["total_bytes"] <= most * MIB


def test_the_parts_of_a_split_product_stream_with_their_reader():
    found = plan(ROOT / "examples/analogy/analogy.snug", *CPU)
    assert found["thread_bytes"] < 1.5 * MIB
