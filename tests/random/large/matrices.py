"""The steps that make an N x N value: from small ones, or from another. Each has a weight."""

from __future__ import annotations

from collections.abc import Callable

from tests.random.large.writer import WIDTH, Matrix, N, Size, Writer, spread

Source = Callable[[Writer, Size, Size], Matrix]
Change = Callable[[Writer, Matrix], Matrix]


def product(w: Writer, rows: Size, columns: Size) -> Matrix:
    a, b = w.floats(rows, WIDTH), w.floats(columns, WIDTH)
    forms = (
        f"{a} @ {b}.T / {WIDTH}",
        f'einsum("id,jd->ij", {a}, {b}) * 0.25',
        f"nn.normalize({a}) @ nn.normalize({b}).T",
    )
    return w.matrix(w.choose(*forms), (rows, columns))


def outer(w: Writer, rows: Size, columns: Size) -> Matrix:
    u, v = w.floats(rows), w.floats(columns)
    forms = (f"{u}[:, none] + {v}", f"{u}[:, none] - {v}[none]", f"outer({u}, {v})")
    return w.matrix(w.choose(*forms), (rows, columns))


def distances(w: Writer, rows: Size, columns: Size) -> Matrix:
    a, b = w.floats(rows, 3), w.floats(columns, 3)
    squares = f"sum(({a}[:, none] - {b}) ** 2, axis = -1)"
    forms = (
        f"{squares} / 3",
        f"exp(-{squares} / 2)",
        f"sqrt({squares} + 0.1)",
        f"mean(abs({a}[:, none] - {b}), axis = -1)",
        f"(sum({a} * {a}, axis = 1)[:, none] + sum({b} * {b}, axis = 1) - 2 * {a} @ {b}.T) / 3",
    )
    return w.matrix(w.choose(*forms), (rows, columns))


def position_bias(w: Writer, rows: Size, columns: Size) -> Matrix:
    distance = f"arange({rows})[:, none] - arange({columns})"
    if w.choose(True, False):
        return w.matrix(f"{w.floats(9)}[clip({distance}, -4, 4) + 4]", (rows, columns))
    return w.matrix(f"{w.floats(columns)} - f32(abs({distance})) / N", (rows, columns))


def diagonal_matrix(w: Writer, rows: Size, columns: Size) -> Matrix:
    s = product(w, rows, columns)
    added = f"diag({w.floats(rows)})" if s.is_square else f"0.5 * eye({rows}, {columns})"
    return w.matrix(f"{s} + {added}", s.shape)


def stacked_rows(w: Writer, rows: Size, columns: Size) -> Matrix:
    a, b, row = w.floats(rows, WIDTH), w.floats(columns, WIDTH), w.name("row")
    if w.choose(True, False):
        return w.matrix(f"scan {row} in {a} {{ yield tanh({b} @ {row}) }}", (rows, columns))
    h = w.let(f"zeros([{WIDTH}])", "h")
    body = f"{h} = tanh(0.5 * {h} + {row}); yield {b} @ {h} / {WIDTH}"
    return w.matrix(f"scan {row} in {a} {{ {body} }}", (rows, columns))


def accumulated(w: Writer, rows: Size, columns: Size) -> Matrix:
    s = w.matrix(f"zeros([{rows}, {columns}])", (rows, columns))
    u, v = w.name("u"), w.name("v")
    with w.block(f"scan {u}, {v} in {w.floats(4, rows)}, {w.floats(4, columns)}"):
        term = w.choose(f"outer({u}, {v})", f"tanh({u}[:, none] - {v})")
        w.line(w.choose(f"{s} += {term} / 2", f"{s} = 0.5 * {s} + {term}"))
    return s


SOURCES: dict[Source, float] = {
    product: 8,
    outer: 3,
    distances: 5,
    position_bias: 1,
    diagonal_matrix: 1,
    stacked_rows: 1,
    accumulated: 1,
}


def any_source(w: Writer, rows: Size = N, columns: Size = N) -> Matrix:
    return w.choose(product, outer, distances)(w, rows, columns)


# Views and moves.


def shift(w: Writer, s: Matrix) -> Matrix:
    axis = w.axis()
    subscript, lost = w.choose(("1:", 1), (":-1", 1), ("1:-1", 2), ("3:", 3))
    return w.matrix(s.at(axis, subscript), s.resized(axis, s.shape[axis] - lost))


