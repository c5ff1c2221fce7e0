"""A folder as the model: its context, and what is refused. tests/architectures has the logits."""

import math
import re

import pytest

from tests.harness.configs import write_config

MIB = 2**20
TOKEN_BYTES = 2 * 2 * 64 * 4  # A key and a value for each of two heads.


def context_of(plan):
    return plan["state_bytes"] // TOKEN_BYTES


@pytest.fixture
def llama(snug):
    return write_config(snug.folder / "llama", "llama")


def test_the_context_is_the_models_own_up_to_4096(snug, llama):
    assert context_of(snug.plan(llama)) == 4096
    assert context_of(snug.plan(llama, "--context", 5000)) == 5000
    assert "the model's own 8192" in snug("plan", llama, "--context", 9000, status=1).stderr
    assert context_of(snug.plan(write_config(llama, "llama", max_position_embeddings=100))) == 100


def test_a_budget_lowers_the_context_to_what_fits(snug, llama):
    budget = snug.plan(llama, "--context", 1000)["total_bytes"]
    assert context_of(snug.plan(llama, "--memory-budget", budget)) == 992
    for _ in "built", "cached":
        words = ["--memory-budget", budget, "--random-weights", "--entry", "prompt", "tokens=[1]"]
        assert re.search(
            r"context is \d+ tokens instead of 4096", snug("run", llama, *words).stderr
        )


def test_the_note_names_a_budget_for_the_whole_context(snug, llama):
    refusal = snug("plan", llama, "--memory-budget", "1MiB", status=3).stderr
    assert "--offload" in refusal
    budget = re.search(r"All 4096 fit in (\d+) bytes", refusal)[1]
    assert context_of(snug.plan(llama, "--memory-budget", budget)) == 4096


def test_a_context_that_is_given_or_fits_stays(snug, llama):
    assert "context" not in snug("plan", llama, "--memory-budget", "1GiB").stderr
    refusal = snug("plan", llama, "--context", 64, "--memory-budget", "1MiB", status=3).stderr
    assert "context is" not in refusal


@pytest.mark.parametrize(
    ("model_type", "settings", "named"),
    [
        ("mamba", {}, '"mamba", which is not supported'),
        ("mamba2", {"time_step_limit": [0, math.inf]}, '"mamba2", which is not supported'),
        ("llama", {"hidden_act": "mish"}, "`hidden_act`"),
        ("llama", {"rope_scaling": {"rope_type": "longrope"}}, "`longrope`"),
        ("llama", {"quantization_config": {"quant_method": "awq"}}, "`quantization_config`"),
        ("llama", {"architectures": ["LlamaForSequenceClassification"]}, "SequenceClassification"),
        ("llama", {"auto_map": {"AutoModelForCausalLM": "mine.Model"}}, "`auto_map`"),
        ("llama", {"partial_rotary_factor": 0.5}, "`partial_rotary_factor`"),
        ("llama", {"hidden_size": None}, "lack `hidden_size`"),
        ("llama", {"num_attention_heads": 4.0}, "positive integer, not 4.0"),
        ("gpt2", {"add_cross_attention": True}, "`add_cross_attention`"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(snug, model_type, settings, named):
    folder = write_config(snug.folder / "folder", model_type, **settings)
    assert named in snug("plan", folder, status=1).stderr


def test_numbers_that_only_python_writes_are_read(snug, llama):
    write_config(llama, "llama", low=-math.inf, loss=math.nan, remark='\\" NaN, Infinity')
    snug("import", llama, "-o", "mine.snug")
    source = (snug.folder / "mine.snug").read_text()
    assert all(part in source for part in ['": -1e+308', '"loss": none', " NaN, Infinity"])
    snug("check", "mine.snug")


def test_a_folder_says_what_it_lacks(snug, llama):
    assert "has no *.safetensors" in snug("compile", llama, "-o", "model", status=1).stderr
    assert "only weights" in snug("plan", llama / "model.safetensors", status=1).stderr
    snug.write("{", "llama/config.json")
    assert "config.json: not valid JSON" in snug("plan", llama, status=1).stderr
    (llama / "config.json").unlink()
    assert "neither a config.json nor a .gguf" in snug("plan", llama, status=1).stderr


def test_gpt2_stores_its_table_once_and_updates_its_cache_in_place(snug):
    folder = write_config(snug.folder / "gpt2", "gpt2", n_layer=12, vocab_size=50257)
    whole, step = snug.plan(folder), snug.plan(folder, "--entry", "step")
    assert whole["weight_bytes"] < 124_439_808 * 4 + MIB
    assert whole["state_bytes"] < 73 * MIB
    assert step["arena_bytes"] < MIB  # One layer's keys take 3 MiB.
