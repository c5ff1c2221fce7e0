"""Streams defer their work, captures forbid what CUDA's do, and the settings take effect."""

import ctypes as c
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.harness import emulator

SOURCE = "KERNEL(append, 1) { a.x[0] = 10 * a.x[0] + a.n; }"
THREAD_LOCAL = 1


@pytest.fixture
def digits(cuda):
    """A number on the device, and a function that queues a kernel to append a digit to it."""
    kernel, x = cuda.kernel(SOURCE, "append"), cuda.floats([0])
    return x, lambda digit, stream=None: cuda.launch(kernel, 1, 1, x, n=digit, stream=stream)


def test_fresh_memory_is_aligned_and_nan(cuda):
    address = cuda.make("cuMemAlloc_v2", 40)
    assert address % 512 == 256
    assert np.isnan(cuda.peek(address, 10)).all()


def test_work_runs_only_when_it_is_awaited(cuda):
    x, staging = cuda.floats([0, 0]), cuda.pinned(1)
    for place in range(2):
        staging[0] = 5 + place
        cuda.cuMemcpyHtoDAsync_v2(x + 4 * place, staging.ctypes.data, 4, cuda.stream)
    assert cuda.peek(x, 2).tolist() == [0, 0]
    assert cuda.download(x, 2).tolist() == [6, 6]


def test_copies_and_fills_are_checked(cuda):
    x, host = cuda.floats([0, 0]), np.zeros(2, np.float32)
    with cuda.raises("INVALID_VALUE"):
        cuda.cuMemcpyDtoHAsync_v2(host.ctypes.data, x, 8, cuda.stream)
    with cuda.raises("INVALID_VALUE"):
        cuda.cuMemcpyDtoHAsync_v2(cuda.pinned(3).ctypes.data, x, 9, cuda.stream)
    with cuda.raises("INVALID_VALUE"):
        cuda.cuMemsetD32Async(x + 2, 0, 1, cuda.stream)
    cuda.cuMemsetD32Async(x, 0x01020304, 2, cuda.stream)
    cuda.cuMemsetD8Async(x + 5, 9, 2, cuda.stream)
    assert cuda.download(x, 8, np.uint8).tolist() == [4, 3, 2, 1, 4, 9, 9, 1]


@pytest.mark.parametrize(("waits", "expected"), [(False, 3), (True, 13)])
def test_streams_are_ordered_only_by_events(cuda, digits, waits, expected):
    x, append = digits
    other, event = cuda.make("cuStreamCreate", 1), cuda.make("cuEventCreate", 0)
    append(1, other)
    cuda.cuEventRecord(event, other)
    append(2, other)
    if waits:
        cuda.cuStreamWaitEvent(cuda.stream, event, 0)
    append(3)
    assert cuda.download(x, 1)[0] == expected


def test_the_legacy_stream_orders_blocking_streams(cuda, digits):
    x, append = digits
    for digit, stream in enumerate([cuda.make("cuStreamCreate", 0), 0] * 2, 1):
        append(digit, stream)
    assert cuda.peek(x, 1)[0] == 1234


def test_a_time_needs_both_events_done(cuda):
    events = [cuda.make("cuEventCreate", 0) for _ in range(2)]
    for event in events:
        cuda.cuEventRecord(event, cuda.stream)
    time = c.c_float(-1)
    with cuda.raises("NOT_READY"):
        cuda.cuEventElapsedTime(c.byref(time), *events)
    cuda.cuEventSynchronize(events[1])
    cuda.cuEventElapsedTime(c.byref(time), *events)
    assert time.value >= 0


def test_a_graph_replays_what_was_captured(cuda, digits):
    x, append = digits
    cuda.cuStreamBeginCapture_v2(cuda.stream, THREAD_LOCAL)
    append(1)
    append(2)
    graph = cuda.end_capture()
    assert cuda.download(x, 1)[0] == 0
    cuda.cuGraphLaunch(graph, cuda.stream)
    cuda.cuGraphLaunch(graph, cuda.stream)
    cuda.cuGraphExecDestroy(graph)
    assert cuda.download(x, 1)[0] == 1212
    with cuda.raises("INVALID_VALUE"):
        cuda.cuGraphLaunch(graph, cuda.stream)


FORBIDDEN = {
    "wait": lambda cuda, x, event: cuda.wait(),
    "wait for all": lambda cuda, x, event: cuda.cuCtxSynchronize(),
    "wait for an event": lambda cuda, x, event: cuda.cuEventSynchronize(event),
    "depend on an event": lambda cuda, x, event: cuda.cuStreamWaitEvent(cuda.stream, event, 0),
    "allocate": lambda cuda, x, event: cuda.make("cuMemAlloc_v2", 4),
    "pin": lambda cuda, x, event: cuda.pinned(1),
    "free": lambda cuda, x, event: cuda.cuMemFree_v2(x),
    "copy": lambda cuda, x, event: cuda.peek(x, 1),
    "load": lambda cuda, x, event: cuda.kernel(SOURCE, "append"),
}


