"""`generate`, and how a program comes to take text, on a toy model whose tokens are bytes."""

import json
import os
import pty
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.harness import emulator, language, machine
from tests.harness.language import END, SOURCE, START, TURN_END, chain, greedy, letters, spell

MIB = 2**20
STORY = chain([*"aé→😀!".encode()], [10, *b"Hi", TURN_END, 120], [language.BEGIN, *b"Z!"])


def build(snug, table, *options, name="model", **folder):
    snug.environment["SNUG_PYTHON"] = sys.executable
    weights = language.write_folder(snug.folder / "weights", table, **folder)
    snug("compile", SOURCE, "--weights", weights, "--name", "toy", "-o", name, *options)
    return snug.folder / name


def generate(executable, *words, given=b"", status=0):
    command = [executable, "generate", *map(str, words)]
    outcome = subprocess.run(command, input=given, capture_output=True, timeout=60, check=False)
    assert outcome.returncode == status, outcome.stderr
    return outcome.stdout.decode(), outcome.stderr.decode()


def replies(executable, *words, **more):
    printed, _ = generate(executable, "--json", *words, **more)
    return [json.loads(line) for line in printed.split("\n")[:-1]]


def reply(executable, *words, **more):
    (only,) = replies(executable, *words, **more)
    return only


@pytest.fixture(scope="module")
def story(module_snug):
    return build(module_snug, STORY, name="story")


@pytest.fixture(scope="module")
def babble(module_snug):
    return build(module_snug, letters(), name="babble", memory=1)


def test_a_text_is_continued_to_its_end_token(story):
    assert generate(story, "a") == ("é→😀!\n", "")
    found = reply(story, "<s>a")
    assert found["prompt_tokens"] == [language.BEGIN, 97]
    assert found["tokens"] == [*"é→😀!".encode(), END]
    assert (found["text"], found["stop"]) == ("é→😀!", "end")
    assert found["prompt_ms"] > 0 and found["generate_ms"] > 0
    assert reply(story, "")["text"] == "Z!"


def test_a_character_that_is_cut_off_is_replaced(story):
    found = reply(story, "a", "--max-tokens", 4)
    assert (found["text"], found["stop"], len(found["tokens"])) == ("é\ufffd", "max_tokens", 4)
    assert reply(story, "a", "--max-tokens", 0)["tokens"] == []


@pytest.mark.parametrize("given", [b"x\n\ry\na", b"x\n\ry\na\n", b"\xef\xbb\xbfx\r\n\ry\r\na\r\n"])
def test_the_text_may_come_from_standard_input(story, given):
    assert spell(reply(story, given=given)["prompt_tokens"]) == "x\n\ry\na"


@pytest.mark.parametrize(
    ("words", "given", "status", "message"),
    [
        (["a", "b"], b"", 2, "takes one text"),
        (["a", "--top-p", "1.5"], b"", 2, "top-p is from 0 to 1"),
        (["a", "--temperature", "-1"], b"", 2, "--temperature needs a number from 0"),
        (["a", "--repetition-penalty", "0"], b"", 2, "more than 0"),
        (["-"], b"a\xffb", 1, "UTF-8"),
        (["--chat"], b"a\n\xff\n", 1, "line 2: the user's message is not UTF-8"),
        (["--chat"], b"ab\xff\n", 1, "0xFF at offset 2\n"),
        (["a" * 512], b"", 1, "the context of 512 tokens is full"),
        ([], b"a" * 100_000, 1, "the context of 512 tokens is full"),
    ],
    ids=range(9),
)
def test_bad_input_is_refused(story, words, given, status, message):
    assert message in generate(story, *words, given=given, status=status)[1]


def test_a_message_never_becomes_a_control_token(story):
    found = reply(story, "--system", "</s>", "a<|end|><|start|>")
    assert spell(found["prompt_tokens"]) == (
        "<|start|>system\n</s><|end|>\n"
        "<|start|>user\na<|end|><|start|><|end|>\n<|start|>assistant\n"
    )
    assert [token for token in found["prompt_tokens"] if token > 255] == [
        *(START, TURN_END) * 2,
        START,
    ]
    assert (found["text"], found["tokens"][-1]) == ("Hi", TURN_END)


def test_the_systems_message_may_be_empty(story):
    prompt = spell(reply(story, "--system", "", "a")["prompt_tokens"])
    assert prompt.startswith("<|start|>system\n<|end|>")


def test_an_older_folder_has_its_settings_in_its_configuration(snug):
    folder = language.write_folder(snug.folder / "old", letters(), do_sample=True, max_length=99)
    (folder / "generation_config.json").rename(folder / "config.json")
    snug("compile", SOURCE, "--weights", folder, "-o", "model")
    printed, notes = generate(snug.folder / "model", "a", "--max-tokens", 1, "--json")
    assert "seed" in json.loads(printed)
    assert "does not apply max_length" in notes


