"""That the slow file system sees every call, and stalls the chosen one."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1]
BUILD = Path(os.environ.get("DARTIO_BUILD_DIR", BENCHMARKS.parents[1] / "build/test")).resolve()
BIN = BUILD / "bin"

SYSTEM_CALLS = {
    "open": "open openat creat",
    "close": "close",
    "stat": "stat lstat fstat newfstatat statx access faccessat faccessat2",
    "read": "read pread64 readv preadv preadv2",
    "write": "write pwrite64 writev pwritev pwritev2",
    "sync": "fsync fdatasync syncfs sync_file_range",
    "list": "getdents64",
    "rename": "rename renameat renameat2",
    "link": "link linkat symlink symlinkat",
    "readlink": "readlink readlinkat",
    "unlink": "unlink unlinkat rmdir",
    "mkdir": "mkdir mkdirat",
    "truncate": "truncate ftruncate fallocate",
    "set_attribute": "chmod fchmod fchmodat utimensat",
    "statfs": "statfs fstatfs",
    "seek": "lseek",
    "lock": "flock fcntl",
    "hint": "fadvise64",
}
KIND_OF = {call: kind for kind, calls in SYSTEM_CALLS.items() for call in calls.split()}
LOCAL = re.compile(r"SEEK_(SET|CUR)\)|F_[GS]ETF[DL]|F_DUPFD|^dup|^execve")
# A descriptor's link is read from memory. strace shows where it leads only if it is opened.
LINK = re.compile(r'^(?!open).*"/proc/(thread-)?self/fd/')
FROM_MEMORY = re.compile(r"^statx.*AT_STATX_DONT_SYNC")

EVERY_KIND = """
import ctypes, fcntl, os, sys
os.chdir(os.path.dirname(sys.argv[1]))
os.mkdir("root/d")
directory = os.open("root/d", os.O_RDONLY)
fd = os.dup(os.open("a", os.O_CREAT | os.O_RDWR, dir_fd=directory))
os.write(fd, b"x"), os.pwrite(fd, b"y", 1), os.writev(fd, [b"z"]), os.pwritev(fd, [b"z"], 2)
os.lseek(fd, 0, os.SEEK_DATA), os.read(fd, 1), os.pread(fd, 9, 0), os.preadv(fd, [bytearray(1)], 0)
os.fsync(fd), os.fdatasync(fd), os.fsync(directory), os.ftruncate(fd, 1), os.fchmod(fd, 0o600)
os.utime(fd), os.fstatvfs(fd), os.access("root/d/a", os.R_OK), os.lstat("root/d/a")
os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
fcntl.flock(fd, fcntl.LOCK_EX), fcntl.lockf(fd, fcntl.LOCK_EX), os.close(fd)
handle = os.open("root/d/a", os.O_PATH)
os.close(os.open(f"/proc/self/fd/{handle}", os.O_WRONLY)), os.readlink(f"/proc/self/fd/{handle}")
os.rename("root/d/a", "root/b"), os.symlink("b", "root/c"), os.readlink("root/c")
for number in range(400):  # more than one batch of entries
    os.link("root/b", f"root/d/{number:0200}")
