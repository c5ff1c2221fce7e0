"""Makes a trial a call for each contender. All get the same values, and give dense new results.

A gradient's call gives the value too, and the gradient of `sum(value * g)` for each float operand.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnxruntime
import torch
from torch import Tensor

import snug
from bench.corners.case import FLOATS, VARYING, Operand, Trial, length
from tests.harness.values import Array

Call = Callable[[], Any]

TORCH_TYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i32": torch.int32,
    "i64": torch.int64,
    "u8": torch.uint8,
    "bool": torch.bool,
}
IMPORTS = "import audio\nimport fft\nimport nn\nimport optim\nimport search\n"

# The exporter would print each graph that it cannot export.
torch._C._jit_onnx_log = lambda *_: None
# For `unfold` it would write a node for each window, which takes hours. Now it fails at once.
torch.onnx.register_custom_op_symbolic("aten::unfold", lambda *_: None, 12)


def array_of(tensor: Tensor) -> Array:
    """Shares the memory, so that all contenders read the same."""
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.detach().view(torch.int16).numpy().view(ml_dtypes.bfloat16))
    return np.asarray(tensor.detach().numpy())


def leaves(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


@dataclass
class Problem:
    """A trial with its values."""

    trial: Trial
    tensors: dict[str, Tensor]
    cotangent: Tensor | None = None

    @staticmethod
    def draw(trial: Trial) -> Problem:
        random = np.random.default_rng(0)
        tensors = {}
        for name, operand in trial.case.operands.items():
            element = trial.element_of(operand)
            values = np.asarray(operand.draw(random, trial.shape, element))
            tensors[name] = torch.from_numpy(values).to(TORCH_TYPES[element], copy=True)
        problem = Problem(trial, tensors)
        if trial.is_gradient:
            value = leaves(trial.case.torch(*tensors.values()))[0]
            problem.cotangent = torch.tensor(random.standard_normal(value.shape), dtype=value.dtype)
        return problem

    def arrays(self, names: Sequence[str]) -> list[Array]:
        return [array_of(self.tensors[name]) for name in names]

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.tensors if name not in constants(self.trial)]


def constants(trial: Trial) -> list[str]:
    operands = trial.case.operands.items()
    return [name for name, operand in operands if operand.is_weight and not trial.is_gradient]


def floats(trial: Trial) -> list[str]:
    operands = trial.case.operands.items()
    return [name for name, operand in operands if trial.element_of(operand) in FLOATS]


def snug_type(trial: Trial, operand: Operand) -> str:
    sizes = [
        f"size_{axis}"
        if trial.shape == "bounded" and axis in VARYING
        else str(length(axis, trial.shape))
        for axis in operand.axes.split()
    ]
    return f"{trial.element_of(operand)}[{', '.join(sizes)}]"


def snug_entry(name: str, problem: Problem) -> str:
    trial = problem.trial
    types = {key: snug_type(trial, operand) for key, operand in trial.case.operands.items()}
    weights = "".join(f"weight {name}_{key}: {types[key]}\n" for key in constants(trial))
    inputs = [f"{key}: {types[key]}" for key in problem.inputs]
    arguments = [f"{name}_{key}" if key in constants(trial) else key for key in types]
    outputs = "value, gradients" if trial.is_gradient else "values"
    body = f"let values = results(formula({trial.element}, {', '.join(arguments)}))\n"
    if problem.cotangent is None:
        body += "return values"
    else:
        # Under bounds the value's shape is a formula of the sizes, so its cotangent comes flat.
        count = "size_g" if trial.shape == "bounded" else problem.cotangent.numel()
        inputs.append(f"cotangent: {trial.element}[{count}]")
        body += (
            "let value = values[0]\n"
            "let loss = sum(value * reshape(cotangent[:size(value)], shape(value)))\n"
            f"return value, grad(loss, [{', '.join(floats(trial))}])"
        )
    return f"{weights}entry {name}({', '.join(inputs)}) -> ({outputs}) {{\n{body}\n}}\n"


def snug_source(problems: Sequence[Problem]) -> str:
    """The trials of one case are the entries of one model."""
    case = problems[0].trial.case
    *statements, value = case.source.strip().split("\n")
    bounded = [problem for problem in problems if problem.trial.shape == "bounded"]
    used = {axis for operand in case.operands.values() for axis in operand.axes.split()}
    dimensions = [
        f"dim {length(axis, 'odd') // 2} <= size_{axis} <= {2 * length(axis, 'odd')}"
        for axis in VARYING
        if bounded and axis in used
    ]
    dimensions += [
        f"dim size_g <= {8 * p.cotangent.numel()}" for p in bounded if p.cotangent is not None
    ][:1]
    return "\n".join(
        [IMPORTS, *dimensions]
        + ['fn results(y) { return if kind(y) == "list" { y } else { [y] } }']
        + [f"fn formula(T, {', '.join(case.operands)}) {{", *statements, f"return {value}", "}"]
        + [snug_entry(f"trial{number}", problem) for number, problem in enumerate(problems)]
    )


def snug_calls(problems: Sequence[Problem], path: Path, options: Mapping[str, Any]) -> list[Call]:
    path.write_text(snug_source(problems))
    weights = {
        f"trial{number}_{name}": array_of(problem.tensors[name])
        for number, problem in enumerate(problems)
        for name in constants(problem.trial)
    }
    model = snug.compile(path, weights=weights or None, **options)
    calls: list[Call] = []
    for number, problem in enumerate(problems):
        arguments = problem.arrays(problem.inputs)
        if problem.cotangent is not None:
            arguments.append(array_of(problem.cotangent).reshape(-1))
        calls.append(partial(model[f"trial{number}"], *arguments))
    return calls


def dense(function: Callable[..., Any], result: Any, densify: Callable[[Any], Any]) -> Any:
    """Wraps the function only if its result is a view, as a wrapper would cost small calls."""
    if all(densify(leaf) is leaf for leaf in leaves(result)):
        return function
    return lambda *operands: [densify(leaf) for leaf in leaves(function(*operands))]


def dense_tensor(tensor: Tensor) -> Tensor:
    is_dense = tensor.is_contiguous() or tensor.is_contiguous(memory_format=torch.channels_last)
    return tensor if is_dense else tensor.contiguous()


def dense_array(array: Any) -> Any:
    return array if np.ndim(array) == 0 else np.ascontiguousarray(array)


def torch_call(problem: Problem) -> Call:
    operands = [tensor.detach() for tensor in problem.tensors.values()]
    function = problem.trial.case.torch
    function = dense(function, function(*operands), dense_tensor)
    if problem.cotangent is None:
        return partial(function, *operands)
    sources = [operand.requires_grad_() for operand in operands if operand.is_floating_point()]
    memory = problem.cotangent.untyped_storage().data_ptr()

    def own(gradient: Tensor) -> Tensor:
        """That of a sum or of a view is the cotangent itself, and so no new result."""
        if gradient.untyped_storage().data_ptr() == memory:
            return gradient.clone(memory_format=torch.contiguous_format)
        return dense_tensor(gradient)

    def call() -> list[Tensor]:
        value = leaves(function(*operands))[0]
        gradients = torch.autograd.grad(value, sources, problem.cotangent, materialize_grads=True)
        return [value, *map(own, gradients)]

    return call


def numpy_call(problem: Problem) -> Call | None:
    function = problem.trial.case.numpy
    if function is None or problem.trial.is_gradient or problem.trial.element == "bf16":
        return None
    operands = problem.arrays(list(problem.tensors))
    return partial(dense(function, function(*operands), dense_array), *operands)


class Exported(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.problem = problem

    def forward(self, *inputs: Tensor) -> Any:
        given = self.problem.tensors | dict(zip(self.problem.inputs, inputs, strict=True))
        return self.problem.trial.case.torch(*given.values())


def runtime_call(problem: Problem, threads: int) -> Call | None:
    """ONNX Runtime on PyTorch's export, unless either of them cannot do it."""
    if problem.trial.is_gradient or problem.trial.element == "bf16":
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.spin_duration_us", "1000")
    file = io.BytesIO()
    examples = tuple(problem.tensors[name] for name in problem.inputs)
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                Exported(problem), examples, file, input_names=problem.inputs, dynamo=False
            )
        session = onnxruntime.InferenceSession(file.getvalue(), options)
        names = [value.name for value in session.get_inputs()]
        call = partial(session.run, None, dict(zip(names, problem.arrays(names), strict=True)))
        call()
    except Exception:  # Each layer of both has exceptions of its own.
        return None
    # Without inputs, the exporter or the runtime has computed the result beforehand.
    return call if names else None
