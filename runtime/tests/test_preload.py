"""What an intercepted program sees, against plain runs of the same programs."""

import os
import subprocess

import pytest
from intercepting import LOCAL, PROGRAMS, PYTHON, Gate, Program, noted, preloaded, run, tree
from rig import MIB, SANITIZER_FLAGS, delivered, eventually

SLOWLY = ("--uplink", "40MB/s")  # so that calls meet pending changes


def compare(rig, command, **options):
    """Runs it both ways, and returns the names of the files that were not offloaded whole."""
    plain = run(command, rig.home / "plain")
    offloaded = run(command, rig.out, preloaded(rig, trace=rig.home / "traces", **options))
    assert (plain.returncode, offloaded.returncode) == (0, 0), plain.stderr + offloaded.stderr
    assert offloaded.stdout.splitlines() == plain.stdout.splitlines()
    expected, found = tree(rig.home / "plain"), tree(rig.out)
    assert [name for name in expected | found if expected.get(name) != found.get(name)] == []
    return {line["name"] for line in noted(rig, "direct")}


@pytest.mark.parametrize(("fsync", "buffer"), [("wait", "1MiB"), ("order", "50kB")])
def test_random_calls_give_a_plain_runs_results_and_files(rig, fsync, buffer):
    rig.server(*LOCAL, *SLOWLY)
    seeds = os.environ.get("PRELOAD_SEEDS", "0 60").split()
    compare(rig, [*PYTHON, PROGRAMS / "random_calls.py", *seeds], fsync=fsync, buffer=buffer)
    assert noted(rig, "waited")  # which calls do is a race with the server
    direct_bytes = sum(int(line["bytes"]) for line in noted(rig, "direct"))
    assert rig.status()["bytes_offloaded"] > 5 * direct_bytes > 0


@pytest.mark.slow
def test_threads_of_several_processes_checkpoint_while_children_start(rig):
    rig.server(*LOCAL)
    assert compare(rig, [*PYTHON, PROGRAMS / "crowd.py"]) == set()
    assert len(noted(rig, "closed")) >= 600


@pytest.mark.skipif("-fsanitize=thread" in SANITIZER_FLAGS, reason="it takes every descriptor")
def test_odd_ways_of_writing_give_the_right_bytes(rig):
    program = rig.home / "oddities"
    subprocess.check_call(["c++", "-pthread", PROGRAMS / "oddities.cpp", "-o", program])
    rig.server(*LOCAL, "--uplink", "2MB/s")
    assert compare(rig, [program]) == {"mmap.ckpt", "sendfile.ckpt"}
    direct_bytes = len("! end") + 20
    assert (
        rig.status()["bytes_offloaded"]
        > sum(map(len, delivered(rig.out).values())) - direct_bytes - 20
    )


def test_a_shell_may_take_any_low_descriptor_and_reopen_it_by_number(rig):
    script = """echo a >first.ckpt; exec 3>3.ckpt 4>4.ckpt 5>5.ckpt
        for round in 1 2; do for fd in 3 4 5; do echo $round $fd >&$fd; done; done
        { echo a; echo b >>/dev/stdout; } >reopened.ckpt
        for fd in {48..52}; do eval "exec $fd>$fd.ckpt"; echo high >&$fd; done
        head -c 5000 /dev/zero >redirected.ckpt"""
    rig.server(*LOCAL, "--uplink", "100kB/s")
    assert compare(rig, ["bash", "-ec", script]) == set()
    assert rig.status()["bytes_offloaded"] == sum(map(len, delivered(rig.out).values()))


