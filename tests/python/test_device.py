"""A process finds the emulator only by the environment that it starts with."""

import sys
from pathlib import Path

from tests.harness import compiler, emulator


def test_on_the_emulator(tmp_path):
    with compiler.variables(emulator.environment(log=tmp_path / "log", devices=2)):
        checks = Path(__file__).with_name("device_checks.py")
        assert " passed" in compiler.run(sys.executable, "-m", "pytest", "-q", checks)
