"""PyTorch's side of the sweep of i8 and bf16 products. Its product of i8 takes no batch."""

from __future__ import annotations

import torch

from bench.speed.engines import Task
from bench.speed.narrow_shapes import SHAPES, NarrowShape
from tests.harness.values import Array


def task_of(shape: NarrowShape) -> Task:
    arrays = shape.operands()
    is_integer = shape.element == "i8"
    tensors = map(torch.from_numpy, arrays)
    a, b, c = (tensor if is_integer else tensor.view(torch.bfloat16) for tensor in tensors)
    b = b.mT if shape.transposed else b
    multiply = torch._int_mm if is_integer else torch.matmul
    parts = list(zip(a, b, c, strict=True)) if is_integer and shape.batch > 1 else [(a, b, c)]

    def call() -> None:
        for left, right, result in parts:
            multiply(left, right, out=result)

    def found() -> list[Array]:
        call()
        return [shape.numbers(arrays[2])]

    return Task(call, found)


def load(threads: int, numbers: list[int]) -> list[Task]:
    torch.set_num_threads(threads)
    return [task_of(SHAPES[number]) for number in numbers]
