"""torch.compile with frozen weights and a C++ wrapper, which spares it Python between kernels."""

from __future__ import annotations

from typing import Any

import torch

from bench.speed.engines import Task, read_inputs
from tests.pretrained.networks import seeded


def load(threads: int, network: str, inputs: str, autotune: bool = False) -> list[Task]:
    module = seeded(network, small=False).module
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.set_flush_denormal(True)
    given = [torch.from_numpy(array) for array in read_inputs(inputs).values()]
    if given[0].ndim == 4:
        module = module.to(memory_format=torch.channels_last)
        given = [tensor.contiguous(memory_format=torch.channels_last) for tensor in given]
    torch._inductor.config.freezing = True  # Dynamo reads it too, so it cannot be an option.
    options = {"cpp_wrapper": True, "max_autotune": autotune}
    compiled = torch.compile(module, dynamic=False, options=options)

    def found() -> list[Any]:
        results = compiled(*given)
        return [item.numpy() for item in (results if isinstance(results, tuple) else [results])]

    return [Task(lambda: compiled(*given), found)]
