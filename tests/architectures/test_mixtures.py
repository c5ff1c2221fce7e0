"""Mixtures of experts, with attention or the delta rule, give transformers' logits."""

import json

import gguf
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from tests.architectures.decoding import SMALL, TOKENS, check_decoder, check_prompt
from tests.architectures.folders import assert_close, random_model, save
from tests.architectures.ggufs import write_gguf
from tests.harness.compiler import Executable, attempt, compiler_path, require

# The experts are large enough to be multiplied where they lie.
WIDE = dict(SMALL, hidden_size=64, num_experts_per_tok=2)
QWEN = dict(WIDE, num_experts=8, moe_intermediate_size=96)
ARCHITECTURES = {
    "qwen3_moe": dict(QWEN, norm_topk_prob=True),
    "mixtral": dict(WIDE, num_local_experts=4, intermediate_size=64, num_hidden_layers=1),
    "qwen3_next": dict(
        QWEN,
        head_dim=16,
        layer_types=["linear_attention", "full_attention"],
        linear_num_key_heads=2,
        linear_num_value_heads=4,
        linear_key_head_dim=8,
        linear_value_head_dim=12,
        shared_expert_intermediate_size=24,
    ),
}


def mixture(model_type, **settings):
    return random_model(AutoModelForCausalLM, model_type, **ARCHITECTURES[model_type] | settings)


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_architecture(model_type, target, tmp_path):
    model = mixture(model_type)
    folder = save(model, tmp_path / "folder")
    assert any(".experts.3." in name for name in load_file(folder / "model.safetensors"))
    check_decoder(model, folder, tmp_path, *target)


def test_fused_experts_among_dense_layers(tmp_path):
    settings = dict(num_hidden_layers=4, decoder_sparse_step=2, mlp_only_layers=[3])
    window = dict(use_sliding_window=True, sliding_window=5)
    model = mixture("qwen3_moe", norm_topk_prob=False, **settings, **window)
    folder = save(model, tmp_path / "folder")
    save_file(model.state_dict(), folder / "model.safetensors")
    check_prompt(model, folder, tmp_path)


def test_experts_of_bf16_in_several_shards(tmp_path):
    model = mixture("qwen3_moe", num_hidden_layers=1)
    for weight in model.parameters():
        weight.data = weight.data.bfloat16()
    model.save_pretrained(tmp_path / "folder", max_shard_size="50KB")
    check_prompt(model.float(), tmp_path / "folder", tmp_path)


def test_mixtral_from_gguf(tmp_path):
    model = mixture("mixtral")
    check_prompt(model, write_gguf(model, tmp_path / "model.gguf"), tmp_path)


def test_quantised_experts_from_gguf(target, tmp_path):
    model = mixture("qwen3_moe", num_hidden_layers=1)
    blocks = gguf.GGMLQuantizationType.Q4_0
    path = write_gguf(model, tmp_path / "model.gguf", blocks)
    for stack in model.model.layers[0].mlp.experts.parameters():
        stack.data = torch.tensor(
            gguf.dequantize(gguf.quantize(stack.data.numpy(), blocks), blocks)
        )
    check_decoder(model, path, tmp_path, "--precision", "f32", *target)


def test_a_prompt_of_several_chunks_forgets_the_text_before(tmp_path):
    model = mixture("qwen3_next", max_position_embeddings=80, mlp_only_layers=[0, 1])
    model.model.layers[0].linear_attn.A_log.data -= 6  # So that the state lasts.
    folder = save(model, tmp_path / "folder")
    program = Executable.compile(folder, tmp_path / "model", "--entry", "prompt")
    state = tmp_path / "state.safetensors"
    program.call("prompt", "--save", state, tokens=TOKENS)
    found = program.call("prompt", "--load", state, tokens=TOKENS * 3)["logits"]
    assert_close(found, model(torch.tensor([TOKENS * 3])).logits[0, -1])


@pytest.mark.parametrize(
    ("model_type", "name", "value"),
    [
        ("qwen3_moe", "num_experts_per_tok", 9),
        ("qwen3_moe", "shared_expert_intermediate_size", 16),
        ("qwen3_next", "layer_types", ["sliding_attention", "full_attention"]),
        ("qwen3_next", "use_sliding_window", True),
    ],
)
def test_unsupported_settings_are_named(model_type, name, value, tmp_path):
    config = ARCHITECTURES[model_type] | {"model_type": model_type, name: value}
    (tmp_path / "config.json").write_text(json.dumps(config))
    require(attempt(compiler_path(), "plan", tmp_path), 1, [f"the setting `{name}`"])