def test_nothing_that_a_checkpoint_usually_does_waits_and_all_of_it_shows(rig):
    gate = Gate(rig)
    for name in ("old.ckpt", "latest.ckpt", "log.ckpt", "again.ckpt"):
        (rig.out / name).write_text("old")
    before = delivered(rig.out)
    writer, other = Program(rig, fsync="order"), Program(rig)
    writer.do("f = open('held/data.ckpt', 'wb', 0); f.write(bytes(100_000)); os.fsync(f.fileno())")
    gate.await_writes()
    writer.do(
        "Path('done.ckpt').touch(exist_ok=False); Path('again.ckpt').write_text('x')",
        "Path('tmp.ckpt').write_text('newer'); os.rename('tmp.ckpt', 'latest.ckpt')",
        "os.unlink('old.ckpt'); open('log.ckpt', 'a').write(' and new')",
        "os.makedirs('held', exist_ok=True)",
        "assert os.path.samestat(os.fstat(f.fileno()), os.stat('held/data.ckpt'))",
    )
    other.do(
        "sizes = [os.path.getsize(n + '.ckpt') for n in ('held/data', 'done', 'again', 'latest')]",
        "assert sizes == [100_000, 0, 1, 5], sizes",
        "assert not os.path.exists('old.ckpt') and not os.access('tmp.ckpt', os.F_OK)",
        "assert os.access('done.ckpt', os.W_OK) and os.statvfs('done.ckpt').f_bsize",
        "assert error_of(open, 'done.ckpt', 'x') == 'EEXIST'",
        "assert error_of(os.unlink, 'old.ckpt') == error_of(os.unlink, 'none') == 'ENOENT'",
        "log = open('log.ckpt', 'rb', 0); assert (log.read(3), log.seek(0, 2)) == (b'old', 11)",
        "times = [os.stat(n + '.ckpt').st_mtime_ns for n in ('held/data', 'again', 'log')]",
        "inode = os.stat('latest.ckpt').st_ino",
    )
    assert delivered(rig.out) == before | {"held/data.ckpt": b""}
    other.do(
        "assert os.listdir('held') == ['data.ckpt']",
        "assert error_of(os.readlink, 'done.ckpt') == 'EINVAL'",
    )
    other.block_in("assert sorted(os.listdir())[2:4] == ['done.ckpt', 'held']")
    gate.open()
    other.finish()
    assert writer.exit() == 0
    other.do(
        "assert times == [os.stat(n + '.ckpt').st_mtime_ns for n in ('held/data', 'again', 'log')]",
        "assert times == sorted(times) and inode == os.stat('latest.ckpt').st_ino",
    )
    assert delivered(rig.out) == {
        "held/data.ckpt": bytes(100_000),
        "done.ckpt": b"",
        "again.ckpt": b"x",
        "latest.ckpt": b"newer",
        "log.ckpt": b"old and new",
    }


@pytest.mark.parametrize(
    ("line", "name", "kind"),
    [
        ("open('done', 'x').close()", "done", "unmatched"),
        ("log.write('step 1'); log.flush()", "log", "unmatched"),
        ("libc.fputs(b'step 1', stream); libc.fflush(stream)", "log", "unmatched"),
        ("os.rename('log', 'done')", "log", "unmatched"),
        ("os.unlink('log')", "log", "unmatched"),
        ("os.symlink('held', 'latest')", "latest", "unmatched"),
        ("os.mkdir('step.2')", "step.2", "unmatched"),
        ("open('../done', 'x').close()", "done", "outside"),
        ("os.system('echo >done')", "", "none"),
    ],
)
def test_a_marker_that_does_not_match_waits_for_another_process_data(rig, line, name, kind):
    gate = Gate(rig)
    writer, marker = Program(rig), Program(rig)
    marker.do(
        "import ctypes; libc = ctypes.CDLL(None); libc.fopen.restype = ctypes.c_void_p",
        "log = open('log', 'a'); stream = ctypes.c_void_p(libc.fopen(b'log', b'a'))",
    )
    writer.do("Path('held/data.ckpt').write_text('data')")
    before = tree(rig.out)
    marker.do("print('on its own output', file=sys.stderr); open('log', 'a').close()")
    marker.block_in(line)
    assert tree(rig.out) == before and not (rig.home / "done").exists()
    gate.open()
    marker.finish()
    assert (rig.out / "held/data.ckpt").read_text() == "data"
    assert (name, kind) in [(w["name"].split("/")[-1], w["file"]) for w in noted(rig, "waited")]


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("assert os.read(f, 9) == b'data'", "read"),
        ("open('done', 'x').close()", "open"),
    ],
)
def test_a_call_that_waits_for_pending_data_is_named(rig, line, call):
    gate = Gate(rig)
    writer, other = Program(rig), Program(rig)
    writer.do("Path('held/data.ckpt').write_text('data')")
    gate.await_writes()
    other.do("f = os.open('held/data.ckpt', os.O_RDONLY)")
    other.block_in(line)
    gate.open()
    other.finish()
    assert call in [wait["call"] for wait in noted(rig, "waited")]


