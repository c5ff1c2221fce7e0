"""Makes the GGUF files that Snug and llama.cpp both run, and keeps them among the models."""

from __future__ import annotations

import ctypes
import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

from bench.drafts import draft_of
from tests.harness.compiler import CheckError
from tests.pretrained.cases import models_folder

SMALL, LARGE = "135m", "1b"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The layers of Llama 3.2 1B. Its weights are random here, and its vocabulary is the small model's.
LARGE_SIZES = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}
DEVIATION = 0.02


@dataclass(frozen=True)
class File:
    shape: str
    kind: str  # As llama.cpp's quantiser names it.

    @property
    def name(self) -> str:
        return f"{self.shape}-{self.kind.lower()}"


def cached(name: str) -> Path:
    folder = models_folder() / "gguf"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def read_config(checkpoint: Path) -> dict[str, Any]:
    return dict(json.loads((checkpoint / "config.json").read_text()))


def random_weights(config: dict[str, Any]) -> dict[str, torch.Tensor]:
    from transformers import LlamaConfig, LlamaModel

    with torch.device("meta"):
        leaves = LlamaModel(LlamaConfig(**config)).state_dict()
    generator = torch.Generator().manual_seed(0)
    return {
        f"model.{name}": (
            torch.ones(leaf.shape)
            if leaf.ndim == 1
            else torch.randn(leaf.shape, generator=generator) * DEVIATION
        ).bfloat16()
        for name, leaf in leaves.items()
    }


@functools.cache
def checkpoint(shape: str) -> Path:
    """A folder as Hugging Face has them."""
    if shape == SMALL:
        return Path(snapshot_download(SMALL_MODEL, allow_patterns=["*.json", "model.safetensors"]))
    folder = cached(shape)
    if not folder.exists():
        with draft_of(folder) as draft:
            config = read_config(checkpoint(SMALL)) | LARGE_SIZES
            draft.mkdir()
            (draft / "config.json").write_text(json.dumps(config))
            save_file(random_weights(config), draft / "model.safetensors", {"format": "pt"})
    return folder


def add_metadata(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    """The benchmarks give tokens as numbers, so the file needs no tokenizer."""
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def with_halves_interleaved(matrix: torch.Tensor, head: int) -> torch.Tensor:
    """The rows that a checkpoint rotates together become neighbours."""
    rows = torch.arange(len(matrix)).reshape(-1, 2, head // 2)
    return matrix[rows.mT.flatten()]


def convert(folder: Path, path: Path) -> None:
    config = read_config(folder)
    head = config["hidden_size"] // config["num_attention_heads"]
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    writer = gguf.GGUFWriter(path, "llama")
    add_metadata(writer, config)
    for original, tensor in load_file(folder / "model.safetensors").items():
        name = f"{names[original.removesuffix('.weight')]}.weight"
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            tensor = with_halves_interleaved(tensor, head)
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor.float().numpy())
        else:
            stored = tensor.view(torch.uint8).numpy()
            writer.add_tensor(name, stored, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize(source: Path, kind: str, path: Path) -> None:
    import llama_cpp

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = gguf.LlamaFileType[f"MOSTLY_{kind}"]
    if llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(settings)):
        raise CheckError(f"llama.cpp cannot quantise {source} to {kind}")


def gguf_path(file: File) -> Path:
    path = cached(f"{file.name}.gguf")
    if not path.exists():
        with draft_of(path) as draft:
            if file.kind == "BF16":
                convert(checkpoint(file.shape), draft)
            else:
                quantize(gguf_path(File(file.shape, "BF16")), file.kind, draft)
    return path
