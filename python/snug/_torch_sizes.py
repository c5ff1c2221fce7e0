"""Finds sizes for which an exported graph does not compute what its module does.

The exporter follows the path that the example takes through `if x.shape[1] > 4`, and notes that
condition. It also notes many that do not matter, or under which the module itself fails. So each is
tried at a size that breaks it.
"""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from snug._errors import CompileError
from snug._options import Options
from snug._torch_call import Example
from snug._torch_state import evaluating

REACH = 32  # How far from the example's size each one is looked at.
MOST_TRIALS = 8


def varying_sizes(program: Any, example: Example) -> Iterator[tuple[str, int, Any]]:
    """The name of each axis that varies, its size in the example, and the exporter's for it."""
    inputs = program.graph_signature.user_inputs
    traced = [node.meta["val"] for node in program.graph.nodes if node.name in inputs]
    for (name, tensor), fake in zip(example.tensors.items(), traced, strict=True):
        for axis, dim in example.axes[name].items():
            if isinstance(fake.shape[axis], torch.SymInt):
                yield dim, tensor.shape[axis], fake.shape[axis].node


def assumptions(program: Any, environment: Any) -> Iterator[Any]:
    for size, allowed in program.range_constraints.items():
        yield from (size >= allowed.lower, size <= allowed.upper)
    for check in itertools.chain(*environment.deferred_runtime_asserts.values()):
        yield environment.replace(check.expr)


def sizes_to_try(dim: str, usual: int, options: Options) -> list[int]:
    """The nearest come first. The exporter assumes of nearly every size that it is above 1."""
    if dim in (fixed := options.get("dims") or {}):
        return [int(fixed[dim])]
    most = int((options.get("max_dims") or {}).get(dim, usual))
    sizes = {2, most, *range(usual - REACH, usual + REACH)}
    return sorted((size for size in sizes if 2 <= size <= most), key=lambda size: abs(size - usual))


def suspects(program: Any, example: Example, options: Options) -> Iterator[tuple[str, int]]:
    """For each condition and dimension, a size that breaks it while the others stay.

    One that is related to another input's, as a mask's length is to a cache's, cannot change alone.
    """
    axes = list(varying_sizes(program, example))
    names = {node.expr: dim for dim, _, node in axes}
    usual = {dim: size for dim, size, _ in axes}
    conditions = {
        condition: {names[symbol] for symbol in condition.free_symbols}
        for condition in (assumptions(program, axes[0][2].shape_env) if axes else ())
        if condition.free_symbols <= names.keys()
    }
    inputs = [set(dims.values()) for dims in example.axes.values()]
    ties = [dims for dims in conditions.values() if not any(dims <= own for own in inputs)]
    for condition, dims in conditions.items():
        for dim in sorted(dims.difference(*ties)):
            for size in sizes_to_try(dim, usual[dim], options):
                values = {symbol: (usual | {dim: size})[name] for symbol, name in names.items()}
                with contextlib.suppress(ArithmeticError, AssertionError):  # It has no value.
                    if not condition.subs(values):
                        yield dim, size
                        break


def resized(tensor: Any, axes: Mapping[int, str], dim: str, size: int) -> Any:
    """A copy whose elements are cut off or repeated."""
    for axis in (axis for axis, name in axes.items() if name == dim):
        tensor = tensor.index_select(axis, torch.arange(size) % tensor.shape[axis])
    return tensor.detach().clone()


def differs(module: Any, program: Any, example: Example, dim: str, size: int) -> bool:
    def inputs() -> list[Any]:
        return [resized(x, example.axes[name], dim, size) for name, x in example.tensors.items()]

    try:
        with torch.random.fork_rng(devices=[]):
            expected = module(inputs())
    except Exception:  # No valid call has this size.
        return False
    graph = program.module(check_guards=False)
    graph.validate_inputs = False
    try:
        with torch.random.fork_rng(devices=[]):
            found = graph(inputs())
        torch.testing.assert_close(found, expected, rtol=1e-2, atol=1e-3, equal_nan=True)
    except (AssertionError, IndexError, RuntimeError):
        return True
    return False


def refuse_fixed_paths(module: Any, program: Any, example: Example, options: Options) -> None:
    """This calls the module, which therefore must have no state."""
    trials = list(dict.fromkeys(suspects(program, example, options)))[:MOST_TRIALS]
    with torch.no_grad(), example.flattening(module), evaluating(module, lambda _output: None):
        wrong = next((each for each in trials if differs(module, program, example, *each)), None)
    if wrong:
        dim, size = wrong
        raise CompileError(
            f"the model would differ from the module where {dim} is {size}: the exporter kept "
            f"only what forward does at the example's {dim}. Branch on sizes with torch.cond, or "
            f"leave {dim} out of dynamic_axes and compile a model for each size"
        )
