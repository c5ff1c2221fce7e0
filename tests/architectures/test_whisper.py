"""Whisper gives transformers' logits from samples, on a small random configuration."""

import json

import numpy as np
import pytest
import torch

from tests.architectures.folders import assert_close
from tests.architectures.speech import ENGLISH, RATE, START, TRANSCRIBE, sound, whisper
from tests.harness.compiler import Executable, attempt, compiler_path, require


def check_logits(work, options, **settings):
    model, extractor = whisper(work / "folder", **settings)
    samples = sound(1) + np.random.default_rng(0).normal(0, 0.01, RATE) * (np.arange(RATE) < 9000)
    features = extractor(samples, sampling_rate=RATE, return_tensors="pt").input_features
    tokens = [START, ENGLISH, TRANSCRIBE, 5, 31]
    wanted = model(features, decoder_input_ids=torch.tensor([tokens])).logits[0]

    program = Executable.compile(work / "folder", work / "model", *options)
    window = dict(samples=np.pad(samples, (200, 40), "reflect"), frames=100)
    state = work / "state.safetensors"
    resume = ("--load", state, "--save", state)
    program.call("listen", "--save", state, **window, **program.call("measure", **window))
    found = program.call("begin", *resume, tokens=tokens[:3], timed=False)
    assert_close(found["logits"], wanted[2])
    for at in (3, 4):
        assert_close(program.call("step", *resume, token=tokens[at])["logits"], wanted[at])


def test_logits(target, tmp_path):
    check_logits(tmp_path, target)


def test_128_bands_and_a_head_of_its_own(tmp_path):
    check_logits(tmp_path, (), bands=128, tie_word_embeddings=False, activation_function="relu")


@pytest.mark.parametrize(
    ("file", "setting", "value"),
    [
        ("config", "scale_embedding", True),
        ("preprocessor_config", "dither", 0.1),
        ("preprocessor_config", "chunk_length", 2),
        ("preprocessor_config", "feature_size", 128),
        ("generation_config", "num_beams", 5),
        ("generation_config", "no_speech_threshold", 0.6),
        ("generation_config", "forced_decoder_ids", [[2, TRANSCRIBE]]),
    ],
)
def test_refuses_a_setting_by_name(file, setting, value, tmp_path):
    whisper(tmp_path)
    path = tmp_path / f"{file}.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), setting: value}))
    require(attempt(compiler_path(), "plan", tmp_path), 1, [f"`{setting}` is not supported"])
