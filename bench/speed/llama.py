"""A Llama's prompt, tokens and memory: Snug and llama.cpp on the same GGUF file, and OpenVINO."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import gguf
import numpy as np

from bench import measure
from bench.speed import llama_builds, machine, report
from bench.speed.contest import Contender
from bench.speed.engines import llama_tasks
from bench.speed.engines.llama_tasks import CONTEXT, POSITIONS, PROMPT
from bench.speed.llama_files import LARGE, SMALL, File, cached, checkpoint, gguf_path, read_config
from bench.speed.settings import Settings
from tests.harness.compiler import CheckError
from tests.harness.machine import has

FILES = [File(LARGE, "Q4_K_M"), File(LARGE, "Q4_0"), File(LARGE, "Q8_0"), File(SMALL, "Q8_0")]
BESIDE_OPEN_VINO = {File(LARGE, "Q4_0"), File(SMALL, "Q8_0")}  # It has one model of each shape.
SNUG, GGML, OPEN_VINO = "Snug", "llama.cpp", "OpenVINO int4"
ROUNDS_TO_A_PROMPT = 4  # A prompt takes as long as a hundred tokens, and is steadier.
TOLERANCE = 0.25  # Of the logits' deviation. llama.cpp's own settings differ by 0.05.
SPARE_BYTES = 96 * measure.MIB

Samples = dict[str, list[float]]


@dataclass
class Sizes:
    file_bytes: int
    weight_bytes: int
    position_bytes: int  # Of the cache.
    prompt_operations: int  # Of products with weights.

    def token_bytes(self, position: int) -> int:
        """Both models score tokens with their table, so a token reads every weight."""
        return self.weight_bytes + position * self.position_bytes

    def allowed_bytes(self) -> int:
        return self.file_bytes + CONTEXT * self.position_bytes + SPARE_BYTES


@dataclass
class Race:
    """The samples are the seconds of each setting of each engine, and the machine's "limit"."""

    name: str
    threads: int
    sizes: Sizes
    prompt: Samples = field(default_factory=dict)
    tokens: dict[int, Samples] = field(default_factory=dict)  # By the position.
    peak_bytes: dict[str, int] = field(default_factory=dict)


@functools.cache
def sizes_of(file: File) -> Sizes:
    path = gguf_path(file)
    tensors, model = gguf.GGUFReader(path).tensors, read_config(checkpoint(file.shape))
    head = model["hidden_size"] // model["num_attention_heads"]
    # Of the last layer, every token but the last needs only its keys and values.
    last = f"blk.{model['num_hidden_layers'] - 1}."
    multiplied = sum(
        int(tensor.n_elements)
        for tensor in tensors
        if tensor.name.startswith("blk.") and len(tensor.shape) == 2
        if not tensor.name.startswith(last) or tensor.name.split(".")[2] in ("attn_k", "attn_v")
    )
    return Sizes(
        file_bytes=path.stat().st_size,
        weight_bytes=sum(int(tensor.n_bytes) for tensor in tensors),
        position_bytes=2 * model["num_hidden_layers"] * model["num_key_value_heads"] * head * 2,
        prompt_operations=2 * PROMPT * multiplied,
    )


def start_contenders(
    file: File, threads: int, settings: Settings
) -> Iterator[tuple[str, Contender]]:
    path = gguf_path(file)
    model = read_config(checkpoint(file.shape))
    library = llama_builds.snug_library(file, settings.snug_flags)
    sizes = {"layers": model["num_hidden_layers"], "vocabulary": model["vocab_size"]}
    yield SNUG, Contender("llama_snug", None, threads=threads, library=library, **sizes)
    variables = llama_builds.ggml_variables(settings.cpu)
    for word, flash in ("on", True), ("off", False):
        saved = cached(f"{file.shape}-llama.cpp-{llama_builds.ggml_version()}-flash-{word}.cache")
        arguments = {"threads": threads, "path": path, "flash": flash, "saved": saved}
        yield f"{GGML}, flash {word}", Contender("llama_ggml", variables, **arguments)
    if "openvino" in settings.peers and file in BESIDE_OPEN_VINO:
        arguments = {"threads": threads, "path": llama_builds.open_vino_model(file.shape)}
        for word in ["f32", "bf16"] if settings.cpu == "native" and has("avx512_bf16") else ["f32"]:
            contender = Contender("llama_open_vino", None, precision=word, **arguments)
            yield f"{OPEN_VINO}, {word}", contender


def check_logits(file: File, contenders: dict[str, Contender]) -> None:
    found, wanted = (
        np.stack(contenders[name].outputs(llama_tasks.CHECK))
        for name in (SNUG, f"{GGML}, flash off")
    )
    error = float(np.std(found - wanted) / np.std(wanted))
    if not error <= TOLERANCE:
        raise CheckError(f"on {file.name}, Snug's logits are {error:.0%} off llama.cpp's")


