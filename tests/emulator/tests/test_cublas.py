"""Products are column-major, round as cuBLAS does, and have their arguments checked."""

import ctypes as c

import numpy as np
import pytest

TYPES = {np.float32: 0, np.float64: 1, np.float16: 2}
BF16 = 14
COMPUTE_32F, COMPUTE_64F, COMPUTE_TF32 = 68, 70, 77


class Products:
    def __init__(self, cuda):
        self.cuda = cuda
        self.handle = cuda.make("cublasCreate_v2")
        self.workspace = cuda.floats(np.zeros(256))
        cuda.cublasSetStream_v2(self.handle, cuda.stream)
        cuda.cublasSetWorkspace_v2(self.handle, self.workspace, 1024)

    def arguments(self, a, b, forms=(0, 0)):
        """For a @ b, both [batch, row, column]. Stored columns are padded with a NaN."""
        (batches, m, k), n = a.shape, b.shape[2]
        scalar = c.c_double if a.dtype == np.float64 else c.c_float
        found = {"a_form": forms[0], "b_form": forms[1], "m": m, "n": n, "k": k}
        found["alpha"] = c.byref(scalar(1))
        result = np.full((batches, m, n), np.nan, a.dtype)
        for name, array, form in (("a", a, forms[0]), ("b", b, forms[1]), ("c", result, 0)):
            columns = array if form else array.transpose(0, 2, 1)
            stored = np.pad(columns, [(0, 0), (0, 0), (0, 1)], constant_values=np.nan).copy()
            found |= {"beta": c.byref(scalar(0))} if name == "c" else {}
            found[name] = self.cuda.upload(stored)
            found[f"{name}_type"] = TYPES[a.dtype.type]
            found[f"{name}_step"] = stored.shape[2]
            found[f"{name}_stride"] = stored[0].size
        compute = COMPUTE_64F if a.dtype == np.float64 else COMPUTE_32F
        return {**found, "batches": batches, "compute": compute, "algorithm": -1}

    def submit(self, arguments):
        self.cuda.cublasGemmStridedBatchedEx_64(self.handle, *arguments.values())

    def multiply(self, a, b, /, forms=(0, 0), **changes):
        arguments = self.arguments(a, b, forms) | changes
        self.submit(arguments)
        shape = (a.shape[0], b.shape[2], a.shape[1] + 1)
        stored = self.cuda.download(arguments["c"], np.prod(shape), a.dtype).reshape(shape)
        assert np.isnan(stored[..., -1]).all()
        return stored[..., :-1].transpose(0, 2, 1)


@pytest.fixture
def products(cuda):
    return Products(cuda)


def ones(*shape, dtype=np.float32):
    return np.ones((1, *shape), dtype)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("forms", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_layouts_and_types(products, dtype, forms):
    random = np.random.default_rng(0)
    a, b = (random.integers(-4, 5, shape).astype(dtype) for shape in [(2, 37, 9), (2, 9, 5)])
    np.testing.assert_array_equal(products.multiply(a, b, forms), a @ b)


def test_halves_are_summed_in_single_precision(products):
    a, b = ones(1, 4000, dtype=np.float16), ones(4000, 1, dtype=np.float16)
    assert products.multiply(a, b).item() == 4000
    one, four_thousand = np.array([0x3F80, 0x457A], np.uint16).view(np.float16)
    types = {f"{name}_type": BF16 for name in "abc"}
    assert products.multiply(a * one, b * one, **types).item() == four_thousand


def test_tf32_drops_bits_and_subnormals_are_kept(products):
    a = ones(1, 1) * (1 + 2.0**-10 + 2.0**-12)
    assert products.multiply(a, ones(1, 1)) == a
    assert products.multiply(a, ones(1, 1), compute=COMPUTE_TF32).item() == 1 + 2.0**-10
    assert products.multiply(ones(1, 1) * 2.0**-140, ones(1, 1)).item() == 2.0**-140


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"a_step": 2}, "INVALID_VALUE"),
        ({"b_step": 3}, "INVALID_VALUE"),
        ({"c_step": 2}, "INVALID_VALUE"),
        ({"k": -1}, "INVALID_VALUE"),
        ({"batches": 2, "c_stride": 0}, "INVALID_VALUE"),
        ({"a_type": 2}, "NOT_SUPPORTED"),
        ({"compute": COMPUTE_64F}, "NOT_SUPPORTED"),
        ({"batches": 2}, "ILLEGAL_ADDRESS"),
        ({"b": 4096}, "ILLEGAL_ADDRESS"),
    ],
)
def test_bad_arguments(cuda, products, changes, error):
    with cuda.raises(error):
        products.multiply(ones(3, 4), ones(4, 2), **changes)


def test_integers_are_exact_and_must_be_aligned(cuda, products):
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 8, 4100)).astype(np.int8)
    a[0] = b[0] = -128
    arguments = products.arguments(ones(8, 4100), ones(4100, 8), (1, 0))
    arguments |= {"alpha": c.byref(c.c_int32(1)), "beta": c.byref(c.c_int32(0)), "compute": 72}
    arguments |= {"a": cuda.upload(a), "a_type": 3, "a_step": 4100, "c_type": 10}
    arguments |= {"b": cuda.upload(b), "b_type": 3, "b_step": 4100, "c_step": 8}
    products.submit(arguments)
    found = cuda.download(arguments["c"], 64, np.int32).reshape(8, 8)
    np.testing.assert_array_equal(found, b.astype(int) @ a.T)
    for changes in ({"a_form": 0}, {"m": 7}, {"k": 6}, {"c_step": 9}, {"b": arguments["b"] + 1}):
        with cuda.raises("NOT_SUPPORTED"):
            products.submit(arguments | changes)


def test_the_workspace(cuda, products):
    products.multiply(ones(1, 1), ones(1, 1))
    assert np.isnan(cuda.download(products.workspace, 256)).all()
    for start, size in ((128, 256), (256, 1024)):
        with cuda.raises("INVALID_VALUE"):
            cuda.cublasSetWorkspace_v2(products.handle, products.workspace + start, size)
    cuda.cublasSetStream_v2(products.handle, cuda.stream)
    with cuda.raises("ALLOC_FAILED"):
        products.multiply(ones(1, 1), ones(1, 1))
    cuda.cublasSetWorkspace_v2(products.handle, products.workspace, 1024)
    with cuda.raises("ILLEGAL_ADDRESS"):
        products.multiply(ones(1, 1), ones(1, 1), a=products.workspace)


def test_a_product_is_captured(cuda, products):
    arguments = products.arguments(ones(1, 3), ones(3, 1))
    cuda.cuStreamBeginCapture_v2(cuda.stream, 1)
    products.submit(arguments)
    graph = cuda.end_capture()
    assert np.isnan(cuda.download(arguments["c"], 1))
    cuda.cuGraphLaunch(graph, cuda.stream)
    assert cuda.download(arguments["c"], 1) == 3
