"""`snug.from_torch`: a PyTorch module, by way of ONNX."""

import inspect
from collections.abc import Collection, Mapping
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


def optimise(exported: Any, names: Collection[str]) -> None:
    """Runs the exporter's optimiser, but shows it the floats and the named tensors as inputs.

    It would rename those that it transposes or folds, drop zeros, and join equal ones, so that to
    set one norm's weight would set them all. Snug folds them anyway.
    """
    graph = exported.model.graph
    weights = [
        value
        for name, value in graph.initializers.items()
        if name in names or value.dtype.is_floating_point()
    ]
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


def declare_weights(model: Any, names: Collection[str], changed: list[str]) -> None:
    """Writes the metadata that docs/onnx.md describes. What is never read needs no new value."""
    graph = model.graph
    first = len(graph.outputs) - len(changed)
    next_values = dict(zip(changed, graph.outputs[first:], strict=True))
    for name, value in next_values.items():
        if name not in graph.initializers:
            graph.outputs.remove(value)
    for name in graph.initializers:
        if name in names:
            output = next_values[name].name if name in next_values else ""
            model.metadata_props[f"snug.weight.{name}"] = output


def declare_aliases(model: Any, tensors: Mapping[str, object]) -> None:
    """A tensor that a module holds under several names is exported under one of them."""
    exported = {id(tensors[name]): name for name in model.graph.initializers if name in tensors}
    for name, tensor in tensors.items():
        if name not in model.graph.initializers and id(tensor) in exported:
            model.metadata_props[f"snug.alias.{name}"] = exported[id(tensor)]


def from_torch(
    module: Any,
    example_inputs: Any,
    *,
    dynamic_axes: DynamicAxes | None = None,
    output_names: list[str] | None = None,
    **options: Unpack[Options],
) -> Model:
    """Compiles a module as it computes after `eval()`, into a model with the entry `forward`.

    Tensors that `forward` changes, such as buffers, keep their new values from call to call.
    The examples are a tensor, a tuple of arguments or a dict of them. They fix every size but those
    in `dynamic_axes`, such as `{"x": {0: "batch"}}`, whose bounds `max_dims` gives.
    """
    import torch

    from snug._torch_state import export_with_state

    named = dict(example_inputs) if isinstance(example_inputs, Mapping) else {}
    inputs = example_inputs if isinstance(example_inputs, tuple | list) else [example_inputs]
    inputs = () if isinstance(example_inputs, Mapping) else tuple(inputs)
    given = inspect.signature(module.forward).bind(*inputs, **named)
    scratch = Scratch()
    path = scratch.new_path(f"{type(module).__name__}.onnx")

    def export() -> Any:
        return torch.onnx.export(
            module,
            given.args,
            kwargs=given.kwargs,
            output_names=output_names,
            dynamic_shapes=dynamic_shapes(given.arguments, dynamic_axes) if dynamic_axes else None,
            dynamo=True,
            optimize=False,
            verbose=False,
        )

    exported, changed = export_with_state(module, export)
    names = {*module.state_dict(), *changed}
    optimise(exported, names)
    declare_weights(exported.model, names, changed)
    declare_aliases(exported.model, module.state_dict(keep_vars=True))
    exported.save(path)
    return Model(Program(Recipe(path, options, scratch), options))
