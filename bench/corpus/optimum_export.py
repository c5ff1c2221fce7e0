"""Exports models with random weights. It runs in Optimum's own environment.

python -m bench.corpus.optimum_export FOLDER EXPORTS_AS_JSON
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from bench.drafts import draft_of


def export(folder: Path, kind: str, task: str, settings: dict[str, Any]) -> None:
    import torch
    from optimum.exporters.onnx import onnx_export_from_model
    from optimum.exporters.tasks import TasksManager
    from transformers import AutoConfig

    from bench.corpus.networks import roughen

    torch.manual_seed(0)
    maker = TasksManager.get_model_class_for_task(task.removesuffix("-with-past"), model_type=kind)
    model = maker.from_config(AutoConfig.for_model(kind, **settings)).eval()
    roughen(model)
    with draft_of(folder) as draft:
        onnx_export_from_model(model, draft, task=task, do_validation=False)


def main(parent: str, exports: str) -> None:
    sys.modules["kernels"] = None  # type: ignore[assignment]  # The peers' is too new for this one.
    for kind, task, settings in json.loads(exports):
        if not (folder := Path(parent) / kind).exists():
            export(folder, kind, task, settings)


if __name__ == "__main__":
    main(*sys.argv[1:])
