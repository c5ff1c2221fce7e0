"""`snug.from_torch`: a PyTorch module, by way of ONNX."""

import inspect
from collections.abc import Mapping
from typing import Any, TypeAlias, Unpack

from snug._compiler import Recipe
from snug._errors import suggestion
from snug._files import Scratch
from snug._model import Model
from snug._options import Options
from snug._program import Program

# From an input's name to its axes that vary, and the names of their dimensions.
DynamicAxes: TypeAlias = Mapping[str, Mapping[int, str]]


def dynamic_shapes(given: Mapping[str, Any], axes: DynamicAxes) -> dict[str, Any]:
    """The exporter wants every argument named, and no axis counted from the end."""
    for name in axes.keys() - given.keys():
        raise TypeError(f"dynamic_axes names '{name}', which is no input{suggestion(name, given)}")
    shapes: dict[str, Any] = dict.fromkeys(given)
    for name, dims in axes.items():
        shapes[name] = {axis % given[name].ndim: dim for axis, dim in dims.items()}
    return shapes


def optimise(exported: Any) -> None:
    """Runs the exporter's optimiser, but shows it the module's floats as inputs.

    It would rename those that it transposes or folds, drop zeros, and join equal ones, so that to
    set one norm's weight would set them all. Snug folds them anyway.
    """
    graph = exported.model.graph
    weights = [value for value in graph.initializers.values() if value.dtype.is_floating_point()]
    tensors = [weight.const_value for weight in weights]
    for weight in weights:
        del graph.initializers[weight.name]
        weight.const_value = None
        graph.inputs.append(weight)
    exported.optimize()
    for weight, tensor in zip(weights, tensors, strict=True):
        graph.inputs.remove(weight)
        weight.const_value = tensor
        graph.register_initializer(weight)


def from_torch(
    module: Any,
    example_inputs: Any,
    *,
    dynamic_axes: DynamicAxes | None = None,
    output_names: list[str] | None = None,
    **options: Unpack[Options],
) -> Model:
    """Compiles a module as it computes after `eval()`, into a model with the entry `forward`.

    The examples are a tensor, a tuple of arguments or a dict of them. They fix every size but those
    in `dynamic_axes`, such as `{"x": {0: "batch"}}`, whose bounds `max_dims` gives.
    """
    import torch

    named = dict(example_inputs) if isinstance(example_inputs, Mapping) else {}
    inputs = example_inputs if isinstance(example_inputs, tuple | list) else [example_inputs]
    inputs = () if isinstance(example_inputs, Mapping) else tuple(inputs)
    given = inspect.signature(module.forward).bind(*inputs, **named)
    scratch = Scratch()
    path = scratch.new_path(f"{type(module).__name__}.onnx")
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        exported = torch.onnx.export(
            module,
            given.args,
            kwargs=given.kwargs,
            output_names=output_names,
            dynamic_shapes=dynamic_shapes(given.arguments, dynamic_axes) if dynamic_axes else None,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    finally:
        for part, was_training in modes:
            part.training = was_training
    optimise(exported)
    exported.save(path)
    return Model(Program(Recipe(path, options, scratch), options))
