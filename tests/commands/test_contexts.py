"""Many contexts in one C program: side by side on threads, and one after another."""

from tests.harness.compiler import ROOT

# Its product and its sums are shared among a context's threads.
FIRST = """
weight w: f32[256, 256]
state total = zeros([256])
entry step(x: f32[64, 256]) -> (y: f32[64, 256]) {
  let y = softmax(x @ w + total) + uniform([64, 256])
  total = total + mean(y, axis = 0)
  return y
}
"""

# It offloads its state, so each context has a file and one more thread.
SECOND = """
state history = zeros([4, 256])
entry step(x: f32[64, 256]) -> (y: f32[64, 256]) {
  history = history + x[:4]
  return tanh(x + sum(history, axis = 0) / 16) + uniform([64, 256])
}
"""


def build(snug, compiler):
    common = ["--emit", "lib", "--max-threads", "2", "--gemm", "builtin", "--cc", compiler]
    snug("compile", snug.write(FIRST), "--random-weights", "-o", "libfirst.a", *common)
    offload = ["--offload", "--dial", "offload=9"]
    snug("compile", snug.write(SECOND), *offload, "-o", "libsecond.a", *common)
    program = ["-D_GNU_SOURCE", "-I", ROOT, ROOT / "tests/harness/many_contexts.c"]
    libraries = ["libfirst.a", "libsecond.a", "-lm", "-pthread"]
    snug.execute(*compiler.split(), *program, *libraries, "-o", "contexts")


def test_eight_contexts_of_two_models_are_clean_under_the_thread_sanitizer(snug):
    build(snug, "cc -O1 -fsanitize=thread")
    assert "__tsan_write" in snug.execute("nm", "libfirst.a").stdout
    # An older sanitizer cannot start where a newer kernel scatters addresses widely.
    fixed_addresses = ["setarch", "--addr-no-randomize"]
    launcher = (
        [] if snug.execute(*fixed_addresses, "true", status=None).returncode else fixed_addresses
    )
    result = snug.execute(*launcher, "./contexts", "threads")
    assert not result.stderr
    differences, values = zip(*map(str.split, result.stdout.splitlines()), strict=True)
    assert differences == ("0",) * 8
    assert len(set(values)) == 8


def test_ten_thousand_contexts_leak_nothing(snug):
    build(snug, "cc")
    # Freed blocks in the C library's cache for each thread would count as in use.
    exact = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    _, before, after = snug.execute("./contexts", "leaks", 10_000, env=exact).stdout.splitlines()
    assert " threads 1 " in before
    assert after == before