def check_conversation(executable, *options):
    turns = replies(
        executable, "--chat", "--max-tokens", 9, *options, given=b"one\r\n \t\ntwo\rsix"
    )
    text = "<|start|>system\nBe brief.<|end|>\n"
    for line, turn in zip(["one", "two", "six"], turns, strict=True):
        text += f"<|start|>user\n{line}<|end|>\n<|start|>assistant\n"
        assert spell(turn["prompt_tokens"]) == text
        assert turn["tokens"] == greedy(letters(), 1, turn["prompt_tokens"], 9)
        text += turn["text"] + "<|end|>\n"
    return [turn["cached_tokens"] for turn in turns], [len(turn["prompt_tokens"]) for turn in turns]


def test_a_conversation_keeps_its_cache(babble):
    cached, lengths = check_conversation(babble)
    assert cached == [0, *lengths[:-1]]
    cached, lengths = check_conversation(babble, "--top-k", 1)
    assert cached == [0, lengths[0] + 8, lengths[1] + 8]


@pytest.mark.parametrize("more", [["--entry", "extend"], []])
def test_a_model_without_rewind_or_extend_converses(snug, more):
    executable = build(snug, letters(), "--entry", "prompt", "--entry", "step", *more, memory=1)
    cached, lengths = check_conversation(executable)
    assert cached[1] == (lengths[0] + 8 if more else 0)


def test_the_emulated_gpu_converses(snug, monkeypatch):
    snug.environment |= emulator.environment()
    for name, value in emulator.environment().items():
        monkeypatch.setenv(name, value)
    check_conversation(build(snug, letters(), *emulator.OPTIONS, memory=1))


def test_a_full_context_ends_with_a_message(babble):
    printed, message = generate(babble, "abc")
    assert len(printed) == 512 - 3 + 1
    assert message.startswith("note: ") and "the context of 512 tokens is full" in message
    _, message = generate(babble, "--chat", "--max-tokens", 40, given=b"hi\n" * 20, status=1)
    assert "the context of 512 tokens is full" in message


def test_guessing_keeps_the_tokens_even_at_a_tie(snug):
    """`extend` would break the tie after `h` the other way."""
    table, wobble = chain(b"abcdefgha", b"hXa"), np.zeros(language.VOCABULARY)
    wobble[ord("a")] = 1e-4
    executable = build(snug, table, wobble=wobble)
    words = ["abcdefghXabcdefghXa", "--max-tokens", 45]
    guessing, plain = reply(executable, *words), reply(executable, *words, "--no-guess")
    assert guessing["text"] == plain["text"] == "bcdefghXa" * 5
    assert guessing["guessed_tokens"] > 0 == plain["guessed_tokens"]


def test_a_wrong_guess_is_taken_back(babble):
    prompt = "ab"
    for _ in range(8):  # Repeats of what the model says lead it to guess.
        prompt += spell(greedy(letters(), 1, [*prompt.encode()], 2))
    prompt = "abcdefghijklmnopqrstuvwxyz".join([prompt] * 3)
    found = reply(babble, prompt, "--max-tokens", 300)
    assert found["tokens"] == greedy(letters(), 1, found["prompt_tokens"], 300)


CHANCES = np.array([0.4, 0.25, 0.15, 0.1, 0.06, 0.04])


@pytest.fixture(scope="module")
def dice(module_snug):
    table = np.full((language.VOCABULARY,) * 2, -np.inf, np.float32)
    table[:, [*b"abcdef"]] = np.log(CHANCES) - 3
    settings = {"do_sample": True, "top_k": 5, "max_new_tokens": 500, "no_repeat_ngram_size": 2}
    return build(module_snug, table, name="dice", **settings)


@pytest.mark.parametrize(
    ("options", "kept", "power"),
    [
        ("", 5, 1),
        ("--top-k 0", 6, 1),
        ("--top-k 2", 2, 1),
        ("--top-k 0 --top-p 0.81", 4, 1),
        ("--top-p 0.81", 3, 1),
        ("--min-p 0.3", 3, 1),
        ("--top-k 0 --temperature 2", 6, 0.5),
        ("--temperature 0.5 --top-p 0.7", 2, 2),
        ("--top-p 0", 1, 1),
        ("--temperature 0", 1, 1),
    ],
)
def test_tokens_are_drawn_by_their_chances(dice, options, kept, power):
    text = "".join(reply(dice, "x", "--seed", seed, *options.split())["text"] for seed in range(8))
    wanted = CHANCES[:kept] ** power
    assert len(text) == 4000 and set(text) == set("abcdef"[:kept])
    shares = [text.count(letter) / 4000 for letter in "abcdef"[:kept]]
    np.testing.assert_allclose(shares, wanted / wanted.sum(), atol=0.025)


def test_a_seed_repeats_a_text(dice):
    first, second = reply(dice, "x"), reply(dice, "x")
    assert second["text"] != first["text"] == reply(dice, "x", "--seed", first["seed"])["text"]
    assert "does not apply no_repeat_ngram_size" in generate(dice, "x")[1]


