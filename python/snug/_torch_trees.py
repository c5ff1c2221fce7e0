"""The arguments and results of a PyTorch module, as trees whose tensors are named by their paths.

The exporter is shown only the tensors, so it needs to know no container. Besides lists and dicts,
a dataclass or a namespace is a branch, and so is a cache of transformers, with its layers.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import torch

from snug._errors import DataError

# A cache's tensors get the names that Optimum gives them, such as `past_key_values.0.key`.
CACHE_NAMES = {"layers": "", "keys": "key", "values": "value"}


def is_cache(value: object) -> bool:
    """Whether it is a cache of transformers, or one of its layers."""
    return any(kind.__module__ == "transformers.cache_utils" for kind in type(value).__mro__)


def branches(value: Any) -> dict[Any, Any] | None:
    """What a branch holds, by key, position or attribute. None for a leaf."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    is_record = dataclasses.is_dataclass(value) or isinstance(value, SimpleNamespace)
    if is_cache(value) or (is_record and hasattr(value, "__dict__") and not callable(value)):
        return {name: item for name, item in vars(value).items() if not name.startswith("_")}
    return None


def path_in(parent: object, path: str, key: Any) -> str:
    name = CACHE_NAMES.get(key, key) if is_cache(parent) else str(key)
    return ".".join(part for part in (path, name) if part)


def leaves(value: object, path: str = "") -> Iterator[tuple[str, Any]]:
    """The tensors, and the flags and other constants that are not a cache's own records."""
    if (items := branches(value)) is None:
        yield path, value
        return
    for key, item in items.items():
        for name, leaf in leaves(item, path_in(value, path, key)):
            if not is_cache(value) or isinstance(leaf, torch.Tensor):
                yield name, leaf


def tensors_of(value: object, path: str = "") -> dict[str, Any]:
    return {name: leaf for name, leaf in leaves(value, path) if isinstance(leaf, torch.Tensor)}


def replaced(value: Any, tensor_at: Callable[[str], Any], path: str = "") -> Any:
    """A copy of the tree with other tensors, which `forward` may change as it likes."""
    if (old := branches(value)) is None:
        return tensor_at(path) if isinstance(value, torch.Tensor) else value
    items = {key: replaced(item, tensor_at, path_in(value, path, key)) for key, item in old.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(items.values())
    result = copy.copy(value)
    for key, item in items.items():
        (result if isinstance(value, Mapping) else vars(result))[key] = item
    return without_window(result)


def has_window(layer: object) -> bool:
    return is_cache(layer) and type(layer).__name__ == "DynamicSlidingWindowLayer"


def without_window(layer: Any) -> Any:
    """Such a layer counts its tokens in a Python number, which an export would fix.

    One that keeps them all gives the same results, since the mask has the window too.
    """
    if has_window(layer):
        layer.__class__, layer.is_sliding = type(layer).__base__, True
    return layer


def check_whole(value: Any) -> None:
    """Refuses a cache that has dropped tokens, since its length is taken for their number."""
    if has_window(value) and value.is_initialized and value.cumulative_length > value.keys.size(-2):
        raise DataError(
            "the cache has dropped the tokens before its sliding window; make it with "
            "DynamicCache(), without a config, so that it keeps them"
        )
    for item in (branches(value) or {}).values():
        check_whole(item)
