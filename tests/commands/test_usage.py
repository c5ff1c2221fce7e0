"""The compiler's command line: help, options, and the commands that need no C compiler."""

import json

import numpy as np
import pytest

COMMANDS = ["compile", "run", "bench", "ir", "plan", "verify", "check"]

MODEL = """\
const N = 4
dim B <= 8
weight w: f32[N, 3]
entry predict(x: f32[B, N]) -> (y: f32[B, 3]) {
  return relu(x @ w)
}
"""

SCORES = """\
entry best(q: f32[512, 16], k: f32[4096, 16]) -> (y: f32[512]) {
  let scores = q @ transpose(k)
  return max(scores, axis = 1)
}
"""


def test_help_names_every_command(snug):
    text = snug("--help").stdout
    assert all(f"\n  {command} " in text for command in COMMANDS)
    assert "Examples:" in text
    assert "Usage:" in snug(status=2).stderr
    assert snug("--version").stdout.startswith("snug 0.")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_examples(snug, command):
    text = snug(command, "--help").stdout
    assert f"Examples:\n  snug {command} " in text
    assert "--memory-budget SIZE" in text
    assert max(map(len, text.splitlines())) <= 100
    assert snug("help", command).stdout == text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("complie model.snug", "did you mean 'compile'?"),
        ("plan model.snug --memory-bugdet 1G", "did you mean '--memory-budget'?"),
        ("run model.snug --thread 2", "did you mean '--threads'?"),
        ("plan", "no model was given"),
        ("plan model.snug other.snug", "takes one model"),
        ("plan model.snug --emit lib", "'snug plan' does not take --emit"),
        ("plan model.snug --json=yes", "--json takes no value"),
        ("plan model.snug --weights", "--weights needs a value"),
        ("plan model.snug --weights --json", "--weights needs a value"),
        ("plan model.snug --cpu x86-64-v5", "did you mean 'x86-64-v"),
        ("plan model.snug --gemm mkl", "'builtin', 'openblas'"),
        ("plan model.snug --max-threads 0", "from 1 to"),
        ("plan model.snug --max-fan-in 1", "from 2 to"),
        ("plan model.snug --seed -1", "whole number"),
        ("plan model.snug --seed 18446744073709551616", "whole number"),
        ("plan model.snug --dim B", "--dim needs NAME=N"),
        ("plan model.snug --dim B=many", "--dim B needs a whole number"),
        ("plan model.snug --dim C=1", "no dim"),
        ("plan model.snug -D M=1", "no const"),
        ("plan model.snug --entry predcit", "predict"),
        ("plan model.snug --memory-budget lots", "not a size"),
        ("plan model.snug --memory-budget -1", "not a size"),
        ("plan model.snug --memory-budget 1.5", "not a size"),
        ("plan model.snug --memory-budget 99999999T", "too large"),
        ("plan model.snug --disable-pass steam", "did you mean 'stream'?"),
        ("plan model.snug --disable-pass lower", "lower"),
        ("ir model.snug --after fues", "did you mean 'fuse'?"),
        ("ir model.snug --after all --format json", "must name one pass"),
        ("compile model.snug", "needs an output"),
        ("compile model.snug -o out --emit library", "--emit cannot be 'library'"),
        ("compile model.snug -o out --random-weights --name 1st", "cannot be a prefix"),
        ("compile model.snug -o out --target cuda --cpu generic", "--cpu is for the CPU"),
        ("plan model.snug --gemm builtin --target cuda", "--gemm is for the CPU"),
        ("plan model.snug --target cuda --max-threads 2", "--max-threads is for the CPU"),
        ("plan model.snug --arch sm_80", "--arch needs --target cuda"),
        ("plan model.snug --target cpu --tf32", "--tf32 needs --target cuda"),
        ("run model.snug --device 0", "--device needs --target cuda"),
        ("plan model.snug --target cuda --arch 80", "such as sm_80"),
        ("plan model.snug --target cuda --arch sm_90a", "not 'sm_90a'"),
        ("plan model.snug --html plan.html --sweep", "takes no --html"),
        ("plan model.snug --profile times.json", "--profile needs --html"),
        ("plan model.snug --shape x=2x4", "--shape is for ONNX models"),
        ("import model.onnx", "needs an output"),
        ("import model.onnx -o model.snug --cpu generic", "'snug import' does not take --cpu"),
        ("dataset text.txt", "needs an output"),
    ],
)
def test_bad_usage(snug, words, message):
    snug.write(MODEL)
    result = snug(*words.split(), status=2)
    assert message in result.stderr
    assert not result.stdout
    assert [path.name for path in snug.folder.iterdir()] == ["model.snug"]


