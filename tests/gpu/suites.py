"""The tests that run on a device, as tasks."""

from __future__ import annotations

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.gpu.tasks import Task
from tests.harness.compiler import ROOT, Executable, Word, attempt, compiler_path
from tests.models.configurations import Device, configurations_of
from tests.models.script import read_test

MODELS = Path("tests/models")
SANITIZER = "compute-sanitizer"

# Between them, these have every shape of kernel.
SANITIZED = {
    "memcheck": ("programs/product_kinds", "programs/scatter", "hazards/empty", "hazards/topk"),
    "racecheck": ("language/reductions", "passes/fuse_shapes", "programs/ordering"),
}
SEEDS = range(24)

PROBE = "entry total(x: f32[3]) -> (y: f32[]) {\n  return sum(x)\n}\n"


def sanitizer_command(tool: str) -> str:
    return f"{SANITIZER} --tool {tool} --error-exitcode 99 --report-api-errors no"


@dataclass
class Suites:
    """A rehearsal, which is what they are on the emulator, takes a few tasks of each kind."""

    device: Device
    folder: Path

    def probe(self) -> Executable:
        """Fails at once if nothing works, and leaves the compiled runtime in the cache."""
        source = self.folder / "probe.snug"
        source.write_text(PROBE)
        probe = Executable.compile(source, self.folder / "probe", *self.device.options())
        if probe.call(None, x=[1, 2, 4])["y"] != 7:
            sys.exit("error: a sum of three numbers is wrong on this device")
        return probe

    def sanitizer_obstacle(self, probe: Executable) -> str | None:
        if self.device.is_emulated:
            return None
        if not shutil.which(SANITIZER):
            return f"there is no {SANITIZER}"
        outcome = attempt(*sanitizer_command("memcheck").split(), probe.path, "run", "x=[1,2,4]")
        if "not supported" in outcome.stdout + outcome.stderr:
            return f"{SANITIZER} does not support this device"
        return None

    def runner(self, name: str, arch: str | None = None) -> list[Word]:
        gpu = [] if self.device.is_emulated else ["--gpu", arch or self.device.arch]
        return [sys.executable, "-m", f"tests.{name}.run", *gpu]

    def model_tests(self) -> list[Task]:
        tests = [read_test(path) for path in sorted(MODELS.rglob("[!_]*.snug"))]
        tasks = []
        for test in sorted(tests, key=lambda test: -len(test.calls)):
            names = [c.name for c in configurations_of(test, self.device) if c.is_cuda]
            if test.calls and names:
                # What must agree between configurations must agree with the CPU.
                names += ["native"] * any(call.agreeing for call in test.calls)
                only = [word for name in names for word in ("--only", name)]
                tasks.append(Task("model tests", [[*self.runner("models"), test.path, *only]]))
        return tasks[-2:] if self.device.is_emulated else tasks

    def sanitized(self, tool: str) -> list[Task]:
        launcher = "env" if self.device.is_emulated else sanitizer_command(tool)
        command = [*self.runner("models"), "--only", "cuda", "--under", launcher]
        tasks = [Task(tool, [[*command, MODELS / f"{name}.snug"]]) for name in SANITIZED[tool]]
        return tasks[:1] if self.device.is_emulated else tasks

    def random_programs(self) -> list[Task]:
        command = [*self.runner("random"), "--cuda", "--no-shrink"]
        seeds = SEEDS[:1] if self.device.is_emulated else SEEDS
        return [Task("random programs", [[*command, seed]], is_required=False) for seed in seeds]

    def from_ptx(self) -> Task:
        """A later GPU than sm_80 gets its code from the driver's translation."""
        command = [*self.runner("models", "sm_80"), "--only", "cuda"]
        return Task("PTX", [[*command, MODELS / "programs/search.snug"]])

    def from_source(self) -> Task:
        source = self.folder / "source"
        model = ROOT / "examples/attention/attention.snug"
        options = ["--max-dim", "T=64", "--emit", "source", *self.device.options()]
        # The emulator cannot run what nvcc makes.
        use: list[Word] = ["info"] if self.device.is_emulated else ["bench", "--seconds", "0.1"]
        commands: list[list[Word]] = [
            [compiler_path(), "compile", model, "-o", source, *options],
            ["make", "-s", "-j4", "-C", source, "executable"],
            [source / "build/source", *use],
        ]
        return Task("sources built by nvcc", commands)

    def gather(self, notes: list[str]) -> list[Task]:
        """The slowest come first, and those that may be left out last."""
        tasks = []
        if obstacle := self.sanitizer_obstacle(self.probe()):
            notes.append(f"Nothing ran under a sanitizer: {obstacle}.")
        else:
            tasks += [task for tool in SANITIZED for task in self.sanitized(tool)]
        if shutil.which("nvcc") and shutil.which("make"):
            tasks.append(self.from_source())
        else:
            notes.append("No source folder was built: that needs nvcc and make.")
        return [*tasks, *self.model_tests(), self.from_ptx(), *self.random_programs()]
