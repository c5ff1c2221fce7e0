"""Calling entries: arguments, conversions, results, DLPack and threads."""

import gc
import pickle
import sys
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import snug
from tests.commands import onnx_models as onnx

SOURCE = """
dim 0 <= N <= 1000
dim M <= 8
state total = zeros([], i64)

entry double(x: f32[N, 2]) -> (y) { return x * 2 }
entry pick(x: f32[M], at: i8[N]) -> (picked, count) { return x[at], sum(cast(at, i64)) }
entry head(x: f32[M, 2], n: i64[]) -> (y) { return x[:n] + 1 }
entry outer(x: f32[M], y: f32[M]) -> (z) { return reshape(x[:, none] * y, [-1]) }
entry flip(x: bf16[M], self: bool[M]) -> (y) { return where(self, -x, x) }
entry add(step: i64[]) -> (after) {
  total = total + step
  return total
}
entry weigh(p: {by: f32[], parts: [f32[2], f32[2]]}) -> (y) { return p.by * sum(p.parts) }
entry reset() { total = total * 0 + 7 }
entry spin(x: f32[], rounds: i64[]) -> (y) {
  let done = rounds * 0
  while done < rounds limit 1000000000 {
    x = sqrt(x + 2)
    done = done + 1
  }
  return x
}
"""
X = np.arange(8, dtype=np.float32).reshape(4, 2)


@pytest.fixture(scope="module")
def model(write):
    return snug.compile(write(SOURCE))


