"""What the onnx package's own cases leave out of some operators."""

import math

import numpy as np
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from tests.commands.onnx_models import INT64, model, node, port, run, save

BLOCK_BYTES = {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36}
BLOCK_BYTES |= {"iq4_nl": 18, "mxfp4": 17}
LONG_BLOCK_BYTES = {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292}
LONG_BLOCK_BYTES |= {"iq4_xs": 136}


def check_against_reference(snug, options, proto, inputs):
    found = run(snug, save(snug, proto), *options, **inputs)
    with np.errstate(all="ignore"):
        wanted = ReferenceEvaluator(proto).run(None, inputs)
    for name, array in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(found[name], array, name)


def test_packed_blocks_have_the_bits_of_the_reference(snug, cpu_or_cuda):
    random = np.random.default_rng(0)
    sizes = {name: 8 * count for name, count in BLOCK_BYTES.items()} | LONG_BLOCK_BYTES
    inputs = {name: random.integers(0, 256, 4 * n, np.uint8) for name, n in sizes.items()}
    inputs["mxfp4"][: 3 * 17 : 17] = [0, 1, 255]
    nodes = [
        node("DequantizePacked", name, f"{name}_y", format=f"gguf:{name}", shape=[4, 256])
        for name in inputs
    ]
    ports = [port(name, x.shape, TensorProto.UINT8) for name, x in inputs.items()]
    proto = model(nodes, ports, [f"{name}_y" for name in inputs], opset=29)
    check_against_reference(snug, [*cpu_or_cuda, "--keep-subnormals"], proto, inputs)


def test_ngrams_with_weights_and_skips(snug):
    settings = {
        "min_gram_length": 1,
        "max_gram_length": 3,
        "max_skip_count": 2,
        "ngram_counts": [0, 2, 6],
        "pool_int64s": [0, 2, 1, 0, 0, 0, 2, 1, 0],
        "ngram_indexes": [4, 0, 1, 3, 2],
        "weights": [0.5, 2.0, 3.0, 0.25, 1.5],
    }
    modes = ["TF", "IDF", "TFIDF"]
    nodes = [node("TfIdfVectorizer", "x", mode, mode=mode, **settings) for mode in modes]
    proto = model(nodes, [port("x", [4, "T"], INT64)], modes)
    for length in 2, 30:
        x = np.random.default_rng(0).integers(0, 3, [4, length])
        check_against_reference(snug, ["--max-dim", "T=30"], proto, {"x": x})


def bin_of(first, last, i, bins):
    width = np.float32(max(last - first + 1, 1)) / np.float32(bins)
    limits = math.floor(i * width), math.ceil((i + 1) * width)
    return slice(*(max(first + each, 0) for each in limits))


def test_max_roi_pool(snug, cpu_or_cuda):
    x = np.random.default_rng(0).standard_normal([2, 3, 9, 11], np.float32)
    rois = np.array(
        [[1, 0, 0, 20, 16], [0, 5, 3, 9, 13], [1, -5, 14, 3, 40], [0, 8, 8, 2, 2]], "f4"
    )
    pool = node("MaxRoiPool", "x rois", "y", pooled_shape=[2, 3], spatial_scale=0.5)
    proto = model([pool], [port("x", x.shape), port("rois", rois.shape)])
    found = run(snug, save(snug, proto), *cpu_or_cuda, x=x, rois=rois)["y"]
    for (r, c, i, j), value in np.ndenumerate(found):
        left, top, right, bottom = (int(n / 2 + np.sign(n) / 2) for n in rois[r, 1:])
        part = x[int(rois[r, 0]), c, bin_of(top, bottom, i, 2), bin_of(left, right, j, 3)]
        assert value == (part.max() if part.size else 0)