def sample(
    contenders: dict[str, Contender], tasks: list[int], rounds: int, limit: Callable[[], float]
) -> list[Samples]:
    """Those of each task. They share the measurements of the limit."""
    turns: dict[str, Callable[[], float]] = {
        f"{task} {name}": functools.partial(contender.burst, task, 0)
        for task in tasks
        for name, contender in contenders.items()
    }
    found = measure.alternate({**turns, "limit": limit}, rounds)
    return [
        {"limit": found["limit"], **{name: found[f"{task} {name}"] for name in contenders}}
        for task in tasks
    ]


def race(file: File, threads: int, settings: Settings, folder: Path) -> Race:
    result = Race(file.name, threads, sizes_of(file))
    with measure.on_cores(threads), contextlib.ExitStack() as stack:
        started = start_contenders(file, threads, settings)
        contenders = {name: stack.enter_context(contender) for name, contender in started}
        check_logits(file, contenders)

        peak = functools.partial(measure.int8_peak, folder, threads, settings.cpu)
        rounds = math.ceil(settings.rounds / ROUNDS_TO_A_PROMPT)
        [result.prompt] = sample(contenders, [llama_tasks.PROMPT_TASK], rounds, peak)
        bandwidth = functools.partial(machine.bandwidth, folder, threads)
        steps = sample(contenders, llama_tasks.STEP_TASKS, settings.rounds, bandwidth)
        result.tokens = dict(zip(POSITIONS, steps, strict=True))
        result.peak_bytes = {
            name: one.peak_bytes() - one.import_bytes for name, one in contenders.items()
        }
    return result


def best_time(samples: Samples, engine: str) -> report.Pair | None:
    """In milliseconds, at the engine's best setting for each figure."""
    pairs = [report.milliseconds(samples[name]) for name in samples if name.startswith(engine)]
    return report.least(pairs) if pairs else None


def speed_up(samples: Samples) -> report.Pair:
    return report.least(
        report.ratio(samples[name], samples[SNUG]) for name in samples if name.startswith(GGML)
    )


def show_times(
    races: list[Race], title: str, limit: str, task_of: Callable[[Race], tuple[Samples, int]]
) -> tuple[report.Pair, report.Pair]:
    """A task is its samples and its work. Gives the least speed-up, and share of the limit."""
    rows, speed_ups, shares = [], [], []
    for item in races:
        samples, work = task_of(item)
        speed_ups.append(speed_up(samples))
        shares.append(report.percent_of_limit(work, samples[SNUG], samples["limit"]))
        times = [best_time(samples, engine) for engine in (SNUG, GGML, OPEN_VINO)]
        rate = report.Pair.of_rates(samples["limit"])
        rows.append([item.name, item.threads, *times, speed_ups[-1], rate, shares[-1]])
    header = ["file", "threads", SNUG, GGML, OPEN_VINO, f"{GGML} / Snug", limit, "Snug's % of it"]
    report.show(header, rows, f"{title}, in ms, best / median.")
    return report.least(speed_ups), report.least(shares)


def show_prompts(races: list[Race], settings: Settings) -> None:
    least, _ = show_times(
        races,
        f"A prompt of {PROMPT} tokens",
        "int8 peak, GOP/s",
        lambda item: (item.prompt, item.sizes.prompt_operations),
    )
    wanted = 2 if settings.cpu == "native" else 1.4
    print(report.verdict(f"Each at least {wanted} times as fast as {GGML}", least, low=wanted))


def show_tokens(races: list[Race], position: int) -> None:
    least, share = show_times(
        races,
        f"A token after {position:,}",
        "bandwidth, GB/s",
        lambda item: (item.tokens[position], item.sizes.token_bytes(position)),
    )
    wanted = 1.2 if position == max(POSITIONS) else 1
    print(report.verdict(f"Each at least {wanted} times as fast as {GGML}", least, low=wanted))
    if position == min(POSITIONS):
        print(report.verdict("Each at 90% of the bandwidth", share, low=90))


def show_memory(races: list[Race]) -> None:
    rows = []
    for item in races:
        peaks = [
            [size for name, size in item.peak_bytes.items() if name.startswith(engine)]
            for engine in (SNUG, GGML, OPEN_VINO)
        ]
        sizes = [item.sizes.file_bytes, item.sizes.allowed_bytes()]
        sizes += [min(peak) for peak in peaks if peak]
        rows.append([item.name, item.threads, *(size / measure.MIB for size in sizes)])
    header = ["file", "threads", "its size", "with the cache and 96 MiB", SNUG, GGML, OPEN_VINO]
    report.show(header, rows, "Peak resident memory in MiB, less that of Python and its imports.")
    share = max(100 * item.peak_bytes[SNUG] / item.sizes.allowed_bytes() for item in races)
    print(report.verdict("Each within the file, the cache and 96 MiB, in %", share, high=100))


def run(settings: Settings, folder: Path) -> list[Race]:
    files = [file for file in FILES if settings.selects(file.name)]
    races = [race(file, count, settings, folder) for file in files for count in settings.threads]
    if races:
        print(f"\nllama-cpp-python {llama_builds.ggml_version()}. Each peer has its best setting.")
        show_prompts(races, settings)
        for position in POSITIONS:
            show_tokens(races, position)
        show_memory(races)
    return races
