"""On a GPU, a model test takes one process, and its graphs are replayed and compared."""

import sys

from tests.harness import compiler, emulator

TEST = """
weight w = tensor([[1, 2], [3, 4]], f32)
state total = zeros([2])

entry add(x: f32[1, 2], at: i32[]) -> (y: f32[]) {
  total = total + tanh(x @ w)[0]
  return total[at]
}
#: call(x=[[100, 0]], at=0).gives(y=1)
#: call(x=[[100, 0]], at=2).fails("index 2")
#: call(x=[[100, 0]], at=1).gives(y=2)
"""


def test_one_process_makes_all_the_calls(tmp_path):
    test, log = tmp_path / "test.snug", tmp_path / "log"
    test.write_text(TEST)
    command = [sys.executable, "-m", "tests.models.run", test, "--gpu", "sm_80", "--only", "cuda"]
    with compiler.variables(emulator.environment(log=log)):
        compiler.run(*command)
    calls = emulator.count_calls(log)
    assert calls["started"] == 1
    assert calls["cuGraphLaunch"] > calls["cuStreamBeginCapture"] > 0
