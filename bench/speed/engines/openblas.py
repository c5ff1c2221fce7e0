"""NumPy's OpenBLAS, on its own threads. As a command, this names its kernel and version."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bench.speed.engines import Task
from bench.speed.shapes import SHAPES, Shape
from tests.harness.library import addresses
from tests.harness.values import Array


def find_library() -> ctypes.CDLL:
    """NumPy has loaded it already."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        if "libscipy_openblas64" in line:
            return ctypes.CDLL(line.split(maxsplit=5)[-1])
    sys.exit("this NumPy does not bring OpenBLAS; that of its wheels does")


def product_of(
    shape: Shape, operands: Sequence[Array], blas: ctypes.CDLL, loops: ctypes.CDLL
) -> Callable[[], object]:
    """A product with a vector goes to sgemv, which is several times faster at it."""
    a, b, c = operands
    a_transposed, b_transposed = (name in shape.transposed for name in "AB")
    if shape.batch == 1 and 1 in (shape.m, shape.n):
        matrix, x, transposed = (a, b, a_transposed) if shape.n == 1 else (b, a, not b_transposed)
        rest = *matrix.shape, transposed, addresses([matrix, x, c])
        return partial(loops.repeat_sgemv, blas.scipy_cblas_sgemv64_, shape.repeats, *rest)
    sizes = shape.batch, shape.m, shape.n, shape.k, a_transposed, b_transposed
    sgemm = blas.scipy_cblas_sgemm64_
    return partial(loops.repeat_sgemm, sgemm, shape.repeats, *sizes, addresses(operands))


def task_of(shape: Shape, blas: ctypes.CDLL, loops: ctypes.CDLL) -> Task:
    operands = shape.operands()
    call = product_of(shape, operands, blas, loops)

    def found() -> list[Array]:
        call()
        return [operands[2]]

    return Task(call, found, shape.repeats)


def load(threads: int, loops: str, numbers: list[int]) -> list[Task]:
    blas = find_library()
    blas.scipy_openblas_set_num_threads64_(threads)
    return [task_of(SHAPES[number], blas, ctypes.CDLL(loops)) for number in numbers]


def main() -> None:
    blas = find_library()
    for function in blas.scipy_openblas_get_corename64_, blas.scipy_openblas_get_config64_:
        function.restype = ctypes.c_char_p
        print(function().decode())


if __name__ == "__main__":
    main()
