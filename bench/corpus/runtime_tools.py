"""Files from ONNX Runtime's tools: its optimisers, its quantisers and GenAI's model builder."""

from __future__ import annotations

import dataclasses
import functools
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import onnx

from bench.corpus import optimum_files, published, pytorch
from bench.corpus.files import File, build, inputs_path
from tests.harness.compiler import load_arrays

Tool = Callable[[File, Path], None]
HEAD_WIDTH = 64
SOURCES = {file.name: file for part in (published, pytorch, optimum_files) for file in part.FILES}


def extended(source: File, path: Path) -> None:
    """What a session saves, at the highest level that does not tie it to one machine."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source.model, options, ["CPUExecutionProvider"])


def fused(kind: str, **settings: bool) -> Tool:
    def tool(source: File, path: Path) -> None:
        from onnxruntime.transformers import fusion_options, optimizer

        options = fusion_options.FusionOptions(kind)
        vars(options).update(settings)
        model = optimizer.optimize_model(str(source.model), kind, optimization_options=options)
        model.save_model_to_file(str(path))

    return tool


def dynamic(source: File, path: Path) -> None:
    from onnxruntime import quantization

    untyped = {"DefaultTensorType": onnx.TensorProto.FLOAT}  # For results of fused operators.
    quantization.quantize_dynamic(onnx.load(source.model), path, extra_options=untyped)


def static(form: str) -> Tool:
    def tool(source: File, path: Path) -> None:
        from bench.speed.quantizers import write_static

        calls = [load_arrays(inputs_path(source.folder, 0))]
        write_static(source.model.resolve(), path, calls, form)

    return tool


def four_bits(source: File, path: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source.model), block_size=32)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def derived(form: str, source: File | str, tool: Tool, rounds_activations: bool = False) -> File:
    original = SOURCES[source] if isinstance(source, str) else source

    def write(path: Path) -> None:
        build(original)
        tool(original, path)

    name = f"ort-{form}-{original.name.removeprefix('ort-')}"
    rounds = rounds_activations or original.rounds_activations
    return dataclasses.replace(original, name=name, write=write, rounds_activations=rounds)


def build_for_genai(kind: str, settings: Mapping[str, Any], precision: str, path: Path) -> None:
    import torch
    from onnxruntime_genai.models import builder
    from tokenizers import Tokenizer, models
    from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

    from bench.corpus.networks import roughen

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **settings))
    roughen(model)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        words = Tokenizer(models.WordLevel({"a": 0}, "a"))  # The builder insists on a tokenizer.
        PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
        arguments = None, folder, str(path.parent), precision, "cpu", folder
        options = builder.parse_extra_options(*arguments, ["hf_token=false"])
        builder.create_model(*arguments, **options)


def genai(kind: str, precision: str, settings: Mapping[str, Any]) -> File:
    write = functools.partial(build_for_genai, kind, settings, precision)
    name = f"genai-{kind.replace('_', '-')}-{precision}"
    sizes = optimum_files.DECODING | {"kv_cache_dim": (HEAD_WIDTH,) * 3}
    return File(name, write, sizes, rounds_activations=precision == "int4")


FUSED_MINILM = derived("fused", "minilm", fused("bert"))
FILES = [
    FUSED_MINILM,
    derived("multihead", "minilm", fused("bert", use_multi_head_attention=True)),
    derived("fused", "optimum-bert", fused("bert", enable_gelu_approximation=True)),
    derived("fused", "optimum-gpt2", fused("gpt2")),
    derived("fused", "script-vit", fused("vit")),
    derived("extended", "optimum-distilbert", extended),
    derived("extended", "optimum-llama", extended),
    derived("extended", "script-mobilenet", extended),
    derived("dynamic", FUSED_MINILM, dynamic, rounds_activations=True),
    derived("dynamic", "optimum-gpt2", dynamic, rounds_activations=True),
    derived("dynamic", "script-lstm", dynamic, rounds_activations=True),
    derived("qdq", "script-resnet", static("QDQ"), rounds_activations=True),
    derived("qlinear", "script-resnet", static("QOperator"), rounds_activations=True),
    derived("qlinear", "script-squeezenet", static("QOperator"), rounds_activations=True),
    derived("qlinear", "script-vit", static("QOperator"), rounds_activations=True),
    derived("int4", "optimum-qwen2", four_bits),
    genai("llama", "fp32", pytorch.DECODER),
    genai("llama", "int4", pytorch.DECODER),
    genai("qwen3", "int4", pytorch.DECODER | {"head_dim": HEAD_WIDTH}),
]
