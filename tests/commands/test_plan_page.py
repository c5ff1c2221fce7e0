"""`snug plan --html` in a real browser, the chart in the terminal, and odd names in a drawing."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from onnx_models import constant, model, node, port, save

from tests.harness.browser import Browser
from tests.harness.compiler import ROOT

MARKUP = "</script><b>"

LAYERS = """dim B <= 64
weight first = ones([128, 512])
weight second = ones([512, 256])
weight third = ones([256, 16])
fn layer(x, w) {
  return tanh(x @ w)
}
entry forward(x: f32[B, 128]) -> (y) {
  let hidden = tanh(x @ first)
  let narrow = layer(hidden, second)
  return narrow @ third
}
entry double(x: f32[B]) -> (y) {
  return x * 2
}
"""

TRAINING = """dim B <= 256
weight layers = [normal([256, 256]) for _ in range(4)]
entry train(x: f32[B, 256]) -> (loss) {
  let h = x
  for w in layers {
    h = tanh(h @ w)
  }
  let loss = mean(h * h)
  layers = layers - 0.1 * grad(loss, layers)
  return loss
}
"""

NAMED = f"""weight w = {{["{MARKUP}"]: ones([4, 4]), ["&lt;!-- {{{{data}}}}"]: ones([4])}}
entry f(x: f32[2, 4]) -> (y) {{
  w = w * 2
  return x @ w["{MARKUP}"]  # <!-- <script>
}}
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture
def show(snug, browser):
    """Opens the page of a source or a path, and gives the plan's JSON."""

    def show(source, *options, status=0):
        path = source if isinstance(source, Path) else snug.write(source).name
        result = snug("plan", path, "--html", "plan.html", "--json", *options, status=status)
        browser.open(snug.folder / "plan.html")
        return json.loads(result.stdout)

    return show


def buffer_named(browser, name):
    titles = browser.each("#chart .buffer", "[element.textContent, element.dataset.buffer]")
    (position,) = [position for title, position in titles if title.startswith(f"{name}:")]
    return f'[data-buffer="{position}"]'


def test_the_arena_is_drawn_to_scale_and_a_click_explains_a_buffer(snug, browser, show):
    plan = show(LAYERS, "--disable-pass", "stream")
    assert browser.requests == [(snug.folder / "plan.html").as_uri()]
    assert plan["lower_bound_bytes"] == 192 << 10
    assert browser.text(".peak-label") == "peak: 192.0 KiB at step 2"
    hidden, narrow = buffer_named(browser, "hidden"), buffer_named(browser, "narrow")
    whole, large, small = (browser.box(part) for part in ("#chart .well", hidden, narrow))
    assert large["height"] == pytest.approx(whole["height"] * 2 / 3, abs=1.5)
    assert large["bottom"] <= small["top"] or small["bottom"] <= large["top"]
    assert large["left"] < small["left"] < browser.box(".peak")["x"] < large["right"]

    browser.click(narrow)
    details = browser.text("#buffer")
    for text in ("f32[B, 256]", "65536 bytes", "steps 2 to 3 of 3", "model.snug:6"):
        assert text in details
    assert re.search(r"return tanh\(x @ w\)\s+Called from.*let narrow = layer", details, re.S)
    assert "third: f32[256, 16]" in browser.text("#memory-view .columns")

    browser.drag((small["left"] + 9, small["top"] + 9), (small["right"] - 9, small["bottom"] - 9))
    assert browser.box(narrow)["height"] == pytest.approx(whole["height"], abs=1.5)
    browser.click(narrow, clicks=2)
    assert browser.box(narrow) == small

    browser.click('[aria-label="Entry"] button:last-child')
    assert "double stores nothing" in browser.text("#memory-view")


def test_what_a_streamed_loop_gives_has_the_line_that_computes_it(snug):
    source = """entry f(x: f32[64, 32]) -> (y) {
      let grown = exp(x)
      let sums = sum(grown, axis = 0)
      return sums[:, none] * max(grown * x, axis = 0)
    }"""
    plan = json.loads(snug("plan", snug.write(source).name, "--tile", "32", "--json").stdout)
    found = {buffer["name"]: buffer["place"] for buffer in plan["peak_buffers"]}
    assert found["sums"] == "model.snug:3" and "loop" not in found


