"""What `-D` makes of a value, by the kind of the `const` that it replaces."""

import pytest


def check(snug, declared, given, claim="true", status=0):
    snug.write(f"""\
const SIZES = [1, 2]
const X = {declared}
assert {claim}
entry e() -> (y: f32[]) {{ return len([X, SIZES]) }}
""")
    return snug("check", "model.snug", "-D", "SIZES=[1]", "-D", f"X={given}", status=status).stderr


@pytest.mark.parametrize(
    ("declared", "given", "meaning"),
    [
        *[("false", word, "false") for word in ("False", "FALSE", "no", "off", "0")],
        *[("false", word, "true") for word in ("True", "yes", "On", "1")],
        ("len(SIZES) > 0", "False", "false"),
        ("none", "False", "false"),
        ("0.5", "None", "none"),
        ("0.5", "2", "2.0"),
        ("1", "0.5", "0.5"),
        ("2", "[2, 1]", "[2, 1]"),
        ("[true, true]", "[0, 1]", "[false, true]"),
        ("none", "cosine", '"cosine"'),
        ('"de"', "no", '"no"'),
        ('"d" + "e"', "no", '"no"'),
        ("SIZES[1]", "3", "3"),  # The declared value has become an error.
    ],
)
def test_a_value_has_its_plain_meaning(snug, declared, given, meaning):
    claim = f"kind(X) == kind({meaning}) and str(X) == str({meaning})"
    assert check(snug, declared, given, claim) == ""


@pytest.mark.parametrize(
    ("declared", "given"),
    [
        *[("false", value) for value in ("flase", '"false"', "2", "0.0", "[false]")],
        ("not true", "nope"),
        ("[true]", '["false"]'),
        ("{bias: true}", '{bias: "no"}'),
        ("0", "off"),
        ("0.1", "tiny"),
        ("f32", "float16"),
        ("tanh", "swish"),
        ("none", "off"),
    ],
)
def test_another_kind_is_refused(snug, declared, given):
    assert f"model.snug:2:7: error: -D X={given} " in check(snug, declared, given, status=2)
