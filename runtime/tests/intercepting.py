"""Programs under libdartio-preload, set up by hand, and a server whose writes can be held."""

import os
import select
import signal
import stat
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

from rig import BUILD, PATIENCE_S, eventually, preloading

PROGRAMS = Path(__file__).with_name("unmodified")
PYTHON = [sys.executable, "-I", "-S"]
LOCAL = ("--provider", "local")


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


def noted(rig, kind):
    """The lines of that kind in the traces under the rig's home."""
    rows = (row.split() for path in rig.home.glob("traces/*") for row in path.open())
    pairs = (words[1:] for words in rows if words[0] == kind)
    return [dict(unquote(pair).split("=", 1) for pair in line) for line in pairs]


class Gate:
    """A server, whose writes to files under `held` wait until the gate is opened."""

    def __init__(self, rig, *flags, prefix=(), call="write"):
        self.path = rig.contact.with_suffix(".gate")
        self.path.touch()
        (rig.out / "held").mkdir(parents=True, exist_ok=True)
        variables = preloading(BUILD / "lib" / "libholder.so")
        variables |= {"HOLDER_CALL": call, "HOLDER_GATE": self.path}
        holding = ["env", *(f"{key}={value}" for key, value in variables.items())]
        self.server = rig.server(*LOCAL, *flags, prefix=[*prefix, *holding])

    def await_writes(self, count=1):
        eventually(lambda: self.path.stat().st_size >= count, "the server's write")

    def open(self):
        self.path.unlink()


class Program:
    """A preloaded Python that runs one line at a time."""

    LOOP = """if True:
        import errno, os, sys
        from pathlib import Path
        os.chdir(os.environ["DARTIO_DIR"])
        def error_of(call, *arguments):
            try:
                call(*arguments)
            except OSError as error:
                return errno.errorcode[error.errno]
        def fail(*what):  # says so at once, for its exit may have to wait
            sys.__excepthook__(*what)
            print("failed", flush=True)
        sys.excepthook = fail
        for line in sys.stdin:
            exec(line)
            print(flush=True)"""

    def __init__(self, rig, prefix=(), **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        environment = preloaded(rig, **{"trace": rig.home / "traces"} | options)
        added = (f"{key}={value}" for key, value in environment.items() - os.environ.items())
        command = [*prefix, "env", *added, *PYTHON, "-c", self.LOOP]
        self.process = rig.spawn("python", command, **pipes)

    def start(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def finish(self):
        assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "the line never ended"
        assert self.process.stdout.readline() == b"\n", self.process.log

    def do(self, *lines):
        for line in lines:
            self.start(line)
            self.finish()

    def load_libc(self):
        self.do("import ctypes; libc = ctypes.CDLL(None, use_errno=True)")

    def block_in(self, line):
        """Returns once the line has waited so long that the library lets SIGTERM in again. Python
        handles SIGINT, so that stays blocked."""

        def blocked_signals():
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            return int(status.split("SigBlk:")[1].split()[0], 16)

        self.start(line)
        terminate, interrupt = (1 << number - 1 for number in (signal.SIGTERM, signal.SIGINT))
        eventually(lambda: blocked_signals() & (terminate | interrupt) == interrupt, "the wait")

    def exit(self):
        self.start("sys.exit()")
        return self.process.wait(PATIENCE_S)
