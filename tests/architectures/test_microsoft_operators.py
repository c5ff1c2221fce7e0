"""The operators of com.microsoft against ONNX Runtime, or their formulas where its CPU has none."""

import numpy as np
import pytest

from tests.architectures.onnx_graphs import Graph, check, compare, own_results, peer_results
from tests.commands.quantized_models import pack
from tests.harness import compiler
from tests.harness.compiler import CheckError

BOUNDS = ["--max-dim", "B=3", "--max-dim", "S=9", "--max-dim", "P=12"]


def test_fused_formulas(tmp_path, target):
    net = Graph()
    x, skip, vector = net.given(2, 5, 16), net.given(2, 5, 16), net.learnt(16)
    net.case(".Gelu", x)
    net.case(".BiasGelu", x, vector)
    net.case(".FastGelu", x, vector)
    net.case(".QuickGelu", x, alpha=1.3)
    net.case("SimplifiedLayerNormalization", x, vector, results="yi", epsilon=0.1)
    net.case(".SkipLayerNormalization", x, skip, vector, vector, net.learnt(16), results="y--s")
    net.case(".SkipSimplifiedLayerNormalization", x, net.given(5, 16), vector, results="y--s")
    net.case(".FusedMatMul", x, skip, transB=1, alpha=0.5)
    a, b = net.given(4, 2, 3, 5), net.given(4, 2, 3, 6)
    net.case(".FusedMatMul", a, b, transA=1, transBatchA=1, transBatchB=1)
    matrix = net.given(7, 16)
    net.case(".FusedGemm", matrix, net.learnt(16, 16), vector, activation="Tanh", transB=1)
    slope = {"activation_alpha": 0.3, "activation_beta": 0.4}
    net.case(".FusedGemm", matrix, net.learnt(16, 3), activation="HardSigmoid", **slope)
    net.case(".CDist", matrix, net.learnt(9, 16), metric="euclidean")
    image, taps = net.given(2, 4, 6, 6), net.learnt(16, 4, 3, 3)
    net.case(".FusedConv", image, taps, vector, activation="Clip", activation_params=[-0.5, 1.0])
    net.case(".FusedConv", image, taps, "", net.given(2, 16, 6, 6), activation="Relu", pads=[1] * 4)
    codes = net.input(net.integers(np.uint8, 1, 7, 7, 5))
    net.case(".NhwcMaxPool", codes, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1)
    compare(tmp_path, net, *target)


def test_the_operators_of_diffusion_models(tmp_path, target):
    def write(net, is_fused):
        x, skip = net.given(2, 5, 5, 8), net.given(2, 8)
        gamma, beta, bias = net.learnt(8), net.learnt(8), net.learnt(8)
        taps = net.normal(6, 8, 3, 3)
        if is_fused:
            net.output(
                "norm",
                net.node(".SkipGroupNorm", x, gamma, beta, skip, bias, groups=2, activation=1),
            )
            net.output("conv", net.node(".NhwcConv", x, net.constant(taps.transpose(0, 2, 3, 1))))
            net.output("gated", net.node(".BiasSplitGelu", x, bias))
            net.output("sum", net.node(".BiasAdd", x, bias, x))
            return net

        def on_image(op, image, *others, **attributes):
            y = net.node(op, net.node("Transpose", image, perm=[0, 3, 1, 2]), *others, **attributes)
            return net.node("Transpose", y, perm=[0, 2, 3, 1])

        total = net.node("Sum", x, bias, net.node("Unsqueeze", skip, net.constant([1, 2])))
        y = on_image("GroupNormalization", total, gamma, beta, num_groups=2)
        net.output("norm", net.node("Mul", y, net.node("Sigmoid", y)))
        net.output("conv", on_image("Conv", x, net.constant(taps)))
        biased = net.node("Add", x, bias)
        value, gate = (
            net.node("Gather", biased, net.constant(np.arange(4) + at), axis=3) for at in (0, 4)
        )
        net.output("gated", net.node("Mul", value, net.node("Gelu", gate)))
        net.output("sum", net.node("Add", biased, x))
        return net

    fused, plain = write(Graph(), True), write(Graph(), False)
    found = own_results(tmp_path, fused.model(), fused.inputs, *target)
    check(found, peer_results(plain.model(), plain.inputs))


