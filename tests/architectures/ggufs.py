"""Writes a model of transformers as a GGUF file, as llama.cpp's converter does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import torch

ARCHITECTURES = {"mixtral": "llama", "qwen3_moe": "qwen3moe"}


def converted_weights(model: Any, architecture: str) -> Iterator[tuple[str, torch.Tensor]]:
    """Llama's rotary pairs become neighbouring rows, and the experts' gates a stack apart."""
    for name, weight in model.named_parameters():
        values = weight.detach()
        if architecture == "llama" and ("q_proj" in name or "k_proj" in name):
            pairs = model.model.layers[0].self_attn.head_dim // 2
            values = values.unflatten(0, (-1, 2, pairs)).transpose(1, 2).flatten(0, 2)
        if name.endswith("experts.gate_up_proj"):
            for part, stack in zip(("gate", "up"), values.chunk(2, dim=1), strict=True):
                yield name.replace("gate_up", part) + ".weight", stack.contiguous()
        else:
            yield name + ".weight" * name.endswith("experts.down_proj"), values


def write_gguf(
    model: Any,
    path: Path,
    experts_type: gguf.GGMLQuantizationType | None = None,
    add_more: Callable[[gguf.GGUFWriter], None] = lambda writer: None,
) -> Path:
    config = model.config
    architecture = ARCHITECTURES.get(config.model_type, config.model_type)
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(model.model.layers[0].self_attn.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    if hasattr(config, "num_experts_per_tok"):
        writer.add_expert_count(config.num_local_experts)
        writer.add_expert_used_count(config.num_experts_per_tok)
    if hasattr(config, "moe_intermediate_size"):
        writer.add_expert_feed_forward_length(config.moe_intermediate_size)
    names = gguf.get_tensor_name_map(
        gguf.MODEL_ARCH[architecture.upper()], config.num_hidden_layers
    )
    for name, values in converted_weights(model, architecture):
        stored = str(names.get_name(name, (".weight", ".bias")))
        if experts_type is not None and ".experts." in name:
            blocks = gguf.quantize(values.numpy(), experts_type)
            writer.add_tensor(stored, blocks, raw_dtype=experts_type)
        else:
            writer.add_tensor(stored, values.numpy())
    add_more(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