def test_a_value_may_follow_in_any_form(snug):
    snug.write(MODEL)
    forms = [["-D", "N=640", "--dim", "B=2"], ["-DN=640", "--dim=B=2"], ["-D=N=640", "--dim=B=2"]]
    plans = [snug.plan("model.snug", *form) for form in forms]
    assert plans[0] == plans[1] == plans[2] != snug.plan("model.snug")


def test_an_executable_takes_the_same_spellings_as_the_compiler(snug):
    executable = snug.compile("entry f(x: f32[]) -> (y: f32[]) { return x + 1 }\n")
    for program in ([snug.path, "run", "model.snug"], [executable, "run"]):
        for form in (["-oy.npy"], ["-o=y.npy"], ["--output", "y.npy"]):
            snug.execute(*program, *form, "--threads", "5000", "--", "x=2")
            assert np.load(snug.folder / "y.npy") == 3
            (snug.folder / "y.npy").unlink()
        for typo in "-output=y.npy", "--outpt=y.npy":
            assert "did you mean '--output'" in snug.execute(*program, typo, "x=2", status=2).stderr
        assert "from 1 up" in snug.execute(*program, "--threads", "0", "x=2", status=2).stderr
    assert json.loads(snug.execute(executable, "--json", "run", "x=2").stdout)["y"]["values"] == 3


def test_check_reports_errors_only(snug):
    snug.write(MODEL)
    result = snug("check", "model.snug", env={"CC": "no-such-compiler"})
    assert result.stdout == result.stderr == ""
    snug.write(MODEL.replace("x @ w", "w @ x"))
    assert "model.snug:5:" in snug("check", "model.snug", status=1).stderr
    assert "absent.snug" in snug("check", "absent.snug", status=1).stderr


@pytest.mark.parametrize("source", ["", "fn twice(x) { return 2 * x }"])
def test_a_file_without_entries_can_only_be_checked(snug, source):
    snug("check", snug.write(source))
    for command, *words in (["compile", "-o", "out"], ["plan"], ["run"], ["verify"]):
        assert "has no `entry`" in snug(command, "model.snug", *words, status=1).stderr
    assert not (snug.folder / "out").exists()


def test_plan_adds_up_without_weights_or_a_c_compiler(snug):
    snug.write(MODEL)
    found = snug.plan("model.snug", "--max-threads", "3", "--cc", "no-such-compiler")
    parts = [found[f"{part}_bytes"] for part in ("weight", "state", "port", "arena")]
    assert found["total_bytes"] == sum(parts) + 3 * found["thread_bytes"]
    assert found["weight_bytes"] >= 4 * 3 * 4
    assert found["lower_bound_bytes"] <= found["arena_bytes"]
    assert found["kernels"] >= 1
    assert found["naive_bytes"] > 0
    assert "smallest_budget_bytes" not in found
    text = snug("plan", "model.snug", "--max-threads", "3").stdout
    assert f"{found['total_bytes']} bytes" in text
    assert "x: f32[B, 4]" in text


def test_bounds_change_the_plan(snug):
    snug.write(MODEL)
    assert snug.plan("model.snug", "--max-dim", "B=1024")["port_bytes"] == 1024 * (4 + 3) * 4
    fixed = snug.plan("model.snug", "--dim", "B=16", "--max-dim", "B=16")
    assert fixed["port_bytes"] == 16 * (4 + 3) * 4