def test_the_scratch_of_threads_has_a_chart_in_light_and_dark(browser, show):
    show(ROOT / "examples/attention/attention.snug")
    browser.click('[aria-label="Space"] button:last-child')
    assert "a thread's scratch" in browser.text("#buffer")
    assert browser.each("#chart .loop")
    colours = []
    for scheme in ("dark", "light"):
        browser.prefer(scheme)
        colours += browser.each("body", "getComputedStyle(element).backgroundColor")
    dark, light = (sum(map(int, re.findall(r"\d+", colour))) for colour in colours)
    assert dark < 128 and light > 640


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_kernels_show_their_code(snug, browser, show, target):
    plan = show(LAYERS, "--target", target, "--entry", "forward")
    browser.click("[data-tab=kernels]")
    assert len(browser.each(".kernel-row")) == plan["kernels"]
    browser.type("#kernels-view input", "hidden")
    browser.click(".kernel-row:last-child")
    code = browser.text("#kernel pre")
    assert "tanh" in code and ("SNUG_KERNEL(" in code) == (target == "cuda")
    if target == "cpu":
        snug("compile", "model.snug", "--entry", "forward", "--emit", "source", "-o", "model")
        assert code in (snug.folder / "model/model_kernels_0.c").read_text()


def test_a_pass_shows_what_it_changed_and_not_what_it_renumbered(snug, browser, show):
    show("entry f(x: f32[4]) -> (y) {\n  return sum(sqrt(exp(x) + exp(x)) + 3)\n}\n")
    browser.click("[data-tab=passes]")
    passes = [line.split()[0] for line in snug("ir", "--list-passes").stdout.splitlines()]
    assert browser.each(".pass", "element.dataset.pass") == ["source", *passes]
    browser.click("[data-pass=simplify]")
    (removed,) = browser.each(".line.removed")
    assert "exp(x)" in removed and not browser.each(".line.added")
    browser.click("[data-pass=lower]")
    dump = snug("ir", "model.snug", "--after", "lower").stdout
    assert browser.each(".line") == dump.rstrip().split("\n")


def test_differences_give_back_both_texts(browser, show):
    show(LAYERS)
    random = np.random.default_rng(0)
    for letters in (2, 5, 26):
        old, new = ([chr(97 + n) for n in random.integers(letters, size=200)] for _ in range(2))
        rows = browser.evaluate(f"difference({old}, {new})")
        assert [row["text"] for row in rows if row["kind"] != "added"] == old
        assert [row["text"] for row in rows if row["kind"] != "removed"] == new


def test_long_dumps_are_compressed_and_only_visible_lines_are_drawn(snug, browser, show):
    source = TRAINING.replace("range(4)", "range(60)")
    show(source)
    dumps = snug("ir", "model.snug", "--after", "all").stdout
    assert (snug.folder / "plan.html").stat().st_size < len(dumps) / 2
    browser.click("[data-tab=passes]")
    browser.click("[data-pass=lower]")
    assert len(browser.each(".line")) < 100
    browser.evaluate("document.getElementById('lines').scrollTop = 1e9")
    browser.click("#passes-view h2")
    assert browser.each(".line")[-1] == dumps.splitlines()[-1]


def test_a_budget_that_is_not_met_gives_a_page_with_its_moves(browser, show):
    plan = show(TRAINING, "--memory-budget", "1K", "--offload", status=3)
    smallest = plan["smallest_budget_bytes"]
    verdict = f"iB over the budget: the smallest that can be met is {smallest} bytes"
    assert verdict in browser.text("#summary")
    browser.click("[data-tab=moves]")
    text = browser.text("#moves-view")
    assert "until nothing more could be saved" in text
    assert {"stream", "offload"} <= {move["kind"] for move in plan["moves"]}
    for move in plan["moves"][:10]:
        assert move["what"] in text
    assert "weight layers = [normal" in text


def test_a_distributed_plan_lists_its_exchanges(browser, show):
    plan = show(TRAINING, "--distributed")
    browser.click("[data-tab=exchanges]")
    shown = browser.each("#exchanges-view td > code")
    assert shown and shown == [exchange["what"] for exchange in plan["exchanges"]]


