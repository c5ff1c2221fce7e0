"""The examples' arenas are close to their lower bounds, and pack-bench answers or says why not."""

import pytest

from tests.harness.compiler import ROOT
from tests.harness.packing import check_packing, pack_bench_path

EXAMPLES = ROOT / "examples"
TARGETS = {"cpu": ["--max-threads", 2], "cuda": ["--target", "cuda"]}
HEADER = "id,lower,upper,size\n"


def tight_plan(snug, model, *options):
    plan = snug.plan(model, *options)
    assert plan["lower_bound_bytes"] <= plan["arena_bytes"] <= 1.02 * plan["lower_bound_bytes"]
    return plan


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("model", sorted(EXAMPLES.glob("*/*.snug")), ids=lambda path: path.stem)
def test_an_arena_is_within_two_percent_of_its_lower_bound(snug, model, target):
    tight_plan(snug, model, *TARGETS[target])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["classifier", "resnet", "word_lstm"])
def test_so_is_one_under_a_budget(snug, name, target):
    options = [EXAMPLES / name / f"{name}.snug", *TARGETS[target]]
    free = tight_plan(snug, *options)
    tight_plan(snug, *options, "--memory-budget", free["total_bytes"] - 1)


@pytest.mark.parametrize("name", ["transformer", "transducer"])
def test_so_is_one_that_streams_and_recomputes(snug, name):
    """A budget would take many plans to turn the dials this far."""
    dials = ["--dial", "tiles=2", "--dial", "regions=2", "--dial", "recompute=2"]
    tight_plan(snug, EXAMPLES / name / f"{name}.snug", *TARGETS["cuda"], *dials)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a,0,2,3\nb,1,3,1\nc,2,4,3\n",
        "\ufeffsize,upper,id,lower\r\n3,2,a,0\r\n1,3,b,1\r\n\r\n3,4,c,2",
        HEADER + "early,-9000000000,0,4\nlate,0,9000000000,4\nnever,5,5,4\nempty,0,9,0\n",
        HEADER,
    ],
)
def test_pack_bench_fits(snug, text):
    problem = snug.write(text, "problem.csv")
    check_packing(problem, 4, snug.execute(pack_bench_path(), problem, 4).stdout)


@pytest.mark.parametrize(
    ("text", "capacity", "status", "message"),
    [
        (HEADER + "a,0,2,3\nb,1,3,2\n", 4, 3, "5 is live at once"),
        (HEADER + "a,0,2,3\n", 0, 3, "no fit in 0"),
        (HEADER, "4k", 2, "Usage"),
        ("", 4, 1, "is empty"),
        ("\0", 4, 1, "not text"),
        ("id,lower,size\n", 4, 1, "'upper' is missing"),
        ("id,id,lower,upper,size\n", 4, 1, "'id' is repeated"),
        ("id,lower,upper,size,alignment\n", 4, 1, "found 'alignment'"),
        (HEADER + "a,0,2\n", 4, 1, "problem.csv:2: the field 'size' is missing"),
        (HEADER + "a,0,2,1,1\n", 4, 1, "more than 4 fields"),
        (HEADER + "a,0,2,1.5\n", 4, 1, "found '1.5'"),
        (HEADER + "a,0,99999999999999999999,1\n", 4, 1, "64-bit integer for 'upper'"),
        (HEADER + "a,0,2,-1\n", 4, 1, "size of 'a'"),
        (HEADER + "a,2,0,1\n", 4, 1, "ends before it starts"),
        (HEADER + "a,0,2,1\na,0,2,1\n", 4, 1, "id 'a' is repeated"),
    ],
)
def test_pack_bench_refuses(snug, text, capacity, status, message):
    problem = snug.write(text, "problem.csv")
    outcome = snug.execute(pack_bench_path(), problem, capacity, status=status)
    assert message in outcome.stderr
    assert not outcome.stdout


def test_pack_bench_names_a_missing_file(snug):
    assert "absent.csv" in snug.execute(pack_bench_path(), "absent.csv", 4, status=1).stderr
