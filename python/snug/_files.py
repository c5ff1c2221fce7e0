"""The temporary files through which arrays reach the compiler."""

import json
import os
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from snug._arrays import as_array, bytes_of
from snug._elements import BY_DTYPE, Array


def is_branch(value: object) -> bool:
    """A list of dicts or of arrays is part of a tree, and one of numbers is a tensor."""
    if isinstance(value, list | tuple):
        return len(value) > 0 and (is_branch(value[0]) or getattr(value[0], "ndim", 0) > 0)
    return isinstance(value, Mapping)


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Names the leaves of nested dicts and lists by their paths."""
    for key, value in tree.items():
        if isinstance(value, list | tuple) and is_branch(value):
            value = dict(enumerate(value))
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def write_safetensors(path: Path, arrays: Mapping[str, Array]) -> None:
    directory, end = {}, 0
    for name, array in arrays.items():
        directory[name] = {
            "dtype": BY_DTYPE[array.dtype].name.upper(),
            "shape": array.shape,
            "data_offsets": [end, end + array.nbytes],
        }
        end += array.nbytes
    header = json.dumps(directory).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for array in arrays.values():
            file.write(bytes_of(array).data)


def remove_folder(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # The child of a fork leaves it to the parent.
        shutil.rmtree(folder, ignore_errors=True)


# Waits until its input is closed, which happens however this process ends.
CLEANER_SCRIPT = 'trap "" HUP INT QUIT TERM; read -r _; command -p rm -rf -- "$0"'


def start_cleaner(folder: Path) -> subprocess.Popen[bytes]:
    """Starts a process that removes the folder if this one is killed."""
    return subprocess.Popen(
        ["/bin/sh", "-c", CLEANER_SCRIPT, folder.absolute()],
        stdin=subprocess.PIPE,
        cwd="/",
        start_new_session=True,
    )


def stop_cleaner(cleaner: subprocess.Popen[bytes], folder: Path, owner: int) -> None:
    remove_folder(folder, owner)
    if os.getpid() == owner:
        with cleaner:
            cleaner.kill()


class Scratch:
    """A folder that is made when it is first needed, and lasts as long as this object."""

    def __init__(self) -> None:
        self.folder: Path | None = None
        self.owner = os.getpid()
        self.release: Callable[[], object] = lambda: None

    def new_path(self, name: str) -> Path:
        """Ends in the name, which messages show, and lies alone in a folder."""
        if self.folder is None:
            self.folder = Path(tempfile.mkdtemp(prefix="snug-"))
            self.owner = os.getpid()
            cleaner = start_cleaner(self.folder)
            self.release = weakref.finalize(self, stop_cleaner, cleaner, self.folder, self.owner)
        return Path(tempfile.mkdtemp(dir=self.folder)) / name

    def discard(self, path: Path) -> None:
        remove_folder(path.parent, self.owner)

    def clear(self) -> None:
        self.release()

    def write(self, tree: Mapping[str, Any], name: str) -> str:
        arrays: dict[str, Array] = {}
        for key, value in flatten(tree):
            if key in arrays:
                raise ValueError(f"'{key}' occurs twice in {name}")
            arrays[key] = as_array(value, f"'{key}' in {name}")
        path = self.new_path(name)
        write_safetensors(path, dict(sorted(arrays.items())))
        return str(path)
