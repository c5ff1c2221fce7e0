"""What `snug plan` says about budgets: its moves, --sweep, --largest and --dial."""

import pytest
from onnx_models import model, node, port, save

SCORES = """dim B <= 2048
weight table: f32[16, 4096]
entry best(x: f32[B, 16]) -> (y: f32[B]) {
  let scores = x @ table
  return logsumexp(scores, -1)
}
"""
NEGATE = "entry f(x: f32[B, T]) -> (y: f32[B, T]) { return -x }"


def test_moves_name_their_lines_and_their_worth(snug):
    snug.write(SCORES)
    plan = snug.plan("model.snug")
    move = plan["moves"][0]
    assert (move["kind"], move["entry"]) == ("stream", "best")
    assert "model.snug:4" in move["places"] and "scores: f32[B, 4096]" in move["what"]
    assert 2048 * 4096 * 4 - plan["arena_bytes"] <= 2 * move["saved_bytes"]
    assert 0 <= move["added_seconds"] < plan["estimated_seconds"]
    text = snug("plan", "model.snug").stdout
    assert f"stream {move['what']}\n" in text and "model.snug:4" in text.partition("Moves")[2]
    assert snug.plan("model.snug", "--disable-pass", "stream")["moves"] == []


def estimate(snug, source, *options):
    return snug.plan(snug.write(source), *options)["estimated_seconds"]


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_time_is_estimated_for_a_call_within_the_joint_bounds(snug, target):
    entry = """weight w: f32[256, 256]
entry f(x: f32[B, T, 256]) -> (y: f32[B, T, T]) {
  return softmax((x @ w) @ transpose(x, [0, 2, 1]), -1)
}
"""
    bounds = "dim B <= {}\ndim T <= 512\n"
    joint = estimate(snug, bounds.format(1024) + "dim B * T <= 16384\n" + entry, "--target", target)
    alone = estimate(snug, bounds.format(32) + entry, "--target", target)
    assert joint == pytest.approx(alone, rel=0.5)


def test_arithmetic_on_f64_is_estimated_to_take_longer(snug):
    entry = "entry f(x: {0}[16384]) -> (y: {0}[16384]) {{ return exp(sin(exp(sin(x)))) }}"
    assert estimate(snug, entry.format("f64")) > 1.8 * estimate(snug, entry.format("f32"))


def test_each_stop_of_a_sweep_is_the_plan_of_its_budget(snug):
    snug.write(SCORES)
    stops = snug.plan("model.snug", "--sweep")["sweep"]
    assert len(stops) > 1 and stops[0]["total_bytes"] == snug.plan("model.snug")["total_bytes"]
    rows = snug("plan", "model.snug", "--sweep").stdout.splitlines()[1:]
    for stop, row in zip(stops, rows, strict=True):
        plan = snug.plan("model.snug", "--memory-budget", stop["total_bytes"])
        assert all(plan[key] == stop[key] for key in ["total_bytes", "estimated_seconds"])
        assert str(stop["total_bytes"]) in row.split() and row.endswith(stop["after"] or "1.00")


def test_a_dial_starts_where_it_is_set(snug):
    snug.write(SCORES)
    dialled = snug.plan("model.snug", "--dial", "tiles=4")["total_bytes"]
    assert dialled < snug.plan("model.snug")["total_bytes"]
    stops = snug.plan("model.snug", "--dial", "tiles=4", "--sweep")["sweep"]
    assert stops[0]["total_bytes"] == dialled


def test_the_first_parts_of_a_batch_are_smaller_than_its_joint_bound(snug):
    snug.write("""dim B <= 512
dim T <= 100
dim B * T <= 4096
weight w = ones([64, 64])
entry train(x: f32[B, T, 64]) {
  w -= grad(sum(tanh(tanh(tanh(x @ w) @ w) @ w)), w)
}
""")
    plans = [snug.plan("model.snug", "--dial", f"regions={level}") for level in range(3)]
    whole, half, quarter = (plan["arena_bytes"] for plan in plans)
    assert half < 0.6 * whole and quarter < 0.6 * half


@pytest.mark.parametrize("source", [SCORES, f"dim B <= 1\ndim T <= 9\n{NEGATE}"])
@pytest.mark.parametrize("budget", ["400K", "3M", "20G"])
def test_the_largest_bound_fits_and_the_next_does_not(snug, source, budget):
    snug.write(source)
    options = ["--memory-budget", budget]
    plan = snug.plan("model.snug", "--largest", "B", *options)
    bound = plan.pop("largest_bound")
    assert plan == snug.plan("model.snug", "--max-dim", f"B={bound}", *options)
    assert not snug.plan("model.snug", "--max-dim", f"B={bound + 1}", *options, status=3)["fits"]


@pytest.mark.parametrize(
    ("limit", "answer"),
    [
        ("dim B * T <= 1000", "B <= 500: a joint bound allows"),
        ('assert bound(B) <= 77, "too many"', "B <= 77: the model allows"),
    ],
)
def test_the_largest_bound_respects_the_models_limits(snug, limit, answer):
    snug.write(f"dim B <= 4\ndim 2 <= T <= 9\n{limit}\n{NEGATE}")
    assert answer in snug("plan", "model.snug", "--largest", "B", "--memory-budget", "1G").stdout


def test_no_bound_is_largest_where_none_fits(snug):
    snug.write(SCORES)
    plan = snug.plan("model.snug", "--largest", "B", "--memory-budget", "1K", status=3)
    assert "largest_bound" not in plan
    assert plan == snug.plan("model.snug", "--max-dim", "B=1", "--memory-budget", "1K", status=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--largest B", "needs a --memory-budget"),
        ("--largest b --memory-budget 1G", "did you mean 'B'"),
        ("--largest B --dim B=4 --memory-budget 1G", "a dimension that can vary"),
        ("--sweep --memory-budget 1G", "takes no --memory-budget"),
        ("--dial tile=1", "did you mean 'tiles'"),
        ("--dial tiles=99", "--dial tiles"),
        ("--dial offload=1", "needs --offload"),
    ],
)
def test_bad_usage(snug, options, message):
    snug.write(SCORES)
    assert message in snug("plan", "model.snug", *options.split(), status=2).stderr


def test_the_largest_bound_of_an_onnx_model(snug):
    path = save(snug, model([node("Neg", "x", "y")], [port("x", ["n", 256])]))
    assert snug.plan(path, "--largest", "n", "--memory-budget", "201K")["largest_bound"] == 100
