"""A small Whisper with random weights, whose window lasts a second, and sound for it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import transformers

from tests.architectures.folders import random_model, save
from tests.harness.values import Array

RATE = 16000
WORDS = 40
END, START, ENGLISH, GERMAN, TRANSLATE, TRANSCRIBE, NO_TIMESTAMPS = range(WORDS, WORDS + 7)
SPECIAL = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "notimestamps"]
TIMESTAMPS = 51


def whisper(folder: Path, bands: int = 80, **settings: Any) -> tuple[Any, Any]:
    """Saves the model, and gives it with its feature extractor."""
    tokens = dict(
        decoder_start_token_id=START, bos_token_id=END, eos_token_id=END, pad_token_id=END
    )
    model = random_model(
        transformers.AutoModelForSpeechSeq2Seq,
        "whisper",
        vocab_size=NO_TIMESTAMPS + 1 + TIMESTAMPS,
        num_mel_bins=bands,
        d_model=24,
        encoder_layers=2,
        encoder_attention_heads=2,
        encoder_ffn_dim=40,
        decoder_layers=2,
        decoder_attention_heads=3,
        decoder_ffn_dim=36,
        max_source_positions=50,
        max_target_positions=24,
        **tokens,
        **settings,
    )
    model.generation_config = transformers.GenerationConfig(
        **tokens,
        max_length=24,
        suppress_tokens=[1, 2, 7, *range(START, NO_TIMESTAMPS)],
        begin_suppress_tokens=[3, END],
        is_multilingual=True,
        lang_to_id={"<|en|>": ENGLISH, "<|de|>": GERMAN},
        task_to_id={"translate": TRANSLATE, "transcribe": TRANSCRIBE},
        forced_decoder_ids=[[1, None], [2, TRANSCRIBE]],
        no_timestamps_token_id=NO_TIMESTAMPS,
        max_initial_timestamp_index=5,
    )
    extractor = transformers.WhisperFeatureExtractor(feature_size=bands, chunk_length=1)
    extractor.save_pretrained(save(model, folder))
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({f"Ġw{number}": number for number in range(WORDS)}, [])
    )
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens([f"<|{name}|>" for name in SPECIAL])
    tokenizer.save(str(folder / "tokenizer.json"))
    return model, extractor


def generated(model: Any, extractor: Any, samples: Array, **options: Any) -> Any:
    """By transformers, for samples of any length."""
    whole = dict(truncation=False, padding="longest") if len(samples) > extractor.n_samples else {}
    inputs = extractor(
        samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **whole
    )
    options = {"return_timestamps": bool(whole), **options}
    return model.generate(**inputs, return_segments=True, **options)["segments"][0]


def sound(seconds: float, rate: int = RATE) -> Array:
    """Tones below 3,400 Hz that swell and fade, the same at any rate. The loudest come late."""
    random = np.random.default_rng(0)
    time = np.arange(round(seconds * rate)) / rate
    hertz, swell, phase = (
        random.uniform(*span, (60, 1)) for span in [(50, 3400), (0.2, 3), (0, 6)]
    )
    tones = np.sin(2 * np.pi * hertz * time) * np.sin(2 * np.pi * swell * time + phase) ** 4
    fade = np.sin(np.pi * time / seconds) ** 2
    return (tones.mean(0) * fade).astype(np.float32)
