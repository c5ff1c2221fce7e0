"""Files from Optimum's exporter: encoders, decoders with a cache, and both together."""

from __future__ import annotations

import functools
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench.corpus.files import File, kept
from bench.corpus.published import TEXTS
from bench.corpus.pytorch import DECODER, ENCODER, WAV2VEC2, WHISPER
from bench.drafts import optimum_python
from tests.harness.compiler import ROOT

# The calls of a decoder: a token after a prompt, a prompt with an empty cache, and a batch.
DECODING = {
    "batch_size": (1, 1, 2),
    "sequence_length": (1, 19, 1),
    "past_sequence_length": (100, 0, 7),
    "total_sequence_length": (101, 19, 8),
}
PICTURES = {"batch_size": (1, 2), "num_channels": (3, 3), "height": (224, 96), "width": (224, 160)}
SOUNDS = {"batch_size": (1, 2), "sequence_length": (32000, 5003)}
GENERATION = "text-generation-with-past"
TRANSLATION = "text2text-generation-with-past"


class Export(NamedTuple):
    kind: str
    task: str
    settings: Mapping[str, Any]
    parts: Mapping[str, Mapping[str, Sequence[int]]]  # The sizes for each file that is written.


def write(exports: Sequence[Export], kind: str, part: str, path: Path) -> None:
    """One process makes all the exports, since it is slow to start."""
    folder = kept("optimum")
    if not (folder / kind).exists():
        folder.mkdir(exist_ok=True)
        python = optimum_python(kept("optimum-env"), "optimum-onnx")
        wanted = json.dumps([export[:3] for export in exports])
        command = [str(python), "-m", "bench.corpus.optimum_export", str(folder), wanted]
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
    path.symlink_to(folder / kind / f"{part}.onnx")


def files_of(exports: Sequence[Export]) -> list[File]:
    return [
        File(
            f"optimum_{kind}_{part}".replace("_model", "").replace("_", "-"),
            functools.partial(write, exports, kind, part),
            sizes,
            values={"use_cache_branch": (True, False, True)},
        )
        for kind, _, _, parts in exports
        for part, sizes in parts.items()
    ]


def encoder_decoder(*lengths: int) -> dict[str, Mapping[str, Sequence[int]]]:
    """The lengths are the encoder's. A merged decoder's second call has an empty cache."""
    long, short = lengths
    steps = {
        "batch_size": (1, 2, 2),
        "decoder_sequence_length": (1, 1, 1),
        "past_decoder_sequence_length": (30, 1, 7),
        "encoder_sequence_length": (long, short, short),
        "encoder_sequence_length / 2": (long, short, short),
        "encoder_sequence_length_out": (long, short, short),
    }
    first = {
        "decoder_sequence_length": (1, 4, 1),
        "past_decoder_sequence_length": (30, 0, 7),
        "encoder_sequence_length_out": (long, 0, short),
    }
    return {
        "encoder_model": steps | {"feature_size": (80, 80, 80)},
        "decoder_model": steps | {"decoder_sequence_length": (4, 1, 9)},
        "decoder_with_past_model": steps,
        "decoder_model_merged": steps | first,
    }


def only(parts: Mapping[str, Mapping[str, Sequence[int]]], *names: str) -> dict[str, Any]:
    return {name: parts[name] for name in names}


T5 = {"vocab_size": 2000, "num_layers": 1, "decoder_start_token_id": 0}
BART = WHISPER | {"d_model": 512, "encoder_ffn_dim": 2048, "decoder_ffn_dim": 2048}
RESNET = {"depths": [1, 1], "hidden_sizes": [256, 512]}
ENDS = "encoder_model", "decoder_model_merged"
EXPORTS = [
    Export("llama", GENERATION, DECODER | {"num_hidden_layers": 2}, {"model": DECODING}),
    Export("t5", TRANSLATION, T5, encoder_decoder(64, 11)),
    Export("gpt2", GENERATION, ENCODER, {"model": DECODING}),
    Export(
        "whisper",
        "automatic-speech-recognition-with-past",
        WHISPER,
        only(encoder_decoder(1500, 1500), *ENDS, "decoder_with_past_model"),
    ),
    Export("bart", TRANSLATION, BART, only(encoder_decoder(64, 11), *ENDS)),
    Export("qwen2", GENERATION, DECODER, {"model": DECODING}),
    Export("gpt_neox", GENERATION, ENCODER, {"model": DECODING}),
    Export("bloom", GENERATION, ENCODER, {"model": DECODING}),
    Export("bert", "feature-extraction", ENCODER, {"model": TEXTS}),
    Export("distilbert", "question-answering", ENCODER, {"model": TEXTS}),
    Export("resnet", "image-classification", RESNET, {"model": PICTURES}),
    Export("wav2vec2", "automatic-speech-recognition", WAV2VEC2, {"model": SOUNDS}),
]
FILES = files_of(EXPORTS)