def test_processes_fill_one_file_side_by_side_and_its_locks_are_their_own(rig):
    gate = Gate(rig)
    ranks = [Program(rig) for _ in range(3)]
    for rank, program in enumerate(ranks):
        program.do(
            "import fcntl; f = os.open('held/all.ckpt', os.O_RDWR | os.O_CREAT)",
            f"fcntl.lockf(f, fcntl.LOCK_EX, 1, {rank})",
            f"os.pwrite(f, b'{rank}' * 100_000, {2 - rank} * 200_000)",
        )
    gate.await_writes(len(ranks))
    first, second, third = ranks
    first.do("assert os.pread(f, 5, 100_000) == bytes(5) and os.lseek(f, 0, 2) == 500_000")
    first.do("assert error_of(fcntl.lockf, f, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 1) == 'EAGAIN'")
    second.do("fcntl.flock(f, fcntl.LOCK_EX); os.close(f)")
    third.do("fcntl.flock(f, fcntl.LOCK_EX | fcntl.LOCK_NB)")
    first.block_in("assert os.pread(f, 2, 299_999) == b'1\\0'")
    gate.open()
    first.finish()


def test_a_file_is_written_directly_only_while_it_is_mapped(rig):
    rig.server(*LOCAL)
    reader, writer = Program(rig), Program(rig)
    writer.do("f = open('a.ckpt', 'wb', 0); f.write(b'1')")
    reader.do("import mmap; m = mmap.mmap(os.open('a.ckpt', 0), 0, prot=mmap.PROT_READ)")
    reader.do("open('b.ckpt', 'w').close()")
    writer.do("os.pwrite(f.fileno(), b'2', 0)")
    reader.do("assert m[:] == b'2'; m.close(); Path('b.ckpt').write_bytes(bytes(10))")
    writer.do("f.write(bytes(100))")
    assert [line["bytes"] for line in noted(rig, "direct")] == ["1"]
    eventually(lambda: rig.status()["bytes_offloaded"] == 111, "the totals")


def test_appends_from_many_processes_are_all_kept_whole(rig):
    rig.server(*LOCAL)
    programs = [Program(rig) for _ in range(4)]
    for rank, program in enumerate(programs):
        program.start(f"for i in range(300): open('log.ckpt', 'a').write(f'{rank} {{i}}\\n')")
    assert [program.exit() for program in programs] == [0] * 4
    lines = (rig.out / "log.ckpt").read_text().splitlines()
    assert sorted(lines, key=lambda line: line[0]) == [
        f"{r} {i}" for r in range(4) for i in range(300)
    ]


def test_a_glob_covers_a_directory_and_a_write_may_exceed_the_buffer(rig):
    rig.server(*LOCAL)
    program = Program(rig, glob="*.bp")
    program.do(
        "os.makedirs('a/run.bp/deep'); Path('a/other').write_bytes(bytes(7))",
        f"Path('a/run.bp/data.0').write_bytes(b'0123456' * {MIB})",
        "os.chdir('a/run.bp'); Path('deep/md.0').write_bytes(bytes(30))",
    )
    assert program.exit() == 0
    assert rig.status()["bytes_offloaded"] == 7 * MIB + 30
    assert (rig.out / "a/run.bp/data.0").read_bytes() == b"0123456" * MIB


@pytest.mark.parametrize(
    ("server", "flags", "reason"),
    [(LOCAL, "os.O_SYNC", "O_SYNC"), (("--provider", "tcp"), "0", "with --provider local")],
)
def test_what_cannot_be_offloaded_warns_once_or_fails_if_strict(rig, server, flags, reason):
    rig.server(*server)
    opening = f"f = os.open('a.ckpt', os.O_WRONLY | os.O_CREAT | {flags})"
    strict, lenient = Program(rig, strict=1, trace=""), Program(rig, trace="")
    strict.do(opening, "assert error_of(os.write, f, b'no') == 'ENOTSUP'")
    lenient.do(opening, "os.write(f, b'a'); os.write(f, b'b')")
    assert delivered(rig.out) == {"a.ckpt": b"ab"}
    assert strict.process.log.count(reason) == lenient.process.log.count(reason) == 1


def test_a_bad_setting_stops_the_program_before_it_starts(rig):
    done = run(["touch", "ran"], rig.out, preloaded(rig, buffer="lots"))
    assert (done.returncode, delivered(rig.out)) == (2, {})
    assert "DARTIO_BUFFER" in done.stderr
