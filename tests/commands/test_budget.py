"""Training steps and random programs give the same results under every budget.

A few plans of each are compiled and run. With SNUG_EVERY_BUDGET=1 every plan of the sweep is, for
more models, which is slow.
"""

import math
import os
import shlex

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.harness import emulator, machine
from tests.harness.compiler import ROOT, Executable, attempt, compiler_path, plan, variables
from tests.harness.values import difference
from tests.models.configurations import EMULATOR
from tests.random.generate import generate, program_text
from tests.random.run import complaints_about

IS_THOROUGH = bool(os.environ.get("SNUG_EVERY_BUDGET"))
CUDA = EMULATOR.options()
WAYS = {"cpu": [], "cpu-offload": ["--offload"], "cuda": CUDA, "cuda-offload": [*CUDA, "--offload"]}

generator = np.random.default_rng(0)


def tokens(count, *shape):
    return generator.integers(1, count, shape)


# For each: its file, its sizes, and a batch that is short of the bounds.
MODELS = {
    "transformer": (
        "examples/transformer/transformer.snug",
        "-D V=300 -D WIDTH=16 -D HEADS=2 -D HIDDEN=32 -D LAYERS=1 "
        "--max-dim B=8 --max-dim S=14 --max-dim T=12",
        {
            "source": tokens(300, 7, 13),
            "source_len": [13, 1, 5, 13, 8, 2, 9],
            "target": tokens(300, 7, 11),
            "target_len": [4, 11, 1, 7, 11, 3, 6],
        },
    ),
    "transducer": (
        "examples/transducer/transducer.snug",
        "-D SAMPLES=false -D FEATURES=5 -D V=300 -D ENCODER=8 -D PREDICTOR=8 -D JOINT=8 "
        "-D STRIDES=[2] --max-dim B=4 --max-dim T=64 --max-dim U=4",
        {
            "speech": generator.standard_normal((3, 61, 5)),
            "speech_len": [61, 1, 30],
            "labels": tokens(300, 3, 4),
            "labels_len": [4, 2, 0],
        },
    ),
    "lstm": (
        "bench/budget_lstm.snug",
        "-D V=20 -D H=8 -D LAYERS=1 --max-dim B=4 --max-dim T=300",
        {"text": tokens(20, 293, 3), "next": tokens(20, 293, 3)},
    ),
    "resnet": (
        "bench/budget_resnet.snug",
        "-D SIZE=32 -D WIDTH=4 -D BLOCKS=[1,1] -D CLASSES=10 --max-dim B=8",
        {"pictures": tokens(256, 7, 32, 32, 3), "labels": tokens(10, 7)},
    ),
}
# The search for the smallest plan takes seconds, so some cases ask only for half the memory.
QUICK_CASES = [
    ("transformer", "cpu", "smallest"),
    ("transformer", "cuda-offload", "half"),
    ("transducer", "cpu-offload", "smallest"),
    ("transducer", "cuda", "half"),
]
CASES = [(name, way, "every") for name in MODELS for way in WAYS] if IS_THOROUGH else QUICK_CASES


def checked_budgets(model, *options):
    """The totals of the sweep, largest first, once the contract has been checked between them."""
    swept = plan(model, *options, "--sweep")
    totals = [stop["total_bytes"] for stop in swept["sweep"]]
    smallest = swept["smallest_budget_bytes"]
    assert totals == sorted(set(totals), reverse=True) and totals[-1] == smallest

    refusal = attempt(compiler_path(), "plan", model, *options, "--memory-budget", smallest - 1)
    assert refusal.returncode == 3 and f"{smallest} bytes" in refusal.stderr
    between = np.geomspace(smallest, totals[0], 12 if IS_THOROUGH else 3)[1:-1]
    for budget in [smallest, *map(math.ceil, between)]:
        total = plan(model, *options, "--memory-budget", budget)["total_bytes"]
        assert total in totals and total <= budget
    return totals


def take_step(folder, name, *options):
    """The loss, the weights and the optimiser's moments, which hold the gradients."""
    file, sizes, batch = MODELS[name]
    words = ["--entry", "train", *shlex.split(sizes), *options]
    with variables(emulator.environment() if "cuda" in options else {}):
        executable = Executable.compile(ROOT / file, folder / name, *words)
        if "--memory-budget" in options:
            assert executable.info["planned_bytes"] <= options[-1]
        loss = executable.call("train", "--save", folder / "state.safetensors", **batch)["loss"]
    return {"loss": loss, **load_file(folder / "state.safetensors")}


@pytest.fixture(scope="module")
def free_steps():
    return {}


def differences(found, wanted):
    assert found.keys() == wanted.keys()
    for key, value in wanted.items():
        # Adam divides a gradient by its size, which turns the rounding of a 0 into a step.
        first = wanted.get(key.replace("model.", "moments.first.")) if "model." in key else None
        counts = ... if first is None else np.abs(first) > 1e-6
        if complaint := difference(found[key][counts], value[counts], "f32"):
            yield f"{key} {complaint}"


def budgets_of(name, way, which):
    file, sizes, _ = MODELS[name]
    words = [ROOT / file, "--entry", "train", *shlex.split(sizes), *WAYS[way]]
    if which == "half":
        return [plan(*words)["total_bytes"] // 2]
    if which == "smallest":
        return [plan(*words, "--sweep")["smallest_budget_bytes"]]
    return checked_budgets(*words)[1:]


@pytest.mark.parametrize(("name", "way", "which"), CASES)
def test_a_budget_changes_no_training_step(tmp_path, free_steps, name, way, which):
    if name not in free_steps:
        free_steps[name] = take_step(tmp_path, name)
    assert np.isfinite(free_steps[name]["loss"])
    budgets = budgets_of(name, way, which)
    assert budgets
    for budget in budgets:
        found = take_step(tmp_path, name, *WAYS[way], "--memory-budget", budget)
        assert list(differences(found, free_steps[name])) == [], budget


@pytest.mark.parametrize("way", ["cpu", "cpu-offload"] if IS_THOROUGH else ["cpu-offload"])
def test_a_step_stays_within_its_budget(tmp_path, way):
    model = ROOT / MODELS["lstm"][0]
    options = [*shlex.split("-D V=64 -D H=32 -D LAYERS=1 --max-threads 2"), *WAYS[way]]
    totals = checked_budgets(model, *options)
    tenth = totals[0] // 10
    # Otherwise a program that ignored its budget would pass.
    assert totals[0] > tenth + machine.SLACK_BYTES
    text = tokens(64, 4096, 16)
    for budget in totals if IS_THOROUGH else [tenth]:
        step = Executable.compile(model, tmp_path / "step", *options, "--memory-budget", budget)
        call = ["run", *step.arguments("train", {"text": text, "next": text})]
        assert machine.peak_memory(tmp_path, step.path, *call) <= budget + machine.SLACK_BYTES


@pytest.mark.parametrize("way", WAYS if IS_THOROUGH else ["cpu-offload", "cuda-offload"])
@pytest.mark.parametrize("seed", range(101, 111 if IS_THOROUGH else 103))
def test_a_budget_changes_no_random_program(tmp_path, seed, way):
    with np.errstate(all="ignore"):
        entries = generate(seed, entry_count=1, steps=24)
        model = tmp_path / "program.snug"
        model.write_text(program_text(entries))
        totals = checked_budgets(model, *WAYS[way])
        assert len(totals) > 1 or IS_THOROUGH
        for budget in totals if IS_THOROUGH else totals[-1:]:
            options = shlex.join([*WAYS[way], "--memory-budget", str(budget)])
            assert complaints_about(entries, options, EMULATOR) == []
