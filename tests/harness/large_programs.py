"""Programs whose size tests the compiler itself."""


def wide_concat(count: int) -> str:
    """Joins `count` tensors, each of them computed: element i of the result is x[i] * i + 1."""
    return f"""
entry join(x: i32[{count}]) -> (y: i32[{count}]) {{
  return concat([x[i:i + 1] * i + 1 for i in range({count})])
}}
"""


def concat_of_inputs(count: int) -> str:
    """Joins `count` inputs x0, x1, ..., which cannot be made in place."""
    names = [f"x{i}" for i in range(count)]
    return f"""
entry join({", ".join(f"{name}: i32[1]" for name in names)}) -> (y: i32[{count}]) {{
  return concat([{", ".join(names)}])
}}
"""


def long_chain(operations: int) -> str:
    """One elementwise formula of so many operations, none of which can be left out."""
    return f"""
entry chain(x: f32[64], y: f32[64]) -> (z: f32[64]) {{
  for i in range({operations // 4}) {{
    x, y = tanh(x * y + i), y - x
  }}
  return x + y
}}
"""


def deep_network(operations: int) -> str:
    """Products and reductions in turn, so that kernels number a good part of the operations."""
    return f"""
entry network(x: f32[8, 16], w: f32[16, 16]) -> (y: f32[8, 16]) {{
  for _ in range({operations // 5}) {{
    let h = tanh(x @ w)
    x = x + (h - max(h, axis = 1, keepdims = true))
  }}
  return x
}}
"""
