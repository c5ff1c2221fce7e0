"""The manual page, completion and the syntax files, against the compiler's own tables."""

import json
import os
import pty
import re
import select

import pytest

from tests.harness.compiler import ROOT

SHARE = ROOT / "share"


def offers(snug, *words):
    return [line.split("\t")[0] for line in snug("--complete", *words).stdout.splitlines()]


def options_by_command(snug):
    commands = re.findall(r"^  (?!snug)(\w+) ", snug("--help").stdout, re.MULTILINE)
    assert "compile" in commands
    return {
        command: re.findall(r"^  (-\S+)", snug(command, "--help").stdout, re.MULTILINE)
        for command in commands
    }


def test_the_manual_page_has_every_command_and_option(snug):
    source = snug.write(snug("--manual").stdout, "snug.1")
    result = snug.execute("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", source)
    assert not result.stderr
    shared = result.stdout.split("\nSHARED OPTIONS")[1]
    sections = {part.split()[0]: part for part in re.split(r"\n   snug ", result.stdout)}
    for command, options in options_by_command(snug).items():
        listed = re.findall(r"^ {7}(-\S+)", sections[command] + shared, re.MULTILINE)
        assert set(options) <= set(listed)


def test_the_compiler_offers_what_its_help_lists(snug):
    listed = options_by_command(snug)
    assert offers(snug, "") == [*listed, "help"]
    assert offers(snug, "help", "") == list(listed)
    for command, options in listed.items():
        assert sorted(offers(snug, command, "-")) == sorted([*options, "--help"])
    passes = [line.split()[0] for line in snug("ir", "--list-passes").stdout.splitlines()]
    assert offers(snug, "ir", "--after", "") == [*passes, "all"]
    assert {"fuse", "lower"} & set(offers(snug, "run", "--disable-pass", "")) == {"fuse"}
    assert offers(snug, "compile", "-o", "") == offers(snug, "nonsense", "-") == []


def type_into(snug, command, setup, lines):
    """Gives what an interactive shell makes of each line and a tab."""
    process, terminal = pty.fork()
    if process == 0:
        os.chdir(snug.folder)
        environment = {"HOME": str(snug.folder), "TERM": "dumb", "PATH": snug.environment["PATH"]}
        os.execvpe(command[0], command, environment)
    # Ctrl-A goes to the start of the line, which then prints itself.
    keys = "".join(f"{line}\t\x01echo >>completed \n" for line in lines)
    os.write(terminal, f"{setup}; echo RE''ADY\n".encode())
    seen = b""
    try:
        while select.select([terminal], [], [], 60)[0]:
            seen += os.read(terminal, 4096)
            if keys and b"prompt>" in seen.partition(b"READY")[2]:
                os.write(terminal, f"{keys}exit\n".encode())
                keys = ""
    except OSError:
        pass  # The shell has ended.
    os.close(terminal)
    os.waitpid(process, 0)
    return (snug.folder / "completed").read_text().splitlines()


LINES = {
    "snug comp": "snug compile",
    "snug plan --memory-b": "snug plan --memory-budget",
    "snug compile --emit li": "snug compile --emit lib",
    "snug compile --emit=so": "snug compile --emit=source",
    "snug compile mod": "snug compile model.snug",
    "snug compile --weights mod": "snug compile --weights model.snug",
}


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_shell_completes(snug, shell):
    snug.write("")
    snug.environment["PATH"] = f"{snug.path.parent}:{os.environ['PATH']}"
    script = SHARE / f"completions/snug.{shell}"
    if shell == "bash":
        setup = f"PS1=prompt'>'; source '{script}'"
        completed = type_into(snug, ["bash", "--norc"], setup, LINES)
    elif shell == "zsh":
        snug.write(script.read_text(), "functions/_snug")
        setup = "PS1=prompt'>'; fpath+=~/functions; bindkey -e; autoload compinit; compinit -uD"
        completed = type_into(snug, ["zsh", "-f"], setup, LINES)
    else:
        asks = [f"complete --do-complete '{line}'" for line in LINES]
        program = "; ".join([f"source '{script}'", *asks])
        answers = snug.execute("fish", "--no-config", "-c", program, env={"HOME": str(snug.folder)})
        completed = [
            f"{line.rsplit(' ', 1)[0]} {answer.split()[0]}"
            for line, answer in zip(LINES, answers.stdout.splitlines(), strict=True)
        ]
    assert completed == list(LINES.values())


def samples():
    """Lines, each with the place of a word and whether an editor should colour it."""
    reserved = re.findall(
        r'^"([a-z]+)" ', (ROOT / "frontend/syntax/lexer.l").read_text(), re.MULTILINE
    )
    tokens = (ROOT / "frontend/syntax/tokens.c").read_text()
    contextual = re.findall(r'\{"(\w+)", TOKEN_\w+, (true|false)\}', tokens)
    types = re.findall(r'"([a-z]+\d+|bool)"', (ROOT / "runtime/core/element.h").read_text())
    assert len(reserved) > 10 and len(contextual) > 5 and len(types) > 10
    for word in [*reserved, *types, "none", "inf", "1_000", "0x1F", ".5e-3", '"a"', "'a'", "# a"]:
        yield f"{word} x", 0, True
    for word, starts_statement in contextual:
        yield (f"{word} x", 0, True) if starts_statement == "true" else (f"x {word} y", 2, True)
        yield f"x.{word} = 1", 2, False
        yield f"{word} = 1", 0, False
    yield "x1 = y", 1, False
    yield "format = y", 0, False
    yield '"a\\"#" + y', 9, False


def test_vim_colours_the_words_of_the_language(snug):
    cases = list(samples())
    snug.write("\n".join(line for line, _, _ in cases))
    groups = ", ".join(f"synID({row}, {case[1] + 1}, 1)" for row, case in enumerate(cases, 1))
    script = [f"let &runtimepath .= ',{SHARE}/vim'", "syntax on", "edit model.snug"]
    snug.write("\n".join([*script, f"call writefile([{groups}], 'groups')", "quit"]), "test.vim")
    snug.execute("vim", "-Nes", "-u", "NONE", "-i", "NONE", "-S", "test.vim")
    found = (snug.folder / "groups").read_text().split()
    assert [(*case[:2], group != "0") for case, group in zip(cases, found, strict=True)] == cases


def test_the_textmate_grammar_colours_them_too():
    """Its expressions mean the same to Python."""
    grammar = json.loads((SHARE / "textmate/snug.tmLanguage.json").read_text())
    rules = [
        rule.get("match")
        or f"{rule['begin']}(?:{rule['patterns'][0]['match']}|.)*?(?:{rule['end']})"
        for rule in grammar["patterns"]
    ]
    for line, column, is_coloured in samples():
        spans = [range(*match.span()) for match in re.finditer("|".join(rules), line)]
        assert any(column in span for span in spans) == is_coloured, line
