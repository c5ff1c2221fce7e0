"""`finetune` on a tiny model whose tokens are bytes. tests/architectures compares with peft."""

import json
import shutil
import signal
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.harness.training import contents, read_log, start, wait_for_size
from tests.harness.tuning import CONTEXT, conversation, write_lines, write_llama

TEXTS = [{"text": "abc " * count} for count in range(1, 13)]
COMPILING = ["--context", CONTEXT, "--max-threads", 1]


@pytest.fixture(scope="module")
def model(module_snug):
    module_snug.environment["SNUG_PYTHON"] = sys.executable
    return write_llama(module_snug.folder / "model")


@pytest.fixture(scope="module")
def tuner(module_snug, model):
    module_snug("compile", model, "--lora", 2, *COMPILING, "--name", "model", "-o", "tuner")
    return module_snug.folder / "tuner"


@pytest.fixture
def tune(snug, tuner):
    snug.environment["SNUG_PYTHON"] = sys.executable
    write_lines(snug.folder / "data.jsonl", TEXTS)

    def run(*words, data="data.jsonl", output="out", status=0):
        words = ["--data", data, "--rate", 0.01, "-o", output, *words]
        return snug.execute(tuner, "finetune", *words, status=status)

    return run


@pytest.fixture
def counts(snug, tune):
    """The tokens that count in each step of an epoch."""

    def run(data, *words):
        tune("--log", "log", *words, data=data)
        return sorted(step["count"] for step in read_log(snug.folder / "log", "loss"))

    return run


def test_an_adapter_is_written_and_the_last_step_is_validated(snug, tune, model):
    words = ["--valid", "data.jsonl", "--steps", 31, "--log", "out/log", "--json"]
    assert json.loads(tune(*words).stdout)["steps"] == 31
    validations = read_log(snug.folder / "out/log", "valid_loss")
    assert validations[-1]["valid_step"] == 31
    assert validations[-1]["valid_loss"] < 0.8 * validations[0]["valid_loss"]
    config = json.loads((snug.folder / "out/adapter_config.json").read_text())
    assert (config["r"], config["base_model_name_or_path"]) == (2, str(model))
    tensors = load_file(snug.folder / "out/adapter_model.safetensors")
    assert len(tensors) == 14
    assert "give it to --adapter" in snug("generate", "out", "a", status=1).stderr
    assert tensors["base_model.model.model.layers.0.mlp.up_proj.lora_B.weight"].any()


def test_all_weights_give_a_whole_model(snug, tune, model):
    words = ["--data", "data.jsonl", "--valid", "data.jsonl", "--log", "log", *COMPILING]
    snug("finetune", model, *words, "--rate", 0.01, "-o", "new/tuned")
    tuned = snug.folder / "new/tuned"
    assert contents(tuned).keys() == contents(model).keys()
    assert contents(tuned)["tokenizer.json"] == contents(model)["tokenizer.json"]
    assert json.loads((tuned / "config.json").read_text())["torch_dtype"] == "float32"
    before, after = (load_file(each / "model.safetensors") for each in (model, tuned))
    assert before.keys() == after.keys()
    same = [name for name in before if np.array_equal(before[name], after[name])]
    assert same == ["model.layers.0.self_attn.rotary_emb.inv_freq"]
    assert np.array_equal(after["lm_head.weight"], after["model.embed_tokens.weight"])
    loss = read_log(snug.folder / "log", "valid_loss")[-1]["valid_loss"]
    snug("finetune", tuned, *words, "--rate", 0, "-o", "again")
    assert read_log(snug.folder / "log", "valid_loss")[-1]["valid_loss"] == loss
    refusal = snug("finetune", tuned, *words, "--rate", 1, "-o", tuned, status=2).stderr
    assert "the model itself" in refusal


def test_nothing_of_an_earlier_result_is_left_over(snug):
    snug.environment["SNUG_PYTHON"] = sys.executable
    model = write_llama(snug.folder / "model")
    words = ["finetune", model, "--data", write_lines(snug.folder / "data.jsonl", TEXTS)]
    extras = [snug.write("{}", f"model/{name}") for name in ["generation_config.json", "LICENSE"]]
    snug(*words, *COMPILING, "--rate", 0, "-o", "out")
    for name in extras:
        (snug.folder / name).unlink()
    snug.write("mine", "out/LICENSE")
    snug(*words, *COMPILING, "--rate", 0, "-o", "out")
    assert contents(snug.folder / "out").keys() == {*contents(model), "LICENSE"}


