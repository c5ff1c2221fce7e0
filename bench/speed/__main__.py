"""Times Snug beside its peers: python3 -m bench.speed --help"""

from __future__ import annotations

import subprocess
import sys

from bench.speed import environment
from bench.speed.settings import read_settings


def main() -> None:
    settings = read_settings()
    try:
        environment.enter(settings)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: cannot enter the peers' environment: {error}")
    from bench.speed.parts import run_parts  # Only now is NumPy sure to exist.

    run_parts(settings)


if __name__ == "__main__":
    main()
