"""libdartio-preload, set up by hand, against plain runs of the same programs."""

import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from rig import BUILD, PATIENCE_S, SANITIZER_FLAGS, delivered, eventually, partials, preloading

PROGRAMS = Path(__file__).with_name("unmodified")
PYTHON = [sys.executable, "-I", "-S"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def preloaded(rig, glob="*.ckpt", **options):
    settings = {"contact": rig.contact, "dir": rig.out, "intercept": glob, "buffer": "1MiB"}
    variables = {f"DARTIO_{key.upper()}": str(value) for key, value in (settings | options).items()}
    return os.environ | variables | preloading(BUILD / "lib" / "libdartio-preload.so")


def run(command, directory, environment=None):
    directory.mkdir(exist_ok=True)
    options = {"capture_output": True, "text": True, "timeout": 4 * PATIENCE_S}
    return subprocess.run(command, cwd=directory, env=environment, **options)


def tree(directory):
    def describe(path):
        status = path.lstat()
        if stat.S_ISREG(status.st_mode):
            return status.st_mode, status.st_nlink, path.read_bytes()
        return status.st_mode, path.is_symlink() and path.readlink()

    names = (path.relative_to(directory) for path in directory.rglob("*"))
    return {str(name): describe(directory / name) for name in names if name.parts[0] != ".dartio"}


def compare(rig, command, **options):
    """Runs it both ways, and returns the warnings."""
    plain = run(command, rig.home / "plain")
    offloaded = run(command, rig.out, preloaded(rig, **options))
    assert (plain.returncode, offloaded.returncode) == (0, 0), plain.stderr + offloaded.stderr
    assert offloaded.stdout.splitlines() == plain.stdout.splitlines()
    expected, found = tree(rig.home / "plain"), tree(rig.out)
    assert [name for name in expected | found if expected.get(name) != found.get(name)] == []
    return [line for line in offloaded.stderr.splitlines() if "warning" in line]


class Program:
    """A preloaded Python that runs one line at a time."""

    def __init__(self, rig, **options):
        loop = "for line in sys.stdin: exec(line); print(flush=True)"
        command = [*PYTHON, "-c", f"import os, sys\nos.chdir('out')\n{loop}"]
        self.process = rig.spawn("python", command, env=preloaded(rig, **options), **PIPES)

    def start(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def do(self, line):
        self.start(line)
        assert self.process.stdout.readline() == b"\n", self.process.log

    def checkpoint(self, old, new):
        self.do("f = open('tmp.ckpt', 'wb', 0); f.write(b'new'); os.fsync(f.fileno()); f.close()")
        self.do(f"os.rename('tmp.ckpt', '{new}'); os.unlink('{old}')")

    def exit(self):
        self.start("sys.exit()")
        return self.process.wait(PATIENCE_S)


@pytest.mark.parametrize("fsync", ["", "order"])
def test_random_calls_give_a_plain_runs_results_and_files(rig, fsync):
    rig.server()
    seeds = os.environ.get("PRELOAD_SEEDS", "0 40").split()
    warnings = compare(rig, [*PYTHON, PROGRAMS / "random_calls.py", *seeds], fsync=fsync)
    reasons = [warning.rpartition(": ")[2] for warning in warnings]
    assert len(set(reasons)) == len(reasons) > 3
    assert rig.status()["streams_committed"] > 4 * int(seeds[1])


@pytest.mark.slow
def test_threads_of_several_processes_checkpoint_while_children_start(rig):
    rig.server()
    compare(rig, [*PYTHON, PROGRAMS / "crowd.py"])
    assert rig.status()["streams_committed"] >= 600


@pytest.mark.skipif(
    "-fsanitize=thread" in SANITIZER_FLAGS, reason="it starts threads in a forked child"
)
def test_odd_ways_of_writing_give_right_bytes_or_fail_aloud(rig):
    program = rig.home / "oddities"
    subprocess.check_call(["c++", "-pthread", PROGRAMS / "oddities.cpp", "-o", program])
    rig.server()
    warned = {warning.split()[2].removesuffix(".ckpt") for warning in compare(rig, [program])}
    assert warned == {"mmap", "sendfile", "raw", "aio", "wide", "freopen", "inherited"}
    whole = ("ofstream", "mkstemp", "threads", "_exit", "exec", "left-open")
    assert rig.status()["streams_committed"] == len(whole) + len(warned - {"wide"})
    assert rig.status()["bytes_delivered"] > sum(
        len(delivered(rig.out)[f"{n}.ckpt"]) for n in whole
    )

    before = delivered(rig.out)
    overwritten = run([program, "raw.ckpt"], rig.out, preloaded(rig))
    assert overwritten.returncode == 1
    assert "raw.ckpt was not saved" in overwritten.stderr
    assert delivered(rig.out) == before


def test_a_shell_may_take_any_low_descriptor_and_reopen_it_by_number(rig):
    script = """echo a >first.ckpt; exec 3>3.ckpt 4>4.ckpt 5>5.ckpt
        for round in 1 2; do for fd in 3 4 5; do echo $round $fd >&$fd; done; done
        { echo a; echo b >>/dev/stdout; } >reopened.ckpt"""
    rig.server()
    compare(rig, ["bash", "-ec", script])


def test_an_old_checkpoint_outlasts_the_wait_for_a_new_one_and_its_loss(rig):
    server = rig.server()
    writer, cleaner = Program(rig, fsync="order"), Program(rig)
    writer.do("open('other', 'w').close(); maps = open('/proc/self/maps').read()")
    writer.do("assert 'preload' in maps and 'libfabric' not in maps and 'libdartio.so' not in maps")
    writer.do("with open('1.ckpt', 'wb') as f: f.write(b'old')")
    cleaner.do("assert open('1.ckpt', 'rb').read() == b'old'")
    (rig.out / "0.ckpt").write_bytes(b"older")

    server.freeze()  # so the program's calls can only return by overlapping
    writer.checkpoint(old="1.ckpt", new="2.ckpt")
    cleaner.start("os.unlink('0.ckpt'); assert os.path.exists('2.ckpt')")
    assert delivered(rig.out) == {"0.ckpt": b"older", "1.ckpt": b"old", "other": b""}
    server.thaw()
    assert cleaner.exit() == 0
    writer.do("assert sorted(os.listdir()) == ['.dartio', '2.ckpt', 'other']")

    server.freeze()
    writer.checkpoint(old="2.ckpt", new="3.ckpt")
    (rig.out / "tmp.ckpt").mkdir()  # the commit cannot replace this
    server.thaw()
    assert writer.exit() == 1
    assert "tmp.ckpt was not saved" in writer.process.log
    assert delivered(rig.out) == {"2.ckpt": b"new", "other": b""}


def test_a_private_file_is_private_on_its_way(rig):
    rig.server()
    writer = Program(rig)
    writer.do(
        "f = open('key.ckpt', 'wb', 0); os.fchmod(f.fileno(), 0o600); f.write(bytes(3 << 20))"
    )
    (partial,) = eventually(lambda: partials(rig.out))
    assert partial.stat().st_mode & 0o777 == 0o600
    writer.do("os.fchmod(f.fileno(), 0o640); f.close()")
    assert writer.exit() == 0
    assert (rig.out / "key.ckpt").stat().st_mode & 0o777 == 0o640


def test_processes_share_a_file_and_a_signal_drains_what_is_closed(rig):
    server = rig.server()
    first, second = Program(rig), Program(rig)
    first.do("f = os.open('shared.ckpt', os.O_WRONLY | os.O_CREAT); os.write(f, b'aaaa')")
    second.do("f = os.open('shared.ckpt', os.O_WRONLY | os.O_CREAT); os.pwrite(f, b'bbbb', 2)")
    first.do("os.write(f, b'c'); os.close(f)")
    assert second.exit() == 0
    assert first.process.log.count("warning") == 1

    first.do("f = open('seen.ckpt', 'wb', 0); f.write(b'1'); seen = os.lstat('seen.ckpt')")
    first.do("assert seen.st_size == 1 and os.path.samestat(seen, os.fstat(f.fileno()))")
    assert "seen.ckpt" not in delivered(rig.out)  # so it is still offloaded, as HDF5 needs
    first.do("f.close(); os.unlink('seen.ckpt'); os.listdir()")

    first.do("f = open('synced.ckpt', 'wb', 0); f.write(b'now'); os.fsync(f.fileno())")
    assert delivered(rig.out) == {"shared.ckpt": b"aabbcb", "synced.ckpt": b"now"}

    server.freeze()
    first.do("with open('closed.ckpt', 'wb') as g: g.write(b'kept')")
    first.do("g = open('open.ckpt', 'wb', 0); g.write(b'half')")
    first.process.terminate()
    server.thaw()
    assert first.process.wait(PATIENCE_S) == -signal.SIGTERM
    assert delivered(rig.out)["closed.ckpt"] == b"kept"
    assert "open.ckpt" not in delivered(rig.out)
    assert "open.ckpt was not saved" in first.process.log