class Foreign:
    """A tensor that offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldForeign(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def test_one_output_comes_alone_and_several_as_a_named_tuple(model):
    y = model.double(X)
    assert type(y) is np.ndarray and y.flags.writeable
    assert_array_equal(y, X * 2, strict=True)
    result = model.pick(X[0] + 5, at=np.int8([1, -2, 1]))
    assert result._fields == ("picked", "count")
    assert_array_equal(result.picked, np.float32([6, 5, 6]), strict=True)
    assert result.count.shape == () and result["count"] == result[1] == 0
    assert_array_equal(pickle.loads(pickle.dumps(result)).picked, result.picked)


def test_a_later_call_leaves_earlier_results_alone(model):
    first = model.double(X)
    model.double(X + 1)
    assert_array_equal(first, X * 2)


def test_an_entry_hides_a_method_of_its_name(model):
    assert model.reset() is None
    assert model.add(1) == 8
    snug.Model.reset(model)
    assert model["add"](step=1) == 1


def test_entries_describe_themselves(model):
    assert repr(model.double) == "entry double(x: f32[N, 2]) -> (y: f32[N, 2])"
    assert model.entries["pick"].inputs[1] == ("at", np.int8, (1000,), "i8[N]")
    with pytest.raises(AttributeError, match="did you mean 'double'"):
        model.doubel(X)
    with pytest.raises(TypeError, match="one of the model's entries: double, pick"):
        model(X)


@pytest.mark.parametrize(
    "x",
    [
        X.tolist(),
        X.astype(np.float64),
        X.astype(np.int64),
        X.astype(">f4"),
        X.astype(ml_dtypes.bfloat16),
        X > 3,
        X[::-2],
        np.asfortranarray(X),
        np.broadcast_to(X[1], (3, 2)),
        np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(4, 2),
        X.view(np.recarray),
        X[:0],
    ],
)
def test_inputs_are_converted(model, x):
    assert_array_equal(model.double(x), np.array(x, np.float32) * 2, strict=True)


def test_bf16_booleans_and_an_input_called_self(model):
    y = model.flip([1.5, 2], self=[1, 0])
    assert y.dtype == ml_dtypes.bfloat16 and y.tolist() == [-1.5, 2]


def test_a_tree_is_given_whole_or_by_its_leaves(model):
    assert model.weigh(p={"by": 2, "parts": [X[0], X[1]]}).tolist() == [4, 8]
    assert model.weigh(2, p_parts_0=X[0], p_parts_1=X[1]).tolist() == [4, 8]


def test_an_empty_list_suits_integers(model):
    picked, count = model.pick([1], [])
    assert picked.shape == (0,) and count == 0


@pytest.mark.parametrize("n", [0, 1, 3, 4])
def test_a_shape_can_depend_on_values(model, n):
    y = model.head(X, n)
    assert_array_equal(y, X[:n] + 1, strict=True)
    assert y.flags.owndata


def test_a_shape_can_be_a_product_of_sizes(model):
    assert_array_equal(model.outer([1, 2], [3, 4]), np.float32([3, 4, 6, 8]), strict=True)


@pytest.mark.parametrize(
    ("entry", "inputs", "named", "error", "text"),
    [
        ("double", [], {}, TypeError, "input 'x' is missing"),
        ("double", [X, X], {}, TypeError, "2 inputs are too many"),
        ("double", [X], {"x": X}, TypeError, "given twice"),
        ("pick", [], {"att": 0}, TypeError, "did you mean 'at'"),
        ("double", [None], {}, TypeError, "input 'x' takes real numbers.*NoneType"),
        ("double", [[[1, 2], [3]]], {}, snug.DataError, "input 'x' was given what makes no array"),
        ("double", [X * 1j], {}, TypeError, "complex64"),
        ("double", [Foreign(X * 1j)], {}, TypeError, "which Snug does not have"),
        ("pick", [[1], [0.5]], {}, TypeError, "'at' is of type i8, but was given float64"),
        ("pick", [[1], [256]], {}, snug.DataError, "i8, which lacks 256"),
        ("add", [2**63], {}, snug.DataError, "i64, which lacks"),
        ("add", [1.0], {}, TypeError, "round it first"),
        ("flip", [[1], [2]], {}, snug.DataError, "bool, which lacks 2"),
        ("double", [X[0]], {}, snug.DataError, "of rank 2, but was given the shape"),
        ("double", [X.T], {}, snug.DataError, "given 4 on axis 1: expected 2"),
        ("double", [np.zeros((1001, 2))], {}, ValueError, "beyond its bound of 1000"),
        ("double", [np.zeros([1] * 17)], {}, ValueError, "17 axes"),
        ("outer", [[1], [1, 2]], {}, snug.DataError, "M = 2 disagrees with M = 1"),
        ("pick", [[1], [3]], {}, snug.DataError, "model.snug:7"),
    ],
)
def test_bad_inputs_are_refused(model, entry, inputs, named, error, text):
    with pytest.raises(error, match=text):
        model[entry](*inputs, **named)
    assert_array_equal(model.double(X), X * 2)


@pytest.mark.parametrize("kind", [Foreign, OldForeign])
def test_dlpack_tensors_are_taken_and_released(model, kind):
    for part in np.s_[:], np.s_[1::2], np.s_[:0]:
        array = X.copy()[part]
        alive = weakref.ref(array)
        assert_array_equal(model.double(kind(array)), X[part] * 2)
        del array
        assert alive() is None
    assert_array_equal(model.head(X, kind(np.array(1))), X[:1] + 1)


@pytest.mark.parametrize("kind", [np.asarray, Foreign])
def test_a_dense_input_is_not_copied(write, kind):
    model = snug.compile(write("entry f(x: f32[250000]) -> (y) { return x[7] }"))
    x = np.arange(250000, dtype=np.float32)
    tracemalloc.start()
    y = model(kind(x))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert y == 7 and peak < x.nbytes / 10


def test_a_large_input_whose_axes_are_permuted_is_converted(write):
    model = snug.compile(write("entry f(x: f32[3, 150, 170]) -> (y) { return x }"))
    x = np.arange(3 * 150 * 170).reshape(170, 3, 150).transpose(1, 2, 0)
    for given in x, x[:, ::-1, ::-1], x.astype(np.float32):
        assert_array_equal(model(given), given)


def test_an_output_whose_axes_are_formulas_gets_no_more_room_than_it_needs(write):
    model = snug.compile(
        write("""
        dim M <= 1000
        dim N <= 1000
        entry join(x: f32[M, 64], y: f32[N, 64]) -> (z) { return concat([x, y])[::2] }
        """)
    )
    x = np.ones((3, 64), np.float32)
    tracemalloc.start()
    z = model(x, 2 * x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert z[:, 0].tolist() == [1, 1, 2] and peak < 20_000


def test_outputs_start_a_cache_line_and_reuse_the_memory_of_freed_ones(write):
    with snug.compile(write("entry f(x: f32[5000]) -> (y) { return x * 2 }")) as model:
        x = np.ones(5000, np.float32)
        kept, address = model(x), model(x + 1).ctypes.data
        y = model(x + 2)
        assert y.ctypes.data == address and address % 64 == 0
    y.resize(20_000, refcheck=False)
    assert (kept == 2).all() and (y[:5000] == 6).all() and not y[5000:].any()


def test_no_more_is_kept_than_one_call_gives_and_nothing_after_closing(write):
    model = snug.compile(write("entry f(x: f32[250000]) -> (y) { return x * 2 }"))
    x = np.ones(250000, np.float32)
    tracemalloc.start()
    results = [model(x) for _ in range(5)]
    del results[1:]
    held, _ = tracemalloc.get_traced_memory()
    model.close()
    del results
    left, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert round(held / x.nbytes) == 2 and left < x.nbytes / 10


@pytest.mark.parametrize("number", [3, True, np.int64(3), np.uint8(3), np.array(3), -(2**63)])
def test_numbers_are_scalars(model, number):
    model.state["total"] = 0
    assert model.add(number) == int(number)
    assert model.spin(number, 0) == model.spin(float(number), 0) == np.float32(number)


def test_a_refused_shape_leaves_no_trace_in_the_next_call(model):
    for _ in range(2):
        assert model.outer(X[0], X[1]).shape == (4,)
        for _ in range(2):
            with pytest.raises(snug.DataError, match="disagrees"):
                model.outer(X[0], X[1, :1])
        assert model.outer(X[0, :1], X[1, :1]).shape == (1,)


def test_calls_leak_nothing(model):
    def call_often():
        for _ in range(300):
            model.head(X, 2), model.double(Foreign(X))
            with pytest.raises(snug.DataError):
                model.pick(X[0], [5])
        gc.collect()
        return sys.getallocatedblocks(), sys.getrefcount(X)

    call_often()
    (blocks, references), (later_blocks, later_references) = call_often(), call_often()
    assert later_blocks < blocks + 100 and later_references == references


def test_names_that_python_cannot_spell(write):
    outputs = ["out/0", "class", "1", "out_0", "é"]
    nodes = [onnx.node("Sub", ["in:a b", "lambda"], [name]) for name in outputs]
    inputs = [onnx.port("in:a b", ["batch"]), onnx.port("lambda", [])]
    model = snug.compile(write(onnx.model(nodes, inputs, outputs)), max_dims={"batch": 3})
    result = model(**{"lambda": 1, "in:a b": [3, 4]})
    assert result._fields == ("_0", "class_", "_2", "out_0", "é")
    assert all(result[name] is result[place] for place, name in enumerate(outputs))
    assert model.forward(in_a_b=[3], lambda_=2).class_.tolist() == [1]


def test_other_threads_run_during_a_call(model):
    """With the GIL held, this thread could note no time in the middle of the call."""
    span, ticks = [], []

    def call():
        span.append(time.perf_counter())
        model.spin(0, 40_000_000)
        span.append(time.perf_counter())

    thread = threading.Thread(target=call)
    thread.start()
    while thread.is_alive():
        ticks.append(time.perf_counter())
        time.sleep(0.001)
    quarter = (span[1] - span[0]) / 4
    assert any(span[0] + quarter < tick < span[1] - quarter for tick in ticks)


def test_threads_can_share_a_model(model):
    def work(number):
        x = np.full((1000, 2), number, np.float32)
        assert all((model.double(x) == 2 * number).all() for _ in range(200))
        return [int(model.add(1)) for _ in range(200)]

    model.state["total"] = 0
    with ThreadPoolExecutor(4) as pool:
        totals = sum(pool.map(work, range(4)), [])
    assert sorted(totals) == list(range(1, 801))
