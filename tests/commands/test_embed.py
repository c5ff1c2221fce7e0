"""`embed` and `classify`, on a toy model whose results show which tokens it was given."""

import json
import subprocess

import numpy as np
import pytest

from tests.harness import emulator, encoder, language, machine
from tests.harness.encoder import CONTEXT, SOURCE, row

PROMPTS = {"prompts": {"query": "Q: ", "document": ""}}
LINES = ["one", "", "two é😀", "  ", "one", "a\tb"]


def build(snug, *options, name="model", **files):
    weights = encoder.write_folder(snug.folder / f"{name}-weights", **files)
    snug("compile", SOURCE, "--weights", weights, "--name", "toy", "-o", name, *options)
    return snug.folder / name


def run(*words, given="", status=0):
    data = given.encode() if isinstance(given, str) else given
    command = list(map(str, words))
    outcome = subprocess.run(command, input=data, capture_output=True, timeout=60, check=False)
    assert outcome.returncode == status, outcome.stderr
    return outcome.stdout.decode(), outcome.stderr.decode()


def embed(model, given, *words):
    output = model.with_suffix(".npy")
    _, notes = run(model, "embed", "-o", output, *words, given=given)
    return np.load(output).tolist(), notes


def random_lines(count, longest):
    rng = np.random.default_rng(0)
    return [rng.bytes(size).hex()[:size] for size in rng.integers(0, longest + 1, count)]


@pytest.fixture(scope="module")
def embedder(module_snug):
    return build(module_snug, name="embedder", config_sentence_transformers=PROMPTS)


@pytest.fixture(scope="module")
def classifier(module_snug):
    return build(module_snug, "-D", "TASK=classify", name="classifier")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("mark", "is_ended"), [("", True), ("\ufeff", False)])
def test_a_row_for_each_line_however_it_was_saved(embedder, end, mark, is_ended):
    text = mark + end.join(LINES) + end * is_ended
    assert embed(embedder, text) == ([row(line) for line in LINES], "")


def test_a_stray_return_does_not_shift_the_rows(embedder):
    assert embed(embedder, "a\nb\rc\nd\n")[0] == [row("a"), row("b\rc"), row("d")]


def test_an_empty_file_gives_no_rows(embedder):
    embed(embedder, "")
    assert np.load(embedder.with_suffix(".npy")).shape == (0, 3)


def test_long_lines_are_cut_and_counted(embedder):
    lines = ["x" * (CONTEXT - 2), "y" * (CONTEXT - 1), "é" * 3_000_000, "z"]
    rows, notes = embed(embedder, "\n".join(lines))
    assert rows == [row(line) for line in lines]
    assert "2 of 4 lines were cut to the context of 40 tokens; the first is line 2" in notes


def test_many_windows_keep_their_order_and_the_plan(embedder, tmp_path):
    lines = random_lines(40_000, 8) + random_lines(40_000, 60) * 4
    path, output = tmp_path / "lines.txt", tmp_path / "rows.npy"
    path.write_text("".join(f"{line}\n" for line in lines))
    peak = machine.peak_memory(tmp_path, embedder, "embed", path, "-o", output)
    assert np.load(output).tolist() == [row(line) for line in lines]
    planned = json.loads(run(embedder, "info", "--json")[0])["total_bytes"]
    assert peak < planned + 8 * 2**20


@pytest.mark.parametrize("options", [("--dim", "B=4", "--dim", "T=40"), emulator.OPTIONS])
def test_fixed_sizes_and_a_gpu(snug, options, monkeypatch):
    for name, value in emulator.environment().items():
        monkeypatch.setenv(name, value)
        snug.environment[name] = value
    lines = random_lines(203, 45)
    assert embed(build(snug, *options), "\n".join([*lines, ""]))[0] == [row(each) for each in lines]


def test_prompts(embedder):
    assert embed(embedder, "a\n\n", "--prompt-name", "query")[0] == [row("Q: a"), row("Q: ")]
    assert embed(embedder, "a", "--prompt", "é ")[0] == [row("é a")]


