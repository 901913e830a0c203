"""Typed arrays against NumPy, through one server. test_python.py runs these in a process of their
own. unit/test_arrays.c has what can do without a server."""

import array
import ctypes
import errno
import itertools
import re
import sys
import tracemalloc
import types
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from installed import Installation, run
from rig import BUILD, MIB, ROOT, Rig, eventually
from tensors import (
    BFLOAT16_BITS,
    DL_BFLOAT,
    DL_CUDA,
    DL_FLOAT8_E5M2,
    FrozenTensor,
    RemoteTensor,
    Tensor,
    as_bfloat16,
    widened,
)

import dartio
from dartio import _arrays
from dartio._library import TYPES, c

pytestmark = pytest.mark.filterwarnings("error")
launches = itertools.count()
sys.modules["ml_dtypes"] = None  # whether it is installed or not
DTYPES = {name: BFLOAT16_BITS if name == "bfloat16" else np.dtype(name) for name in TYPES.values()}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("arrays"))
    rig.server()
    yield rig
    rig.close()


def connect(rig, **options):
    return dartio.Client(**{"contact": rig.contact, "buffer": MIB} | options)


@contextmanager
def launch(rig, ranks, **options):
    options |= {"ranks": ranks, "run": next(launches)}
    with ExitStack() as stack:
        yield [stack.enter_context(connect(rig, rank=rank, **options)) for rank in range(ranks)]


@pytest.fixture(scope="module")
def writers(rig):
    with launch(rig, 3, operators="summary") as clients:
        yield clients


@pytest.fixture(scope="module")
def reader(rig):
    with connect(rig, rank=1, ranks=2, run="reader", buffer=4 * MIB) as client:
        yield client


def write(writers, series, *puts):
    """Step 1, from a list of arguments of `put` for each rank."""
    tickets = []
    for client, calls in itertools.zip_longest(writers, puts, fillvalue=()):
        with client.open_step(series, 1) as stream:
            for arguments in calls:
                stream.put(*arguments)
        tickets.append(stream.ticket)
    assert all(ticket.wait() for ticket in tickets)


@contextmanager
def fails(number, words):
    with pytest.raises(OSError, match=re.escape(words)) as caught:
        yield
    assert caught.value.errno == number


def random_box(rng, shape):
    """Its start, its count and its slices."""
    edges = [sorted(rng.integers(0, n + 1, 2)) if rng.random() < 0.4 else (0, n) for n in shape]
    slices = (*(slice(*pair) for pair in edges), ...)
    return [first for first, _ in edges], [end - first for first, end in edges], slices


def random_values(rng, dtype, shape):
    """Any bits, so NaNs with payloads too."""
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return np.frombuffer(rng.bytes(dtype.itemsize * int(np.prod(shape))), dtype).reshape(shape)


def test_any_box_of_any_boxes_is_what_numpy_has_or_a_gap(writers, reader):
    rng = np.random.default_rng(8)
    puts, expected = [[], [], []], {}
    for (kind, dtype), ndim in itertools.product(DTYPES.items(), range(6)):
        name, shape = f"{kind}/{ndim}", tuple(rng.integers(1, 6, ndim))
        whole, written = expected[name] = np.zeros(shape, dtype), np.zeros(shape, bool)
        for rank in (2, 1, 1, 0):  # the lowest rank's last box wins
            start, count, slices = random_box(rng, shape)
            whole[slices], written[slices] = (box := random_values(rng, dtype, count)), True
            swapped = box.byteswap().view(dtype.newbyteorder())
            spellings = box, np.array(box, order="F"), swapped
            puts[rank].append((name, spellings[rank], shape, start))
    write(writers, "random", *puts)

    assert reader.variables("random", 1) == sorted(expected)
    gaps = 0
    for name, (whole, written) in expected.items():
        assert reader.inquire("random", 1, name) == (whole.dtype, whole.shape)
        for start, count, slices in (random_box(rng, whole.shape) for _ in range(2)):
            if written[slices].all():
                box = reader.get("random", 1, name, start, count)
                assert (box.dtype, box.shape) == (whole.dtype, tuple(count))
                assert box.tobytes() == whole[slices].tobytes()
            else:
                gaps += 1
                with fails(errno.ENODATA, f"{name}: no rank wrote the box"):
                    reader.get("random", 1, name, start, count)
    assert 5 < gaps < len(expected)


