"""The multilingual example goes from text to translations, also for a pair that it never saw."""

import numpy as np

from tests.harness.compiler import run
from tests.harness.multilingual import SOURCE, Recipe
from tests.harness.training import read_log

WORDS = 6
STEPS = 2000
# The encoders of a and b must agree to serve the decoder of d, so a can go to c too.
PAIRS = ["a_d", "b_d", "b_c"]
UNSEEN = "a_c"


def write_texts(folder):
    """Each language has its own words, and c puts them in the opposite order."""
    chance = np.random.default_rng(0)
    for part, count in [("train", 1600), ("valid", 60), ("test", 50)]:
        meanings = [chance.permutation(WORDS)[: chance.integers(1, 4)] for _ in range(count)]
        for language in "abcd":
            ordered = [words[::-1] if language == "c" else words for words in meanings]
            lines = [" ".join(f"{language}{word}" for word in words) + "\n" for words in ordered]
            (folder / f"{part}.{language}").write_text("".join(lines))


def test_the_bridge_learns_its_pairs_and_translates_an_unseen_one(snug):
    recipe = Recipe(snug.folder, PAIRS)
    write_texts(snug.folder)
    for language in "abcd":
        recipe.make_vocabulary(language, WORDS + 2)
    sizes = ["-DSMALL=true", f"-DV={WORDS + 2}", "-DWIDTH=16", "-DHEADS=3", "-DRATE=0.02"]
    sizes += [f"-DSTEPS={STEPS}", '-DLANGUAGES=["a", "b", "c", "d"]', f'-DUNSEEN=["{UNSEEN}"]']
    entries = [f"--entry={kind}_{pair}" for kind in ("train", "valid") for pair in PAIRS]
    entries += [f"--entry=translate_{pair}" for pair in ("b_c", UNSEEN)]
    snug("compile", SOURCE, *sizes, *entries, "-o", recipe.program)
    limits = ["--steps", STEPS, "--valid-every", STEPS, "--batch", 16]
    run(*recipe.training_command(), *limits, "--threads", 1)

    validations = read_log(snug.folder / "run.jsonl", "valid_loss")
    best = min(validations, key=lambda line: line["valid_loss"])
    for pair in PAIRS:
        true, shuffled = (recipe.perplexity(pair, shuffles) for shuffles in (False, True))
        assert np.isclose(np.log(true), best[f"valid_{pair}_loss"], atol=1e-5)
        assert true < 1.1 and shuffled > 10
    expected = np.array((snug.folder / "test.c").read_text().splitlines())
    # Without its source, a guess is right once in 18 times at best.
    for pair, least in [("b_c", 0.95), (UNSEEN, 0.3)]:
        assert np.mean(recipe.translate(pair).splitlines() == expected) >= least
