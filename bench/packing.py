"""Times pack-bench on a folder of problems named NAME.CAPACITY.csv, and checks each answer.

python3 -m bench.packing FOLDER
"""

from __future__ import annotations

import argparse
from pathlib import Path

from tests.harness.compiler import attempt
from tests.harness.machine import children_seconds
from tests.harness.packing import check_packing, pack_bench_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    problems = sorted(parser.parse_args().folder.glob("*.[0-9]*.csv"))
    if not problems:
        parser.error("the folder has no file named NAME.CAPACITY.csv")
    fitted = 0
    for problem in problems:
        capacity = int(problem.suffixes[-2][1:])
        start = children_seconds()
        outcome = attempt(pack_bench_path(), problem, capacity)
        seconds = children_seconds() - start
        if outcome.returncode == 0:
            check_packing(problem, capacity, outcome.stdout)
            fitted += 1
        verdict = outcome.stderr.strip() or "fits"
        print(f"{problem.name:24}{seconds:7.2f} s of CPU  {verdict}", flush=True)
    print(f"{fitted} of {len(problems)} fit")


if __name__ == "__main__":
    main()
