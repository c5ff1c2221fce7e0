"""Builds what each engine needs to run a Llama. All of it is kept for the next run."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from bench.drafts import draft_of, optimum_python
from bench.speed.engines.llama_tasks import CONTEXT
from bench.speed.llama_files import File, cached, checkpoint, gguf_path, read_config
from tests.harness.compiler import compiler_path
from tests.harness.library import compile_library

AVX2_BUILD = ["-DGGML_NATIVE=OFF", *(f"-DGGML_{part}=ON" for part in ("AVX2", "FMA", "F16C"))]
# Importing OpenVINO sends a usage report, unless that package seems to be missing.
OPTIMUM = (
    "import sys; sys.modules['openvino_telemetry'] = None; "
    "from optimum.commands.optimum_cli import main; main()"
)


def snug_library(file: File, flags: Sequence[str]) -> Path:
    """Only that of the newest compiler is kept."""
    family = cached(f"snug-{hashlib.sha1(compiler_path().read_bytes()).hexdigest()[:12]}")
    for other in set(family.parent.glob("snug-*")) - {family}:
        shutil.rmtree(other)
    folder = family / "_".join([file.name, *flags]).replace("/", "_")
    if not folder.exists():
        with draft_of(folder) as draft:
            draft.mkdir(parents=True)
            compile_library(gguf_path(file), draft / "model", "--context", CONTEXT, *flags)
    return folder / "libmodel.so"


def ggml_version() -> str:
    return metadata.version("llama-cpp-python")


def ggml_variables(cpu: str) -> dict[str, str]:
    """pip builds llama.cpp for this very CPU, so for AVX2 alone it is built again."""
    if cpu == "native":
        return {}
    folder = cached(f"llama.cpp-{ggml_version()}-{cpu}")
    if not folder.exists():
        with draft_of(folder) as draft:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-cache-dir"]
            words = ["--no-binary", "llama-cpp-python", f"llama-cpp-python=={ggml_version()}"]
            variables = {**os.environ, "CMAKE_ARGS": " ".join(AVX2_BUILD)}
            subprocess.run([*pip, *words, "--target", str(draft)], env=variables, check=True)
    return {"LLAMA_CPP_LIB_PATH": str(folder / "llama_cpp" / "lib")}


def open_vino_model(shape: str) -> Path:
    """Every layer has symmetric int4 weights, in groups of 128 where those fit."""
    folder = cached(f"{shape}-openvino-int4")
    if not folder.exists():
        source = checkpoint(shape)
        group = 64 if read_config(source)["hidden_size"] % 128 else 128
        words = ["export", "openvino", "--model", source, "--task", "text-generation-with-past"]
        words += ["--weight-format", "int4", "--sym", "--ratio", "1", "--group-size", str(group)]
        with draft_of(folder) as draft:
            python = optimum_python(cached("exporter"), "optimum-intel")
            command = [python, "-c", OPTIMUM, *words, "--disable-convert-tokenizer", draft]
            subprocess.run(list(map(str, command)), stdout=sys.stderr, check=True)
    return folder / "openvino_model.xml"
