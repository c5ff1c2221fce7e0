"""`snug dataset`: text to training data and a vocabulary, and back."""

import gzip
import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.harness.rows import split_rows

TEXT = "the cat sat\n\n the  café\tsat\u3000\nthe\u00a0end"
WORDS = ("--by", "words", "--begin", "<s>", "--end", "</s>")


def make(snug, text, *options, output="data.npz", status=0):
    return snug("dataset", snug.write(text, "text.txt"), "-o", output, *options, status=status)


def arrays(snug, name="data.npz"):
    return dict(np.load(snug.folder / name)) if "npz" in name else load_file(snug.folder / name)


def vocabulary(snug):
    return json.loads((snug.folder / "data.vocabulary.json").read_text())


def rows(snug, name="data.npz"):
    data, tokens = arrays(snug, name), np.array(vocabulary(snug)["tokens"])
    parts = split_rows(data, "text") if data["text"].ndim == 1 else data["text"]
    return [(" " if vocabulary(snug)["by"] == "words" else "").join(tokens[p]) for p in parts]


def decode(snug, name, *options, status=0):
    known = ("--vocabulary", "data.vocabulary.json")
    return snug("dataset", name, "--decode", *known, *options, status=status)


def files(snug):
    return {path.name: path.read_bytes() for path in snug.folder.iterdir()}


@pytest.mark.parametrize("output", ["data.npz", "data.safetensors"])
def test_lines_of_words(snug, output):
    report = make(snug, TEXT, *WORDS, "--name", "x", output=output).stdout
    assert "14 tokens, 0 unknown, at most 5 to a line; 1 blank" in report
    assert vocabulary(snug) == {
        "format": "snug vocabulary",
        "version": 1,
        "by": "words",
        "begin": "<s>",
        "end": "</s>",
        "tokens": ["<s>", "</s>", "the", "sat", "café", "cat", "end"],
    }
    data = arrays(snug, output)
    assert (data["x"].dtype, data["x.offsets"].dtype) == (np.int32, np.int64)
    assert data["x"].tolist() == [0, 2, 5, 3, 1, 0, 2, 4, 3, 1, 0, 2, 6, 1]
    assert data["x.offsets"].tolist() == [0, 5, 10, 14]
    assert decode(snug, output, "--name", "x").stdout == "the cat sat\nthe café sat\nthe end\n"


def test_windows_of_characters(snug):
    assert "3 windows of 3 tokens, and 1 left" in make(snug, 'aé\n\n€😀"\\', "--window", 3).stdout
    assert rows(snug) == ["aé\n", "\n\n€", '€😀"']
    make(snug, "ab\ncd\n", "--window", 2, "--stride", 3, "--end", "$")
    assert rows(snug) == ["ab", "cd"]
    make(snug, "a b\nc\n", "--window", 5, "--by", "words", "--end", "<eos>")
    assert rows(snug) == ["a b <eos> c <eos>"]
    decode(snug, "data.npz", "-o", "back.txt")
    assert (snug.folder / "back.txt").read_text() == "a b\nc\n"


def test_validation_data_is_the_end_of_the_text(snug):
    make(snug, "abcdefghij", "--window", 3, "--valid", "v.npz", "--valid-percent", 50)
    assert (rows(snug), rows(snug, "v.npz")) == (["abc", "cde"], ["fgh", "hij"])
    make(snug, "a\nbc\ndef\n", "--valid", "v.npz")
    assert (rows(snug), rows(snug, "v.npz")) == (["a", "bc"], ["def"])
    assert arrays(snug, "v.npz")["text.offsets"].tolist() == [0, 3]


@pytest.mark.parametrize("limit", [("--max-vocabulary", 3), ("--min-count", 2)])
def test_limits_and_reuse(snug, limit):
    assert "3 unknown" in make(snug, TEXT, "--by", "words", *limit).stdout
    assert vocabulary(snug)["tokens"] == ["<unk>", "the", "sat"]
    assert rows(snug) == ["the <unk> sat", "the <unk> sat", "the <unk>"]
    report = make(snug, "sat a dog", "--vocabulary", "data.vocabulary.json", output="v.npz").stdout
    assert "2 unknown" in report
    assert rows(snug, "v.npz") == ["sat <unk> <unk>"]


def test_a_text_may_bring_its_own_unknown_token(snug):
    make(snug, "a a <unk>", "--by", "words")
    assert (vocabulary(snug)["unknown"], vocabulary(snug)["tokens"]) == ("<unk>", ["<unk>", "a"])