def stride(w: Writer, s: Matrix) -> Matrix:
    axis, step, start = w.axis(), w.choose(2, 3), w.choose(0, 1)
    size = (s.shape[axis] + (step - 1 - start)) // step
    return w.matrix(s.at(axis, f"{start or ''}::{step}"), s.resized(axis, size))


def half(w: Writer, s: Matrix) -> Matrix:
    axis = w.axis()
    size = s.shape[axis] // 2
    return w.matrix(s.at(axis, f":{size}"), s.resized(axis, size))


def reverse(w: Writer, s: Matrix) -> Matrix:
    axis = w.axis()
    forms = (s.at(axis, "::-1"), f"flip({s}, {axis})", f"{s}[::-1, ::-1]")
    return w.matrix(w.choose(*forms), s.shape)


def transpose(w: Writer, s: Matrix) -> Matrix:
    return w.matrix(f"{s}.T", (s.shape[1], s.shape[0]))


def symmetrize(w: Writer, s: Matrix) -> Matrix:
    if not s.is_square:
        return transpose(w, s)
    return w.matrix(w.choose(f"({s} + {s}.T) / 2", f"{s} * {s}.T", f"{s} - 0.5 * {s}.T"), s.shape)


def difference(w: Writer, s: Matrix) -> Matrix:
    axis = w.axis()
    forms = (f"diff({s}, axis = {axis})", f"{s.at(axis, '1:')} * {s.at(axis, ':-1')}")
    return w.matrix(w.choose(*forms), s.resized(axis, s.shape[axis] - 1))


def regroup(w: Writer, s: Matrix) -> Matrix:
    axis = w.axis()
    size = s.shape[axis] // 2
    shape = f"{s.shape[0]}, {size}, 2" if axis else f"{size}, 2, {s.shape[1]}"
    pairs = f"reshape({s.at(axis, f':{size * 2}')}, [{shape}])"
    text = f"{w.choose('mean', 'max')}({pairs}, axis = {axis + 1})"
    return w.matrix(text, s.resized(axis, size))


def through_flat(w: Writer, s: Matrix) -> Matrix:
    return w.matrix(f"reshape(tanh(flatten({s})), shape({s}))", s.shape)


def relative_shift(w: Writer, s: Matrix) -> Matrix:
    """The skewing of Transformer-XL."""
    rows, columns = s.shape
    skewed = w.let(f"reshape(pad({s}, [[0, 0], [1, 0]]), [{columns + 1}, {rows}])")
    return w.matrix(f"reshape({skewed}[1:], [{rows}, {columns}])", s.shape)


def pad(w: Writer, s: Matrix) -> Matrix:
    widths = [w.choose([0, 0], [1, 0], [1, 1], [0, 2]), w.choose([1, 1], [2, 0], [0, 3])]
    w.generator.shuffle(widths)
    mode = w.choose("constant", "constant", "edge", "reflect", "wrap")
    shape = (s.shape[0] + sum(widths[0]), s.shape[1] + sum(widths[1]))
    return w.matrix(f'pad({s}, {widths}, mode = "{mode}")', shape)


def concat(w: Writer, s: Matrix) -> Matrix:
    axis = w.axis()
    if w.choose(True, False):
        parts = [s.name, spread(w.floats(s.shape[1 - axis]), 1 - axis) + "[none]" * (1 - axis)]
        size = s.shape[axis] + 1
    else:
        parts = [s.name, f"-{s}" if w.choose(True, False) else any_source(w, *s.shape).name]
        size = s.shape[axis] * 2
    w.generator.shuffle(parts)
    return w.matrix(f"concat([{', '.join(parts)}], axis = {axis})", s.resized(axis, size))


def repeat(w: Writer, s: Matrix) -> Matrix:
    axis = w.axis()
    forms = (f"repeat({s}, 2, {axis})", f"tile({s}, {[2 - axis, 1 + axis]})")
    return w.matrix(w.choose(*forms), s.resized(axis, s.shape[axis] * 2))


def roll(w: Writer, s: Matrix) -> Matrix:
    rolled = f"roll({s}, {w.choose(1, -1, 3)}, {w.axis()})"
    return w.matrix(w.choose(rolled, f"{s} - 0.5 * {rolled}"), s.shape)


