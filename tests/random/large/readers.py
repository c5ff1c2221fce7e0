"""The steps that make a small value of an N x N one. Each gives its text, and has a weight."""

from __future__ import annotations

from collections.abc import Callable

from tests.random.large.matrices import any_source, same_shape
from tests.random.large.writer import WIDTH, Matrix, N, Writer, spread

Reader = Callable[[Writer, Matrix], str]


def reduce_axis(w: Writer, s: Matrix) -> str:
    return f"{w.choose('sum', 'mean', 'max', 'min', 'logsumexp', 'var')}({s}, axis = {w.axis()})"


def reduce_all(w: Writer, s: Matrix) -> str:
    forms = ("mean(square({}))", "logsumexp({})", "max({})", "norm({})", "mean(flatten({}) ** 2)")
    return w.choose(*forms).format(s)


def multiply(w: Writer, s: Matrix) -> str:
    rows, columns = s.shape
    forms: tuple[Callable[[], str], ...] = (
        lambda: f"{s} @ {w.floats(columns, WIDTH)}",
        lambda: f"{s}.T @ {w.floats(rows, WIDTH)}",
        lambda: f"{s} @ {w.floats(columns)}",
        lambda: f"{w.floats(rows)} @ {s}",
        lambda: f"{s}.T @ tanh({s} @ {w.floats(columns, WIDTH)} / N)",
    )
    return w.choose(*forms)()


def attend(w: Writer, s: Matrix) -> str:
    return f"softmax({s}, axis = -1) @ {w.floats(s.shape[1], WIDTH)}"


def cross_entropy(w: Writer, s: Matrix) -> str:
    axis = w.axis()
    targets = w.indices(s.shape[axis], s.shape[1 - axis])
    return f"mean(nn.cross_entropy({s}{'.T' * axis}, {targets}))"


def diagonal(w: Writer, s: Matrix) -> str:
    return w.choose(f"diagonal({s})", f"trace({s})", f"logsumexp({s}) - diagonal({s})")


def pick(w: Writer, s: Matrix) -> str:
    rows, columns = s.shape
    forms: tuple[Callable[[], str], ...] = (
        lambda: s.at(w.axis(), w.choose("0", "-1", ":4", "-3:")),
        lambda: f"take_along_axis({s}, {w.indices(rows, columns)}[:, none], axis = 1)",
        lambda: f"{s}[{w.indices(N, rows)}, {w.indices(N, columns)}]",
    )
    return w.choose(*forms)()


def top_k(w: Writer, s: Matrix) -> str:
    return f"topk({s}, 3, axis = {w.axis()}, largest = {w.choose('true', 'false')})[0]"


def segment_sum(w: Writer, s: Matrix) -> str:
    rows, columns = s.shape
    return f"scatter_add(zeros([4, {columns}]), {w.indices(rows, N)} % 4, {s})"


def pool_whole(w: Writer, s: Matrix) -> str:
    return f"nn.adaptive_avg_pool({s}[none, none], 2)"


def any_rounds(w: Writer, vector: str) -> str:
    """The head of a loop of a few rounds."""
    heads = ["for _ in range(2)", "scan _ in arange(3)", "scan _ in arange(20)"]
    stops = [] if w.has_gradient else [f"while max(abs({vector})) < 50 limit 20"] * 2
    return w.choose(*heads, *stops)


def power_iteration(w: Writer, s: Matrix) -> str:
    v = w.let(w.floats(s.shape[1]), "v")
    with w.block(any_rounds(w, v)):
        w.line(f"{v} = 0.5 * {v} + tanh({s} @ {v} / N) @ tanh({s}) / N")
    return v


def sinkhorn(w: Writer, s: Matrix) -> str:
    u, v = (w.let(f"zeros([{size}])", "u") for size in s.shape)
    with w.block(any_rounds(w, u)):
        w.line(f"{u} = -logsumexp({s} + {v}, axis = 1)")
        w.line(f"{v} = -logsumexp({s} + {u}[:, none], axis = 0)")
    return w.choose(u, f"sum(exp({s} + {u}[:, none] + {v}) * {s}, axis = 1)")


def propagate(w: Writer, s: Matrix) -> str:
    """Layers of a graph network, whose weights a scan takes in turn."""
    h, layer = w.let(w.floats(s.shape[1], WIDTH), "h"), w.name("layer")
    with w.block(f"scan {layer} in {w.floats(3, WIDTH, WIDTH)}"):
        messages = w.let(f"tanh({s} @ ({h} @ {layer}) / N)")
        w.line(f"{h} += {messages}" if s.is_square else f"{h} += {s}.T @ {messages} / N")
    return h


def made_in_loop(w: Writer, s: Matrix) -> str:
    """Each round makes an N x N value of its own, as in a simulation of N bodies."""
    axis = w.axis()
    x = w.let(w.floats(s.shape[axis]), "p")
    with w.block(any_rounds(w, x)):
        moved = w.matrix(f"{any_source(w, *s.shape)} * tanh({s} - {spread(x, axis)})", s.shape)
        w.line(f"{x} += 0.05 * mean({same_shape(w, moved)}, axis = {1 - axis})")
    return x


def scan_rows(w: Writer, s: Matrix) -> str:
    row, h = w.name("row"), w.let(f"zeros([{WIDTH}])", "h")
    inputs = w.floats(s.shape[1], WIDTH)
    body = f"{h} = tanh(0.5 * {h} + {row} @ {inputs} / N); yield {h}"
    return f"scan {row} in {s} {{ {w.choose(body, f'yield logsumexp({row})')} }}"


def recurrence(w: Writer, s: Matrix) -> str:
    """A state with a number for each column, which each row updates."""
    row, h = w.name("row"), w.let(f"zeros([{s.shape[1]}])", "h")
    with w.block(f"scan {row} in {s}"):
        w.line(w.choose(f"{h} = 0.9 * {h} + {row}", f"{h} = tanh(0.5 * {h} + {row})"))
    return h


def either(w: Writer, s: Matrix) -> str:
    axis, y = w.axis(), w.name("t")
    with w.block(f"let {y} = if {w.floats()} > 0"):
        w.line(f"mean({same_shape(w, s)}, axis = {axis})")
    with w.block("else"):
        w.line(f"logsumexp({s}, axis = {axis})")
    return y


READERS: dict[Reader, float] = {
    **{reduce_axis: 6, reduce_all: 3, multiply: 5, attend: 3, cross_entropy: 3},
    **{diagonal: 2, pick: 2, top_k: 2, segment_sum: 1, pool_whole: 0.5},
    **{power_iteration: 1.5, sinkhorn: 1.5, propagate: 1, made_in_loop: 1.5},
    **{scan_rows: 1, recurrence: 0.5, either: 1.5},
}
