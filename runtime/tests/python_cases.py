"""`import dartio`, against one server. test_python.py runs these in a process of their own."""

import array
import errno
import gc
import gzip
import io
import os
import pickle
import signal
import subprocess
import sys
import tarfile
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from rig import MIB, PATIENCE_S, ROOT, Rig, eventually, payload

import dartio

pytestmark = pytest.mark.filterwarnings("error")
FIELD = np.arange(300_000.0).reshape(500, 600)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("with a space"))
    rig.staging = rig.server()
    yield rig
    rig.close()


def connect(rig, **options):
    return dartio.Client(**{"contact": rig.contact, "buffer": 4 * MIB} | options)


@pytest.fixture
def client(rig):
    with connect(rig) as client:
        yield client


@contextmanager
def frozen(rig):
    rig.staging.freeze()
    try:
        yield
    finally:
        rig.staging.thaw()


def put(client, name, data):
    with client.open(name) as stream:
        stream.write(data)
    return stream.ticket


def python(rig, *arguments):
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"DARTIO_CONTACT": str(rig.contact), "DARTIO_BUFFER": "4MiB"},
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )


@contextmanager
def interrupted_in(function):
    """Presses Ctrl-C once this thread is inside the function of that name."""
    thread = threading.get_ident()

    def is_inside():
        return sys._current_frames()[thread].f_code.co_name == function

    def press():
        eventually(is_inside)
        signal.pthread_kill(thread, signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        yield


def write_text(file):
    with io.TextIOWrapper(file, encoding="utf-8") as text:
        print("naïve", file=text)


def write_gzip(file):
    with gzip.GzipFile("inner", "wb", fileobj=file, mtime=0) as packed:
        packed.write(payload(5000))


def write_tar(file):
    member = tarfile.TarInfo("member")
    member.size = 700
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(member, io.BytesIO(payload(700)))


def write_by_hand(file):
    lend = getattr(file, "lend", file.write)
    file.writelines([b"head", bytearray(b"er"), memoryview(b"..."), b"", np.float32(1)])
    file.seek(2)
    lend(b"patch over the end of the file")
    file.seek(-3, os.SEEK_END)
    file.truncate()
    file.seek(5, os.SEEK_CUR)
    file.write(array.array("i", [file.tell()]))
    file.flush()
    file.truncate(100)


WRITERS = {
    "npy": lambda file: np.save(file, np.asfortranarray(FIELD)),
    "npz": lambda file: np.savez(file, field=FIELD, strided=FIELD[::2, ::3]),
    "pickle": lambda file: pickle.dump([FIELD, FIELD.T], file, protocol=5),
    "text": write_text,
    "gzip": write_gzip,
    "tar": write_tar,
    "by hand": write_by_hand,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_stream_gets_the_same_bytes_as_a_file(rig, client, kind):
    with (rig.home / kind).open("wb") as file:
        WRITERS[kind](file)
    with client.open(f"same/{kind}") as stream:
        WRITERS[kind](stream)
    assert stream.closed and stream.ticket.wait()
    assert (rig.out / "same" / kind).read_bytes() == (rig.home / kind).read_bytes()


def test_files_and_steps_are_read_back(client):
    assert client.latest_step("series") is None
    for step, kind in enumerate(["npy", "npz", "pickle"]):
        with client.open_step("series", step) as stream:
            WRITERS[kind](stream)
        assert stream.ticket.wait()
    assert client.latest_step("series") == (2, 1)
    assert client.latest_step("series", at_most=0) == dartio.Step(number=0, writers=1)
    assert (np.load(client.open("series/0/0", "rb")) == FIELD).all()
    assert (np.load(client.open("series/1/0", "rb"))["strided"] == FIELD[::2, ::3]).all()
    assert (pickle.load(client.open("series/2/0", "rb"))[1] == FIELD.T).all()

    put(client, "raw", FIELD)
    put(client, "empty", b"")
    row = np.empty(600)
    assert client.readinto("raw", row, offset=3 * row.nbytes) == row.nbytes
    assert (row == FIELD[3]).all()
    assert client.size("raw") == FIELD.nbytes
    assert client.read("raw", 5, offset=14) == FIELD.tobytes()[14:19]
    assert client.read("raw", offset=14) == FIELD.tobytes()[14:]
    assert client.read("empty") == b""
    with pytest.raises(FileNotFoundError, match="missing"):
        client.read("missing")
    with pytest.raises(OSError) as refusal:
        client.read("raw", FIELD.nbytes + 1)
    assert refusal.value.errno == errno.ERANGE


@pytest.mark.parametrize("replacement", [b"longer than before", b"less"])
def test_a_reader_sees_one_version(client, monkeypatch, replacement):
    put(client, "replaced", b"original")
    reader = client.open("replaced", "rb")

    def size_then_replace(name):
        monkeypatch.undo()
        size = client.size(name)
        put(client, name, replacement)
        return size

    monkeypatch.setattr(client, "size", size_then_replace)
    assert client.read("replaced") == replacement
    assert reader.read() == b"original"


def test_python_makes_no_copy_and_holds_a_loan_until_the_result(rig, client):
    fixed, growing = FIELD.copy(), bytearray(b"tail")
    fixed.flags.writeable = False
    is_alive = weakref.ref(fixed)
    with frozen(rig):
        tracemalloc.start()
        with client.open("lent") as stream, client.communicating():
            assert stream.write(fixed) == stream.lend(fixed) == FIELD.nbytes
            stream.lend(growing)
        assert tracemalloc.get_traced_memory()[1] < FIELD.nbytes / 10
        tracemalloc.stop()
        del fixed
        assert is_alive() is not None and not stream.ticket.wait(0.01)
        assert client.would_block(2 * MIB) and not client.would_block(MIB // 2)
        with pytest.raises(BufferError):
            growing.clear()
    eventually(lambda: client.stats().streams_committed == 1)
    client.open("any other").abort()
    assert is_alive() is None
    growing.clear()
    assert client.stats().bytes_written == 2 * FIELD.nbytes + 4
    assert (rig.out / "lent").read_bytes() == 2 * FIELD.tobytes() + b"tail"


def test_bad_arguments_are_refused_and_spoil_nothing(rig, client):
    stream = client.open("unspoilt")
    for kind, words, call in [
        (BufferError, "C-contiguous", lambda: stream.write(FIELD.T)),
        (BufferError, "C-contiguous", lambda: stream.lend(FIELD[:, ::2])),
        (TypeError, "bytes-like", lambda: stream.write("text")),
        (TypeError, "objects", lambda: client.readinto("x", np.array([None]))),
        (TypeError, "read-only", lambda: client.readinto("x", b"fixed")),
        (TypeError, "integer", lambda: stream.seek(1.5)),
        (ValueError, "position", lambda: stream.seek(-1)),
        (ValueError, "size", lambda: stream.truncate(2**64)),
        (ValueError, "size", lambda: client.read("x", -1)),
        (ValueError, "offset", lambda: client.read("x", offset=2**64)),
        (ValueError, "step", lambda: client.open_step("x", -1)),
        (ValueError, "null", lambda: client.open("a\0b")),
        (ValueError, "mode", lambda: client.open("x", "a")),
        (ValueError, "phase", lambda: client.phase("rest")),
        (ValueError, "no ticket", lambda: stream.ticket),
        (ValueError, "DARTIO_CONTACT", lambda: connect(rig, contact="a,b")),
        (OSError, "unknown option 'bufer'", lambda: connect(rig, bufer=1)),
        (OSError, r"'\.\./x'", lambda: client.open("../x")),
        (TimeoutError, "no server", lambda: connect(rig, contact=rig.home / "no", timeout=0.1)),
    ]:
        with pytest.raises(kind, match=words):
            call()
    stream.write(np.zeros(1, [("Omega", "u1")]))
    stream.close()
    stream.close()
    with pytest.raises(ValueError, match="closed"):
        stream.write(b"late")
    client.close()
    for call in client.stats, lambda: client.open("late"), lambda: client.size("unspoilt"):
        with pytest.raises(ValueError, match="closed"):
            call()
    assert stream.ticket.wait()
    assert (rig.out / "unspoilt").read_bytes() == b"\0"


def test_half_a_file_is_never_committed(rig):
    client = connect(rig)
    with pytest.raises(KeyError), client.open("half/a") as file, io.TextIOWrapper(file) as text:
        text.write("the wrapper closes the stream before the stream sees the exception")
        raise KeyError
    with (
        pytest.warns(RuntimeWarning, match="half/b .* during KeyError"),
        pytest.raises(KeyError),
        io.TextIOWrapper(client.open("half/b")),
    ):
        raise KeyError
    with pytest.warns(RuntimeWarning, match="half/c .* never closed"):
        client.open("half/c").lend(bytearray(MIB))
        gc.collect()
    with pytest.warns(RuntimeWarning, match="half/d .* wrapper"):
        io.TextIOWrapper(client.open("half/d")).write("dropped")
    survivor = client.open("half/e")
    try:
        raise KeyError
    except KeyError:
        client.open("half/opened while handling").close()

    with pytest.raises(OSError, match=r"4 streams failed.*half/.*still open"):
        client.close()
    for call in lambda: survivor.write(b"late"), survivor.close:
        with pytest.raises(ValueError, match="closed"):
            call()
    assert [path.name for path in (rig.out / "half").glob("[!.]*")] == ["opened while handling"]


def test_a_failure_reaches_the_ticket_and_the_exit_and_hides_nothing(rig):
    (rig.out / "taken" / "full").mkdir(parents=True)
    with pytest.raises(IsADirectoryError, match="taken"), connect(rig) as client:
        ticket = put(client, "taken", b"data")
    with pytest.raises(IsADirectoryError, match="taken"):
        ticket.wait()

    with pytest.raises(KeyError) as in_flight, connect(rig) as client:
        stream = client.open("huge")
        stream.seek(2**62)
        for call in lambda: stream.write(b"x"), stream.flush, stream.commit:
            with pytest.raises(OSError, match="64 TiB"):
                call()
        raise KeyError
    assert "64 TiB" in in_flight.value.__notes__[0]

    with pytest.raises(OSError, match="still open"), connect(rig) as client:
        stream = client.open("forgotten")
        sys.exit(0)


def test_a_blocked_write_lets_other_threads_run(rig, client):
    data = payload(9 * MIB)
    with ThreadPoolExecutor() as pool, frozen(rig):
        writing = pool.submit(put, client, "blocked", data)
        eventually(lambda: client.would_block(MIB))
        assert not writing.done()
    assert writing.result().wait()
    assert (rig.out / "blocked").read_bytes() == data


def test_threads_may_share_a_stream_and_lose_their_client(rig):
    client = connect(rig)

    def write_until_closed(stream):
        with pytest.raises(ValueError, match="closed"):
            while True:
                stream.write(b"x" * 20_000)
                stream.seek(0)

    with ThreadPoolExecutor() as pool:
        with client.open("shared") as stream:
            list(pool.map(stream.write, [bytes([n]) * 20_000 for n in range(100)]))
        doomed = client.open("doomed")
        writers = [pool.submit(write_until_closed, doomed) for _ in range(2)]
        eventually(lambda: client.stats().bytes_written > 3 * MIB)
        with pytest.raises(OSError, match=r"doomed.*still open"):
            client.close()
    assert [writer.result() for writer in writers] == [None, None]
    records = np.fromfile(rig.out / "shared", "u1").reshape(100, -1)
    assert (np.sort(records, axis=0) == np.arange(100)[:, None]).all()


def test_ctrl_c_ends_a_wait_and_loses_nothing(rig, client):
    def still_joining():
        return any(thread.name == "dart_init" for thread in threading.enumerate())

    with frozen(rig):
        ticket = put(client, "patient", b"data")
        with interrupted_in("_poll"):
            ticket.wait()
        with interrupted_in("_poll"):
            client.close()
    client.close()
    assert ticket.wait(0)
    with interrupted_in("join"):
        connect(rig, contact=rig.home / "absent", timeout=PATIENCE_S)
    assert still_joining()
    (rig.home / "absent").symlink_to(rig.contact)
    eventually(lambda: not still_joining())


def test_an_interrupted_write_cannot_be_committed(rig, client):
    def press():
        eventually(lambda: client.would_block(MIB))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with pytest.raises(InterruptedError, match="torn"), client.open("torn") as stream, frozen(rig):
        threading.Thread(target=press).start()
        with pytest.raises(KeyboardInterrupt):
            stream.write(bytes(64 * MIB))
    assert client.stats().bytes_written < 64 * MIB
    client.close()
    assert not (rig.out / "torn").exists()


CARELESS_PROGRAM = """
import os, sys
import dartio
assert not {"numpy", "pandas", "dartio_testbed", "dartio_analysis"} & set(sys.modules)

client = dartio.Client()
with client.open("exit/forked") as stream:
    stream.write(b"before ")
    if os.fork() == 0:
        try:
            stream.write(b"child ")
        except PermissionError:
            sys.exit(7)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
    stream.write(b"after")
with dartio.Client().open("exit/dropped") as stream:
    stream.lend(bytearray(b"d") * 5_000_000)
with client.open("exit/lent") as stream:
    stream.lend(bytearray(b"x") * 20_000_000)
stream = client.open("exit/open")
stream.write(b"half")
"""


def test_a_program_that_forks_and_closes_no_client_keeps_what_it_committed(rig):
    result = python(rig, "-W", "ignore::DeprecationWarning", "-c", CARELESS_PROGRAM)
    assert result.returncode == 0, result.stderr
    (complaint,) = result.stderr.splitlines()
    assert complaint.startswith("dartio: exit/open") and "still open" in complaint
    assert {path.name: path.read_bytes() for path in (rig.out / "exit").glob("[!.]*")} == {
        "forked": b"before after",
        "dropped": b"d" * 5_000_000,
        "lent": b"x" * 20_000_000,
    }


def test_the_example_of_the_docs_resumes(rig, client):
    example = ROOT / "runtime" / "examples" / "checkpoint.py"
    assert example.read_text() in (ROOT / "docs/reference/python.md").read_text()
    with client.open_step("restart", 20) as stream:
        np.save(stream, np.full(5, 0.5))
    client.close()
    result = python(rig, example)
    assert (result.returncode, result.stdout) == (0, "starting after step 20\n"), result.stderr
    assert list(np.load(rig.out / "restart/30/0")) == [0.5, 10.5, 20.5, 30.5, 40.5]
