"""Each language model gives transformers' logits, on a small random configuration."""

import pytest
from transformers import AutoModelForCausalLM

from tests.architectures.decoding import SMALL, check_decoder, check_prompt
from tests.architectures.folders import random_model, save
from tests.architectures.ggufs import write_gguf
from tests.harness.compiler import snug

GPT2 = dict(
    vocab_size=53, n_embd=24, n_layer=2, n_head=3, n_positions=40, bos_token_id=1, eos_token_id=2
)
GEMMA = dict(
    SMALL,
    head_dim=16,
    sliding_window=5,
    query_pre_attn_scalar=11,
    layer_types=["sliding_attention", "full_attention"],
)

ARCHITECTURES = {
    "llama": SMALL,
    "mistral": dict(SMALL, sliding_window=6, head_dim=12, num_key_value_heads=1),
    "qwen2": dict(
        SMALL,
        tie_word_embeddings=True,
        use_sliding_window=True,
        sliding_window=4,
        max_window_layers=1,
    ),
    "qwen3": dict(SMALL, head_dim=16, attention_bias=True),
    "gemma3_text": dict(GEMMA, final_logit_softcapping=3.0),
    "gpt2": dict(GPT2, n_inner=50, scale_attn_by_inverse_layer_idx=True),
}

ORIGINAL = dict(factor=4.0, original_max_position_embeddings=16)
SCALINGS = {
    "linear": dict(factor=3.0),
    "dynamic": dict(factor=2.0),
    "llama3": dict(ORIGINAL, low_freq_factor=0.5, high_freq_factor=2.0),
    "yarn": dict(ORIGINAL, beta_fast=2.0, beta_slow=0.25),
}


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_architecture(model_type, target, tmp_path):
    model = random_model(AutoModelForCausalLM, model_type, **ARCHITECTURES[model_type])
    check_decoder(model, save(model, tmp_path / "folder"), tmp_path, *target)


@pytest.mark.parametrize("method", SCALINGS)
def test_rotary_scaling(method, tmp_path):
    rope = dict(SCALINGS[method], rope_type=method, rope_theta=50.0)
    model = random_model(AutoModelForCausalLM, "llama", **SMALL, head_dim=16, rope_parameters=rope)
    check_prompt(model, save(model, tmp_path / "folder"), tmp_path)


def test_shards_of_bf16_are_computed_in_f32(tmp_path):
    model = random_model(AutoModelForCausalLM, "llama", **SMALL, mlp_bias=True)
    for weight in model.parameters():
        weight.data = weight.data.bfloat16()
    model.save_pretrained(tmp_path / "folder", max_shard_size="10KB")
    check_prompt(model.float(), tmp_path / "folder", tmp_path)


def test_imported_source_gives_the_same(tmp_path):
    model = random_model(AutoModelForCausalLM, "gemma3_text", **GEMMA)
    folder = save(model, tmp_path / "folder")
    snug("import", folder, "-o", tmp_path / "mine.snug")
    check_prompt(model, tmp_path / "mine.snug", tmp_path, "--weights", folder)


def test_llama_from_gguf(target, tmp_path):
    model = random_model(AutoModelForCausalLM, "llama", **SMALL)
    check_decoder(model, write_gguf(model, tmp_path / "model.gguf"), tmp_path, *target)


@pytest.mark.parametrize("model_type", ["qwen2", "qwen3"])
def test_qwen_from_gguf(model_type, tmp_path):
    model = random_model(AutoModelForCausalLM, model_type, **SMALL, tie_word_embeddings=True)
    check_prompt(model, write_gguf(model, tmp_path / "model.gguf"), tmp_path)
