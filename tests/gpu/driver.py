"""Asks the CUDA driver, or the emulator's, about the first device, and finds the toolkit."""

from __future__ import annotations

import ctypes
import shutil
import sys
from pathlib import Path

from tests.harness.compiler import CheckError

CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76
TOOLKIT_LIBRARIES = ("libnvrtc", "libcublas")


class Driver:
    """While one exists, the device stays initialised, which makes other processes start sooner."""

    def __init__(self, library: str | Path = "libcuda.so.1") -> None:
        try:
            self.functions = ctypes.CDLL(str(library))
        except OSError as error:
            raise CheckError(f"there is no NVIDIA driver ({error}); try --emulate") from error
        self.device = ctypes.c_int()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(self.device), 0)

    def call(self, name: str, *arguments: object) -> None:
        if status := self.functions[name](*arguments):
            raise CheckError(f"{name} failed with status {status}")

    @staticmethod
    def path() -> Path:
        """The file that has been loaded, which the linker might not find."""
        mapped = Path("/proc/self/maps").read_text().split()
        return next(Path(word) for word in mapped if Path(word).name.startswith("libcuda.so"))

    def name(self) -> str:
        text = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", text, len(text), self.device)
        return text.value.decode()

    def attribute(self, number: int) -> int:
        value = ctypes.c_int()
        self.call("cuDeviceGetAttribute", ctypes.byref(value), number, self.device)
        return value.value

    def arch(self) -> str:
        return f"sm_{self.attribute(CAPABILITY_MAJOR)}{self.attribute(CAPABILITY_MINOR)}"

    def enter_primary_context(self) -> None:
        context = ctypes.c_void_p()
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), self.device)
        self.call("cuCtxPushCurrent_v2", context)

    def free_bytes(self) -> int:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self.call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        return free.value


def is_loadable(stem: str) -> bool:
    for major in (13, 12):
        try:
            ctypes.CDLL(f"{stem}.so.{major}")
        except OSError:
            continue
        return True
    return False


def toolkit_folders() -> list[Path]:
    """Where NVRTC and cuBLAS are if the system does not find them: beside nvcc, or in a wheel."""
    nvcc = shutil.which("nvcc")
    candidates = [Path(nvcc).resolve().parents[1] / "lib64"] if nvcc else []
    candidates += [folder for root in sys.path for folder in Path(root).glob("nvidia/*/lib")]
    folders = []
    for stem in TOOLKIT_LIBRARIES:
        if not is_loadable(stem):
            folders += [folder for folder in candidates if any(folder.glob(f"{stem}.so.*"))][:1]
    return folders
