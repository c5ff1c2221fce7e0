"""The command line. It imports no package, since those may be yet to be installed."""

from __future__ import annotations

import argparse
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

PARTS = {
    "models": "well-known networks beside ONNX Runtime, OpenVINO and torch.compile",
    "bounded": "models compiled with bounded dimensions beside those for the exact size",
    "decode": "GPT-2's tokens beside the memory's bandwidth, in f32 and int8",
    "llama": "a Llama's prompt, tokens and memory beside llama.cpp and OpenVINO",
    "divergence": "what quantised weights cost a Llama's probabilities, beside llama.cpp",
    "products": "matrix products beside OpenBLAS",
    "quantized": "quantised ONNX files beside ONNX Runtime and OpenVINO",
    "narrow": "products of i8 and of bf16 beside PyTorch",
    "small": "a tiny model's call and library, and MiniLM's time to its first result",
    "sharing": "the cost of busy cores and of too many threads, and an idle context's",
}
PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "torch": "torch.compile"}


@dataclass(frozen=True)
class Settings:
    parts: list[str]
    rows: list[str]
    rounds: int
    threads: list[int]
    peers: list[str]
    autotune: bool
    reuse: bool
    times_only: bool
    exporter: str
    cpu: str
    flags: list[str]
    text: Path | None
    json: Path | None
    chart: Path | None
    python: str | None

    @property
    def snug_flags(self) -> list[str]:
        return ["--cpu", self.cpu, "--max-threads", str(max(self.threads)), *self.flags]

    def selects(self, name: str) -> bool:
        """A network's name stands for all its sizes."""
        return not self.rows or name in self.rows or name.partition("-")[0] in self.rows


def positive(word: str) -> int:
    if int(word) < 1:
        raise ValueError(word)
    return int(word)


def absolute(word: str) -> Path:
    return Path(word).resolve()


def new_parser(cores: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python3 -m bench.speed",
        description="Times Snug beside its peers, and prints Markdown tables.",
        epilog="parts:\n" + "\n".join(f"  {name:12}{job}" for name, job in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="default: all")
    add("--rows", nargs="+", default=[], metavar="NAME", help="such as bert, resnet50-8 or skinny")
    add("--rounds", type=positive, default=20, metavar="N", help="default: 20")
    counts = sorted({1, cores})
    add("--threads", type=positive, nargs="+", default=counts, metavar="N", help="default: 1, all")
    add("--peers", nargs="*", choices=PEERS, help="default: all that can keep to --cpu")
    add("--autotune", action="store_true", help="also try torch.compile's slow max-autotune")
    add("--reuse", action="store_true", help="skip the heats where an earlier run has a winner")
    add("--times-only", action="store_true", help="in `models`, skip compile times and memory")
    add("--exporter", choices=["dynamo", "torchscript"], default="dynamo", help="of Snug's files")
    add("--cpu", choices=["native", "x86-64-v3"], default="native", help="for every contender")
    add("--flags", type=shlex.split, default=[], help="more for snug, as --flags='--tile 64'")
    add("--text", type=absolute, metavar="FILE", help="for the perplexity and the divergence")
    add("--json", type=absolute, metavar="FILE", help="for every sample")
    add("--chart", type=absolute, metavar="FILE.svg", help="for the ratios of `models`")
    add("--python", metavar="PATH", help="an environment that has the peers; nothing is installed")
    return parser


def read_settings() -> Settings:
    cores = len(os.sched_getaffinity(0))
    parser = new_parser(cores)
    given = parser.parse_args()
    given.parts = given.parts or list(PARTS)
    if unknown := set(given.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}; the parts are {', '.join(PARTS)}")
    if max(given.threads) > cores:
        parser.error(f"--threads exceeds the {cores} cores; the part `sharing` measures that")
    if given.text and not given.text.is_file():
        parser.error(f"there is no file {given.text}")
    if given.peers is None:  # ONNX Runtime has no switch that keeps it from AVX-512.
        wide = "avx512f" in Path("/proc/cpuinfo").read_text()
        unfair = {"onnxruntime"} if wide and given.cpu != "native" else set()
        given.peers = [peer for peer in PEERS if peer not in unfair]
    return Settings(**vars(given))