def gather(w: Writer, s: Matrix) -> Matrix:
    axis = w.axis()
    picks = w.indices(N, s.shape[axis])
    return w.matrix(w.choose(s.at(axis, picks), f"take({s}, {picks}, {axis})"), s.resized(axis, N))


def scatter(w: Writer, s: Matrix) -> Matrix:
    rows, columns = s.shape
    if w.choose(True, False):
        picks = w.indices(rows, N)
        return w.matrix(f"scatter_add(zeros([N, {columns}]), {picks}, {s})", (N, columns))
    marked = w.matrix(s.name, s.shape)
    change = w.choose("= 0", "-= 0.5", f"= {w.floats(rows)}")
    w.line(f"{marked}[arange({rows}), {w.indices(rows, columns)}] {change}")
    return marked


def assign(w: Writer, s: Matrix) -> Matrix:
    axis, edited = w.axis(), w.matrix(s.name, s.shape)
    forms = (
        f"{edited.at(axis, '0')} = {w.choose('0', w.floats(s.shape[1 - axis]))}",
        f"{edited.at(axis, ':2')} *= 2",
        f"{edited.at(axis, '1:')} += {s.at(axis, ':-1')}",
        f"{edited.at(axis, '::2')} = 0",
        f"{edited}[{edited} < 0] = 0",
    )
    w.line(w.choose(*forms))
    return edited


# Arithmetic and masks.


def elementwise(w: Writer, s: Matrix) -> Matrix:
    forms = ("tanh({})", "sigmoid({})", "relu({})", "nn.gelu({})", "exp(-square({}))", "sin({})")
    return w.matrix(w.choose(*forms).format(s), s.shape)


def bias(w: Writer, s: Matrix) -> Matrix:
    return w.matrix(f"{s} {w.choose('+', '*')} {w.along(s, w.axis())}", s.shape)


def combine(w: Writer, s: Matrix) -> Matrix:
    earlier = [other for other in w.matrices if other.shape == s.shape and other != s]
    other = w.choose(*earlier) if earlier else any_source(w, *s.shape)
    return w.matrix(w.choose(f"{s} + {other}", f"{s} * tanh({other})"), s.shape)


def dropout(w: Writer, s: Matrix) -> Matrix:
    return w.matrix(f"nn.dropout({s}, 0.1)", s.shape)


def mask(w: Writer, s: Matrix) -> Matrix:
    rows, columns = s.shape
    i, j = f"arange({rows})[:, none]", f"arange({columns})"
    conditions: tuple[Callable[[], str], ...] = (
        lambda: f"{i} >= {j}",
        lambda: f"abs({i} - {j}) < 5",
        lambda: f"{i} != {j}",
        lambda: f"{w.along(s, w.axis())} > 0",
        lambda: f"{w.indices(rows, N)}[:, none] % 3 == {w.indices(columns, N)} % 3",
    )
    keeps = w.let(w.choose(*conditions)(), "mask")
    forms = (f"where({keeps}, {s}, 0)", f"where({keeps}, {s}, -4)", f"{s} * f32({keeps})")
    return w.matrix(w.choose(*forms), s.shape)


def triangle(w: Writer, s: Matrix) -> Matrix:
    return w.matrix(w.choose(f"tril({s})", f"triu({s}, 1)"), s.shape)


def softmax(w: Writer, s: Matrix) -> Matrix:
    return w.matrix(f"{w.choose('softmax', 'log_softmax')}({s}, axis = {w.axis()})", s.shape)


def normalize(w: Writer, s: Matrix) -> Matrix:
    along = f"axis = {w.axis()}, keepdims = true"
    forms = (
        f"{s} - mean({s}, {along})",
        f"{s} - max({s}, {along})",
        f"{s} / (1 + mean(abs({s}), {along}))",
        f"nn.layer_norm({s}, eps = 0.1)",
        f"{s} - mean({s}, axis = 0) - mean({s}, axis = 1, keepdims = true) + mean({s})",
        f"{s} / (1 + max(abs({s})))",
    )
    return w.matrix(w.choose(*forms), s.shape)


def cumulative(w: Writer, s: Matrix) -> Matrix:
    axis = w.axis()
    forms = ("cumsum({}, {}) / 4", "cumsum({}, {}) / 4", "cummax({}, {})", "logcumsumexp({}, {})")
    return w.matrix(w.choose(*forms).format(s, axis), s.shape)


