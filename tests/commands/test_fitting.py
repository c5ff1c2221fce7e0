"""The search for a budget: where its moves act, what it says, and how it ends without memory."""

import contextlib
import itertools
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from tests.harness.compiler import ROOT

DEEP = [ROOT / "bench/budget_deep.snug", "--max-threads", 2]
SCORES = """dim B <= 2048
weight table: f32[16, 4096]
entry best(x: f32[B, 16]) -> (y: f32[B]) { return logsumexp(x @ table, -1) }
"""
# The scores make the peak. The layer before them is far smaller, and takes most of the time.
LAYER_AND_SCORES = """weight up: f32[2048, 896]
weight down: f32[896, 8]
weight table: f32[8, 8192]
entry best(x: f32[96, 2048]) -> (y: f32[96]) {
  let hidden = tanh(x @ up) @ down
  let shifted = hidden - mean(hidden)
  return logsumexp(shifted @ table, -1)
}
"""


def test_tiles_shrink_only_at_the_peak(snug):
    model = [snug.write(LAYER_AND_SCORES).name, "--max-threads", 2, "--cpu", "x86-64-v4"]
    first = snug.plan(*model, "--sweep")["sweep"][1]
    assert first["after"] == "smaller tiles at the peak"

    def lines_streamed(*options):
        return {place for move in snug.plan(*model, *options)["moves"] for place in move["places"]}

    assert "model.snug:5" in lines_streamed("--dial", "tiles=1")
    assert lines_streamed("--memory-budget", first["total_bytes"]) == {"model.snug:7"}


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_each_doubling_of_the_time_saves_a_hundredth(snug, target):
    stops = snug.plan(snug.write(LAYER_AND_SCORES), "--target", target, "--sweep")["sweep"]
    assert any(stop["after"] == "smaller tiles at the peak" for stop in stops)
    for above, stop in itertools.pairwise(stops):
        saved = 1 - stop["total_bytes"] / above["total_bytes"]
        assert stop["estimated_seconds"] <= above["estimated_seconds"] * max(
            2 ** (100 * saved), 1.1
        )


def test_a_region_around_a_loop_keeps_the_rows_of_its_products(snug):
    snug.write("""weight w: f32[512, 512]
entry f(x: f32[4096, 512]) -> (y: f32[4096]) {
  let h = tanh(x)
  scan _ in arange(4) { h = h @ w }
  return sum(h, -1)
}
""")
    free, tiled = (snug.plan("model.snug", "--dial", f"tiles={level}") for level in (0, 2))
    assert tiled["arena_bytes"] < free["arena_bytes"] / 10
    assert "tiles of 24" in tiled["moves"][0]["what"]


def test_a_budget_finds_the_plans_that_a_long_stride_skips(snug):
    snug.write("""weight w = ones([64, 64])
entry train(x: f32[512, 64]) {
  let h = x
  for _ in range(32) { h = tanh((h - mean(h)) @ w) }
  w -= grad(sum(h), w)
}
""")
    stops = snug.plan("model.snug", "--sweep")["sweep"][:7]
    assert [stop["after"] for stop in stops[1:]] == ["more recomputation"] * 6
    for above, stop in itertools.pairwise(stops):
        plan = snug.plan("model.snug", "--memory-budget", above["total_bytes"] - 1)
        assert plan["total_bytes"] == stop["total_bytes"]


def test_the_search_returns_to_a_dial_that_a_later_move_disabled(snug):
    model = [ROOT / "examples/word_lstm/word_lstm.snug", "--max-threads", 2]
    parts = snug.plan(*model, "--dial", "regions=10")["total_bytes"]
    assert snug.plan(*model, "--memory-budget", parts)["fits"]


