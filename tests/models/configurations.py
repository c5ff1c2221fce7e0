"""The ways in which a model test is compiled, and where its CUDA programs run."""

from __future__ import annotations

import argparse
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tests.harness import aarch64, emulator, machine
from tests.models.script import ModelTest

CPU_OPTIONS = {"--cpu", "--gemm", "--max-threads"}


@dataclass(frozen=True)
class Configuration:
    """A way to compile. Another target is another row of the table below."""

    name: str
    options: tuple[str, ...] = ()
    is_available: Callable[[], bool] = lambda: True
    verifies: bool = False
    suits_large_tests: bool = True
    # For CUDA: the emulator makes each call once in each of these orders of threads.
    orders: tuple[str, ...] = ()
    ranks: int = 0  # Each call is a job of so many. Only a test that names it runs in this way.

    @property
    def is_cuda(self) -> bool:
        return bool(self.orders)

    @property
    def is_aarch64(self) -> bool:
        return self.options == aarch64.OPTIONS


CONFIGURATIONS = (
    Configuration("native", verifies=True),
    Configuration("avx2", ("--cpu", "x86-64-v3"), lambda: machine.has("avx2")),
    Configuration("aarch64", aarch64.OPTIONS, aarch64.is_emulated, suits_large_tests=False),
    Configuration("openblas", ("--cpu", "generic", "--gemm", "openblas")),
    Configuration("tiled", ("--tile", "2"), suits_large_tests=False),
    Configuration("cuda", orders=emulator.ORDERS),
    Configuration("cuda_tiled", ("--tile", "2"), suits_large_tests=False, orders=("descending",)),
    Configuration("ranks", ("--distributed",), ranks=3),
    Configuration(
        "ranks_tiled", ("--distributed", "--tile", "2"), suits_large_tests=False, ranks=2
    ),
    Configuration("cuda_ranks", ("--distributed",), orders=("ascending",), ranks=3),
)


@dataclass(frozen=True)
class Device:
    """What runs CUDA programs. Kernels are compiled for its architecture alone."""

    is_emulated: bool = True
    arch: str = "sm_80"

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--gpu", metavar="sm_NN", help="run on this GPU, not on the emulator")

    @staticmethod
    def from_arguments(given: argparse.Namespace) -> Device:
        return Device(not given.gpu, given.gpu or Device.arch)

    def options(self) -> list[str]:
        return ["--target", "cuda", "--arch", self.arch]

    def environments(self, orders: tuple[str, ...] = ("ascending",)) -> dict[str, dict[str, str]]:
        """By name, the variables for each time that a call is made."""
        if self.is_emulated:
            return {order: emulator.environment(order) for order in orders}
        return {self.arch: {}}


EMULATOR = Device()


def is_only_for_cuda(test: ModelTest) -> bool:
    return "cuda" in test.options


def configurations_of(
    test: ModelTest, device: Device = EMULATOR, only: Sequence[str] = ()
) -> list[Configuration]:
    known = {configuration.name: configuration for configuration in CONFIGURATIONS}
    usual = [configuration for configuration in CONFIGURATIONS if not configuration.ranks]
    chosen = [known[name] for name in test.configurations or ()] or list(usual)
    if not any(configuration.is_cuda for configuration in chosen):
        chosen += [configuration for configuration in usual if configuration.is_cuda]
    if known["aarch64"] not in chosen and "--cpu" not in test.options:
        chosen.append(known["aarch64"])
    if only:
        chosen = [known[name] for name in only if known[name] in chosen or known[name].ranks]
    suits_cpu = not is_only_for_cuda(test)
    suits_cuda = CPU_OPTIONS.isdisjoint(test.options) and (test.emulates or not device.is_emulated)
    return [
        c
        for c in chosen
        if c.is_available()
        and (c.suits_large_tests or not test.is_large)
        and (device.is_emulated or not c.ranks)
        and (suits_cuda if c.is_cuda else suits_cpu)
    ]


def is_usual(test: ModelTest, configuration: Configuration) -> bool:
    """Whether `make test` has time for it. Each lesser configuration gets a fifth of the files."""
    is_main = configuration.name in ("native", "cuda", *(test.configurations or ()))
    return is_main or zlib.crc32(f"{test.path.name} {configuration.name}".encode()) % 5 == 0