def test_a_profile_shows_its_times_only_on_its_own_program(snug, browser, show):
    options = ["--entry", "forward", "--memory-budget", "860K", "--max-threads", "1"]
    bench = snug("bench", snug.write(LAYERS), *options, "--seconds", "0.01", "--profile", "--json")
    snug.write(bench.stdout, "times.json")
    rows = json.loads(bench.stdout)["profile"]
    assert show(LAYERS, *options, "--profile", "times.json")["moves"]
    assert browser.evaluate("plan.stops.length") > 1
    assert len(browser.each("#chart .time")) == len(rows)
    browser.click("[data-tab=kernels]")
    assert browser.each(".kernel-row > :first-child") == [row["kernel"] for row in rows]
    share = re.search(r"([\d.]+)% of all", browser.text("#kernel"))[1]
    assert float(share) == pytest.approx(rows[0]["percent"], abs=0.06)

    page = (snug.folder / "plan.html").read_bytes()
    for old, new, reason in [
        ("third = ones([256, 16])", "third = ones([256, 17])", "planned"),
        ("hidden", "inner", "its kernel_"),
        ("tanh(x @ first)", "exp(x @ first)", "different code"),
    ]:
        snug.write(LAYERS.replace(old, new))
        words = ["--html", "plan.html", "--profile", "times.json"]
        message = snug("plan", "model.snug", *options, *words, status=1).stderr
        assert "'times.json' is the profile of another program" in message and reason in message
    assert (snug.folder / "plan.html").read_bytes() == page


BENCH = {"entry": "forward", "planned_bytes": 1, "threads": 1, "median_ms": 1, "dims": {}}


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("median 3 ms", "is not a profile: line 1"),
        ("[]", "is not a profile"),
        (json.dumps(BENCH), "has no times of kernels"),
        (json.dumps({**BENCH, "profile": [{"kernel": "kernel_0"}]}), "row 1 is not a kernel"),
        (json.dumps({**BENCH, "profile": [], "entry": "train"}), "has no entry 'train'"),
    ],
)
def test_a_bad_profile_is_named(snug, text, complaint):
    words = ["--html", "plan.html", "--profile", snug.write(text, "times.json")]
    assert complaint in snug("plan", snug.write(LAYERS), *words, status=1).stderr
    assert not (snug.folder / "plan.html").exists()


def test_the_page_replaces_no_input(snug):
    path = snug.write(LAYERS)
    assert snug("plan", path, "--html", path, status=None).returncode in (1, 2)
    assert path.read_text() == LAYERS


def onnx_with_markup(snug, role):
    names = {"input": "x", "weight": "w", "output": "y", role: MARKUP}
    x, w, y = names.values()
    nodes = [node("MatMul", [x, w], [y])]
    return save(snug, model(nodes, [port(x, [2, 4])], [y], [constant(w, np.ones((4, 4)))]))


@pytest.mark.parametrize("role", ["leaf", "input", "weight", "output"])
def test_markup_in_a_name_is_text_in_the_page_and_in_a_drawing(snug, browser, show, role):
    path = snug.write(NAMED) if role == "leaf" else onnx_with_markup(snug, role)
    show(path)
    labels = browser.each("#memory-view td > :is(.link, .faint)")
    assert any(MARKUP in label for label in labels), labels
    for tab in ("moves", "kernels", "passes"):
        browser.click(f"[data-tab={tab}]")
    assert MARKUP in browser.text("#lines")
    assert len(browser.each("script")) == 2 and browser.each("b", "element.id") == ["total"]

    drawing = snug.write(snug("ir", path, "--format", "dot").stdout, "model.dot")
    picture = ElementTree.fromstring(snug.execute("dot", "-Tsvg", drawing).stdout)
    labels = "\n".join(picture.itertext())
    assert MARKUP in labels
    assert role != "leaf" or "w.&lt;!-- {{data}}" in labels


def test_a_source_that_is_not_utf8_keeps_its_lines(snug, browser, show):
    source = LAYERS.replace("(x @ first)", "(x @ first)  # caf\xe9").encode("latin-1")
    show(snug.write(source))
    assert "# caf?" in browser.text("#memory-view")


@pytest.mark.parametrize("locale, full", [("C", "#"), ("C.UTF-8", "█")])
def test_the_terminal_charts_the_arena(snug, locale, full):
    path = snug.write(LAYERS)
    text = snug("plan", path, "--disable-pass", "stream", env={"LC_ALL": locale}).stdout
    chart = text.split("Live in the arena over the 3 steps of forward\n")[1].splitlines()
    assert chart[0] == "   192.0 KiB |" + " " * 22 + full * 21
    assert chart[4] == " " * 13 + "|" + full * 64
    assert chart[5].index("^") == chart[0].index(full)
    assert chart[6].strip() == "peak (^) at step 2"
