"""A sample of ONNX's conformance cases, as files that each hold a batch.

python3 -m tests.gpu.conformance write FOLDER
python3 -m tests.gpu.conformance run FILE sm_NN

The cases come from the pinned onnx. Running them takes only its messages, so any version will do.
"""

from __future__ import annotations

import pickle
import sys
from pathlib import Path

import onnx

from tests.harness.compiler import ROOT
from tests.models.configurations import Device
from tests.onnx.batches import batches_of
from tests.onnx.errata import corrected_outputs
from tests.onnx.judge import Verdict, judge
from tests.onnx.record import read_list
from tests.onnx.suites import find_cases

EVERY = 3
MOST_BYTES = 1 << 20  # Of a case.


def write(folder: Path) -> None:
    if f"onnx=={onnx.__version__}" not in (ROOT / "cmake/requirements.txt").read_text().split():
        sys.exit(f"onnx {onnx.__version__} is not the pinned version")
    passing = read_list()
    cases = [c for c in find_cases() if c.name in passing and not corrected_outputs(c)][::EVERY]
    small = [case for case in cases if len(pickle.dumps(case)) <= MOST_BYTES]
    folder.mkdir(parents=True, exist_ok=True)
    for number, batch in enumerate(batches_of(small)):
        (folder / f"{number}.pickle").write_bytes(pickle.dumps(batch))
    print(f"Sampled {len(small)} of ONNX's cases.")


def run(file: Path, arch: str) -> bool:
    results = judge(pickle.loads(file.read_bytes()), Device(False, arch).options())
    for result in results:
        print(result.verdict.value, result.case.name, result.detail[:1000])
    return all(result.verdict == Verdict.PASSED for result in results)


def main() -> int:
    step, path, *arch = sys.argv[1:]
    if step == "write":
        write(Path(path))
        return 0
    return 0 if run(Path(path), *arch) else 1


if __name__ == "__main__":
    sys.exit(main())