# Windows.


def unfold(w: Writer, s: Matrix) -> Matrix:
    axis, size, step = w.axis(), w.choose(2, 3, 4), w.choose(1, 1, 2)
    windows = f"unfold({s}, {axis}, {size}, {step})"
    forms = (f"mean({windows}, axis = -1)", f"max({windows}, axis = -1)")
    text = w.choose(*forms) if w.choose(True, False) else f"{windows} @ {w.floats(size)}"
    return w.matrix(text, s.resized(axis, (s.shape[axis] - size) // step + 1))


def convolve(w: Writer, s: Matrix) -> Matrix:
    step, padding, channels = w.choose(1, 1, 2), w.choose(0, 1), w.choose(1, 4)
    taps = w.floats(channels, 1, 3, 3)
    image = f"nn.conv2d({s}[none, none], {taps} / 3, stride = {step}, padding = {padding})"
    rows, columns = ((size + (2 * padding - 3)) // step + 1 for size in s.shape)
    text = f"{image}[0, 0]" if channels == 1 else f"mean(tanh({image}), axis = [0, 1])"
    return w.matrix(text, (rows, columns))


def pool(w: Writer, s: Matrix) -> Matrix:
    image = f"nn.{w.choose('max_pool', 'avg_pool')}({s}[none, none]"
    if w.choose(True, False):
        return w.matrix(f"{image}, 2)[0, 0]", (s.shape[0] // 2, s.shape[1] // 2))
    return w.matrix(f"{image}, 3, stride = 1, padding = 1)[0, 0]", s.shape)


def resize(w: Writer, s: Matrix) -> Matrix:
    rows, columns = (size * 2 for size in s.shape) if w.choose(True, False) else (N // 2, N // 2)
    mode = w.choose("nearest", "bilinear")
    text = f'nn.interpolate({s}[none, none], [{rows}, {columns}], mode = "{mode}")[0, 0]'
    return w.matrix(text, (rows, columns))


def stencil(w: Writer, s: Matrix) -> Matrix:
    around = f"{s}[:-2, 1:-1] + {s}[2:, 1:-1] + {s}[1:-1, :-2] + {s}[1:-1, 2:]"
    return w.matrix(f"({around}) / 4 - {s}[1:-1, 1:-1]", (s.shape[0] - 2, s.shape[1] - 2))


# Control.


def same_shape(w: Writer, s: Matrix) -> Matrix:
    return w.choose(elementwise, bias, mask, softmax, normalize, roll)(w, s)


def branch(w: Writer, s: Matrix) -> Matrix:
    chosen = w.matrix(s.name, s.shape)
    with w.block(f"if {w.floats()} > 0"):
        w.line(f"{chosen} = {same_shape(w, s)}")
    if w.choose(True, False):
        with w.block("else"):
            w.line(f"{chosen} = {same_shape(w, s)}")
    return chosen


def layers(w: Writer, s: Matrix) -> Matrix:
    carried = w.matrix(s.name, s.shape)
    with w.block("for _ in range(2)"):
        w.line(f"{carried} = {same_shape(w, carried)}")
    return carried


def carried_matrix(w: Writer, s: Matrix) -> Matrix:
    carried, rate = w.matrix(s.name, s.shape), w.name("rate")
    with w.block(f"scan {rate} in {w.floats(3)}"):
        w.line(f"{carried} += 0.3 * {rate} * {same_shape(w, carried)}")
    return carried


CHANGES: dict[Change, float] = {
    **{shift: 4, stride: 2, half: 1, reverse: 2, transpose: 3, symmetrize: 2, difference: 2},
    **{regroup: 1.5, through_flat: 1, relative_shift: 0.5, pad: 3, concat: 2, repeat: 1, roll: 2},
    **{gather: 2, scatter: 1.5, assign: 2},
    **{elementwise: 4, bias: 2, combine: 2, dropout: 1, mask: 4, triangle: 2},
    **{softmax: 4, normalize: 3, cumulative: 2},
    **{unfold: 2, convolve: 2, pool: 2, resize: 1.5, stencil: 1},
    **{branch: 2, layers: 1, carried_matrix: 1},
}
