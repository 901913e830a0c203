"""Signals while a call of `import dartio` waits. test_python.py runs these in a process of their
own. The server is frozen, so a call that ignored its signal would end only by timing out."""

import ctypes
import errno
import signal
import sys
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from python_cases import connect, frozen, put
from rig import MIB, PATIENCE_S, Rig, eventually, payload

from dartio._library import c

pytestmark = pytest.mark.filterwarnings("error")
LARGE = payload(9 * MIB)  # more than the buffer, and than the landing area


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("signals"))
    rig.staging = rig.server()
    with connect(rig, buffer=16 * MIB) as client:
        put(client, "large", LARGE)
        with client.open_step("stored", 1) as stream:
            stream.put("a", np.arange(4))
    yield rig
    rig.close()


@pytest.fixture
def client(rig):
    with connect(rig, timeout=PATIENCE_S) as client:
        yield client


@contextmanager
def signalled(client, *actions):
    """Signals keep coming. Each that is handled within a call on the client takes an action."""
    remaining, pointer = list(actions), client._session.pointer.value
    is_handling = False

    def handle(*_):
        nonlocal is_handling
        if remaining and not is_handling and c.dart_python_is_suspended(pointer):
            is_handling = True
            try:
                remaining.pop(0)()
            finally:
                is_handling = False

    before = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert not remaining


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


@contextmanager
def interrupted(client):
    with signalled(client, ctrl_c), pytest.raises(KeyboardInterrupt):
        yield


def test_ctrl_c_ends_each_question_and_the_client_goes_on(rig, client):
    buffer = bytearray(len(LARGE))
    questions = [
        partial(client.readinto, "large", buffer),
        partial(client.get, "stored", 1, "a"),
        partial(client.variables, "stored", 1),
        partial(client.latest_step, "stored"),
        partial(client.open_step, "fresh", 1),
    ]
    with frozen(rig):
        for question in questions:
            with interrupted(client):
                question()
    assert client.read("large") == LARGE and buffer == bytes(len(LARGE))
    assert client.get("stored", 1, "a").tolist() == [0, 1, 2, 3]
    assert client.latest_step("stored") == (1, 1)
    assert client.open_step("fresh", 1).commit().wait()


@pytest.mark.parametrize("verb", ["write", "put", "truncate"])
def test_ctrl_c_ends_a_wait_for_room_and_the_stream_commits_nothing(rig, client, verb):
    stream = client.open(f"torn/{verb}")
    if verb == "truncate":  # what was dropped must be overwritten with zeros
        stream.write(LARGE)
        stream.truncate(0)
    arguments = {"write": [LARGE], "put": ["a", LARGE], "truncate": [len(LARGE)]}[verb]
    with frozen(rig), interrupted(client):
        getattr(stream, verb)(*arguments)
    for call in stream.flush, stream.commit:
        with pytest.raises(InterruptedError, match=f"torn/{verb}: a write was interrupted"):
            call()
    assert put(client, "whole", LARGE).wait()
    client.close()
    assert (rig.out / "whole").read_bytes() == LARGE and not (rig.out / "torn" / verb).exists()


def test_ctrl_c_in_a_commit_that_has_no_room_for_its_index_fails_the_stream(rig):
    client = connect(rig, timeout=PATIENCE_S)
    stream = client.open("no index")
    with frozen(rig):
        stream.put("a", bytes(4 * MIB))
        with interrupted(client):
            stream.commit()
    with pytest.raises(InterruptedError, match="no index"):
        client.close()
    assert not (rig.out / "no index").exists()


def test_an_interrupted_abort_or_close_keeps_the_loans(rig, client):
    loan = bytearray(MIB)
    stream = client.open("lent")
    stream.lend(loan)
    client.size("large")  # by its answer, the server knows of the stream
    with frozen(rig):
        for call in stream.abort, client.close:
            with interrupted(client):
                call()
            with pytest.raises(BufferError):
                loan.clear()
    client.close()
    loan.clear()


def test_ctrl_c_ends_an_open_that_waits_for_other_streams_to_finish(rig, client):
    stream, streams_max = ctypes.c_void_p(), 16384
    with frozen(rig):
        for number in range(streams_max):  # which will fail, for "large" is a file
            assert c.dart_open(client._session.pointer, b"large/%d" % number, stream) == 0
            assert c.dart_close(stream, None) == 0
        with interrupted(client):
            client.open("one too many")
    with pytest.raises(OSError, match=f"{streams_max} streams failed"):
        client.close()


def test_a_read_goes_on_while_a_handler_runs_and_leaves_room_for_its_reads(rig, client):
    def read_too():
        rig.staging.thaw()
        eventually(lambda: buffer == LARGE, "the suspended read")
        assert client.read("large") == LARGE

    buffer = bytearray(len(LARGE))
    with frozen(rig), signalled(client, read_too):
        client.readinto("large", buffer)


def test_ctrl_c_ends_a_close_that_tells_followers_of_the_finish(rig, client):
    assert client.open_step("ending", 1).commit().wait()
    with frozen(rig), interrupted(client):
        client.close()


def test_a_handler_that_returns_fails_no_call(rig, client):
    buffer = bytearray(len(LARGE))
    for call in partial(put, client, "patient", LARGE), partial(client.readinto, "patient", buffer):
        with frozen(rig), signalled(client, client.stats, rig.staging.thaw):
            call()
    assert buffer == LARGE


def test_a_handler_may_write_other_streams_and_only_abort_the_one_that_waits(rig, client):
    def write_another():
        with pytest.raises(OSError, match="handler cannot use the stream"):
            stream.flush()
        rig.staging.thaw()
        assert put(client, "urgent", LARGE).wait()

    with frozen(rig), signalled(client, write_another), client.open("outer") as stream:
        stream.write(LARGE)
    assert client.read("outer") == client.read("urgent") == LARGE

    stream = client.open("given up")
    with frozen(rig), signalled(client, stream.abort), pytest.raises(OSError) as caught:
        stream.write(LARGE)
    assert caught.value.errno == errno.ECANCELED
    client.close()
    assert not (rig.out / "given up").exists()


def test_a_handler_may_close_the_client_and_hears_of_what_failed(rig):
    def close_and_exit():
        rig.staging.thaw()
        client.close()
        assert (rig.out / "last").read_bytes() == b"words"
        sys.exit(0)

    client = connect(rig, timeout=PATIENCE_S)
    with frozen(rig), signalled(client, close_and_exit), pytest.raises(SystemExit), client:
        put(client, "last", b"words")
        client.size("last")

    client = connect(rig, timeout=PATIENCE_S)
    stream = client.open("cut short")
    still_open = partial(pytest.raises, OSError, match="cut short: it was still open")
    with frozen(rig), signalled(client, close_and_exit), still_open():
        stream.write(LARGE)
    with still_open():
        client.close()
