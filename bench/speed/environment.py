"""Installs the newest peers, and moves this command into the environment that has them."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from bench.speed.settings import Settings

HERE = Path(__file__).resolve().parent
VENV = HERE.parents[1] / "build" / "speed-venv"
ENTERED = "SNUG_SPEED_ENTERED"
QUIET = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
AVX2_ONLY = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def install() -> Path:
    python = VENV / "bin" / "python"
    print(f"installing the newest peers in {VENV}", file=sys.stderr)
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    pip = ["-m", "pip", "install", "--quiet", "--upgrade", "-r", str(HERE / "requirements.txt")]
    subprocess.run([str(python), *pip], check=True)
    return python


def enter(settings: Settings) -> None:
    """Returns only in the right environment."""
    if os.environ.pop(ENTERED, None):
        return
    python = Path(settings.python) if settings.python else install()
    if python.is_dir():
        python = python / "bin" / "python"
    variables = {**os.environ, **QUIET, ENTERED: "1"}
    if settings.cpu == "x86-64-v3":
        variables |= AVX2_ONLY
    os.execvpe(python, [str(python), "-m", "bench.speed", *sys.argv[1:]], variables)