def test_a_text_counts_with_its_end_token(snug, counts):
    lines = [{"text": "abcd", "id": 10**30}, {"text": ""}, {"text": "ab</s>", "messages": None}]
    assert counts(write_lines(snug.folder / "texts", lines), "--batch", 1) == [2, 4]
    assert counts("texts") == [6]


def test_only_the_assistants_tokens_count(snug, counts):
    parts = [{"type": "text", "text": "ab"}, {"type": "text", "text": "cde"}]
    lines = [conversation("q", "abc"), conversation("q", parts), conversation("q", "", "r")]
    assert counts(write_lines(snug.folder / "chats", lines), "--batch", 1) == [1, 4, 6]
    long = conversation("q", "abc", "r", "defgh", "s", "i")
    assert sum(counts(write_lines(snug.folder / "chats", [long]), "--overlong", "split")) == 12
    long["messages"][3]["weight"] = 0
    assert sum(counts(write_lines(snug.folder / "chats", [long]), "--overlong", "split")) == 6


def test_plain_text_is_cut_into_pieces(snug, tune, counts):
    snug.write("{a}\n\n" * 30, "book.txt")
    assert counts("book.txt") == [19, 63, 63]
    assert counts("book.txt", "--batch-tokens", 48, "--batch", 1) == [25, 25, 47, 47]
    assert counts(snug.write("\n \n" + "{a}\r\n\r\n" * 29 + "{a}", "saved.txt")) == [19, 63, 63]
    snug.write("some words, " * 100_000 + "é" * 400_000, "long.txt")
    assert "long.txt: 2000000 tokens in 31250" in tune("--steps", 1, data="long.txt").stderr


def test_files_as_people_save_them_give_the_same_adapter(snug, tune, tuner, model):
    tune()
    clean = (snug.folder / "data.jsonl").read_bytes()
    snug.write(b"\xef\xbb\xbf\r\n " + clean.replace(b"\n", b" \r\n\r\n").rstrip(), "saved.txt")
    tune(data="saved.txt", output="saved")
    options = " ".join(map(str, ["--lora", 2, *COMPILING]))
    for number, command in enumerate(
        [f"{tuner} finetune", f"{snug.path} finetune {model} {options}"]
    ):
        snug.execute("sh", "-c", f"cat saved.txt | {command} --data - --rate 0.01 -o piped{number}")
    for name in "saved", "piped0", "piped1":
        assert contents(snug.folder / name) == contents(snug.folder / "out")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "a"', "not valid JSON"),
        ("words", "no JSON object"),
        ('{"text": 1}', '"text" must be a string'),
        ('{"prompt": "a"}', 'needs "messages" or "text", but has "prompt"'),
        (json.dumps({"text": "a" * CONTEXT}), "65 tokens, beyond the context of 64; --overlong"),
        (json.dumps({"text": "a" * 3 * 2**20}), "more than 2 MiB"),
        (json.dumps({"text": "a", "more": [{}] * 40_000}), "32768 values"),
        (json.dumps(conversation("q")), "no message of the assistant's"),
        (json.dumps(conversation("q", None)), 'message 2: its "content" must be'),
        (json.dumps(conversation([{"type": "image"}], "a")), "message 1: part 1"),
        ('{"messages": [{"role": "tool", "content": ""}]}', 'the role is "tool"'),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_line_is_an_error_with_its_number(snug, tune, line, cause):
    snug.write(f'\n{{"text": "a"}}\n\n{line}\n', "bad.jsonl")
    refusal = tune("--valid", "bad.jsonl", status=1).stderr
    assert "error: bad.jsonl:4: " in refusal and cause in refusal
    assert not (snug.folder / "out").exists()


@pytest.mark.parametrize("overlong", ["cut", "drop"])
def test_data_in_which_nothing_counts_is_refused(snug, tune, overlong):
    late = conversation("q" * CONTEXT, "a")
    write_lines(snug.folder / "late.jsonl", [late])
    for files in ["late.jsonl", "data.jsonl"], ["data.jsonl", "late.jsonl"]:
        refusal = tune("--overlong", overlong, "--valid", files[0], data=files[1], status=1).stderr
        assert f"late.jsonl: no token counts for the loss in what --overlong {overlong}" in refusal
    assert not (snug.folder / "out").exists()
    write_lines(snug.folder / "data.jsonl", [late, conversation("q", "a")])
    assert "in 1 of them, no token" in tune("--overlong", overlong).stderr