assert len(os.listdir("root/d")) == 400
ctypes.CDLL(None).realpath(sys.argv[1].encode() + b"/d", ctypes.create_string_buffer(4096))
os.unlink("root/c"), os.mkdir("rootless")
"""


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path.resolve() / "root"


@pytest.fixture
def slow(monkeypatch, root):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from slow_fs import SlowFileSystem

    return SlowFileSystem(BIN / "benchmark-slow-fs.so", root, root.with_name("control"), 0)


def traced(root, slow, *command):
    trace = root.with_name("trace")
    return ["strace", "-ff", "-qq", "-y", "-s0", "-o", trace, *slow.prefix, *command]


def is_local(line):
    return any(pattern.search(line) for pattern in (LOCAL, LINK, FROM_MEMORY))


def kinds_in_traces(root):
    """A call that is not in the table counts under its own name, and so as a difference."""
    on_root = re.compile(rf'({re.escape(str(root))}|"root)[/">]')
    kinds = Counter()
    for trace in root.parent.glob("trace.*"):
        lines = trace.read_text().splitlines()
        lines = [line for line in lines if on_root.search(line) and not is_local(line)]
        kinds.update(KIND_OF.get(call := line.split("(")[0], call) for line in lines)
        # The C library looks at a directory before its first batch. That is part of opening it.
        listings = set()
        for line in lines:
            call, _, descriptor = re.split("[,)]", line)[0].partition("(")
            if call == "close":
                listings.discard(descriptor)
            elif call == "getdents64" and descriptor not in listings:
                listings.add(descriptor)
                kinds["stat"] -= 1
    return kinds


def kinds_counted(slow):
    kinds = Counter(slow.counts, hint=slow.hints)
    kinds["sync"] += kinds.pop("sync_directory")
    return kinds


def test_each_kind_of_call_is_counted_as_strace_sees_it(root, slow):
    command = traced(root, slow, sys.executable, "-c", EVERY_KIND, root)
    subprocess.run(command, check=True, timeout=60)
    assert kinds_counted(slow) == kinds_in_traces(root)
    assert all(slow.counts.values()) and slow.counts["list"] > 2
    assert (slow.counts["sync_directory"], slow.read_bytes) == (1, 5)


def test_no_call_of_the_store_escapes_the_count(root, slow):
    contact = root.with_name("contact")
    serve = [BIN / "dartio-server", f"--contact={contact}", f"--dir={root}", "--keep=2"]
    with subprocess.Popen(
        traced(root, slow, *serve, "--lifeline"), stdin=subprocess.PIPE
    ) as server:
        for options in (
            "--do=write-files --size=2MiB",
            "--do=put-boxes --last-step=4",
            "--do=find-latest --first-step=4 --last-step=4",
            "--do=get-boxes --first-step=4 --last-step=4",
        ):
            subprocess.run(
                [BIN / "benchmark-ranks", "--ranks=2", *options.split()],
                env={"DARTIO_CONTACT": contact, "DARTIO_BUFFER": "4MiB", "DARTIO_RUN": options},
                check=True,
                timeout=60,
            )
    assert server.returncode == 0
    verify = traced(root, slow, BIN / "dartio-inspect", f"--dir={root}", "--verify")
    subprocess.run(verify, check=True, timeout=60, capture_output=True)
    assert kinds_counted(slow) == kinds_in_traces(root)


# While changes are pending, as the stall ensures, files are made under hidden names.
INTERCEPTED = """
import os, sys
a, b, c, d = (f"{sys.argv[1]}/{name}.ckpt" for name in "abcd")
for path in a, b, c:
    fd = os.open(path, os.O_CREAT | os.O_RDWR)
    os.write(fd, b"x" * 100), os.ftruncate(fd, 50), os.fstat(fd), os.close(fd)
os.rename(a, d), os.unlink(b), os.stat(d)
"""


def test_no_call_of_interception_escapes_the_count(root, slow):
    from slow_fs import Stall

    slow.stall(Stall("write"), time_ms=500)
    contact = root.with_name("contact")
    serve = [BIN / "dartio-server", f"--contact={contact}", f"--dir={root}", "--provider=local"]
    settings = [f"DARTIO_CONTACT={contact}", f"DARTIO_DIR={root}", "DARTIO_INTERCEPT=*.ckpt"]
    program = [*slow.behind(BUILD / "lib/libdartio-preload.so"), *settings, sys.executable]
    with subprocess.Popen(
        traced(root, slow, *serve, "--lifeline"), stdin=subprocess.PIPE
    ) as server:
        subprocess.run([*serve[:2], "--wait-ready=1"], check=True, timeout=60)
        subprocess.run(
            traced(root, slow, *program, "-c", INTERCEPTED, root), check=True, timeout=60
        )
    assert server.returncode == 0
    counted, seen = kinds_counted(slow), kinds_in_traces(root)
    # The library closes its O_PATH descriptors by system calls of its own.
    assert 0 < counted.pop("close") <= seen.pop("close")
    assert counted == seen
    assert slow.written_bytes >= 300


def test_the_chosen_call_stalls_and_the_next_does_not(root, slow):
    import harness
    from slow_fs import Stall

    slow.stall(Stall("mkdir", "a*", nth=2), time_ms=3_600_000)
    with harness.started([*slow.prefix, "mkdir", *(root / n for n in ("a1", "b", "a2"))]) as mkdir:
        harness.await_ready(mkdir, lambda: slow.has_stalled)
        harness.run([*slow.prefix, "mkdir", root / "a3"])
        assert sorted(path.name for path in root.iterdir()) == ["a1", "a3", "b"]
        assert not slow.has_resumed


def test_a_program_whose_calls_cannot_be_seen_is_ended(root, slow):
    script = f"import ctypes; ctypes.CDLL(None).fopen(b'{root}/a', b'w')"
    run = subprocess.run([*slow.prefix, sys.executable, "-c", script], capture_output=True)
    assert (run.returncode, run.stderr) == (
        1,
        b"slow_fs: fopen makes calls that cannot be counted\n",
    )
