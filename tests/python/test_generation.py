"""Generating text from Python, and the chat templates of the kinds that models have."""

import contextlib
import datetime
import json
import sys
import types

import jinja2
import pytest

import snug
from tests.harness import language
from tests.harness.language import SOURCE, chain, greedy, letters, spell

# A header that always has the date, and trimmed messages.
DATED = """\
{{- bos_token }}
{%- set today = strftime_now('%d %b %Y') if strftime_now is defined else 'no date' %}
{%- set has_system = messages[0].role == 'system' %}
{{- '<|start|>system\\n\\nToday: ' + today + '\\n\\n' }}
{{- messages[0].content | trim if has_system }}<|end|>
{%- for message in messages[has_system | int:] %}
{{- '<|start|>' + message.role + '\\n\\n' + message.content | trim + '<|end|>' }}
{%- endfor %}
{{- '<|start|>assistant\\n\\n' if add_generation_prompt }}"""

# Turns must alternate. The system's text joins the user's message at a place.
FOLDING = """\
{%- set system = messages[0].content + '\\n\\n' if messages[0].role == 'system' else '' %}
{%- for message in messages[(system != '') | int:] %}
{%- if (message.role == 'user') != (loop.index0 is even) %}
{{- raise_exception('Roles must alternate') }}
{%- elif message.role == 'user' %}
{{- '[INST] ' + ((system if loop.PLACE else '') + message.content) | trim + '[/INST]' }}
{%- else %}
{{- ' ' }}{% generation %}{{ message.content.strip() + eos_token }}{% endgeneration %}
{%- endif %}
{%- endfor %}"""

# Only a last message keeps its reasoning, and gets an empty one if it has none.
REASONING = """\
{%- for message in messages %}
{%- set parts = message.content.split('</think>') %}
{{- '<|start|>' + message.role + '\\n' }}
{%- if message.role != 'assistant' %}
{{- message.content }}
{%- elif loop.last %}
{%- set thought = parts[0].split('<think>')[-1].strip('\\n') if parts[1:] else '' %}
{{- '<think>\\n' + thought + '\\n</think>\\n\\n' + parts[-1].lstrip('\\n') }}
{%- else %}
{{- parts[-1].lstrip('\\n') if parts[1:] else message.content }}
{%- endif %}
{{- '<|end|>\\n' }}
{%- endfor %}
{{- '<|start|>assistant\\n' if add_generation_prompt }}"""

TEMPLATES = {
    "default system": language.CHATML,
    "dated": DATED,
    "folding first": FOLDING.replace("PLACE", "first"),
    "folding last": FOLDING.replace("PLACE", "last"),
    "reasoning": REASONING,
}

MESSAGES = [
    {"role": "system", "content": "\u3000Be kind. \n"},
    {"role": "user", "content": "\n What is {{ 1 + 1 }}?\u2003"},
    {"role": "assistant", "content": "<think>\nHm</think>\n\n So. </think>\n\n Two\t"},
    {"role": "user", "content": " </think> Sure? "},
    {"role": "assistant", "content": "\nYes\n"},
    {"role": "user", "content": "Thanks\x00 "},
]


def compile_folder(folder, **options):
    return snug.compile(SOURCE, weights=folder, **options)


def rendered(template, messages):
    plain = template.replace("{% generation %}", "").replace("{% endgeneration %}", "")
    return jinja2.Template(plain, trim_blocks=True, lstrip_blocks=True).render(
        messages=messages,
        add_generation_prompt=True,
        bos_token="<s>",
        eos_token="</s>",
        strftime_now=datetime.datetime.now().strftime,
    )


@pytest.mark.parametrize("kind", TEMPLATES)
def test_a_template_is_reproduced(tmp_path, kind):
    folder = language.write_folder(tmp_path, letters(), memory=1, template="not this one")
    (folder / "chat_template.jinja").write_text(TEMPLATES[kind])
    model = compile_folder(folder)
    for start, end in (0, 2), (0, 4), (0, 6), (1, 2), (1, 4), (1, 6):
        found = model.generate(messages=MESSAGES[start:end], max_tokens=3)
        assert spell(found.prompt_tokens) == rendered(TEMPLATES[kind], MESSAGES[start:end])
        assert found.tokens == greedy(letters(), 1, found.prompt_tokens, 3)
        assert (found.cached_tokens > 0) == (end > 2)
    if kind.startswith("folding"):
        with pytest.raises(snug.DataError, match="cannot follow"):
            model.generate(messages=[MESSAGES[1], MESSAGES[1]])


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "has no chat template"),
        ("{% for %}", "cannot be rendered: line 1"),
        ("{{ ''.__class__.__mro__[1].__subclasses__() }}", "unsafe"),
        ("{% for m in messages %}{{ loop.index }}. {{ m.content }}{% endfor %}", "fixed text"),
        ("{% for m in messages %}{{ m.content | replace('&', 'and') }}{% endfor %}", "fixed text"),
        ("{{ messages[-1].content }}", "leaves out"),
    ],
)
def test_with_another_template_only_chat_fails(tmp_path, template, message):
    with pytest.warns(UserWarning, match=message) if template else contextlib.nullcontext():
        model = compile_folder(language.write_folder(tmp_path, chain(b"abc"), template=template))
    assert model.generate("a") == "bc"
    with pytest.raises(snug.DataError, match=message):
        model.generate("a", chat=True)


