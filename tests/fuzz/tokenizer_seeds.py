"""Tiny tokenizers that use every component, each with a text after the byte 0x1E."""

import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.harness import gguf_tensors

TOKENS = [*"ab▁Ġé", "ab", "▁a", "aa", "##b", "b</w>", *"Ã©", "<0xC3>", "<0xA9>"]
TOKENS += ["<unk>", "<s>", "[UNK]", " "]
MERGES = ["a b", "▁ a", "a a"]
TEXTS = ["ab <s> aaa  É\u0301ﬁ 12, 中😀\n", "aaaaaaaaa", " ", "é <s>ab."]


def part(kind: str, **settings: object) -> dict[str, Any]:
    return {"type": kind, **settings}


def json_files() -> Iterator[bytes]:
    ids = {token: number for number, token in enumerate(TOKENS)}
    models = [
        part("BPE", vocab=ids, merges=MERGES, unk_token="<unk>", byte_fallback=True, fuse_unk=True),
        part("BPE", vocab=ids, merges=[["a", "b"]], end_of_word_suffix="</w>", ignore_merges=True),
        part("WordPiece", vocab=ids, max_input_chars_per_word=9),
        part("Unigram", vocab=[[token, -1.5] for token in TOKENS], unk_id=14, byte_fallback=True),
    ]
    replace = part("Replace", pattern={"String": "▁"}, content=" ")
    normalizers = [
        part("BertNormalizer"),
        part("Sequence", normalizers=[part("NFKC"), part("Nmt"), part("Strip"), replace]),
        part("Replace", pattern={"Regex": r"\b\s*|[a[b]]{,2}\p{Han}"}, content="▁"),
        part("Prepend", prepend="▁"),
        part("Precompiled", precompiled_charsmap="DAAAAACAAQBhBQAAAAAAAGIA"),
    ]
    pre_tokenizers = [
        part("ByteLevel", add_prefix_space=True),
        part("Metaspace", prepend_scheme="first", split=False),
        part("Split", pattern={"Regex": r"\w+"}, behavior="MergedWithNext", invert=True),
        part("Sequence", pretokenizers=[part("BertPreTokenizer"), part("Digits")]),
        None,
    ]
    fallback = [replace, part("ByteFallback"), part("Fuse"), part("Strip", content=" ", start=1)]
    decoders = [part(kind) for kind in ("ByteLevel", "WordPiece", "Metaspace", "BPEDecoder")]
    decoders += [part("Sequence", decoders=fallback)]
    for number, (model, shift) in enumerate(itertools.product(models, range(5))):
        flags = dict.fromkeys(["lstrip", "rstrip", "single_word", "normalized"], number % 3 == 0)
        description = {
            "added_tokens": [{"id": 15, "content": "<s>", "special": True, **flags}],
            "normalizer": normalizers[shift],
            "pre_tokenizer": pre_tokenizers[(shift + number // 5) % 5],
            "decoder": decoders[shift],
            "post_processor": part("BertProcessing", cls=["<s>", 15], sep=["<s>", 15]),
            "model": model,
        }
        yield json.dumps(description, ensure_ascii=False).encode()


def gguf_files() -> Iterator[bytes]:
    common = {"tokens": TOKENS, "merges": MERGES, "scores": [-1.5] * len(TOKENS), "pre": "qwen2"}
    ids = {"bos_token_id": 15, "eos_token_id": 15, "token_type": [1] * 14 + [2, 3, 4, 1]}
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("gpt2", "llama", "t5", "bert"):
            settings = {"model": kind, **common, **ids}
            metadata = {f"tokenizer.ggml.{key}": value for key, value in settings.items()}
            yield gguf_tensors.write(Path(folder, "seed.gguf"), {}, metadata).read_bytes()


def tokenizers(_: Path) -> Iterator[bytes]:
    for file, text in zip([*json_files(), *gguf_files()], itertools.cycle(TEXTS * 2 + [""])):
        yield file + b"\x1e" + text.encode()
