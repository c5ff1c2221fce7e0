"""Makes the forms of a row's model: ONNX files, and PyTorch's outputs to check them against.

python3 -m bench.speed.export minilm-1x128 reference dynamo
"""

from __future__ import annotations

import dataclasses
import functools
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from bench.speed import quantizers
from bench.speed.rows import ROWS, Row
from tests.pretrained.export import write_calls, write_model
from tests.pretrained.networks import Inputs, Network, seeded

FIRST_OPSET_WITH_ATTENTION = 23
CALIBRATION_CALLS = 4


@functools.cache
def network_of(name: str) -> Network:
    return seeded(name, small=False)


def inputs_of(row: Row, batch: int, seed: int = 1) -> Inputs:
    network = network_of(row.network)
    torch.manual_seed(seed)
    if not row.length:
        return {name: torch.randn(batch, *x.shape[1:]) for name, x in network.calls[0].items()}
    shape = batch, row.length
    mask = torch.ones(shape, dtype=torch.long)
    mask[-1, -1] = 0  # So that nobody can leave the mask out.
    return {
        "input_ids": torch.randint(network.module.model.config.vocab_size, shape),
        "attention_mask": mask,
        "token_type_ids": torch.randint(2, shape),
    }


def fixed(row: Row) -> Network:
    return dataclasses.replace(network_of(row.network), calls=[inputs_of(row, row.batch)], dims={})


def write_reference(row: Row, path: Path) -> None:
    network = fixed(row)
    write_calls(network, path.parent)
    # The counter does not know the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network.module(*network.calls[0].values())
    path.with_name("multiply_adds").write_text(str(counter.get_total_flops() // 2))


def write_open(row: Row, path: Path, dynamo: bool) -> None:
    """With a batch and a length of any size. An example's size of 1 would be taken as fixed."""
    network, inputs = network_of(row.network), inputs_of(row, 2)
    dims = network.dims or {name: {0: "batch"} for name in [*inputs, *network.outputs]}
    write_model(dataclasses.replace(network, calls=[inputs], dims=dims), path, dynamo)


def write_optimized(row: Row, path: Path) -> None:
    """By ONNX Runtime's transformer optimiser, which was written for the TorchScript exporter."""
    from onnxruntime.transformers.optimizer import optimize_model

    config = network_of(row.network).module.model.config
    sizes = config.num_attention_heads, config.hidden_size
    model = optimize_model(str(row.model("torchscript")), row.attention, *sizes, opt_level=0)
    model.save_model_to_file(str(path))


def write_fused(row: Row, path: Path) -> None:
    """By ONNX Script's fusions for ONNX Runtime, which were written for the dynamo exporter."""
    import onnx_ir
    from onnxscript.rewriter.ort_fusions import optimize_for_ort

    model = optimize_for_ort(onnx_ir.load(row.model("dynamo")))[0]
    onnx_ir.save(model, path, external_data="weights.data")


def write_static(row: Row, path: Path) -> None:
    """Calibrated on other inputs than those that are timed."""
    calls = (inputs_of(row, row.batch, seed) for seed in range(2, 2 + CALIBRATION_CALLS))
    arrays = ({name: tensor.numpy() for name, tensor in call.items()} for call in calls)
    quantizers.write_static(row.model("torchscript"), path, arrays)


WRITERS: dict[str, Callable[[Row, Path], None]] = {
    "reference": write_reference,
    "dynamo": lambda row, path: write_model(fixed(row), path, True),
    "torchscript": lambda row, path: write_model(fixed(row), path, False),
    "attention": lambda row, path: write_model(fixed(row), path, True, FIRST_OPSET_WITH_ATTENTION),
    "optimized": write_optimized,
    "fused": write_fused,
    "dynamic": lambda row, path: quantizers.write_dynamic(row.model("torchscript"), path),
    "qdq": write_static,
    "open-dynamo": lambda row, path: write_open(row, path, True),
    "open-torchscript": lambda row, path: write_open(row, path, False),
}


def export(row: Row, form: str) -> None:
    """The folder appears whole or not at all. One that exists by then stays."""
    row.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="draft-", dir=row.folder) as place, torch.no_grad():
        draft = Path(place, form)
        draft.mkdir()
        WRITERS[form](row, draft / "model.onnx")
        if not (row.folder / form).exists():
            draft.rename(row.folder / form)


if __name__ == "__main__":
    for word in sys.argv[2:]:
        export(ROWS[sys.argv[1]], word)
