"""`snug dataset` on parallel text, and the way back from a model's rows to lines."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.harness.rows import split_rows

GERMAN = "ein hund\n\nein kind läuft\n \n"
ENGLISH = "a dog\nnothing\n\na kind dog"
PAIR = ("source=t.de", "target=t.en", "--by", "words")


def make(snug, *options, german=GERMAN, english=ENGLISH, output="t.safetensors", status=0):
    snug.write(german, "t.de")
    snug.write(english, "t.en")
    return snug("dataset", *options, "-o", output, status=status)


def tokens(snug, stem):
    return json.loads((snug.folder / f"{stem}.vocabulary.json").read_text())["tokens"]


def rows(snug, name, stem, file="t.safetensors"):
    data, known = load_file(snug.folder / file), np.array(tokens(snug, stem))
    return [" ".join(known[row]) for row in split_rows(data, name)]


def decode(snug, *options, status=0):
    return snug("dataset", "--decode", *options, status=status)


def test_each_line_is_an_example_even_a_blank_one(snug):
    report = make(snug, *PAIR).stdout
    assert "t.de: 5 tokens, 0 unknown, at most 3 to a line; 2 blank lines kept" in report
    assert "t.safetensors: 4 lines" in report
    assert rows(snug, "source", "t.source") == ["ein hund", "", "ein kind läuft", ""]
    assert rows(snug, "target", "t.target") == ["a dog", "nothing", "", "a kind dog"]
    back = decode(snug, "t.safetensors", "--vocabulary", "source=t.source.vocabulary.json")
    assert back.stdout == "ein hund\n\nein kind läuft\n\n"
    make(snug, *PAIR, "--begin", "^", "--end", "$", "--valid", "v.safetensors")
    assert rows(snug, "source", "t.source") == ["^ ein hund $", "^ $", "^ ein kind läuft $"]
    assert rows(snug, "source", "t.source", "v.safetensors") == ["^ $"]
    assert rows(snug, "target", "t.target", "v.safetensors") == ["^ a kind dog $"]
    back = decode(snug, "target=t.safetensors", "--vocabulary", "t.target.vocabulary.json")
    assert back.stdout == "a dog\nnothing\n\n"


def test_a_shared_vocabulary_counts_both_sides(snug):
    report = make(snug, *PAIR, "--shared-vocabulary", "--min-count", 2, "--end", "$").stdout
    assert tokens(snug, "t") == ["$", "<unk>", "a", "dog", "ein", "kind"]
    assert "t.de: 9 tokens, 2 unknown" in report and "t.en: 10 tokens, 1 unknown" in report
    assert rows(snug, "source", "t") == ["ein <unk> $", "$", "ein kind <unk> $", "$"]
    make(snug, *PAIR, "--vocabulary", "t.vocabulary.json", output="u.safetensors")
    assert rows(snug, "target", "t", "u.safetensors") == rows(snug, "target", "t")


def test_one_text_keeps_its_vocabulary_and_another_gets_a_new_one(snug):
    make(snug, *PAIR, "--unknown", "?")
    old = ("--vocabulary", "source=t.source.vocabulary.json")
    new = ("--save-vocabulary", "target=new.vocabulary.json", "--max-vocabulary", 2)
    make(snug, *PAIR, *old, *new, german="hund maus\n", english="x y y z\n")
    assert rows(snug, "source", "t.source") == ["hund ?"]
    assert rows(snug, "target", "new") == ["<unk> y y <unk>"]
    assert decode(snug, "t.safetensors", "--name", "source", *old).stdout == "hund ?\n"
    assert "target=FILE" in decode(snug, "target=t.safetensors", *old, status=2).stderr


def test_reserved_tokens_come_first(snug):
    reserve = ("--reserve", "<pad>", "--reserve", "<blank>")
    make(snug, *PAIR, *reserve, "--end", "$")
    assert tokens(snug, "t.target") == ["<pad>", "<blank>", "$", "a", "dog", "kind", "nothing"]
    again = ("target=t.en", "--vocabulary", "t.target.vocabulary.json")
    make(snug, *again, *reserve)
    assert "not made with --reserve 'a'" in make(snug, *again, "--reserve", "a", status=2).stderr
    assert "t.en:2: '<pad>' is reserved" in make(snug, *again, english="a\n<pad>", status=1).stderr


@pytest.mark.parametrize(
    "german",
    [
        "a b\r\nc d\r\n\r\n",
        "a b\rc d\r\r",
        "\ufeffa b\nc\rd\n\r",
        "a\u2028b\nc\x85d\f\n ",
    ],
)
def test_only_line_ends_end_lines(snug, german):
    make(snug, *PAIR, german=german, english="1\n2\n3\n")
    assert rows(snug, "source", "t.source") == ["a b", "c d", ""]


def test_a_path_may_have_an_equals_sign(snug):
    snug("dataset", snug.write("ab\n", "size=2.txt"), "-o", "t.safetensors")
    assert rows(snug, "text", "t") == ["a b"]


@pytest.mark.parametrize(
    ("options", "german", "status", "message"),
    [
        ("source=t.de target=t.en", "a\nb\n", 1, "'t.de' has 2 lines, but 't.en' has 4"),
        ("source=t.de target=t.en", GERMAN + "\n", 1, "'t.de' has 5 lines, but 't.en' has 4"),
        ("source=t.de target=t.en", "a\rb\nc\nd\n", 1, "t.de:1: this line ends with a lone CR"),
        ("source=t.de target=t.en", "", 1, "'t.de' has no text"),
        ("source=t.de target=none", GERMAN, 1, "none"),
        ("t.de t.en", GERMAN, 2, "each needs a name, as in source=t.de"),
        ("x=t.de x=t.en", GERMAN, 2, "both called 'x'"),
        ("x=t.de x.offsets=t.en", GERMAN, 1, "'x.offsets' is duplicated"),
        ("x=- y=-", GERMAN, 2, "only one file can come from standard input"),
        ("x=", GERMAN, 2, "not of the form NAME=FILE"),
        ("x=t.de --name y", GERMAN, 2, "--name is for"),
        ("x=t.de y=t.en --window 2", GERMAN, 2, "cannot keep several files aligned"),
        ("source=t.de --vocabulary sorce=v.json", GERMAN, 2, "did you mean 'source'"),
        ("x=t.de y=t.en --save-vocabulary v.json", GERMAN, 2, "needs NAME=FILE"),
        ("x=t.de --shared-vocabulary --vocabulary x=v.json", GERMAN, 2, "takes no NAME="),
        ("x=t.de y=t.en --save-vocabulary x=t.en", GERMAN, 2, "would replace the input"),
        ("x=t.de --reserve $ --end $", GERMAN, 2, "'$' is reserved already"),
        ("x=t.de --reserve <unk> --min-count 2", GERMAN, 2, "need another --unknown"),
    ],
)
def test_a_failure_says_why_and_leaves_no_file(snug, options, german, status, message):
    assert message in make(snug, *options.split(), german=german, status=status).stderr
    assert {path.name for path in snug.folder.iterdir()} == {"t.de", "t.en"}


def decode_rows(snug, marks, status=0, **arrays):
    known = {"format": "snug vocabulary", "version": 1, "by": "words", "reserved": ["_"]}
    snug.write(json.dumps(known | marks | {"tokens": ["$", "^", "a", "b", "_", "\n"]}), "v.json")
    np.savez(snug.folder / "out.npz", score=[0.5], **arrays)
    return decode(snug, "out.npz", "--vocabulary", "v.json", status=status)


@pytest.mark.parametrize(
    ("marks", "ids", "lines"),
    [
        ({}, [[], [2, 3], [], [4, 2, 5], []], ["", "a b", "", "a \\n", ""]),
        ({"end": "$"}, [[0], [2, 0, 3, -1], [3], [0, 2]], ["", "a", "b", ""]),
        ({"begin": "^", "end": "$"}, [[1, 0], [1, 2, 1, 3, 0], [1]], ["", "a b", ""]),
        ({"begin": "$", "end": "$"}, [[0, 0, 2], [0, 2, 0, 3], [3, 0]], ["", "a", "b"]),
        ({}, [[], []], ["", ""]),
        ({}, [], []),
    ],
)
def test_decoding_gives_one_line_for_each_example(snug, marks, ids, lines):
    lengths = np.array([len(row) for row in ids], int)
    ragged = {"y": np.array(sum(ids, []), int), "y.offsets": np.cumsum([0, *lengths])}
    padded = np.array([row + [99] * (5 - len(row)) for row in ids], int).reshape(-1, 5)
    wanted = "".join(f"{line}\n" for line in lines)
    assert decode_rows(snug, marks, **ragged).stdout == wanted
    assert decode_rows(snug, marks, y=padded, y_len=lengths).stdout == wanted


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": [2, 6], "y.offsets": [0, 1, 2]}, "is 6, in row 1, but the vocabulary has 0 to 5"),
        ({"y": [-1], "y.offsets": [0, 1]}, "is -1, in row 0"),
        ({"y": [[2, 3]], "y.offsets": [0, 1]}, "has the shape [1, 2]"),
        ({"y": [[2, 3]], "y_len": [3]}, "a length from 0 to 2 for each row"),
        ({"y": [[2, 3]], "y_len": [1, 1]}, "a length from 0 to 2 for each row"),
    ],
)
def test_rows_that_cannot_be_decoded(snug, arrays, message):
    assert message in decode_rows(snug, {}, status=1, **arrays).stderr