def test_the_sequence_is_the_same_on_one_core(snug):
    words = ["plan", *DEEP, "-D", "L=8", "--memory-budget", "36MiB", "--json"]
    alone = snug.execute("taskset", "-c", min(os.sched_getaffinity(0)), snug.path, *words)
    assert alone.stdout == snug(*words).stdout


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_slow_budget_and_a_refusal_name_the_nearest_quick_one(snug, target):
    model = [snug.write(SCORES), "--target", target]
    stops = snug.plan(*model, "--sweep")["sweep"]
    free, smallest = stops[0], stops[-1]
    quick = min(
        stop["total_bytes"]
        for stop in stops
        if stop["estimated_seconds"] <= 2 * free["estimated_seconds"]
    )
    assert quick > smallest["total_bytes"]
    advice = f"within twice the time is {quick} bytes"

    assert snug("check", *model, "--memory-budget", quick).stderr == ""
    assert "quick_budget_bytes" not in snug.plan(*model, "--memory-budget", quick)
    for command in ("check", "plan"):
        assert advice in snug(command, *model, "--memory-budget", quick - 1).stderr
    slowest = snug.plan(*model, "--memory-budget", smallest["total_bytes"])
    assert slowest["quick_budget_bytes"] == quick
    assert slowest["estimated_slowdown"] == pytest.approx(
        smallest["estimated_seconds"] / free["estimated_seconds"], rel=1e-3
    )
    refusal = snug("check", *model, "--memory-budget", 1, status=3).stderr
    assert advice in refusal and f"is {smallest['total_bytes']} bytes" in refusal
    assert snug.plan(*model, "--memory-budget", 1, status=3)["quick_budget_bytes"] == quick


def on_a_terminal(snug, *words):
    """What the compiler writes to standard error, if that is a terminal."""
    reader, terminal = pty.openpty()
    command = [snug.path, *map(str, words)]
    environment = {**snug.environment, "TERM": "xterm"}
    with subprocess.Popen(
        command, cwd=snug.folder, env=environment, stdout=subprocess.DEVNULL, stderr=terminal
    ):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # That is how a terminal's last writer is seen to go.
            while piece := os.read(reader, 4096):
                shown += piece
    os.close(reader)
    return shown.decode()


def test_progress_is_shown_only_on_a_terminal_and_is_erased(snug):
    erase = "\r\033[K"
    snug.write(SCORES)
    budget = ["--memory-budget", snug.plan("model.snug")["total_bytes"] - 1]
    plan = ["plan", "model.snug", *budget]
    compile_ = ["compile", "model.snug", "--random-weights", "-o", "model", *budget]
    for words in (plan, compile_):
        shown = on_a_terminal(snug, *words)
        assert "at trial 1, for a budget of" in shown and shown.endswith(erase)
        assert "\n" not in shown and ("compiling: " in shown) == (words is compile_)
        assert snug(*words).stderr == ""
    refusal = on_a_terminal(snug, "plan", "model.snug", "--memory-budget", 1)
    assert refusal.rpartition(erase)[2].startswith("error: the model does not fit")


def test_a_shortage_of_address_space_is_status_3(snug):
    words = ["plan", *DEEP, "-D", "L=4", "--memory-budget", "20MiB"]
    statuses = []
    while 0 not in statuses:
        limit = (16 + 10 * len(statuses)) << 20
        result = snug.execute("prlimit", f"--as={limit}", snug.path, *words, status=None)
        statuses.append(result.returncode)
        assert result.returncode in (0, 3), result.stderr
        assert ("the compiler ran out of memory" in result.stderr) == (result.returncode == 3)
    assert len(statuses) > 2


def test_trials_that_the_kernel_kills_are_status_3(snug):
    command = [snug.path, "plan", *map(str, DEEP), "--memory-budget", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as compiler:
        children = Path(f"/proc/{compiler.pid}/task/{compiler.pid}/children")
        while compiler.poll() is None:
            with contextlib.suppress(OSError):
                for child in children.read_text().split():
                    os.kill(int(child), signal.SIGKILL)
        assert compiler.returncode == 3
        assert b"the compiler ran out of memory" in compiler.stderr.read()
