"""Long training runs: memory that does not grow, and the same bits after many kills.

python3 -m bench.endurance
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tests.harness import training
from tests.harness.compiler import CheckError, Executable, Word, run
from tests.harness.machine import resident_memory

Command = Callable[[str], list[Word]]
KIB = 1024


def watch_memory(folder: Path, command: Command) -> None:
    """Samples the unbroken run from its first validation and checkpoint to its end."""
    samples = []
    began = time.monotonic()
    # The messages of the whole run fit in the pipe, which is read only at the end.
    with training.start(*command("unbroken")) as process:
        while process.poll() is None:
            if (folder / "unbroken" / "last.safetensors").exists():
                samples.append(resident_memory(process.pid))
            time.sleep(0.002)
        if process.returncode != 0:
            raise CheckError(process.communicate()[1])
    resident, peaks = zip(*filter(None, samples), strict=True)
    log = folder / "unbroken.jsonl"
    steps, validations = (len(training.read_log(log, key)) for key in ("step", "valid_step"))
    print(
        f"{steps} steps and {validations} validations in {time.monotonic() - began:.1f} s; "
        f"resident KiB: {resident[0] // KIB} after the first round, {resident[-1] // KIB} at the "
        f"end, {max(peaks) // KIB} at the peak"
    )
    if max(resident) - resident[0] > KIB * KIB:
        raise CheckError("resident memory grew by more than 1 MiB")


def survive_kills(folder: Path, command: Command, kills: int) -> None:
    log, unbroken = folder / "killed.jsonl", (folder / "unbroken.jsonl").read_bytes()
    hits = training.kill_repeatedly(command("killed"), log, len(unbroken), kills)
    run(*command("killed"))
    if training.contents(folder / "killed") != training.contents(folder / "unbroken"):
        raise CheckError("the checkpoints differ from those of the unbroken run")
    if log.read_bytes() != unbroken:
        raise CheckError("the log differs from that of the unbroken run")
    print(f"after {hits} kills, the checkpoints and the log have the unbroken run's bytes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=100, help="validations and checkpoints")
    parser.add_argument("--kills", type=int, default=50)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.snug").write_text(training.MODEL)
        program = Executable.compile(folder / "model.snug", folder / "model").path
        every = options.steps // options.rounds
        # Batches of 4 always fit the joint bound, so each epoch ends with a round.
        data = training.write_data(folder / "data.npz", 4 * 10 * every)
        valid = training.write_data(folder / "valid.npz", 200, seed=1)
        words: list[Word] = [program, "train", "--data", data, "--valid", valid, "--batch", 4]
        words += ["--bucket", 4, "--steps", options.steps]
        words += ["--valid-every", every, "--save-every", every]

        def command(label: str) -> list[Word]:
            return [*words, "--checkpoint", folder / label, "--log", folder / f"{label}.jsonl"]

        watch_memory(folder, command)
        survive_kills(folder, command, options.kills)


if __name__ == "__main__":
    main()
