"""Describes the machine, and runs the parts that were asked for.

A part is a module with `run(settings, folder)`, which prints its tables and returns its samples.
"""

from __future__ import annotations

import importlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from bench.speed import machine
from bench.speed.settings import Settings
from tests.harness.compiler import CheckError


def run_parts(settings: Settings) -> None:
    results: dict[str, Any] = {}
    try:
        with tempfile.TemporaryDirectory(prefix="snug-speed-") as folder:
            results["machine"] = machine.describe(settings, Path(folder))
            for name in settings.parts:
                print(f"\n## {name.capitalize()}", flush=True)
                part = importlib.import_module(f"bench.speed.{name}")
                results[name] = part.run(settings, Path(folder))
                if settings.json:
                    settings.json.write_text(json.dumps(results, default=vars))
    except CheckError as error:
        sys.exit(f"error: {error}")
