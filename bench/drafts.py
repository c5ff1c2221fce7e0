"""Makes what the benchmarks keep between runs. An interrupted run leaves nothing half done."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import sysconfig
import venv
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A file or a folder that takes the path only once it is complete."""
    draft = path.with_name(f"draft-{path.name}")
    shutil.rmtree(draft, ignore_errors=True)
    yield draft
    draft.rename(path)


def optimum_python(folder: Path, package: str) -> Path:
    """A Python that has this part of Optimum. That needs older packages than the peers, so it gets
    an environment of its own, which borrows the rest from this one."""
    python = folder / "bin" / "python"
    if not python.with_name("optimum-cli").exists():
        venv.create(folder, symlinks=True, with_pip=True)
        packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
        (packages / "peers.pth").write_text(sysconfig.get_path("purelib"))
        subprocess.run([python, "-m", "pip", "install", "--quiet", package], check=True)
    return python
