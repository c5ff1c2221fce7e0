"""What makes `snug run` compile again, and what becomes of compilers that die or take long.

The C compiler here is a script that compiles nothing, so that a new key costs no time. What it
links prints a number that counts the links.
"""

import os
import signal
import subprocess
import time

import numpy as np
import pytest
from safetensors.numpy import save

MODEL = "weight w: f32[2]\nentry e(x: f32[2]) -> (y: f32[2]) { return x * w }"
RUN = ["run", "model.snug", "--weights", "w.safetensors"]

# The test's own `hook` sees each call first.
COMPILER = """\
#!/bin/sh
. ./hook
case "$*" in
*-dumpmachine*) exec cc -dumpmachine;;
*--version*) exec cat version;;
*-print-file-name=libz.a*) exec echo libz.a;;
*-dM*) exec cat macros;;
esac
for word; do
  case $last,$word in
  -o,*) output=$word;;
  *.o) test -s "$word" || exit 1;;
  esac
  last=$word
done
case "$*" in
*" -c "*) echo object >"$output";;
*" -o "*)
  echo >>links
  printf '#!/bin/sh\\nexec echo %d\\n' "$(wc -l <links)" >"$output"
  chmod +x "$output";;
esac
"""


def tensors(value):
    return save({"w": np.float32([value, value])})


@pytest.fixture
def snug(snug):
    snug.write(MODEL)
    snug.write(tensors(1), "w.safetensors")
    snug.write(COMPILER, "pretend").chmod(0o755)
    for name in ("hook", "version", "libz.a", "macros", "flags", "include/mpi.h"):
        snug.write("# 1\n", name)
    snug.write("#!/bin/sh\necho cc -Iinclude $MPI_LIBRARY\n", "mpicc").chmod(0o755)
    snug.environment |= {"SNUG_CACHE": "cache", "CC": "./pretend", "MPICC": "./mpicc"}
    snug.environment.pop("SNUG_CACHE_BYTES", None)
    return snug


def link_number(snug, *words, env=None):
    return int(snug(*words, env=env).stdout)


def rewrite(path, content):
    """Keeps the file's size and its time of modification."""
    before = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


@pytest.mark.parametrize(
    "name", ["pretend", "version", "libz.a", "macros", "flags", "include/mpi.h"]
)
def test_a_changed_file_of_the_toolchain_is_noticed(snug, name):
    words = [*RUN, "--distributed", "--cc", "./pretend -march=native @flags"]
    assert [link_number(snug, *words) for _ in range(2)] == [1, 1]
    path = snug.folder / name
    rewrite(path, path.read_bytes()[:-1] + b" ")
    assert link_number(snug, *words) == 2


def test_the_environment_counts_where_it_matters(snug):
    words = [*RUN, "--distributed"]
    assert link_number(snug, *words) == 1
    for number, name in enumerate(["CPATH", "LIBRARY_PATH", "LD_RUN_PATH", "MPI_LIBRARY"], 2):
        assert link_number(snug, *words, env={name: "elsewhere"}) == number
    assert link_number(snug, *words, env={"EDITOR": "elsewhere"}) == 1


def test_a_changed_shard_is_noticed(snug):
    shard = snug.write(tensors(1), "shards/one.safetensors")
    snug.write('{"weight_map": {"w": "one.safetensors"}}', "shards/model.safetensors.index.json")
    words = ["run", "model.snug", "--weights", "shards"]
    assert [link_number(snug, *words) for _ in range(2)] == [1, 1]
    rewrite(shard, tensors(2))
    assert link_number(snug, *words) == 2


def test_a_large_file_that_is_edited_through_an_open_mapping_is_noticed(snug):
    """Only the first write to a page of the mapping moves the file's times."""
    snug.write("weight w: f32[9000000]\nentry e(i: i64[]) -> (y: f32[]) { return w[i] }")
    w = np.lib.format.open_memmap(snug.folder / "w.npy", "w+", np.float32, (9_000_000,))
    w[[0, -1]] = 1
    words = ["run", "model.snug", "--weights", "w.npy"]
    assert [link_number(snug, *words) for _ in range(2)] == [1, 1]
    for number, place in enumerate([0, -1], 2):
        w[place] = 2
        assert link_number(snug, *words) == number