@pytest.mark.parametrize(
    ("size", "fits"),
    [
        *[
            (size, True)
            for size in ("2000000", "2MB", "0.002GB", "1.91MiB", "1.91m", "1954K", "1T")
        ],
        *[(size, False) for size in ("1999999", "1.999999MB", "1.9MiB", "1954KB", "0")],
    ],
)
def test_sizes_have_binary_and_decimal_units(snug, size, fits):
    snug.write("entry e(x: u8[1000000]) -> (y: u8[1000000]) { return x + x }")
    assert snug.plan("model.snug")["total_bytes"] == 2_000_000
    assert snug.plan("model.snug", "--memory-budget", size, status=0 if fits else 3)["fits"] == fits


@pytest.mark.parametrize("command", ["compile -o out", "run", "bench", "ir", "verify", "check"])
def test_every_command_keeps_the_budget(snug, command):
    snug.write(SCORES)
    smallest = snug.plan("model.snug", "--memory-budget", "1K", status=3)["smallest_budget_bytes"]
    message = snug(*command.split(), "model.snug", "--memory-budget", "1K", status=3).stderr
    assert f"{smallest} bytes" in message
    assert "model.snug:1" in message
    assert "| entry best(" in message
    assert not (snug.folder / "out").exists()


def test_the_smallest_budget_is_exact(snug):
    snug.write(SCORES)
    smallest = snug.plan("model.snug", "--memory-budget", "1", status=3)["smallest_budget_bytes"]
    assert snug.plan("model.snug", "--memory-budget", smallest)["total_bytes"] <= smallest
    text = snug("plan", "model.snug", "--memory-budget", smallest - 1, status=3).stdout
    assert f"smallest_budget_bytes: {smallest}" in text


def test_a_prepared_weight_is_charged_to_its_declaration(snug):
    snug.write(MODEL.replace("x @ w", "x @ exp(w)"))
    message = snug("check", "model.snug", "--memory-budget", "1", status=3).stderr
    assert "| weight w: f32[N, 3]" in message


def test_ir_after_each_pass(snug):
    snug.write(SCORES)
    passes = [line.split()[0] for line in snug("ir", "--list-passes").stdout.splitlines()]
    assert {"simplify", "stream", "fuse", "lower", "plan"} <= set(passes)
    dumps = {name: snug("ir", "model.snug", "--after", name).stdout for name in passes}
    assert snug("ir", "model.snug").stdout == dumps["simplify"]
    assert len({dumps[name] for name in ("simplify", "stream", "fuse", "lower", "plan")}) == 5
    everything = snug("ir", "model.snug", "--after", "all").stdout
    assert all(dump in everything for dump in dumps.values())
    assert "after stream" in everything
    assert "after hoist" not in everything


def test_ir_in_other_formats(snug):
    snug.write(MODEL)
    assert "predict" in json.dumps(json.loads(snug("ir", "model.snug", "--format=json").stdout))
    assert snug("ir", "model.snug", "--format=dot").stdout.startswith("digraph")


def test_const_fixes_an_input(snug):
    np.save(snug.folder / "k.npy", np.array([1.0, 2.0]))
    source = "entry e(x: f32[2], k: f32[2]) -> (y: f32[2]) { return x * k }"
    outputs = snug.call(snug.compile(source, "--const", "k=k.npy"), x=np.float32([3, 4]))
    assert outputs["y"].tolist() == [3, 8]
    assert "no.npy" in snug("check", "model.snug", "--const", "k=no.npy", status=1).stderr


def test_a_full_standard_output_is_an_error(snug):
    snug.write(MODEL)
    result = snug.execute("sh", "-c", '"$0" plan model.snug >/dev/full', snug.path, status=1)
    assert "No space left" in result.stderr
