"""Measures one workload in Snug, in a process that does nothing else.

python3 -m tests.gpu.measure prepare|measure WORKLOAD full|tiny FOLDER sm_NN
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

from tests.gpu.driver import Driver
from tests.gpu.workloads import Workload
from tests.harness.compiler import Executable, Word, load_arrays, run, save_arrays
from tests.harness.library import Context, compile_library

SETTLING_CALLS = 3  # The driver loads kernels, and graphs are made, during the first calls.
WATCHED_CALLS = 10


def prepare(workload: Workload, arch: str) -> None:
    weights, inputs = workload.data()
    options = [*workload.options(), "--target", "cuda", "--arch", arch]
    if weights:
        options += ["--weights", save_arrays(workload.file("weights.npz"), weights)]
    executable = Executable.compile(workload.source, workload.file("model"), *options)
    compile_library(workload.source, executable.path, *options)
    given = save_arrays(workload.file("inputs.npz"), inputs)
    run(executable.path, "run", given, "-o", workload.file("snug.npz"))


def watch_memory(workload: Workload) -> dict[str, int]:
    """What the driver says that the model takes, beyond a context with nothing in it."""
    inputs = list(load_arrays(workload.file("inputs.npz")).values())
    outputs = list(load_arrays(workload.file("snug.npz")).values())
    sizes = list(workload.sizes.values())[-1:]
    driver = Driver()
    driver.enter_primary_context()
    free_before = driver.free_bytes()
    context = Context(workload.file("libmodel.so"))
    taken = [free_before - driver.free_bytes()]
    for count in (SETTLING_CALLS, WATCHED_CALLS):
        for _ in range(count):
            context.call(0, sizes, inputs, outputs)
        taken.append(free_before - driver.free_bytes())
    context.close()
    return dict(zip(("bytes_at_start", "bytes_settled", "bytes_at_end"), taken, strict=True))


def measure(workload: Workload) -> None:
    seconds = "0.1" if workload.is_tiny else "1.5"
    command: list[Word] = [workload.file("model"), "bench", workload.file("inputs.npz")]
    report = json.loads(run(*command, "--json", "--seconds", seconds))
    print(run(*command, "--profile", "--seconds", "0.1"))
    workload.file("snug.json").write_text(json.dumps(report | watch_memory(workload)))


def main() -> None:
    step, name, size, folder, arch = sys.argv[1:]
    workload = Workload(name, size == "tiny", Path(folder))
    if step == "prepare":
        prepare(workload, arch)
    else:
        measure(workload)


if __name__ == "__main__":
    main()
