"""Downloaded language models give transformers' greedy text."""

import json

import pytest
import torch
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.harness.compiler import snug
from tests.harness.package import put_on_path

put_on_path()

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 48
TEXTS = ["The history of 東京 begins in 1457, when", "def f(x):\n    return x + 1\n\ndef g(x):"]


def download(name):
    return snapshot_download(name, allow_patterns=["*.json", "model.safetensors"])


def greedy(model, prompt):
    found = model.generate(torch.tensor([prompt]), max_new_tokens=TOKENS, do_sample=False)
    return found[0, len(prompt) :].tolist()


@pytest.mark.parametrize("name", [SMOL, "openai-community/gpt2"])
def test_a_text(name):
    folder = download(name)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    for text in TEXTS:
        found = json.loads(snug("generate", folder, text, "--max-tokens", TOKENS, "--json"))
        assert found["prompt_tokens"] == tokenizer.encode(text).ids
        assert found["tokens"] == greedy(model, found["prompt_tokens"])
        assert found["text"] == tokenizer.decode(found["tokens"])


def test_a_conversation_in_python_by_the_name_on_the_hub():
    import snug as package

    compiled = package.compile(SMOL, context=512)
    model = AutoModelForCausalLM.from_pretrained(download(SMOL), dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(download(SMOL))
    messages = []
    for question in "What is the capital of France?", "Say that again, and name its river.":
        messages.append({"role": "user", "content": question})
        found = compiled.generate(messages=messages, max_tokens=TOKENS)
        wanted = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
        assert found.prompt_tokens == wanted["input_ids"]
        assert found.tokens == greedy(model, found.prompt_tokens)
        messages.append({"role": "assistant", "content": found})
    assert found.cached_tokens > 0
