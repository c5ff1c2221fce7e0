"""`snug.from_torch`: a PyTorch module, by way of ONNX."""

import contextlib
import inspect
import operator
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeAlias, Unpack

from snug._compiler import Recipe, note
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


def attributes(module: Any) -> dict[str, object]:
    """What a module and its parts hold beside their parameters and buffers."""
    return {
        f"{path}.{name}".lstrip("."): value
        for path, part in module.named_modules()
        for name, value in vars(part).items()
    }


@contextlib.contextmanager
def evaluating(module: Any, hook: Callable[[Any], Any]) -> Iterator[None]:
    """Puts a module in `eval()`, and passes its output through the hook."""
    modes = [(part, part.training) for part in module.modules()]
    handle = module.register_forward_hook(lambda _module, _inputs, output: hook(output))
    module.eval()
    try:
        yield
    finally:
        handle.remove()
        for part, was_training in modes:
            part.training = was_training


def export_with_state(module: Any, export: Callable[[], Any]) -> tuple[Any, list[str]]:
    """The exported module, and the tensors that it changes, whose new values are its last outputs.

    The exporter drops every change, so a module that makes any is exported again.
    """
    after: dict[str, object] = {}
    with evaluating(module, lambda _output: after.update(attributes(module))):
        before = attributes(module)
        exported = export()
    signature = exported.exported_program.graph_signature
    changed = [*signature.buffers_to_mutate.values(), *signature.parameters_to_mutate.values()]
    for name, value in before.items():
        if name in signature.lifted_tensor_constants and after.get(name, value) is not value:
            changed.append(name)
        elif isinstance(value, int | float | None) and repr(after.get(name, value)) != repr(value):
            note(f"forward changes '{name}', but only a tensor can be state; it stays {value}")
    if changed:
        getters = [operator.attrgetter(name) for name in changed]
        with evaluating(module, lambda output: (output, [get(module).clone() for get in getters])):
            exported = export()
    return exported, changed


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