def test_embeddings_and_attention(tmp_path, target):
    net = Graph()

    def integers(values, *axes):
        return net.named(np.asarray(values, np.int32), axes)

    ids, segments = (integers(net.random.integers(0, n, (2, 5)), "B", "S") for n in (30, 2))
    mask = integers([[1, 1, 1, 0, 0], [1] * 5], "B", "S")
    shapes = [(30, 16), (9, 16), (2, 16), (16,), (16,)]
    tables = [net.learnt(*shape) for shape in shapes]
    net.case(".EmbedLayerNormalization", ids, segments, *tables, mask, results="yns")
    net.case(
        ".EmbedLayerNormalization",
        ids,
        "",
        *tables[:2],
        "",
        *tables[3:],
        "",
        segments,
        results="yn",
    )
    codes = [net.constant(net.integers(np.uint8, *shape)) for shape in shapes]
    scales = [net.constant(net.scales(0.01)) for _ in shapes]
    zeros = [net.constant(net.integers(np.uint8)) for _ in shapes]
    net.case(
        ".QEmbedLayerNormalization", ids, segments, *codes, mask, *scales, *zeros, results="yn"
    )

    x, weights, bias = net.given(2, 5, 16, axes="BS"), net.learnt(16, 48), net.learnt(48)
    added = net.given(1, 2, 5, 5, axes=[1, 2, "S", "S"])
    net.case(".Attention", x, weights, bias, integers([3, 5], "B"), num_heads=2)
    net.case(".Attention", x, weights, bias, integers([5, 4, 2, 0]), num_heads=2, scale=0.2)
    net.case(
        ".Attention",
        x,
        weights,
        bias,
        mask,
        "",
        added,
        num_heads=2,
        mask_filter_value=-2.0,
        qkv_hidden_sizes=[12, 12, 24],
    )
    past = net.given(2, 2, 2, 3, 8, axes=[2, "B", 2, "P"])
    net.case(".Attention", x, weights, bias, "", past, results="yp", num_heads=2, unidirectional=1)
    bytes_ = (
        net.named(net.integers(np.uint8, 2, 5, 16), "BS"),
        net.constant(net.integers(np.int8, 16, 48) // 2),
    )
    net.case(
        ".QAttention",
        *bytes_,
        bias,
        scales[0],
        net.constant(net.scales(0.004, 48)),
        mask,
        zeros[0],
        num_heads=2,
    )

    other = net.given(2, 3, 16, axes="BP")
    cache = net.given(2, 2, 3, 8, axes=["B", 2, "P"])
    net.case(".MultiHeadAttention", x, other, other, bias, integers([2, 3], "B"), num_heads=2)
    net.case(".MultiHeadAttention", x, cache, cache, num_heads=2)
    net.case(
        ".MultiHeadAttention",
        x,
        x,
        x,
        "",
        "",
        "",
        cache,
        cache,
        results="ykv",
        num_heads=2,
        unidirectional=1,
    )
    compare(tmp_path, net, *BOUNDS, *target)


def rotary_tables(net, pairs):
    angles = np.arange(32)[:, None] * 0.7 ** np.arange(pairs)
    return [net.constant(turn(angles), np.float32) for turn in (np.cos, np.sin)]


def test_rotary_and_grouped_attention(tmp_path, target):
    net = Graph()
    whole, half = rotary_tables(net, 16), rotary_tables(net, 8)
    q, k, v = net.given(1, 4, 128), net.given(1, 4, 64), net.given(1, 4, 64)
    net.case(".RotaryEmbedding", q, net.input([3]), *whole)
    places = net.input([[5, 0, 2, 9]])
    net.case(
        ".RotaryEmbedding", q, places, *half, num_heads=4, rotary_embedding_dim=16, interleaved=1
    )

    def grouped(new, past_length, lengths, *others, batch=1, **attributes):
        shape = batch, 2, past_length, 32
        filled = (
            np.arange(past_length)[:, None]
            < np.reshape(lengths, (-1, 1, 1, 1)) - net.inputs[new[0]].shape[1]
        )
        past = [net.input(net.normal(*shape) * filled) if past_length else "" for _ in "kv"]
        sizes = net.input(np.subtract(lengths, 1), np.int32), net.input(max(lengths), np.int32)
        net.case(
            ".GroupQueryAttention",
            *new,
            *past,
            *sizes,
            *others,
            results="ykv",
            num_heads=4,
            kv_num_heads=2,
            **attributes,
        )

    grouped([q, k, v], 0, [4], *whole, do_rotary=1)
    grouped([net.given(1, 4, 256), "", ""], 3, [7], *half, do_rotary=1, rotary_interleaved=1)
    grouped([q, k, v], 12, [9], local_window_size=3, softcap=1.5, scale=0.3)
    grouped(
        [q, k, v], 3, [7], *whole, places, net.given(1, 4, 4, 7), net.learnt(4, std=2), do_rotary=1
    )
    grouped([q, k, v], 3, [7], causal=0, smooth_softmax=1)
    token = net.given(2, 1, 128), net.given(2, 1, 64), net.given(2, 1, 64)
    grouped(token, 6, [7, 3], *whole, batch=2, do_rotary=1)
    compare(tmp_path, net, *target)


def test_a_cache_of_bounded_size(tmp_path, target):
    """As ONNX Runtime's GenAI builder writes it, the lengths come from the mask."""
    net = Graph()
    mask = net.named(np.ones((1, 8), np.int64), "BT")
    lengths = net.node("Sub", net.node("ReduceSum", mask, net.constant([1])), net.constant([1]))
    total = net.node("Gather", net.node("Shape", mask), net.constant(1))
    sizes = [net.node("Cast", each, to=6) for each in (lengths, total)]
    past = [net.given(1, 2, 5, 16, axes=["B", 2, "P"]) for _ in "kv"]
    net.case(
        ".GroupQueryAttention",
        net.given(1, 3, 128, axes="BS"),
        "",
        "",
        *past,
        *sizes,
        *rotary_tables(net, 8),
        results="ykv",
        num_heads=4,
        kv_num_heads=2,
        do_rotary=1,
    )
    compare(tmp_path, net, *BOUNDS, "--max-dim", "T=21", *target)


def test_a_cache_that_holds_only_a_window(tmp_path, target):
    net, resident = Graph(), {}
    tables = rotary_tables(net, 8)
    for count, total, rows in [(9, 9, 6), (1, 4, 4), (1, 10, 4), (4, 12, 6)]:
        past = [net.given(1, 2, 6, 16) for _ in "kv"]
        sizes = net.input([total - 1], np.int32), net.input(total, np.int32)
        settings = {"do_rotary": 1, "local_window_size": 4, "sliding_window_cache": 1}
        net.case(
            ".GroupQueryAttention",
            net.given(1, count, 128),
            "",
            "",
            *past,
            *sizes,
            *tables,
            results="ykv",
            num_heads=4,
            kv_num_heads=2,
            **settings,
        )
        resident |= dict.fromkeys(net.nodes[-1].output[1:], rows)
    found = own_results(tmp_path, net.model(), net.inputs, *target)
    wanted = peer_results(net.model(), net.inputs)
    for name, rows in resident.items():
        assert found[name].shape == wanted[name].shape
        found[name], wanted[name] = found[name][:, :, :rows], wanted[name][:, :, :rows]
    check(found, wanted)


def test_the_layers_of_hybrid_decoders(tmp_path, target):
    net = Graph()
    x, other, gates = net.given(2, 3, 32), net.given(2, 3, 32), net.given(2, 3, 4)
    net.case(".GatedRMSNorm", x, net.learnt(8), other)
    net.case(".GatedAdd", x, other, net.given(2, 3, 1))
    net.case(".ScaledSiLU", x, alpha=0.7)
    net.case(".LinearAttentionGate", gates, net.learnt(4), net.learnt(4), gates, results="db")
    net.case(
        ".CausalConvWithState",
        x,
        net.learnt(3, 1, 4),
        net.learnt(3),
        net.given(2, 3, 3),
        results="ys",
        activation="silu",
    )
    q, k = net.given(2, 3, 16), net.given(2, 3, 16)
    net.case(
        ".LinearAttention",
        q,
        k,
        x,
        net.given(2, 4, 8, 8),
        gates,
        gates,
        results="ys",
        q_num_heads=2,
        kv_num_heads=4,
    )
    net.case(
        ".LinearAttention",
        x,
        k,
        q,
        results="ys",
        q_num_heads=4,
        kv_num_heads=2,
        update_rule="linear",
    )
    places = net.input(net.random.integers(0, 32, (3, 2, 3)))
    for layout in [0, 1]:
        net.case(
            ".MRotaryEmbedding",
            x,
            places,
            *rotary_tables(net, 8),
            mrope_section=[4, 2, 2],
            num_heads=2,
            mrope_layout=layout,
        )
        packed = net.constant(net.integers(np.uint8, 80)), net.constant(net.scales(1, 3))
        net.case(".MatMulBnb4", x, *packed, K=32, N=5, block_size=64, quant_type=layout)
    compare(tmp_path, net, *target)


def test_the_layout_of_one_processor_is_refused_with_advice(tmp_path):
    net = Graph()
    net.case(".ReorderInput", net.given(1, 16, 4, 4))
    net.nodes[0].domain += ".nchwc"
    with pytest.raises(CheckError, match="ORT_ENABLE_EXTENDED"):
        own_results(tmp_path, net.model(), net.inputs)


def test_mixtures(tmp_path, target):
    net = Graph()
    x, logits = net.given(1, 6, 64), net.given(6, 4)
    down = net.learnt(4, 64, 32), net.learnt(4, 64)
    for activation in ["relu", "gelu", "silu"]:
        up = net.learnt(4, 32, 64), net.learnt(4, 32)
        net.case(
            ".MoE",
            x,
            logits,
            *up,
            *down,
            k=2,
            activation_type=activation,
            normalize_routing_weights=int(activation == "gelu"),
        )
    gated = {
        "k": 2,
        "activation_type": "swiglu",
        "swiglu_fusion": 1,
        "swiglu_limit": 2.0,
        "activation_alpha": 1.702,
        "activation_beta": 1.0,
    }
    net.case(".MoE", x, logits, net.learnt(4, 64, 64), net.learnt(4, 64), *down, **gated)
    for bits, block, has_zeros in [(4, 0, False), (8, 0, False), (4, 16, True), (4, 32, False)]:
        inputs, zeros = [], []
        for depth in [64, 32]:
            each = (4, 64, depth // block) if block else (4, 64)
            codes = pack(net.random.integers(0, 1 << bits, (4, 64, depth)), bits)
            inputs += [
                net.constant(codes),
                net.constant(net.scales(0.5 / 2**bits, *each)),
                net.learnt(4, 64),
            ]
            zeros += [net.constant(pack(net.random.integers(6, 10, each), bits))] * has_zeros
        blocks = {"block_size": block} if block else {}
        net.case(
            ".QMoE",
            x,
            logits,
            *inputs,
            *[""] * 3 * has_zeros,
            *zeros,
            expert_weight_bits=bits,
            **blocks,
            **gated,
        )
    compare(tmp_path, net, *target)
    assert ".blocks" in compiler.snug("ir", tmp_path / "model.onnx", "--after", "simplify")


@pytest.mark.parametrize("attribute", ["do_rotary", "past_present_share_buffer", "novelty"])
def test_what_is_not_supported_is_refused_by_name(tmp_path, attribute):
    net = Graph()
    net.case(".Attention", net.given(1, 2, 8), net.learnt(8, 24), num_heads=2, **{attribute: 1})
    with pytest.raises(CheckError, match=f"{attribute}`? of Attention"):
        own_results(tmp_path, net.model(), net.inputs)