def test_a_very_large_file_is_read_once_and_its_changes_are_noticed(snug):
    """Its digest is remembered, so a wrong one in the cache shows whether the file is read."""
    snug.write("weight w: f32[17000000]\nentry e(i: i64[]) -> (y: f32[]) { return w[i] }")
    path = snug.folder / "w.npy"
    np.lib.format.open_memmap(path, "w+", np.float32, (17_000_000,)).flush()
    words = ["run", "model.snug", "--weights", "w.npy"]

    def settled_link_number():
        time.sleep(0.06)
        return link_number(snug, *words) // 2  # Weights cannot be appended to a script.

    assert [settled_link_number() for _ in range(2)] == [1, 1]
    before = path.stat()
    w = np.load(path, "r+")
    for number in (2, 3):
        w[-1] = number
        if number == 2:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert settled_link_number() == number
    del w
    assert settled_link_number() == 3
    stamps = list((snug.folder / "cache").glob("stamp-*"))
    if not stamps:
        pytest.skip("this file system's times are not trusted")
    for stamp in stamps:
        stamp.write_text("0" * 32)
    assert settled_link_number() == 4


def test_weights_from_a_pipe_are_never_taken_for_earlier_ones(snug):
    line = 'cat w.safetensors | "$0" run model.snug --weights /dev/stdin'
    assert [int(snug.execute("sh", "-c", line, snug.path).stdout) for _ in range(2)] == [1, 2]


@pytest.mark.parametrize("moment", ["--version", " -c "])
def test_weights_that_are_replaced_meanwhile_do_not_name_the_old_ones(snug, moment):
    """As when training saves a checkpoint. The compiler has opened the old file by then."""
    snug.write(tensors(2), "new")
    snug.write(f'case "$*" in *"{moment}"*) sleep 0.02; mv new w.safetensors; esac 2>&-', "hook")
    assert link_number(snug, *RUN) == 1
    snug.write("", "hook")
    assert [link_number(snug, *RUN) for _ in range(2)] == [2, 2]
    snug.write(tensors(1), "w.safetensors")
    assert link_number(snug, *RUN) == 3


def drafts(snug):
    return list(snug.folder.glob("cache/snug-drafts-*/.snug-*"))


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def paused(snug):
    """A compiler that has stored its objects, and links them once the file `resume` exists."""
    pause = "touch paused; until [ -e resume ]; do sleep 0.02; done"
    snug.write(f'case "$PAUSE$*" in yes*-l:libz.a*) {pause}; esac', "hook")
    with subprocess.Popen(
        [snug.path, *RUN],
        cwd=snug.folder,
        env={**snug.environment, "PAUSE": "yes"},
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        wait_for((snug.folder / "paused").exists)
        yield process
        snug.write("", "resume")


def test_the_next_compiler_removes_the_drafts_of_one_that_died_with_its_cleaner(snug, paused):
    (draft,) = drafts(snug)
    assert link_number(snug, *RUN) == 1
    assert drafts(snug) == [draft]

    # A cleanup process knows its folder by name, so it finds nothing to remove.
    left = draft.rename(draft.with_name(".snug-left"))
    os.killpg(paused.pid, signal.SIGKILL)
    paused.communicate()
    assert (left / "lock").exists()
    assert link_number(snug, *RUN, "--max-threads", "3") == 2
    assert not drafts(snug)


def test_the_drafts_of_another_machine_are_kept_for_a_day(snug):
    lock = snug.write("another kernel\n", f"cache/snug-drafts-{os.geteuid()}/.snug-theirs/lock")
    for hours, is_kept in ((23, True), (25, False)):
        os.utime(lock, (0, time.time() - hours * 3600))
        snug(*RUN)
        assert lock.parent.exists() == is_kept


def test_a_full_cache_keeps_what_a_slow_compiler_needs_and_then_shrinks(snug, paused):
    def trim():
        snug(*RUN, "--cc", "false", status=1, env={"SNUG_CACHE_BYTES": "0"})
        return list(snug.folder.glob("cache/*.o"))

    objects = list(snug.folder.glob("cache/*.o"))
    for path in [*objects, drafts(snug)[0] / "lock"]:
        os.utime(path, (0, time.time() - 3600))
    assert len(trim()) == len(objects) > 0
    snug.write("", "resume")
    assert paused.communicate()[0] == b"1\n"
    assert not trim()


def test_a_large_entry_makes_room_at_once(snug):
    snug(*RUN)
    old = snug.write("", f"cache/old-{1:032x}.o")
    os.truncate(old, 5 * 2**30)
    os.utime(old, (0, 0))
    snug(*RUN, "--max-threads", "3")
    assert old.exists()
    snug.write('case "$*" in *-l:libz.a*) trap \'truncate -s 8M "$output"\' EXIT; esac', "hook")
    snug(*RUN, "--max-threads", "5")
    assert not old.exists()


@pytest.mark.parametrize("limit", ["1G", "-1", "many"])
def test_a_limit_that_is_no_number_of_bytes_is_refused(snug, limit):
    assert "SNUG_CACHE_BYTES" in snug(*RUN, status=2, env={"SNUG_CACHE_BYTES": limit}).stderr