@pytest.mark.parametrize("action", FORBIDDEN)
def test_what_spoils_a_capture(cuda, digits, action):
    x, append = digits
    event = cuda.make("cuEventCreate", 0)
    cuda.cuEventRecord(event, cuda.stream)
    cuda.cuStreamBeginCapture_v2(cuda.stream, THREAD_LOCAL)
    with cuda.raises("STREAM_CAPTURE_(UNSUPPORTED|ISOLATION)"):
        FORBIDDEN[action](cuda, x, event)
    with cuda.raises("INVALIDATED"):
        append(1)
    with cuda.raises("INVALIDATED"):
        cuda.end_capture()
    append(2)
    assert cuda.download(x, 1)[0] == 2


@pytest.mark.parametrize("joins", [False, True])
def test_a_stream_that_forks_from_a_capture_must_join_it(cuda, digits, joins):
    x, append = digits
    other, event = cuda.make("cuStreamCreate", 1), cuda.make("cuEventCreate", 2)
    cuda.cuStreamBeginCapture_v2(cuda.stream, THREAD_LOCAL)
    cuda.cuEventRecord(event, cuda.stream)
    cuda.cuStreamWaitEvent(other, event, 0)
    append(7, other)
    if not joins:
        with cuda.raises("UNJOINED"):
            cuda.end_capture()
        return
    cuda.cuEventRecord(event, other)
    cuda.cuStreamWaitEvent(cuda.stream, event, 0)
    cuda.cuGraphLaunch(cuda.end_capture(), cuda.stream)
    assert cuda.download(x, 1)[0] == 7


def test_the_legacy_stream_and_captures(cuda, digits):
    _, append = digits
    with cuda.raises("UNSUPPORTED"):
        cuda.cuStreamBeginCapture_v2(0, THREAD_LOCAL)
    blocking, status = cuda.make("cuStreamCreate", 0), c.c_uint()
    cuda.cuStreamBeginCapture_v2(blocking, THREAD_LOCAL)
    with cuda.raises("IMPLICIT"):
        cuda.cuStreamIsCapturing(0, c.byref(status))
    append(1, blocking)
    with cuda.raises("IMPLICIT"):
        append(2, 0)
    with cuda.raises("INVALIDATED"):
        append(3, blocking)


def test_a_context_must_be_current(cuda):
    cuda.cuCtxPopCurrent_v2(None)
    with cuda.raises("INVALID_CONTEXT"):
        cuda.wait()


def in_new_process(script, **settings):
    """Runs a script with the last device current. It has the status of cuInit as `started`."""
    start = """
from ctypes import *
cuda, word, other = CDLL("libcuda.so.1"), c_int64(), c_int64()
started = cuda.cuInit(0)
if started == 0:
    cuda.cuDeviceGetCount(byref(word))
    last = word.value - 1
    cuda.cuDevicePrimaryCtxRetain(byref(other), last)
    cuda.cuCtxSetCurrent(other)
"""
    return subprocess.run(
        [sys.executable, "-S", "-c", start + script],
        env={**os.environ, **emulator.environment(**settings)},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize("use", ["", "assert cuda.cuMemcpyHtoD_v2(word, b'four', 4) == 0"])
def test_the_host_cannot_follow_a_device_pointer(use):
    script = f"assert cuda.cuMemAlloc_v2(byref(word), 4) == 0\n{use}\nstring_at(word.value, 1)"
    assert in_new_process(script).returncode == -signal.SIGSEGV


def test_settings_describe_the_devices():
    assert in_new_process("print(started)", devices=0).stdout == "100\n"
    script = """
name = create_string_buffer(20)
cuda.cuDeviceGetName(name, 20, last)
cuda.cuDeviceGetAttribute(byref(word), 75, last)
print(last, name.value.decode(), word.value)
cuda.cuDriverGetVersion(byref(word))
print(word.value, cuda.cuMemAlloc_v2(byref(word), 701), cuda.cuMemAlloc_v2(byref(word), 200))
cuda.cuMemGetInfo_v2(byref(word), byref(other))
print(word.value, other.value)
"""
    settings = {"devices": 3, "arch": "80,90", "memory": 1000, "free": 700, "driver": 12040}
    printed = in_new_process(script, name="Toy", **settings).stdout
    assert printed == "2 Toy 9\n12040 2 0\n500 1000\n"


@pytest.mark.parametrize("call", [6, "cuMemAlloc:2"])
def test_a_chosen_call_fails_and_calls_are_logged(tmp_path, call):
    script = "print([cuda.cuMemAlloc_v2(byref(word), size) for size in (1, 2, 3)])"
    log = tmp_path / "log"
    assert in_new_process(script, fail=call, log=log).stdout == "[0, 2, 0]\n"
    assert emulator.allocations(log) == [1, 3]
    assert emulator.count_calls(log)["cuMemAlloc"] == 3