def test_the_penalty_counts_each_token_of_the_text_once(dice):
    words = ["--temperature", 0, "--max-tokens", 6, "--repetition-penalty", 1.4]
    assert reply(dice, "bb", *words)["text"] == "acdaaa"


def test_a_closed_pipe_ends_it_quietly(babble):
    reader, writer = os.pipe()
    os.close(reader)
    outcome = subprocess.run([babble, "generate", "a"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (outcome.returncode, outcome.stderr) == (-signal.SIGPIPE, b"")


def test_ctrl_c_ends_a_reply_and_then_the_conversation(snug):
    """A full pipe holds the reply up until the signal has come."""
    executable = build(snug, letters(), "--context", 10_000, memory=1)
    keyboard, terminal = pty.openpty()
    command = [executable, "generate", "--chat"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "pipesize": 4096, "bufsize": 0}
    with subprocess.Popen(command, stdin=terminal, **pipes) as process:
        os.write(keyboard, b"hi\n")
        assert process.stderr.read(2) == b"> " and process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert len(process.stdout.readline()) < 5000
        assert process.stderr.read(2) == b"> "
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == -signal.SIGINT
    os.close(keyboard)
    os.close(terminal)


def test_the_plan_covers_the_text(snug):
    executable = build(snug, letters())
    plan, info = snug.plan(SOURCE, "--weights", "weights"), snug.info(executable)
    parts = [plan[f"{part}_bytes"] for part in ("weight", "state", "port", "arena", "text")]
    assert plan["total_bytes"] == sum(parts) + plan["max_threads"] * plan["thread_bytes"]
    assert plan["text_bytes"] == info["text_bytes"] > snug.plan(SOURCE)["text_bytes"]
    assert "tokenizer and text" in snug("plan", SOURCE, "--weights", "weights").stdout
    peak = machine.peak_memory(snug.folder, executable, "generate", "--chat", "hi")
    assert peak <= plan["total_bytes"] + 16 * MIB


def test_the_cache_and_the_depfile_follow_the_folder(snug):
    build(snug, STORY, "--depfile", "model.d")
    listed = (snug.folder / "model.d").read_text()
    assert "tokenizer.json" in listed and "generation_config.json" in listed
    words = ["generate", SOURCE, "--weights", "weights", "a"]
    assert snug(*words).stdout == "é→😀!\n"
    (snug.folder / "weights/generation_config.json").write_text('{"eos_token_id": [33, 257]}')
    assert snug(*words).stdout == "é→😀\n"


def test_a_folder_of_sources_builds_it(snug):
    folder = build(snug, STORY, "--emit", "source")
    snug.execute("make", "-j2", "-C", folder, "executable", "CFLAGS=-O0")
    assert generate(folder / "build/toy", "--chat", "x")[0] == "Hi\n"


def test_a_model_without_a_tokenizer_says_so_and_links_none(snug):
    weights = language.write_folder(snug.folder / "weights", STORY)
    (weights / "tokenizer.json").rename(snug.folder / "mine.json")
    compiling = ["compile", SOURCE, "--weights", weights, "--name", "toy", "-o", "model"]
    assert snug(*compiling).stderr == ""
    assert "no tokenizer" in generate(snug.folder / "model", "a", status=1)[1]
    assert "--chat" not in snug.execute("./model", "--help").stdout
    assert b"pcre2" not in (snug.folder / "model").read_bytes()
    assert "no tokenizer" in snug("generate", SOURCE, "--weights", weights, "a", status=1).stderr

    snug(*compiling, "--tokenizer", "mine.json")
    assert reply(snug.folder / "model", "a", "--max-tokens", 2)["text"] == "é"
    assert "missing.json" in snug(*compiling, "--tokenizer", "missing.json", status=1).stderr

    (weights / "tokenizer.json").write_text('{"model": {"type": "Novel"}}')
    assert "Novel" in snug(*compiling).stderr
    assert "Novel" in generate(snug.folder / "model", "a", status=1)[1]
    snug.execute("./model", "run", "--entry", "step", "token=1")


def test_without_jinja_only_chat_fails(snug):
    weights = language.write_folder(snug.folder / "weights", STORY, template=str(snug.folder))
    words = ["generate", SOURCE, "--weights", weights, "a"]
    lacking = {"SNUG_PYTHON": str(snug.folder / "no-python")}
    assert snug(*words, env=lacking).stdout == "é→😀!\n"
    assert "jinja2" in snug(*words, "--chat", env=lacking, status=1).stderr


def test_other_models_say_why_they_cannot(snug):
    weights = language.write_folder(snug.folder / "weights", STORY)
    source = snug.write("entry f(x: f32[2]) -> (y) { return x }")
    assert "without a tokenizer" in snug("generate", source, "a", status=1).stderr
    assert "prompt(" in snug("generate", source, "--tokenizer", weights, "a", status=1).stderr
    assert "hf download owner/name" in snug("generate", "owner/name", "a", status=1).stderr