def test_other_json_is_not_taken_for_plain_text(snug, tune, counts):
    for value, advice in (TEXTS, "jq -c '.[]'"), (TEXTS[0], "jq -c ."):
        assert advice in tune(data=snug.write(json.dumps(value, indent=2), "data"), status=1).stderr
    assert counts(snug.write("[ {a}] b", "data")) == [7]


def test_an_adapters_labels_have_a_version(snug, tune, model):
    tune()
    labels = {"format": "snug labels", "version": 1, "config": {}}
    snug.write(json.dumps(labels), "out/label_config.json")
    snug("ir", model, "--adapter", "out")
    snug.write(json.dumps({**labels, "version": 2}), "out/label_config.json")
    assert "is not version 1" in snug("ir", model, "--adapter", "out", status=1).stderr


def test_the_data_and_the_folder_are_checked_before_compiling(snug, tune, model):
    words = ["finetune", model, "--lora", 1, "--cc", "missing", "--rate", 1, "--data"]
    snug.write('{"text": "a"}\n[]', "bad.jsonl")
    assert "bad.jsonl:2: " in snug(*words, "bad.jsonl", "-o", "out", status=1).stderr
    assert "cannot write" in snug(*words, "data.jsonl", "-o", "bad.jsonl/out", status=1).stderr
    assert "needs -o DIR" in snug(*words, "data.jsonl", status=2).stderr


def test_only_an_unchanged_earlier_result_is_replaced(snug, tune, model):
    snug.write("mine", "out/README.md")
    tune()
    first = contents(snug.folder / "out")
    tune("--steps", 1)
    second = contents(snug.folder / "out")
    assert second != first and second["README.md"] == b"mine"
    assert "not finite" in tune("--rate", 1e30, status=1).stderr
    assert contents(snug.folder / "out") == second
    for name in "adapter_config.json", "adapter_model.safetensors":
        snug.write("mine", f"other/{name}")
        assert f"would replace 'other/{name}'" in tune(output="other", status=2).stderr
        (snug.folder / "other" / name).unlink()
    assert "the model itself" in tune(output=model, status=2).stderr
    assert "is a file" in tune(output="data.jsonl", status=2).stderr
    assert (
        "two outputs" in tune("--log", "other/adapter_config.json", output="other", status=2).stderr
    )


def test_a_resumed_run_has_the_bits_of_an_unbroken_one(snug, tune):
    tune("--steps", 15, "--valid", "data.jsonl", "--log", "out/log")
    words = ["--valid", "data.jsonl", "--log", "resumed/log", "--checkpoint", "run"]
    tune("--steps", 9, *words, output="resumed")
    assert "--rate was 0.01, and is now 0.1" in tune(*words, "--rate", 0.1, status=1).stderr
    tune("--steps", 15, *words, output="resumed")
    assert contents(snug.folder / "resumed") == contents(snug.folder / "out")


def test_an_interrupted_run_keeps_its_work_and_replaces_nothing(snug, tune, tuner):
    out, log = snug.folder / "out", snug.folder / "log"
    words = ["--data", snug.folder / "data.jsonl", "--steps", 10**9, "--log", log, "-o", out]
    results = []
    for rate in 0.01, 0.02:
        process = start(tuner, "finetune", *words, "--rate", rate)
        wait_for_size(process, log, 1)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
        results.append(contents(out))
        log.unlink()
    assert len(results[0]) == 2 and results[0] == results[1]


def test_a_compiler_in_a_virtual_environment_renders_templates_with_its_python(snug):
    model = write_llama(snug.folder / "model")
    (snug.folder / "venv/bin").mkdir(parents=True)
    snug.write("", "venv/pyvenv.cfg")
    snug.write(f'#!/bin/sh\ntouch used\nexec "{sys.executable}" "$@"\n', "venv/bin/python3")
    (snug.folder / "venv/bin/python3").chmod(0o755)
    installed = shutil.copy(snug.path, snug.folder / "venv/bin")
    unset = {"SNUG_PYTHON": "", "SNUG_CACHE": str(snug.folder / "cache")}
    snug.execute(installed, "plan", model, *COMPILING, env=unset)
    assert (snug.folder / "used").exists()
