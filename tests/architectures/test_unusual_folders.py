"""Folders that transformers reads, though it would not write them so, give its logits too."""

import json

import pytest
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from tests.architectures.decoding import SMALL, check_prompt
from tests.architectures.folders import random_model, save
from tests.harness.compiler import snug

GPT2 = dict(vocab_size=53, n_embd=24, n_layer=1, n_head=3, bos_token_id=1, eos_token_id=2)


def folder_of(work, model_type, settings, without=(), **added):
    folder = save(random_model(AutoModelForCausalLM, model_type, **settings), work / "folder")
    config = json.loads((folder / "config.json").read_text())
    config = {name: value for name, value in config.items() if name not in without}
    (folder / "config.json").write_text(json.dumps({**config, **added}))
    return folder


def edit_weights(folder, edit):
    tensors = load_file(folder / "model.safetensors")
    edit(tensors)
    save_file(tensors, folder / "model.safetensors")


def check_folder(folder):
    check_prompt(AutoModelForCausalLM.from_pretrained(folder), folder, folder.parent)


@pytest.mark.parametrize(
    ("model_type", "settings", "without", "added"),
    [
        ("mixtral", SMALL, ["rope_parameters", "rms_norm_eps", "num_experts_per_tok"], {}),
        ("qwen3", SMALL, ["head_dim"], {"rotary_dim": 4}),
        ("gpt2", GPT2, ["n_head"], {"num_attention_heads": 3}),
    ],
    ids=["mixtral", "qwen3", "gpt2"],
)
def test_settings_that_are_missing_or_renamed(model_type, settings, without, added, tmp_path):
    check_folder(folder_of(tmp_path, model_type, settings, without, **added))


def test_a_stored_head_that_differs_is_not_tied(tmp_path):
    check_folder(folder_of(tmp_path, "llama", SMALL, tie_word_embeddings=True))


@pytest.mark.parametrize(
    ("model_type", "settings", "table"),
    [("llama", SMALL, "model.embed_tokens.weight"), ("gpt2", GPT2, "transformer.wte.weight")],
    ids=["llama", "gpt2"],
)
def test_tied_embeddings_under_the_name_of_the_head(model_type, settings, table, tmp_path):
    folder = folder_of(tmp_path, model_type, dict(settings, tie_word_embeddings=True))
    edit_weights(folder, lambda tensors: tensors.update({"lm_head.weight": tensors.pop(table)}))
    check_folder(folder)


def test_a_stored_copy_of_tied_embeddings_takes_no_memory(tmp_path):
    folder = folder_of(tmp_path, "llama", dict(SMALL, tie_word_embeddings=True))
    plan = snug("plan", folder, "--json")
    table = load_file(folder / "model.safetensors")["model.embed_tokens.weight"]
    edit_weights(folder, lambda tensors: tensors.update({"lm_head.weight": table}))
    assert snug("plan", folder, "--json") == plan
