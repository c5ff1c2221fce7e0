"""Says whether outputs agree with ONNX Runtime's.

Some models magnify the last bit of a sum: a code at a tie goes the other way, or an angle is taken
of rounding noise. No two runtimes agree closely on those, nor does ONNX Runtime with itself. So an
error past the tolerance is held against the spread of ONNX Runtime's own results. Where even that
is large, the file is undecided: it counts neither as working nor as wrong.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import onnx
from onnx import numpy_helper
from scipy import optimize, spatial

from bench.corpus.files import File, inputs_path, outputs_path, peer_model
from bench.speed.engines import onnx_runtime
from tests.harness.compiler import load_arrays
from tests.harness.values import Array

TOLERANCE = 1e-3  # The largest error, as a share of the tensor's largest value.
ROUNDED_TOLERANCE = 0.05  # Where activations are rounded: the error's norm, of the tensor's.
SPREADS = 3
WIDEST_TOLERANCE = 0.25
SMALLEST_WEIGHT = 100  # A tensor of fewer elements may decide a shape.


def error_of(found: Array, wanted: Array, rounds_activations: bool) -> float:
    """Infinite unless the types are equal, and so are integers and whatever is not finite."""
    if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
        return np.inf
    exact = ~np.isfinite(wanted) if wanted.dtype.kind == "f" else np.ones(wanted.shape, bool)
    if not np.array_equal(found[exact], wanted[exact], equal_nan=True):
        return np.inf
    found, wanted = (array[~exact].astype(np.float64) for array in (found, wanted))
    if np.array_equal(found, wanted):
        return 0.0
    norm = functools.partial(np.linalg.norm, ord=2 if rounds_activations else np.inf)
    error = norm(found - wanted) / max(norm(wanted), np.finfo(np.float32).tiny)
    return np.inf if np.isnan(error) else float(error)


def in_order_of(wanted: Sequence[Array], found: Sequence[Array]) -> Sequence[Array]:
    """Detections of nearly equal scores may come in either order. The scores stay in theirs."""
    if [array.shape for array in found] != [array.shape for array in wanted]:
        return found
    distances = spatial.distance.cdist(np.column_stack(wanted), np.column_stack(found))
    _, order = optimize.linear_sum_assignment(np.nan_to_num(distances))
    return [x if x.ndim == 1 and x.dtype.kind == "f" else x[order] for x in found]


def worst_output(
    file: File, found: Sequence[Array], wanted: Mapping[str, Array]
) -> tuple[float, str]:
    """The largest error, and where it is."""
    if len(found) != len(wanted):
        return np.inf, f"{len(found)} outputs, not {len(wanted)}"
    if file.gives_detections:
        found = in_order_of(list(wanted.values()), found)
    return max(
        (
            error_of(one, other, file.rounds_activations),
            f"'{name}', {one.dtype}{list(one.shape)} for {other.dtype}{list(other.shape)}",
        )
        for one, (name, other) in zip(found, wanted.items(), strict=True)
    )


def worst_call(file: File, calls: Sequence[Sequence[Array]]) -> tuple[float, str]:
    wanted = (load_arrays(outputs_path(file.folder, call)) for call in file.calls)
    errors = (worst_output(file, *pair) for pair in zip(calls, wanted, strict=True))
    return max((error, f"call {call}, {place}") for call, (error, place) in enumerate(errors))


def measure_spread(file: File) -> float:
    """How far ONNX Runtime moves without its optimiser, and with the weights' last bits changed."""
    model = onnx.load(peer_model(file.folder))
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) >= SMALLEST_WEIGHT:
            weight = numpy_helper.to_array(tensor)
            tensor.CopyFrom(numpy_helper.from_array(np.nextafter(weight, 0), tensor.name))
    session = onnx_runtime.open_session(1, model.SerializeToString(), optimize=False)
    calls = [session.run(None, load_arrays(inputs_path(file.folder, call))) for call in file.calls]
    return worst_call(file, calls)[0]


def spread_of(file: File) -> float:
    record = file.folder / "spread"
    if not record.exists():
        record.write_text(str(measure_spread(file)))
    return float(record.read_text())


def verdict_on(file: File, error: float) -> Literal["works", "undecided", "wrong"]:
    if error <= (ROUNDED_TOLERANCE if file.rounds_activations else TOLERANCE):
        return "works"
    spread = spread_of(file)
    if spread < np.inf and error <= min(SPREADS * spread, WIDEST_TOLERANCE):
        return "works"
    is_chaotic = SPREADS * spread > WIDEST_TOLERANCE and (error < np.inf or spread == np.inf)
    return "undecided" if is_chaotic else "wrong"