def test_the_folder_may_have_a_default_prompt_and_lower_case(snug):
    model = build(
        snug,
        config_sentence_transformers=PROMPTS | {"default_prompt_name": "query"},
        sentence_bert_config={"do_lower_case": True},
    )
    assert embed(model, "AÉİ")[0] == [row("Q: AÉİ".lower())]
    assert embed(model, "A", "--prompt", "")[0] == [row("a")]


@pytest.mark.parametrize(
    ("words", "given", "status", "message"),
    [
        ((), b"fine\ncaf\xe9\n", 1, "standard input:2:4: the byte 0xE9 is not UTF-8"),
        ((), "text".encode("utf-16"), 1, "UTF-16"),
        ((), b"fine\na\0b\n", 1, "stray zeros"),
        (("absent.txt",), "", 1, "cannot read 'absent.txt'"),
        (("/",), "", 1, "Is a directory"),
        (("a", "b"), "", 2, "one FILE"),
        (("--prompt-name", "passage"), "", 2, "document"),
        (("--prompt", "x" * CONTEXT), "", 2, "no room"),
        (("--prompt", "a", "--prompt-name", "query"), "", 2, "not both"),
    ],
)
def test_a_failure_keeps_the_old_output(embedder, tmp_path, words, given, status, message):
    output = tmp_path / "rows.npy"
    output.write_text("old")
    assert message in run(embedder, "embed", "-o", output, *words, given=given, status=status)[1]
    assert output.read_text() == "old"


def test_the_output_is_needed_and_is_not_the_input(embedder, tmp_path):
    path = tmp_path / "lines.txt"
    path.write_text("a\n")
    assert "-o FILE" in run(embedder, "embed", path, status=2)[1]
    run(embedder, "embed", path, "-o", path, status=2)
    assert path.read_text() == "a\n"


def test_classify_prints_the_best_label(classifier, tmp_path):
    rows = np.array([row("a"), row("b", "c\td"), row("", "")])
    given = "a\nb\tc\td\n\t\n"
    scores = rows[:, 1] / 2
    printed = run(classifier, "classify", given=given)[0]
    assert printed == "".join(f"sum é\t{score:g}\n" for score in scores)
    output = tmp_path / "scores.npy"
    printed = run(classifier, "classify", "--json", "-o", output, given=given)[0]
    assert list(map(json.loads, printed.splitlines())) == [
        {"label": "sum é", "score": score} for score in scores
    ]
    assert (np.load(output) == rows / 2).all()


def test_embed_gives_a_classifiers_logits(classifier):
    rows, notes = embed(classifier, "a\tb\n")
    assert rows == [row("a", "b")]
    assert "logits" in notes


def test_each_token_gets_a_label(snug):
    model = build(snug, "-D", "TASK=tag")
    printed = run(model, "classify", given="ce\n\nd\n")[0]
    assert printed == "c\tlength\t0.5\ne\tsecond\t0.5\n\n\nd\tsum é\t0.5\n\n"
    printed = run(model, "classify", "--json", given="c")[0]
    assert json.loads(printed) == [{"token": "c", "label": "length", "score": 0.5}]
    assert "use 'classify'" in run(model, "embed", "-o", "rows.npy", status=1)[1]


def test_a_model_says_what_it_cannot_do(embedder, snug):
    assert "use 'embed'" in run(embedder, "classify", status=1)[1]
    weights = language.write_folder(snug.folder / "weights", language.letters())
    words = ("embed", language.SOURCE, "--weights", weights, "-o", "rows.npy")
    assert "language model" in snug(*words, status=1).stderr


def test_through_the_compiler(snug):
    weights = encoder.write_folder(snug.folder / "weights")
    (snug.folder / "lines.txt").write_text("a\nbc\n")
    snug("embed", SOURCE, "lines.txt", "--weights", weights, "-o", "rows.npz")
    assert np.load(snug.folder / "rows.npz")["embeddings"].tolist() == [row("a"), row("bc")]
