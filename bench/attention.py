"""Masked attention, and decoding with grouped queries: python3 -m bench.attention

Times causal attention and its gradient beside PyTorch's fused kernel, a sliding window against
its length, and a token's attention over a cache. Needs `pip install numpy torch`.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from bench import measure
from tests.harness.library import Context, compile_library
from tests.harness.values import Array

MODEL = Path(__file__).with_name("attention.snug")
CAUSAL, GRADIENT, WINDOW, DECODE = range(4)  # The model's entries.
LENGTHS = [4096, 16384, 65536]
LAYERS = 30
ROUNDS = 20
SETTLING_SECONDS = 0.25  # PyTorch's threads spin for a while after a call.

Call = Callable[[], object]


def random(count: int, *shape: int) -> list[Array]:
    return list(np.random.default_rng(0).standard_normal((count, *shape), np.float32))


def timed(call: Call) -> float:
    time.sleep(SETTLING_SECONDS)
    return measure.seconds_of(call)


def contest(calls: dict[str, Call], rounds: int = ROUNDS) -> dict[str, Array]:
    """The best and the median milliseconds of each."""
    samples = measure.alternate({name: partial(timed, x) for name, x in calls.items()}, rounds)
    return {name: 1e3 * measure.best_and_median(seconds) for name, seconds in samples.items()}


def pair(values: Array) -> str:
    return "{:.2f} / {:.2f}".format(*values).rjust(20)


def beside_pytorch(context: Context, entry: int) -> None:
    inputs = random(4, 8, 2048, 64)
    q, k, v, g = (torch.from_numpy(x[None]).requires_grad_(entry == GRADIENT) for x in inputs)

    def theirs() -> tuple[torch.Tensor, ...]:
        y = scaled_dot_product_attention(q, k, v, is_causal=True)
        return (y, *torch.autograd.grad(y, [q, k, v], g)) if entry == GRADIENT else (y,)

    wanted = [x.detach().numpy()[0] for x in theirs()]
    outputs = [np.empty(x.shape, np.float32) for x in wanted]
    ours = partial(context.call, entry, [], inputs[: 4 if entry == GRADIENT else 3], outputs)
    times = contest({"Snug": ours, "PyTorch": theirs})
    np.testing.assert_allclose(outputs, wanted, rtol=0, atol=1e-4)
    name = "With its gradient" if entry == GRADIENT else "Causal attention"
    speed_up = times["PyTorch"] / times["Snug"]
    print(f"{name:24}{pair(times['Snug'])}{pair(times['PyTorch'])}{pair(speed_up)}")


def against_length(context: Context) -> None:
    calls: dict[str, Call] = {}
    for length in LENGTHS:
        *inputs, output = random(4, 2, length, 64)
        calls[str(length)] = partial(context.call, WINDOW, [length], inputs, [output])
    print(f"\n{'A window of 512':24}{'ms':>20}{'us a position':>20}")
    for name, times in contest(calls, ROUNDS // 4).items():
        print(f"{name + ' positions':24}{pair(times)}{pair(1e3 * times / int(name))}")


def decoding(context: Context) -> None:
    query, output = random(2, 3, 3, 1, 64)
    caches = random(2, LAYERS, 3, 1, 2048, 64)
    times = contest({"Snug": partial(context.call, DECODE, [2048], [query, *caches], [output])})
    rate = sum(x.nbytes for x in caches) / times["Snug"] / 1e6
    print(f"\n{'':24}{'ms':>20}{'GB/s of cache':>20}")
    print(f"{'A token after 2,048':24}{pair(times['Snug'])}{pair(rate)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=measure.CORES)
    threads = parser.parse_args().threads
    torch.set_num_threads(threads)
    print(f"{measure.describe_machine(threads)}; PyTorch {torch.__version__}; best / median")
    with tempfile.TemporaryDirectory() as folder:
        library = compile_library(MODEL, Path(folder) / "attention", "--max-threads", threads)
        context = Context(library)
        print(f"\n{'8 heads of 2,048 x 64':24}{'Snug ms':>20}{'PyTorch ms':>20}{'speed-up':>20}")
        beside_pytorch(context, CAUSAL)
        beside_pytorch(context, GRADIENT)
        against_length(context)
        decoding(context)
        context.close()


if __name__ == "__main__":
    main()