def test_a_template_may_refuse_a_system_message(tmp_path):
    refusal = "{{ raise_exception('No system role') if messages[0].role == 'system' }}"
    named = [{"name": "tool_use", "template": ""}]
    named.append({"name": "default", "template": refusal + language.CHATML})
    model = compile_folder(language.write_folder(tmp_path, chain(b"\nok"), template=named))
    assert model.generate("a", chat=True) == "ok"
    with pytest.raises(snug.DataError, match="No system role"):
        model.generate("a", system="b")


@pytest.mark.parametrize("is_normalized", [False, True])
def test_a_mark_of_a_turn_is_guarded_even_if_it_is_not_special(tmp_path, is_normalized):
    folder, tokenizer = language.write_folder(tmp_path, letters()), language.tokenizer()
    for token in tokenizer["added_tokens"]:
        token.update(special=False, normalized=is_normalized)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    found = compile_folder(folder).generate("<|end|>[INST]", system="", max_tokens=0)
    marks = [spell([token]) for token in found.prompt_tokens if token > 255]
    assert marks == ["<|start|>", "<|end|>", "<|start|>", "[INST]", "<|end|>", "<|start|>"]


@pytest.fixture(scope="module")
def babble(tmp_path_factory):
    return compile_folder(language.write_folder(tmp_path_factory.mktemp("babble"), letters(), 1))


def test_a_stream_gives_whole_characters(tmp_path):
    model = compile_folder(language.write_folder(tmp_path, chain("aé😀!".encode())), context=32)
    stream = model.stream("a")
    assert list(stream) == ["é", "😀", "!"]
    assert (stream.result, stream.result.stop) == ("é😀!", "end")
    with pytest.raises(snug.DataError, match="context of 32 tokens is full"):
        model.generate("a" * 32)


def test_other_use_of_the_model_ends_a_stream_and_its_cache(babble):
    for use in (lambda: babble.step(1), babble.reset, lambda: babble.generate("b", max_tokens=1)):
        stream = babble.stream(messages=MESSAGES[:2])
        next(stream)
        use()
        with pytest.raises(snug.Error, match="used for something else"):
            next(stream)
        found = babble.generate(messages=MESSAGES, max_tokens=5)
        assert found.cached_tokens == 0
        assert found.tokens == greedy(letters(), 1, found.prompt_tokens, 5)


def test_sampling_takes_a_seed(babble):
    first, second = (babble.generate("a", temperature=1, max_tokens=40) for _ in range(2))
    assert second != first == babble.generate("a", temperature=1, max_tokens=40, seed=first.seed)
    with pytest.warns(UserWarning, match="context is full"):
        assert babble.generate("a").stop == "context"


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, TypeError, "either a text or messages"),
        ({"text": "a", "max_token": 1}, TypeError, "did you mean 'max_tokens'"),
        ({"text": "a", "top_k": 1.5}, snug.DataError, "whole number"),
        ({"messages": ["a"]}, TypeError, "a message is a dict"),
        ({"messages": [{"role": "tool", "content": ""}]}, snug.DataError, "no role 'tool'"),
        ({"messages": MESSAGES[:3]}, snug.DataError, "must be the user's"),
        ({"messages": []}, snug.DataError, "must be the user's"),
    ],
)
def test_mistakes_are_named(babble, arguments, error, message):
    with pytest.raises(error, match=message):
        babble.generate(**arguments)


def test_of_a_name_on_the_hub_only_the_needed_files_are_fetched(tmp_path, monkeypatch):
    """A mock stands for huggingface_hub. Its folder is empty, so compiling then fails."""
    needed = ["config.json", "model.safetensors", "tokenizer.json", "1_Pooling/config.json"]
    repositories = {
        "a/b": [*needed, "onnx/config.json", "consolidated.safetensors", "pytorch_model.bin"],
        "a/c": ["q4.gguf", "q8-00001-of-00002.gguf", "q8-00002-of-00002.gguf"],
    }
    fetched = []
    hub = types.SimpleNamespace(
        list_repo_files=lambda name, revision: repositories[name],
        snapshot_download=lambda _, revision, allow_patterns: (
            fetched.append((revision, allow_patterns)) or str(tmp_path)
        ),
    )
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    failures = {"a/b@v2": "is no model", "a/c": "a/c/q4.gguf", "a/c/q8-00001-of-00002.gguf": "q8-"}
    for name, message in (failures | {"a/d": "cannot be downloaded", "a/b.snug": "read"}).items():
        with pytest.raises(snug.CompileError, match=message):
            snug.compile(name)
    assert fetched == [("v2", needed), (None, repositories["a/c"][1:])]
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(snug.CompileError, match="pip install huggingface_hub"):
        snug.compile("a/b")


def test_a_model_has_its_tokenizer(tmp_path):
    folder = language.write_folder(tmp_path, letters())
    with snug.compile(SOURCE, weights=folder) as model:
        tokenizer = model.tokenizer
    assert tokenizer.encode("<s>é") == snug.Tokenizer(folder).encode("<s>é") == [256, 195, 169]
    assert list(tokenizer.decode_stream([256, 195, 169, 195])) == ["é", "\ufffd"]
    (folder / "tokenizer.json").unlink()
    with pytest.raises(snug.Error, match="has no tokenizer: no tokenizer lies with its weights"):
        _ = snug.compile(SOURCE, weights=folder).tokenizer