def test_a_step_that_dartio_copy_brought_gives_its_arrays(rig, writers, reader):
    whole = np.arange(3 * MIB, dtype="u2").reshape(3, -1)
    write(writers, "sent", *([("rows", whole[[r]], whole.shape, (r, 0))] for r in range(3)))
    rig.receiver()
    copy = rig.run("dartio-copy", "--to", rig.receiver_contact, "--into", "copy", rig.out / "sent")
    assert copy.returncode == 0, copy.stderr
    assert np.array_equal(reader.get("copy/sent", 1, "rows", (1, 5), (2, 9)), whole[1:, 5:14])


def test_runs_shorter_and_longer_than_the_scratch_space(writers, reader):
    whole = np.arange(18 * MIB // 4, dtype="u4")
    write(writers, "large", [("long", whole.reshape(2, -1))], [("short", whole.reshape(-1, 4096))])
    assert np.array_equal(reader.get("large", 1, "long", (0, 1)), whole.reshape(2, -1)[:, 1:])
    column = reader.get("large", 1, "short", (1, 7), (1150, 3))
    assert np.array_equal(column, whole.reshape(-1, 4096)[1:-1, 7:10])


def test_contiguous_arrays_are_not_copied_in_python(writers, reader):
    field, out = np.arange(MIB / 8), np.empty(MIB // 8)
    tracemalloc.start()
    write(writers, "lean", [("a", field)])
    assert reader.get("lean", 1, "a", out=out) is out
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < field.nbytes / 4 and np.array_equal(out, field)


def test_a_step_written_anew_is_not_answered_from_memory(writers, reader):
    for length, question in enumerate(["get", "inquire", "variables", "summary"] * 2, 1):
        write(writers, "anew", [], [("a", np.full(length, length)), (f"b{length}", 0)])
        assert {
            "get": lambda n: reader.get("anew", 1, "a").tolist() == [n] * n,
            "inquire": lambda n: reader.inquire("anew", 1, "a").shape == (n,),
            "variables": lambda n: reader.variables("anew", 1) == ["a", f"b{n}"],
            "summary": lambda n: reader.summary("anew", 1, "a").sum == n * n,
        }[question](length)


class Crowd:
    """A step of more ranks than one answer of the destination lists. Each has a cube of a field."""

    RANKS_ALONG, CELLS_ALONG = 6, 4

    def __init__(self, home):
        self.rig = Rig(home)
        self.shape = (self.RANKS_ALONG * self.CELLS_ALONG,) * 3
        self.field = np.arange(np.prod(self.shape), dtype="f8").reshape(self.shape)
        self.ranks = self.RANKS_ALONG**3

    def cubes(self, edge):
        for start in itertools.product(range(0, self.shape[0], edge), repeat=3):
            yield start, self.field[tuple(slice(first, first + edge) for first in start)]

    def write(self):
        """One writer at a time, for each has an endpoint."""
        server = self.rig.server()
        for rank, (start, cube) in enumerate(self.cubes(self.CELLS_ALONG)):
            client = connect(self.rig, rank=rank, ranks=self.ranks, run="crowd", buffer="4KiB")
            with client, client.open_step("crowd", 1) as stream:
                stream.put("field", cube, self.shape, start)
                stream.put("rank", rank)
                stream.put("odd", [1.0 if rank == self.ranks - 1 else 1], self.ranks, rank)
                if rank >= self.ranks - 2:
                    stream.put("rare", rank)
                    stream.put_attribute("rare", rank)
        assert server.drain() == 0

    def calls(self, work):
        """The calls about the series that a new server makes for `work`."""
        trace = self.rig.home / "trace"
        traced = "%file,%fstat,read,pread64,preadv,getdents64,lseek,fcntl,/fadvise,close"
        strace = ["strace", "-D", "-f", "-y", "-s0", "--seccomp-bpf", "-e", traced, "-o", trace]
        server = self.rig.server(prefix=strace)
        with connect(self.rig) as client:
            work(client)
        assert server.drain() == 0
        ended = re.compile(rf"^{server.pid} +\+\+\+ exited", re.M)
        eventually(lambda: ended.search(trace.read_text()), "the end of the trace")
        lines = trace.read_text().splitlines()
        return [line for line in lines if re.search(r'[/"]crowd\b', line) and "resumed" not in line]


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    crowd = Crowd(tmp_path_factory.mktemp("many"))
    crowd.write()
    yield crowd
    crowd.rig.close()


def test_getting_boxes_costs_little_more_than_reading_the_files_that_hold_them(crowd):
    def read_own_files(client):
        for rank in range(crowd.ranks):
            client.read(f"crowd/1/{rank}", crowd.CELLS_ALONG**3 * 8)

    def get_cubes(edge, client):
        for start, cube in crowd.cubes(edge):
            box = client.get("crowd", 1, "field", start, out=np.empty(cube.shape))
            assert np.array_equal(box, cube)

    reading = len(crowd.calls(read_own_files))
    for edge in crowd.CELLS_ALONG, 3 * crowd.CELLS_ALONG:
        getting = len(crowd.calls(partial(get_cubes, edge)))
        assert crowd.ranks < getting <= 3 * reading


def test_among_many_ranks_the_lowest_wins_and_only_parts_that_matter_are_opened(crowd):
    last = crowd.ranks - 1

    def ask(client):
        assert client.get("crowd", 1, "rank") == 0
        assert client.get("crowd", 1, "rare") == last - 1
        assert client.attributes("crowd", 1) == {"rare": last - 1}
        with fails(errno.ENOENT, "has no variable"):
            client.inquire("crowd", 1, "absent")
        with fails(errno.EINVAL, f"rank 0 has int64 ({crowd.ranks}), and rank {last} float64"):
            client.get("crowd", 1, "odd", 7, out=np.zeros(1, "i8"))

    touched = re.findall(r"crowd/1/(\d+)", "".join(crowd.calls(ask)))
    assert set(map(int, touched)) == {0, last - 1, last}


def test_a_box_may_span_more_parts_than_one_answer_lists(crowd):
    server = crowd.rig.server()
    with connect(crowd.rig) as client:
        assert np.array_equal(client.get("crowd", 1, "field"), crowd.field)
        assert client.variables("crowd", 1) == ["field", "odd", "rank", "rare"]
    assert server.drain() == 0


def test_a_get_waits_for_the_client_s_own_part(rig):
    with launch(rig, 1) as (client,):
        for value in range(3):
            with client.open_step("own-part", 1) as stream:
                stream.put("a", value)
            assert client.get("own-part", 1, "a") == value


def test_thousands_of_boxes_in_an_index_longer_than_the_first_read(writers, reader):
    field = np.arange(64.0**2).reshape(64, 64)
    cells = [("a", field[i, j, None, None], field.shape, (i, j)) for i, j in np.ndindex(64, 64)]
    write(writers, "cells", cells[::2], cells[1::2])
    assert np.array_equal(reader.get("cells", 1, "a"), field)


def test_python_s_own_values_buffers_and_attributes(writers, reader):
    assert [(client.rank, client.ranks) for client in writers] == [(0, 3), (1, 3), (2, 3)]
    values = {"units": "µm", "none": "", "dt": 0.25, "cells": [1, 2], "z": np.complex64(1j)}
    for client in writers:
        with client.open_step("own", 1) as stream:
            stream.flush()
            stream.put("time", 1.5)
            stream.put("bytes", b"ab", 6, 2 * client.rank)
            stream.put("shorts", array.array("h", [1, -2]))
            stream.put_attribute("rank", client.rank)
            for name, value in values.items():
                stream.put_attribute(name, value, "time")
        assert stream.ticket.wait()
    assert repr(reader.get("own", 1, "time")) == repr(np.float64(1.5))
    assert reader.get("own", 1, "bytes", 1, out=bytearray(4)) == b"baba"
    padded = np.zeros(5, ">i2")
    reader.get("own", 1, "shorts", out=padded[1::2])
    assert padded.tolist() == [0, 1, 0, -2, 0]
    assert reader.attributes("own", 1) == {"rank": 0}
    np.testing.assert_equal(reader.attributes("own", 1, "time"), values)
    with fails(errno.ENOENT, "time has no attribute 'rank'"):
        reader.get_attribute("own", 1, "rank", "time")
    with pytest.raises(TypeError, match="read-only"):
        reader.get("own", 1, "bytes", out=bytes(6))


def test_any_byte_but_zero_is_true_and_is_stored_as_one(writers, reader):
    odd = {f"odd/{at}": np.insert(np.uint8([0, 1] * 9), at, 2 << at % 7) for at in range(19)}
    odd["every"] = np.arange(256, dtype="u1")
    for client in writers:
        with client.open_step("truth", 1) as stream:
            for name, values in odd.items():
                stream.put(name, values.view(bool))
                stream.put_attribute(name, values.view(bool))
            stream.put_attribute("done", True)
        assert stream.ticket.wait()
    for name, values in odd.items():
        expected = values.clip(max=1).tobytes()
        assert reader.get("truth", 1, name).tobytes() == expected
        assert reader.get_attribute("truth", 1, name).tobytes() == expected
    assert odd["every"][255] == 255
    assert reader.get_attribute("truth", 1, "done") is np.True_
    assert repr(reader.summary("truth", 1, "every")) == repr(dartio.Summary(256, 0, 0, 1, 255))


def test_bfloat16_is_of_ml_dtypes_if_that_is_there(writers, reader, monkeypatch):
    halves = as_bfloat16([1.5, -np.inf, 2.0**-133])
    for client in writers:
        with client.open_step("halves", 1) as stream:
            stream.put("a", Tensor(halves.view("u2"), code=DL_BFLOAT))
            stream.put_attribute("brain", halves)
            stream.put_attribute("ieee", np.float16(0.1))
        assert stream.ticket.wait()
    assert repr(reader.get("halves", 1, "a")) == repr(halves)
    expected = {"brain": widened(halves), "ieee": np.float16(0.1)}
    assert repr(reader.attributes("halves", 1)) == repr(expected)
    with fails(errno.EINVAL, "a has the type bfloat16, not float16"):
        reader.get("halves", 1, "a", out=np.zeros(3, "f2"))

    class bfloat(np.void):  # noqa: N801, for NumPy names a dtype by its class and its bits
        pass

    theirs = np.dtype((bfloat, 2))
    monkeypatch.setitem(sys.modules, "ml_dtypes", types.SimpleNamespace(bfloat16=theirs))
    monkeypatch.setattr(_arrays, "_bfloat16", _arrays._bfloat16.__wrapped__)
    write(writers, "theirs", [("a", reader.get("halves", 1, "a")[::-1])])
    found = reader.get("theirs", 1, "a")
    assert (found.dtype.type, found.tobytes()) == (bfloat, halves[::-1].tobytes())


@pytest.mark.parametrize("is_versioned", [True, False])
def test_tensors_of_any_type_and_strides_are_put_and_filled(writers, reader, is_versioned):
    rng = np.random.default_rng(5)
    cuts = [np.s_[...], np.s_[::-1, 1::2, None, ::-3], np.s_[1, 2, 3, ...], np.s_[:, :0]]
    cases = {}
    for (kind, dtype), (number, cut) in itertools.product(DTYPES.items(), enumerate(cuts)):
        fields = {"code": DL_BFLOAT} if kind == "bfloat16" else {"byte_offset": 24}
        whole = random_values(rng, np.dtype("u2") if kind == "bfloat16" else dtype, (3, 4, 5))
        cases[f"{kind}/{number}"] = (
            whole.copy(),
            cut,
            partial(Tensor, is_versioned=is_versioned, **fields),
        )
    write(writers, "tensors", [(name, wrap(a[cut].T)) for name, (a, cut, wrap) in cases.items()])
    for name, (whole, cut, wrap) in cases.items():
        found = reader.get("tensors", 1, name)
        assert (found.dtype, found.shape) == (DTYPES[name.split("/")[0]], whole[cut].T.shape)
        assert found.tobytes() == whole[cut].T.tobytes()
        filled, expected = np.zeros_like(whole), np.zeros_like(whole)
        expected[cut] = whole[cut]
        out = wrap(filled[cut].T)
        assert reader.get("tensors", 1, name, out=out) is out
        assert filled.tobytes() == expected.tobytes()


def test_a_tensor_is_not_copied_and_its_deleter_is_called_once(rig, writers, reader):
    field, out = np.arange(MIB / 8), np.zeros(MIB // 8)
    source, target = Tensor(field), Tensor(out, is_versioned=False)
    references = sys.getrefcount(field), sys.getrefcount(out)
    tracemalloc.start()
    write(writers, "borrowed", [("a", source)])
    reader.get("borrowed", 1, "a", out=target)
    assert np.array_equal(out[::999], field[::999])
    with reader.open("borrowed.bin") as stream:
        stream.write(source)
        stream.lend(source)
        assert sys.getrefcount(field) == references[0] + 1
    assert stream.ticket.wait()
    assert reader.readinto("borrowed.bin", target, offset=8) == MIB
    assert tracemalloc.get_traced_memory()[1] < MIB / 4
    tracemalloc.stop()
    assert np.array_equal(out, np.roll(field, -1))
    assert (sys.getrefcount(field), sys.getrefcount(out)) == references


def test_a_tensor_that_cannot_be_used_is_refused_and_let_go(writers, reader):
    class Sharded:
        def __dlpack__(self, **options):
            raise BufferError("sharded")

        def __array__(self, *arguments, **options):
            return np.ones(4)

    class Negated(Tensor):
        def is_neg(self):
            return True

    fixed, free = np.ones(4), np.zeros(4)
    fixed.flags.writeable = False
    write(writers, "refusals", [("a", Tensor(fixed)), ("b", Sharded())])
    assert reader.get("refusals", 1, "b").tolist() == [1] * 4
    get = partial(reader.get, "refusals", 1, "a", None, None)
    readinto = partial(reader.readinto, "refusals/1/0")
    references = sys.getrefcount(free)
    for call, kind, words, make in [
        (get, TypeError, "read-only", lambda: Tensor(fixed)),
        (readinto, TypeError, "read-only", lambda: Tensor(fixed)),
        (get, TypeError, "read-only", lambda: Tensor(free, flags=2)),  # a copy
        (get, TypeError, "read-only", lambda: FrozenTensor(free, is_versioned=False)),
        (get, TypeError, "read-only", lambda: Tensor(np.ndarray(4, "f8", free, strides=0))),
        (readinto, BufferError, "C-contiguous", lambda: Tensor(free[::2])),
        (get, BufferError, "resolve_neg", lambda: Negated(free)),
        (get, BufferError, "DLPack 2", lambda: Tensor(free, major=2)),
        (readinto, BufferError, r"a device \(CUDA\)", lambda: Tensor(free, device=DL_CUDA)),
        (_arrays.packed, BufferError, r"a device \(CUDA\)", RemoteTensor),
    ]:
        with pytest.raises(kind, match=words):
            call(make())
    assert sys.getrefcount(free) == references and not free.any()


def put_in_c(stream, code, ndim):
    sizes = (ctypes.c_uint64 * 17)(*[1] * 17)
    stream._session.call(c.dart_put, stream._transfer.pointer, b"a", code, ndim, sizes, *[None] * 3)


def test_a_bad_put_says_why_and_its_stream_commits_nothing(rig):
    box = np.zeros((2, 3))
    outside = "a: the box with start (3, 0) and count (2, 3) is outside the shape (4, 3)"
    mistakes = [
        (lambda s: s.put("a", box, (4, 3), (3, 0)), outside),
        (lambda s: s.put("a", box, (4, 3), (2**64 - 1, 0)), "is outside the shape (4, 3)"),
        (lambda s: s.put("a", box, (2**31, 2**30)), "(2147483648, 1073741824) overflows"),
        (lambda s: s.put("a", box, (4, 3), (-1, 0)), "start must be between 0 and"),
        (lambda s: s.put("a", box, 6), "shape is (6,), but the array's ndim is 2"),
        (lambda s: s.put("a", box.astype("m8[s]")), "no type timedelta64"),
        (lambda s: s.put("a", Tensor(np.zeros(1, "u1"), code=DL_FLOAT8_E5M2)), "no type for DLP"),
        (lambda s: s.put("a", np.ma.masked_equal(box, 0)), "the mask would be lost"),
        (lambda s: s.put("a//b", box), "'a//b' is no name for a variable"),
        (lambda s: s.put_attribute("n", np.zeros(4097)), "larger than 32 KiB"),
        (lambda s: (s.write(b"x"), s.put("a", 1)), "do not mix"),
        (lambda s: (s.put("a", 1), s.write(b"x")), "do not mix"),
        (lambda s: (s.put_attribute("n", 1), s.lend(b"x")), "do not mix"),
        (lambda s: (s.put("a", 1), s.truncate(0)), "do not mix"),
        (lambda s: put_in_c(s, 1, 17), "0 to 16 dimensions, not 17"),
        (lambda s: put_in_c(s, 99, 1), "99 is no dart_type"),
        (lambda s: put_in_c(s, 1, 1), "the data is NULL"),
    ]
    client = connect(rig, operators="summary")
    for mistake, words in mistakes:
        stream = client.open("mistaken")
        with pytest.raises((OSError, TypeError, ValueError), match=re.escape(words)):
            mistake(stream)
        with pytest.raises(OSError):
            stream.commit()
    with pytest.raises(OSError):
        client.close()
    assert not (rig.out / "mistaken").exists()


def test_a_bad_get_and_ranks_that_disagree_say_why(writers, reader):
    first = [("a", np.zeros((2, 3))), ("typed", [1], 2, 0), ("shaped", [1], 2, 0)]
    write(writers, "odd", first, [], [("typed", [1.0], 2, 1), ("shaped", [1], 3, 1)])
    complaints = {
        "typed": "disagree on the type of typed: rank 0 has int64 (2), and rank 2 float64 (2)",
        "shaped": "on the shape of shaped: rank 0 has int64 (2), and rank 2 int64 (3)",
    }
    for name, words in complaints.items():
        for question in (reader.inquire, reader.summary):
            with fails(errno.EINVAL, words):
                question("odd", 1, name)
        with fails(errno.EINVAL, words):
            reader.get("odd", 1, name, out=np.zeros(1, "i8"))
    for start in (1, 0), (2**64 - 1, 0):
        with fails(errno.EINVAL, "and count (2, 3) is outside the shape (2, 3)"):
            reader.get("odd", 1, "a", start, (2, 3))
    with fails(errno.EINVAL, "a has the type float64, not float32"):
        reader.get("odd", 1, "a", out=np.zeros((2, 3), "f4"))
    with fails(errno.EINVAL, "a has the shape (2, 3), so its ndim is 2, not 1"):
        reader.get("odd", 1, "a", out=np.zeros(6))
    with fails(errno.ENOENT, "odd: step 1 has no variable 'b'"):
        reader.get("odd", 1, "b")
    with fails(errno.ENOENT, "odd: step 2 is absent"):
        reader.get("odd", 2, "a")


def test_a_damaged_index_is_named(rig, writers, reader):
    write(writers, "damaged", [("a", 1)], [("b", 2)])
    path = rig.out / "damaged" / "1" / "1"
    contents = bytearray(path.read_bytes())
    contents[12] ^= 1
    path.write_bytes(contents)
    with fails(errno.EBADMSG, "damaged/1/1"):
        reader.get("damaged", 1, "b")
    with writers[1].open_step("damaged", 1) as stream:  # now with checksums that fit
        stream.write(contents)
    assert stream.ticket.wait()
    with fails(errno.EBADMSG, "damaged/1/1: the index of its arrays is damaged"):
        reader.get("damaged", 1, "b")


def test_summaries_equal_numpy_s_and_count_nothing_twice(writers, reader):
    rng = np.random.default_rng(3)
    arrays = {name: random_values(rng, dtype, 9000) for name, dtype in DTYPES.items()}
    for name in ("float16", "float32", "float64", "complex64", "complex128"):
        arrays[name] = (rng.random(9000) * (1 + 2j if "complex" in name else 1)).astype(name)
        arrays[name][::7] = np.nan
    arrays["bfloat16"] = as_bfloat16(arrays["float32"] * -1e-38)  # subnormal
    arrays["infinite"] = np.r_[np.full(4500, np.nan), np.inf, np.zeros(4499)]
    arrays["nans"] = np.full(9000, np.nan)
    edges = [(0, 4500), (4500, 9000), (4000, 5000)]  # the last is wholly hidden
    puts = [[(name, a[i:j], 9000, i) for name, a in arrays.items()] for i, j in edges]
    puts[0] += [("ghosts", [1, 2], 3, 0), ("sparse", [4], 9, 2), ("empty", [], 9)]
    puts[1] += [("ghosts", [2, 3], 3, 1)]
    write(writers, "summed", *puts)
    for name, stored in arrays.items():
        values = widened(stored)
        numbers = values[~np.isnan(values)].tolist()
        ordered = numbers if values.dtype.kind != "c" else []
        total = (
            sum(numbers)
            if values.dtype.kind in "iub"
            else pytest.approx(sum(numbers), rel=1e-12, abs=0)
        )
        extremes = min(ordered, default=None), max(ordered, default=None)
        expected = dartio.Summary(9000, 9000 - len(numbers), *extremes, total)
        assert reader.summary("summed", 1, name) == expected, name
    assert reader.summary("summed", 1, "sparse") == dartio.Summary(1, 0, 4, 4, 4)
    assert reader.summary("summed", 1, "empty") == dartio.Summary(0, 0, None, None, 0)
    with fails(errno.ENOTSUP, "rank 1's box with start (1) and count (2) partly overlaps"):
        reader.summary("summed", 1, "ghosts")


def test_an_operator_that_fails_costs_one_warning_and_its_own_notes(rig, capfd):
    annotator = BUILD / "lib" / "libannotator-1.so"
    with launch(rig, 1, operators=f"{annotator}; summary") as (client,):
        names = ["failing", "fine", "careless", "failing"]
        write([client], "noted", [(name, [7]) for name in names])
        assert all(client.summary("noted", 1, name).sum == 7 for name in names)
    (warning,) = capfd.readouterr().err.splitlines()
    assert "out of ink; failing is stored without its notes" in warning
    assert (rig.out / "noted" / "1" / "0").read_bytes().count(b"corner") == 1

    with launch(rig, 1) as (client,):
        write([client], "noted", [("a", 1)])
        with fails(errno.ENODATA, "operators=summary"):
            client.summary("noted", 1, "a")


def test_an_operator_that_cannot_run_on_a_client_is_refused(rig, monkeypatch):
    with fails(errno.EINVAL, "it belongs in dartio-server's --operator"):
        connect(rig, operators=BUILD / "lib" / "libannotator-0.so")
    monkeypatch.setenv("DARTIO_OPERATORS", "summary;sumary")
    with fails(errno.ENOENT, "cannot load the operator 'sumary'"):
        connect(rig)


def test_fortran_and_python_read_each_other_on_other_decompositions(rig, writers, reader, tmp_path):
    whole = np.arange(4 * 50 * 70.0).reshape(4, 50, 70)
    for client, (first, end) in zip(writers, [(0, 23), (23, 23), (23, 50)], strict=True):
        with client.open_step("python", 1) as stream:
            stream.put("field", whole[:, first:end], whole.shape, (0, first, 0))
            stream.put("z", np.complex64(1 - 2j))
            stream.put("mask", whole[0, :2, :3] % 3 == 0)
            stream.put_attribute("flags", [False, True])
            stream.put_attribute("units", "kg", "field")
            stream.put_attribute("pair", [5, 6])
        assert stream.ticket.wait()
    source = Path(__file__).with_name("fortran_arrays.f90")
    program = Installation(tmp_path).compile_fortran(source, tmp_path)
    run(program, DARTIO_CONTACT=rig.contact, DARTIO_BUFFER="1MiB")

    assert np.array_equal(reader.get("fortran", 7, "field"), whole)
    assert np.array_equal(reader.get("fortran", 7, "field", (1, 5, 30)), whole[1:, 5:, 30:])
    assert repr(reader.get("fortran", 7, "ids")) == repr(np.int16([3, 2, 1] * 3))
    scalars = {"int8": -8, "int32": -32, "int64": 2**63 - 1, "float32": 0.5}
    for name, value in (scalars | {"complex64": 1 + 2j, "complex128": 3 + 4j}).items():
        scalar = reader.get("fortran", 7, name)
        assert (scalar.dtype, scalar) == (name, value)
    for name in "logical", "c_bool":
        assert repr(reader.get("fortran", 7, name)) == repr(whole[0, :3, :10:2] % 3 == 0)
    assert reader.get_attribute("fortran", 7, "flags").tolist() == [True, False]
    assert reader.attributes("fortran", 7, "field") == {"units": "m/s"}
    assert reader.get_attribute("fortran", 7, "corners").tolist() == whole[::3, 0, 0].tolist()


def test_the_example_of_the_docs(rig, monkeypatch):
    example = re.search(
        "```python\n(.*?)```", (ROOT / "docs/reference/arrays.md").read_text(), re.S
    )
    monkeypatch.setenv("DARTIO_CONTACT", str(rig.contact))
    monkeypatch.setenv("DARTIO_BUFFER", "1MiB")
    exec(example[1], names := {})
    assert names["corner"].tolist() == [[0, 1], [8, 9]]
