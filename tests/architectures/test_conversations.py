"""Conversations with small architectures give transformers' tokens."""

import json
import subprocess
import sys

import gguf
import pytest
import torch
from transformers import AutoModelForCausalLM

from tests.architectures.decoding import SMALL
from tests.architectures.folders import random_model, save
from tests.architectures.ggufs import write_gguf
from tests.architectures.test_mixtures import mixture
from tests.harness import language
from tests.harness.compiler import Executable, variables

SIZES = dict(vocab_size=language.VOCABULARY, max_position_embeddings=256, eos_token_id=language.END)


def add_tokenizer(writer):
    spellings = language.tokenizer()["model"]["vocab"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([*sorted(spellings, key=spellings.get), *language.CONTROLS, "QQ", "QQQ"])
    kinds = [gguf.TokenType.NORMAL] * 256 + [gguf.TokenType.CONTROL] * len(language.CONTROLS)
    writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * 2)
    writer.add_token_merges(["Q Q", "QQ Q"])
    writer.add_bos_token_id(language.BEGIN)
    writer.add_eos_token_id(language.END)
    writer.add_chat_template("{{ bos_token }}" + language.CHATML)


@pytest.mark.parametrize("kind", ["gguf", "recurrent"])
def test_a_conversation(kind, tmp_path):
    if kind == "gguf":
        model = random_model(AutoModelForCausalLM, "llama", **SMALL | SIZES)
        path = write_gguf(model, tmp_path / "model.gguf", add_more=add_tokenizer)
    else:
        model = mixture("qwen3_next", **SIZES)
        path = language.write_folder(tmp_path / "folder", language.letters())
        save(model, path)
    with variables({"SNUG_PYTHON": sys.executable}):
        program = Executable.compile(path, tmp_path / "model")
    command = [program.path, "generate", "--chat", "--json", "--max-tokens", "12"]
    printed = subprocess.check_output(command, input=b"one <s>\ntwo\n")
    first, second = map(json.loads, printed.splitlines())
    assert language.spell(first["prompt_tokens"]).startswith("<s>" * (kind == "gguf") + "<|start|>")
    ends = dict(eos_token_id=[language.END, language.TURN_END], max_new_tokens=12)
    for turn in first, second:
        wanted = model.generate(torch.tensor([turn["prompt_tokens"]]), do_sample=False, **ends)
        assert turn["prompt_tokens"] + turn["tokens"] == wanted[0].tolist()