@pytest.mark.parametrize("options", [WORDS, ("--window", 4)])
def test_line_endings_and_byte_order_marks_change_nothing(snug, options):
    make(snug, TEXT, *options)
    wanted = rows(snug)
    for ending in "\r\n", "\r", "\n\ufeff":
        make(snug, "\ufeff" + TEXT.replace("\n", ending), *options)
        assert rows(snug) == wanted


@pytest.mark.parametrize("options", [(), ("--window", 7, "--stride", 7)])
def test_data_longer_than_the_writers_pieces_comes_through_a_pipe(snug, options):
    lines = [f"{n:06}" for n in range(140_000)]
    snug.write("\n".join(lines) + "\n", "long.txt")
    script = 'cat long.txt | "$0" dataset - -o data.safetensors "$@"'
    snug.execute("sh", "-c", script, snug.path, *options)
    assert decode(snug, "data.safetensors").stdout.split("\n") == [*lines, ""]


@pytest.mark.parametrize(
    ("text", "options", "status", "message"),
    [
        ("", "", 1, "has no text"),
        ("\ufeff \n\t\n", "--by words", 1, "has no text"),
        (b"ok\ncaf\xe9 au lait", "", 1, "text.txt:2:4: the byte 0xE9 is not UTF-8"),
        (b"cut \xe2\x82", "", 1, "text.txt:1:5:"),
        (b"\xed\xa0\x80", "", 1, "not UTF-8"),
        ("abc".encode("utf-16"), "", 1, "UTF-16"),
        ("abc".encode("utf-16-le"), "", 1, "UTF-16"),
        (gzip.compress(b"abc", mtime=0), "", 1, "compressed"),
        ("abc", "--window 4", 1, "too few for a window of 4"),
        ("abcde", "--window 4 --valid v.npz", 1, "for 'v.npz', too few"),
        ("abc", "--valid v.npz", 1, "0 lines"),
        ("a\nz", "--vocabulary data.vocabulary.json", 1, "text.txt:2: 'z' is not in the"),
        ("a", "--vocabulary data.vocabulary.json --by words", 2, "not made with --by 'words'"),
        ("a", "--vocabulary data.vocabulary.json --end .", 2, "not made with --end"),
        ("a", "--vocabulary data.vocabulary.json --min-count 2", 2, "for a new vocabulary"),
        ("a", "--begin < --end > --max-vocabulary 2", 2, "no room for the 3 special"),
        ("a", "--stride 2", 2, "needs --window"),
        ("a", "--valid v.npy", 2, ".safetensors or .npz"),
        ("a", "--valid ./data.npz", 2, "two outputs"),
        ("a", "--save-vocabulary text.txt", 2, "would replace the input"),
        ("a", "--decode", 2, "needs --vocabulary"),
    ],
)
def test_a_failure_says_why_and_changes_no_file(snug, text, options, status, message):
    make(snug, "abc")
    snug.write(text, "text.txt")
    before = files(snug)
    assert message in make(snug, text, *options.split(), status=status).stderr
    assert files(snug) == before


def test_a_full_disk_changes_no_file(snug):
    make(snug, "abc" * 1000)
    before = files(snug)
    script = 'ulimit -f 4; "$0" dataset text.txt -o data.npz'
    assert "data.npz" in snug.execute("sh", "-c", script, snug.path, status=1).stderr
    assert files(snug) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2, but"),
        ({"format": "other"}, "is not a vocabulary"),
        ({"by": "lines"}, '"by" must be'),
        ({"tokens": []}, 'a list of "tokens"'),
        ({"tokens": ["a", 1]}, "token 1 is empty or not a string"),
        ({"tokens": ["a", "b", "a"]}, "tokens 0 and 2 are both 'a'"),
        ({"end": "z"}, '"end" is none of its tokens'),
        ({"tokens": ["a", "b"]}, "the id at [2] is 2"),
    ],
)
def test_bad_vocabularies(snug, change, message):
    make(snug, "abc")
    snug.write("\ufeff" + json.dumps(vocabulary(snug) | change), "data.vocabulary.json")
    assert message in decode(snug, "data.npz", status=1).stderr


def test_decoding_a_models_output(snug):
    make(snug, "abc")
    np.save(snug.folder / "ids.npy", np.array([[2, 0], [1, 1]], np.uint8))
    assert decode(snug, "ids.npy").stdout == "ca\nbb\n"
    np.savez(snug.folder / "ids.npz", **{"text": [0, 1], "text.offsets": [0, 3, 2]})
    assert "must rise" in decode(snug, "ids.npz", status=1).stderr
    np.save(snug.folder / "ids.npy", [0.5])
    assert "f64" in decode(snug, "ids.npy", status=1).stderr
