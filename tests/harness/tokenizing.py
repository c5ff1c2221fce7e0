"""Awkward text, and tokenizers of each kind that the `tokenizers` package trains on it."""

import itertools
import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers


def span(first: int, last: int) -> str:
    return "".join(map(chr, range(first, last + 1)))


SCRIPTS = [
    span(0x61, 0x7A) * 3 + "ABCDEÉÖİıßñçéèüøåłčğệơ\u0301\u0308\u0323",
    span(0x430, 0x44F) * 2 + span(0x410, 0x42F),
    span(0x3B1, 0x3C9) + "ΣΑΩάέή",
    span(0x627, 0x63A) + span(0x641, 0x652) + span(0x660, 0x669),
    span(0x5D0, 0x5EA) + "\u05b8\u05bc",
    span(0x915, 0x939) + span(0x93C, 0x94D),
    span(0xE01, 0xE39) + span(0xE40, 0xE4C),
    span(0x4E00, 0x5200) + "，。、",
    span(0x3041, 0x3096) + span(0x30A1, 0x30FC) + span(0xFF76, 0xFF9F),
    span(0xAC00, 0xAE00) + "\u1100\u1161\u11a8" * 20,
]
SPACES = [" "] * 40 + ["", "  ", "    ", "\t", "\n", "\r\n", " \n\n", *"\u00a0\u2003\u3000\u0085"]
ODD_WORDS = """
    😀 👩\u200d👩\u200d👧 👍🏽 🇩🇪 ❤️ 1️⃣ 🧪 ﬁ ㈱ ½ ² Ⅷ ＡＢ１ ™ … ..... !? — “q”
    3.14159 1234567 ▁ ▁▁x it's I'LL don't we've $5 a_b-c 𝐁𝐨𝐥𝐝 𠀀 \ue000
    <s> </s> <unk> <mask> [CLS] [MASK] <|endoftext|> <|im_start|> <|im_end|> <0x41> ##ing
"""
ODDITIES = [
    *ODD_WORDS.split(),
    *"\0\x01\x0b\x1c\x7f\u00ad\u180e\u200b\u200d\u2028\ufeff\ufffd",
]
# Unlike this project's files, they do not change with each commit.
PYTHON_LIBRARY = sorted(Path(random.__file__).parent.glob("*.py"))


def mixed_lines(count: int, seed: int = 0, files: Sequence[Path] = PYTHON_LIBRARY) -> list[str]:
    """Half come from the files, and the others have made-up words of ten scripts."""
    choose = random.Random(seed)
    written = [line for path in files for line in path.read_text().split("\n")]
    size = min(count, 20_000)
    lexicons = [
        ["".join(choose.choices(letters, k=choose.randint(1, 8))) for _ in range(size)]
        for letters in SCRIPTS
    ]
    zipf = list(itertools.accumulate(1 / rank for rank in range(1, size + 1)))

    def made_up() -> str:
        words = choose.choices(choose.choice(lexicons), cum_weights=zipf, k=choose.randint(1, 16))
        words += choose.choices(ODDITIES, k=choose.randint(0, 3))
        choose.shuffle(words)
        return "".join(choose.choice(SPACES) + word for word in words)[choose.randint(0, 1) :]

    return [made_up() if choose.random() < 0.5 else choose.choice(written) for _ in range(count)]


def words_pattern(digits: str) -> str:
    return (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}" + digits + "|"
        r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


def with_split_pattern(tokenizer: Any, family: str) -> Any:
    """A copy of a byte-level tokenizer that finds its words as "llama3" or "qwen2" does."""
    copy = tokenizers.Tokenizer.from_str(tokenizer.to_str())
    pattern = tokenizers.Regex(words_pattern("{1,3}" if family == "llama3" else ""))
    copy.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(pattern, "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    copy.model.ignore_merges = family == "llama3"
    if family == "qwen2":
        copy.normalizer = normalizers.NFC()
    return copy


def train_byte_level(lines: Sequence[str], size: int) -> Any:
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(lines, trainer)
    return tokenizer


def train_byte_fallback(lines: Sequence[str], size: int) -> Any:
    """As Llama 2's: a whole text is one word."""
    tokenizer = tokenizers.Tokenizer(
        models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))],
        limit_alphabet=size // 16,
        show_progress=False,
    )
    tokenizer.train_from_iterator(lines, trainer)
    description = json.loads(tokenizer.to_str())
    description.update(added_tokens=description["added_tokens"][:3], pre_tokenizer=None)
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", pair="<s> $A <s>:1 $B:1", special_tokens=[("<s>", 1)]
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    return tokenizer


def train_wordpiece(lines: Sequence[str], size: int) -> Any:
    tokenizer = tokenizers.Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.decoder = decoders.WordPiece()
    trainer = trainers.WordPieceTrainer(
        vocab_size=size,
        special_tokens=["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
        limit_alphabet=size // 4,
        show_progress=False,
    )
    tokenizer.train_from_iterator(lines, trainer)
    return tokenizer


def train_unigram(lines: Sequence[str], size: int) -> Any:
    tokenizer = tokenizers.Tokenizer(models.Unigram())
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 0))
    tokenizer.decoder = decoders.Metaspace()
    trainer = trainers.UnigramTrainer(
        vocab_size=size,
        special_tokens=["<s>", "</s>", "<unk>"],
        unk_token="<unk>",
        show_progress=False,
    )
    tokenizer.train_from_iterator(lines, trainer)
    return tokenizer
