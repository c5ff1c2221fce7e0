"""Whisper gives transformers' logits and tokens from samples, on a small random configuration."""

import json

import numpy as np
import pytest
import torch

from tests.architectures.folders import assert_close
from tests.architectures.speech import (
    ENGLISH,
    NO_TIMESTAMPS,
    RATE,
    START,
    TRANSCRIBE,
    WORDS,
    generated,
    sound,
    whisper,
)
from tests.harness.compiler import Executable, attempt, compiler_path, require, run
from tests.harness.parrot import write_wav


def check_logits(model, extractor, program):
    samples = sound(1) + np.random.default_rng(0).normal(0, 0.01, RATE) * (np.arange(RATE) < 9000)
    features = extractor(samples, sampling_rate=RATE, return_tensors="pt").input_features
    tokens = [START, ENGLISH, TRANSCRIBE, 5, 31]
    wanted = model(features, decoder_input_ids=torch.tensor([tokens])).logits[0]

    window = dict(samples=np.pad(samples, (200, 40), "reflect"), frames=100)
    state = program.path.with_name("state.safetensors")
    resume = ("--load", state, "--save", state)
    program.call("listen", "--save", state, **window, **program.call("measure", **window))
    found = program.call("begin", *resume, tokens=tokens[:3], timed=False)
    assert_close(found["logits"], wanted[2])
    for at in (3, 4):
        assert_close(program.call("step", *resume, token=tokens[at])["logits"], wanted[at])


def check_transcript(model, extractor, program, seconds, rate=RATE, **options):
    samples = np.round(sound(seconds) * 32768) / 32768
    path = write_wav(program.path.with_name("sound.wav"), sound(seconds, rate), rate)
    words = [f"--{name}={value}" for name, value in options.items()]
    found = json.loads(run(program.path, "transcribe", path, "--json", *words))["segments"]
    wanted = []
    for segment in generated(model, extractor, samples, **options):
        text = "".join(f" w{token}" for token in segment["tokens"] if token < WORDS)
        wanted += [(text.strip(), pytest.approx(float(segment["end"])))] if text else []
    assert len(wanted) >= int(seconds)
    assert [segment["text"].strip() for segment in found] == [text for text, _ in wanted]
    if seconds > 1:
        assert [segment["end"] for segment in found[:-1]] == [end for _, end in wanted[:-1]]


def compiled(work, *options):
    return Executable.compile(work / "folder", work / "model", *options)


def test_logits_and_transcripts(target, tmp_path):
    parts = (*whisper(tmp_path / "folder"), compiled(tmp_path, *target))
    check_logits(*parts)
    check_transcript(*parts, 2.34, rate=22050)
    if not target:
        check_transcript(*parts, 1)
        check_transcript(*parts, 1, language="German")
        check_transcript(*parts, 9.87, task="translate")
        check_transcript(*parts, 7, language="en")
        require(attempt(parts[2].path, "transcribe", "-", "--language=fr"), 2, ["only de, en"])


def test_english_only_with_128_bands_and_a_head_of_its_own(tmp_path):
    model, extractor = whisper(tmp_path / "folder", bands=128, tie_word_embeddings=False)
    rules = model.generation_config
    del rules.lang_to_id, rules.task_to_id
    rules.update(is_multilingual=False, forced_decoder_ids=[[1, NO_TIMESTAMPS]])
    rules.save_pretrained(tmp_path / "folder")
    model.config.tie_word_embeddings = True  # The stored head overrules it.
    model.config.save_pretrained(tmp_path / "folder")
    parts = (model, extractor, compiled(tmp_path))
    check_logits(*parts)
    check_transcript(*parts, 1)
    check_transcript(*parts, 5.5)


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
