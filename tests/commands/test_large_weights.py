"""Weights that are too large to pass through the assembler and the linker."""

import numpy as np
import pytest

from tests.harness.library import Context
from tests.harness.machine import C_COMPILER

ROWS, WIDTH = 17_000, 1024
TABLE = f"""
weight table: i32[{ROWS}, {WIDTH}]
entry f(row: i64[]) -> (y: i32[]) {{ return table[row, -1] }}
"""
CALLER = f"""
#include <stdio.h>
#include "net.h"
int main(void) {{
  int64_t row = {ROWS - 1};
  int32_t y;
  SnugContext *context;
  return net_create(NULL, &context, NULL) || net_f(context, &row, &y) || !printf("%d", y);
}}
"""
LAST = ROWS * WIDTH - 1


@pytest.fixture(scope="module")
def table(module_snug):
    """The words that compile it."""
    np.save(module_snug.folder / "table.npy", np.arange(LAST + 1, dtype=np.int32).reshape(ROWS, -1))
    return ["compile", module_snug.write(TABLE), "--weights", module_snug.folder / "table.npy"]


def test_an_executable_holds_them_even_after_strip(snug, table, cpu_or_cuda):
    snug(*table, "-o", "net", *cpu_or_cuda)
    assert snug.call("./net", row=ROWS - 1)["y"] == LAST
    snug.execute("strip", "net")
    assert snug.call("./net", row=ROWS - 1)["y"] == LAST


def test_both_libraries_hold_them(snug, table):
    snug(*table, "--emit", "lib", "-o", "net")
    y = np.zeros((), np.int32)
    Context(snug.folder / "net/libnet.so").call(0, [], [np.array(ROWS - 1)], [y])
    assert y == LAST
    snug.write(CALLER, "caller.c")
    snug.execute(C_COMPILER, "caller.c", "-Inet", "net/libnet.a", "-lm", "-pthread", "-o", "caller")
    assert int(snug.execute("./caller").stdout) == LAST


def test_a_linker_that_leaves_no_room_for_them_is_given_them(snug, table):
    """The script puts the constants among other data."""
    snug.write("SECTIONS { .other : { *(.lrodata) } } INSERT AFTER .rodata;", "script")
    compiler = f"{C_COMPILER} -O0 -Wl,-T,{snug.folder / 'script'}"
    y = np.zeros((), np.int32)
    snug(*table, "--emit", "lib", "-o", "net", "--cc", compiler)
    Context(snug.folder / "net/libnet.so").call(0, [], [np.array(ROWS - 1)], [y])
    assert y == LAST
