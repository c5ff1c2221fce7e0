"""Under --offload, a table that is larger than the budget is read tile by tile."""

import numpy as np
import pytest

from tests.harness import gguf_tensors, machine
from tests.harness.configs import write_config

MIB = 1 << 20
ROWS = 40_003
TABLE = f"""
dim T <= 8
weight table: f32[{ROWS}, 256]
entry f(ids: i64[T, 2]) -> (rows, scores) {{
  let rows = table[ids]
  return rows, rows[-1] @ table.T
}}
"""
IDS = np.array([[0, ROWS - 1], [4095, 4096], [-1, 20_000], [ROWS - 2, 8191]])


@pytest.mark.parametrize("kind", ["F32", "Q8_0"])
def test_a_tied_table_gives_the_same_in_less_than_its_size(snug, cpu_or_cuda, kind):
    tensor = gguf_tensors.random_tensor(kind, (ROWS, 256))
    gguf_tensors.write(snug.folder / "w.gguf", {"table": tensor})
    options = ["--weights", "w.gguf", "--precision", "f32", *cpu_or_cuda]
    program = snug.compile(TABLE, *options, "--offload", "--memory-budget", "10MiB")
    found, table = snug.call(program, ids=IDS), tensor.values()
    assert np.array_equal(found["rows"], table[IDS])
    scores = table[IDS[-1]].astype("f8") @ table.T
    assert np.allclose(found["scores"], scores, atol=1e-5 * abs(scores).max())
    if not cpu_or_cuda:
        whole = snug.call(snug.compile(TABLE, *options, name="whole"), ids=IDS)
        assert whole["scores"].tobytes() == found["scores"].tobytes()
    assert "out of" in snug.execute(program, "run", f"ids=[[0, {ROWS}]]", status=1).stderr


def test_a_language_model_stays_within_a_budget_below_its_table(snug):
    llama = write_config(snug.folder / "llama", "llama", vocab_size=70_000)
    options = ["--random-weights", "--context", 16, "--entry", "prompt", "--entry", "step"]
    snug("compile", llama, *options, "--offload", "--memory-budget", "12MiB", "-o", "net")
    assert snug.info("./net")["offloaded_bytes"] > 128 * MIB
    for entry, value in ("prompt", "tokens=[1, 69999]"), ("step", "token=40000"):
        words = ["--entry", entry, value, "--json", "--repeat", 2]
        peak = machine.peak_memory(snug.folder, snug.folder / "net", "run", *words)
        assert peak < 12 * MIB + machine.SLACK_BYTES
