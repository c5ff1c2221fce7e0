"""The rule for outputs: what no command replaces, and what a terminated one leaves."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
import wave

import numpy as np
import onnx
import pytest
from onnx_models import constant, model, node, port, save
from safetensors.numpy import load_file, save_file

from tests.harness.compiler import ROOT

SOURCE = """
import "part.snug" as part
dim B <= 4
weight w: f32[2]
weight base: f32[2]

entry train(x: f32[B, 2]) -> (loss: f32[]) {
  w = w + sum(x, axis = 0)
  return part.half(sum(w * base))
}
entry valid(x: f32[B, 2]) -> (loss: f32[]) { return mean(x * w) }
"""
MODEL = "model.snug --weights w.npz"
ENDING = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE, signal.SIGQUIT]


def write_inputs(snug):
    snug.write(SOURCE)
    snug.write("fn half(x) { return x / 2 }", "part.snug")
    np.savez(snug.folder / "w.npz", w=[1.0, 2], base=[3.0, 4])
    for name in ("d.npz", "v.npz"):
        np.savez(snug.folder / name, x=np.ones((3, 2)))
    np.save(snug.folder / "x.npy", np.ones((1, 2)))


@pytest.fixture(scope="module")
def executable(module_snug):
    write_inputs(module_snug)
    module_snug("compile", *MODEL.split(), "-o", "model")
    return module_snug.folder / "model"


@pytest.fixture
def shell(snug, executable):
    """Runs a line that begins with `snug` or `./model`."""
    write_inputs(snug)
    shutil.copy(executable, snug.folder)

    def shell(line, status=0, env=None):
        program, *words = line.split()
        program = snug.path if program == "snug" else program
        return snug.execute(program, *words, status=status, env=env)

    return shell


def files(snug):
    found = (path for path in snug.folder.rglob("*") if not path.is_dir())
    return {path: path.readlink() if path.is_symlink() else path.read_bytes() for path in found}


@pytest.fixture
def refused(shell, snug):
    def refused(line):
        before = files(snug)
        message = shell(line, status=2, env={"CC": "no-work-is-done"}).stderr
        assert files(snug) == before
        return message

    return refused


@pytest.mark.parametrize(
    "line",
    [
        "./model train --data d.npz --save d.npz",
        "./model train --data d.npz --valid valid=v.npz --save ./v.npz",
        "./model train --data d.npz --save soft.npz",
        "./model train --data hard.npz --save sub/../d.npz",
        "./model train --data d.npz --save model",
        "./model run --entry train x.npy --load w.npz -o w.npz",
        "./model run --entry train x=x.npy -o x.npy",
        "./model run --entry train d.npz --save hard.npz",
        "./model run --entry train x=d.npz --load d.npz --save d.npz",
        "./model run --entry train x.npy --load sub -o sub/last.safetensors",
        "./model run --data train=d.npz -o soft.npz",
        f"snug train {MODEL} --data d.npz --log part.snug",
        f"snug train {MODEL} --data d.npz --save w.npz",
        f"snug compile {MODEL} -o part.snug",
        f"snug compile {MODEL} -o out --depfile w.npz",
        f"snug plan {MODEL} --html part.snug",
    ],
)
def test_no_input_is_replaced(refused, snug, line):
    (snug.folder / "soft.npz").symlink_to("d.npz")
    (snug.folder / "hard.npz").hardlink_to(snug.folder / "d.npz")
    snug.write("state", "sub/last.safetensors")
    assert "would replace the" in refused(line)


def test_the_compiler_does_not_replace_itself(refused, snug):
    snug.path = shutil.copy(snug.path, snug.folder / "compiler")
    assert "the running program" in refused(f"snug compile {MODEL} -o compiler")


@pytest.mark.parametrize(
    "line",
    [
        "./model run --entry train x.npy -o new.npz --save ./new.npz",
        "./model run --entry train x.npy -o dangling.npz --save here/new.npz",
        "./model train --data d.npz --log new.npz --save dangling.npz",
        "./model train --data d.npz --checkpoint a/b --save a/c/../b/last.safetensors",
        "./model train --data d.npz --checkpoint here/a --log a/step-000000001.safetensors",
        "./model train --data d.npz --checkpoint a --log a",
        f"snug compile {MODEL} -o out --depfile here/out",
        f"snug compile {MODEL} --emit lib -o out --depfile out/out.h",
        f"snug compile {MODEL} --emit source -o out --depfile out/Makefile",
        "snug dataset part.snug -o t.npz --valid new.npz --save-vocabulary dangling.npz",
    ],
)
def test_no_output_replaces_another(refused, snug, line):
    (snug.folder / "dangling.npz").symlink_to("new.npz")
    (snug.folder / "here").symlink_to(".")
    assert "both name" in refused(line)


def test_state_is_updated_and_devices_take_any_output(shell, snug):
    shell("./model run --entry train x.npy --save s.npz")
    shell("./model run --entry train x.npy --load s.npz --save ./s.npz")
    shell("./model train --data d.npz --load s.npz --save s.npz")
    assert np.load(snug.folder / "s.npz")["w"].tolist() == [6, 7]
    shell("./model train --data d.npz --log /dev/null --save /dev/null")
    shell("./model train --data d.npz --checkpoint a --log a/log --save a/final.safetensors")


@pytest.mark.parametrize(
    ("line", "names"),
    [
        (f"snug compile {MODEL} --emit lib -o out", "out/out.h out/libout.a out/libout.so"),
        (f"snug compile {MODEL} --emit lib -o libm.so", "m.h libm.a"),
        ("snug dataset part.snug -o t.npz", "t.vocabulary.json"),
        (
            f"snug compile {MODEL} --emit source -o out",
            "out/out.c out/out.h out/out-constants.bin out/runtime/core/pool.h",
        ),
    ],
)
def test_an_unnamed_file_is_replaced_only_if_snug_wrote_it(refused, shell, snug, line, names):
    for name in names.split():
        mine = snug.write('{"mine": 1}', name)
        assert f"{name}', which Snug did not write" in refused(line)
        mine.unlink()
    shell(line)
    snug.write("fn half(x) { return x * 0.25 }", "part.snug")
    before = files(snug)
    shell(line)
    assert files(snug) != before and files(snug).keys() == before.keys()


def linear(value):
    weights = [constant("w", np.full((4, 40), value))]
    return model([node("MatMul", "x w", "y")], [port("x", [1, 4])], "y", weights)


def test_import_replaces_only_its_own_weights(refused, shell, snug):
    line, weights = "snug import net.onnx -o net.snug", snug.folder / "net.safetensors"
    save(snug, linear(1), "net.onnx")
    for mine in ({"other": np.ones(2)}, {"w": np.full((4, 40), 2, np.float32)}):
        save_file(mine, weights)
        assert "net.safetensors', which Snug did not write" in refused(line)
    save_file({"w": np.ones((4, 40), np.float32)}, weights)  # As the first release left it.
    shell(line)
    save(snug, linear(3), "net.onnx")
    shell(line)
    assert (load_file(weights)["w"] == 3).all()
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    assert "did not write" in refused(line)


def test_files_that_an_input_names_are_inputs(refused, snug):
    onnx.save(
        linear(1),
        str(snug.folder / "net.onnx"),
        save_as_external_data=True,
        location="net.safetensors",
        size_threshold=0,
    )
    assert "replace the input" in refused("snug import net.onnx -o net.snug")
    assert "replace the input" in refused("snug plan net.onnx --html net.safetensors")
    with wave.open(str(snug.folder / "sound.npz"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(20))
    snug.write("sound.npz\n", "list.txt")
    assert "replace the input" in refused("snug dataset --audio list.txt -o sound.npz")


def test_pruning_spares_the_checkpoints_that_a_command_reads(shell, snug):
    shell("./model train --data d.npz --checkpoint a --steps 3 --save-every 1")
    reading = "--weights a/step-000000001.safetensors --load a/step-000000002.safetensors"
    shell(f"snug train {MODEL} {reading} --data d.npz --checkpoint a --steps 6 --keep 1")
    assert sorted(int(path.stem[5:]) for path in snug.folder.glob("a/step-*")) == [1, 2, 6]


@pytest.fixture(scope="module")
def signaller(module_snug):
    source = ROOT / "tests/harness/signalled_write.c"
    module_snug.execute("cc", "-shared", "-fPIC", source, "-o", "signaller.so")
    return str(module_snug.folder / "signaller.so")


@pytest.mark.parametrize(
    ("setting", "numbers"),
    [
        ({"SIGNAL_AT": "fsync"}, [*ENDING, signal.SIGKILL]),
        ({"SIGNAL_AT": "rename"}, ENDING),
        ({"SIGNAL_AT": "fsync", "NO_TMPFILE": "1"}, ENDING),
    ],
)
def test_a_terminated_executable_leaves_nothing(shell, snug, signaller, setting, numbers):
    snug.write("old", "out.npz")
    before = files(snug)
    line = "ulimit -c 0; exec ./model run --data valid=d.npz -o out.npz"
    setting = {**setting, "LD_PRELOAD": signaller, "TMPDIR": "."}
    for number in numbers:
        snug.execute("sh", "-c", line, status=-number, env={**setting, "SIGNAL": str(number.value)})
        assert files(snug) == before
    snug.execute("sh", "-c", f'trap "" HUP; {line}', env={**setting, "SIGNAL": "1"})
    assert files(snug).keys() == before.keys() and np.load(snug.folder / "out.npz")["loss"] == 1.5


def parent_of(pid):
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        return int(file.read().rpartition(b")")[2].split()[1])


@pytest.mark.parametrize("number", ENDING)
def test_a_terminated_compiler_leaves_nothing(shell, snug, number):
    """Every process of the job gets the signal, and the files have gone when the first ends."""
    script = '#!/bin/sh\ntouch "$TMPDIR/left.o" started; exec sleep 60'
    snug.write(script, "cc").chmod(0o755)
    line = f'ulimit -c 0; exec "$0" compile {MODEL} -o out --cc ./cc'
    with subprocess.Popen(
        ["sh", "-c", line, snug.path],
        cwd=snug.folder,
        env={**snug.environment, "SNUG_CACHE": "cache", "TMPDIR": "."},
        start_new_session=True,
    ) as process:
        while not (snug.folder / "started").exists() and process.poll() is None:
            time.sleep(0.005)
        children = [pid for pid in os.listdir("/proc") if parent_of(pid) == process.pid]
        process.send_signal(signal.SIGSTOP)
        for pid in (*map(int, children), process.pid):
            os.kill(pid, number)
        process.send_signal(signal.SIGCONT)
        assert process.wait() == -number
        assert not [*snug.folder.rglob(".snug-*"), *snug.folder.rglob("left.o")]


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_log_shares_a_redirected_stream_and_loses_no_line(shell, snug, stream):
    train = "./model train --data d.npz --steps 3 --json --log"
    shell(f"{train} alone")
    snug.execute("sh", "-c", f"{train} /dev/{stream} > shared 2>&1")
    alone, shared = ((snug.folder / name).read_text().splitlines() for name in ("alone", "shared"))
    assert [line for line in shared if 'step": ' in line][:-1] == alone
    assert shared[-1].startswith('{"steps": 3')
