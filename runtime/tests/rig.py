"""Real daemons and clients in a scratch directory, for tests to start, steer and kill."""

import contextlib
import itertools
import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DARTIO_BUILD_DIR", ROOT / "build" / "test")).resolve()
EMULATOR = os.environ.get("DARTIO_TEST_EMULATOR", "").split()  # for another machine's build
PATIENCE_S = int(os.environ.get("DARTIO_TEST_PATIENCE_S", 90))  # reached only by what is broken
KIB, MIB = 2**10, 2**20
BEFORE_FIRST = 2**64 - 1
LIVE_STATE = shutil.ignore_patterns("holds", "pins", "cursors")  # may go during a copy

_CACHE = BUILD / "CMakeCache.txt"
_FLAGS = re.search("^CMAKE_C_FLAGS:.*?=(.*)", _CACHE.read_text(), re.M) if _CACHE.exists() else None
SANITIZER_FLAGS = [flag for flag in _FLAGS[1].split() if "sanitize" in flag] if _FLAGS else []
for _variable, _file in [("LSAN_OPTIONS", "leaks.supp"), ("TSAN_OPTIONS", "races.supp")]:
    _path = Path(__file__).with_name(_file)
    os.environ.setdefault(_variable, f"suppressions='{_path}':print_suppressions=0")


def preloading(library):
    """The variables that load a library of this build into a program that knows no sanitizer."""
    needed = subprocess.check_output(["ldd", library], text=True)
    runtimes = re.findall(r"\S+/lib(?:asan|tsan)\.so\S*", needed)
    return {
        "LD_PRELOAD": " ".join([str(library), *runtimes]),  # a sanitizer stands in for libc
        "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
        # Its handlers and its symbolizer would call the library's wrappers before it is ready.
        "TSAN_OPTIONS": "handle_segv=0:handle_sigbus=0:handle_sigfpe=0:symbolize=0",
    }


def program(name):
    return str(BUILD / "bin" / name)


def eventually(condition, what="the condition"):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def payload(size, seed=0):
    return random.Random(f"{size}/{seed}").randbytes(size)


def delivered(directory):
    """Every file under a final name, with its contents."""
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {
        str(path): (directory / path).read_bytes()
        for path in paths
        if not any(part.startswith(".dartio") for part in path.parts)
    }


def partials(directory):
    return list(directory.rglob(".dartio-*.partial"))


class DartError(OSError):
    pass


class ClientDiedError(AssertionError):
    pass


class Process(subprocess.Popen):
    """A child whose stderr is kept in a file."""

    def __init__(self, command, log_path, **arguments):
        self.log_path = log_path
        with log_path.open("w") as log:
            super().__init__([str(word) for word in command], stderr=log, **arguments)

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def figure(self, key):
        return int(Path(f"/proc/{self.pid}/status").read_text().split(f"{key}:")[1].split()[0])

    @property
    def memory_bytes(self):
        """Resident, and not backed by a file."""
        return self.figure("RssAnon") * KIB

    @property
    def descriptors(self):
        return len(list(Path(f"/proc/{self.pid}/fd").iterdir()))

    def cue(self):
        self.stdin.write(b"\n")
        self.stdin.flush()

    def drain(self):
        self.terminate()
        return self.wait(PATIENCE_S)

    def untrace(self):
        """Ends the strace that it was started under, and so any delay that this has injected."""
        if self.args[0] == "strace" and self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                if tracer := self.figure("TracerPid"):
                    os.kill(tracer, signal.SIGKILL)

    def crash(self):
        self.kill()
        self.untrace()
        self.wait()

    def freeze(self):
        self.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)

    def thaw(self):
        self.send_signal(signal.SIGCONT)


class Stream:
    def __init__(self, client, slot):
        self.client, self.slot = client, slot

    def write(self, data):
        self.client.call("write", self.slot, data=data)
        return self

    def pwrite(self, data, offset):
        self.client.call("pwrite", self.slot, data=data, offset=offset)
        return self

    def lend(self, data):
        self.client.call("lend", self.slot, data=data)
        return self

    def truncate(self, size):
        self.client.call("truncate", self.slot, offset=size)
        return self

    def close(self):
        self.client.call("close", self.slot)
        return self

    def abort(self):
        self.client.call("abort", self.slot)

    def wait(self, seconds=PATIENCE_S):
        self.client.call("wait", self.slot, seconds)


class Client:
    """libdartio in a process of its own. A call that fails raises DartError."""

    def __init__(self, process):
        self.process = process
        self.slots = itertools.count()

    def send(self, verb, slot=0, number=0, offset=0, text="", data=None):
        number = number if data is None else len(data)
        self.process.stdin.write(f"{verb} {slot} {number} {offset} {text}\n".encode())
        self.process.stdin.write(data or b"")
        self.process.stdin.flush()

    def result(self):
        line = self.process.stdout.readline().decode(errors="replace")
        if not line:
            raise ClientDiedError(f"the client died: {self.process.log}")
        result, self.message = line.rstrip("\n").split(" ", 1)
        if int(result) < 0:
            raise DartError(-int(result), self.message)
        return int(result)

    def call(self, *arguments, **keywords):
        self.send(*arguments, **keywords)
        return self.result()

    def open(self, name):
        stream = Stream(self, next(self.slots))
        self.call("open", stream.slot, text=name)
        return stream

    def put(self, name, data):
        return self.open(name).write(data).close()

    def open_step(self, series, step):
        stream = Stream(self, next(self.slots))
        self.call("open_step", stream.slot, offset=step, text=series)
        return stream

    def latest_step(self, series, at_most=2**64 - 1):
        """The step, and its number of writers."""
        self.call("latest_step", offset=at_most, text=series)
        return tuple(map(int, self.message.split()))

    def ask_next_step(self, series, after=BEFORE_FIRST, seconds=PATIENCE_S):
        self.send("next_step", number=seconds, offset=after, text=series)

    def step_found(self):
        """The step, and its number of writers."""
        self.result()
        return tuple(map(int, self.message.split()))

    def next_step(self, *arguments, **keywords):
        self.ask_next_step(*arguments, **keywords)
        return self.step_found()

    def last_missed(self):
        self.call("recall")
        return int(self.message.split()[0])

    def size(self, name):
        self.call("size", text=name)
        return int(self.message.split()[0])

    def read(self, name, size, offset=0):
        self.send("read", number=size, offset=offset, text=name)
        return self.bytes_read(size)

    def bytes_read(self, size):
        self.result()
        return self.process.stdout.read(size)

    def would_block(self, size):
        return bool(self.call("would_block", number=size))

    def finalize(self):
        self.call("finalize")


class Rig:
    """`prefix` is a command to run a program under, such as strace or `ip netns exec`."""

    def __init__(self, home):
        self.home = home
        self.out = home / "out"
        self.contact = home / "server.contact"
        self.receiver_contact = home / "receiver.contact"
        self.processes = []
        self.serials = itertools.count()

    def spawn(self, name, command, **keywords):
        log_path = self.home / f"{next(self.serials)}-{name}.log"
        process = Process(command, log_path, cwd=self.home, **keywords)
        self.processes.append(process)
        return process

    def start(self, name, *arguments, prefix=(), **keywords):
        return self.spawn(name, [*prefix, *EMULATOR, program(name), *arguments], **keywords)

    def run(self, name, *arguments, prefix=()):
        """Runs a program to its end."""
        command = [str(word) for word in (*prefix, *EMULATOR, program(name), *arguments)]
        return subprocess.run(
            command, cwd=self.home, capture_output=True, text=True, timeout=PATIENCE_S
        )

    def daemon(self, name, contact, *arguments, prefix=()):
        """Starts a daemon, and returns when it has written its contact file."""

        def version():
            try:
                status = contact.stat()
            except FileNotFoundError:
                return None
            return status.st_ino, status.st_mtime_ns

        before = version()
        daemon = self.start(name, "--contact", contact, *arguments, prefix=prefix)
        eventually(lambda: daemon.poll() is not None or version() not in (None, before), name)
        assert daemon.poll() is None, daemon.log
        daemon.address = contact.read_text().split()[-1]
        return daemon

    def receiver(self, *arguments, prefix=()):
        destination = [] if {"--dir", "--discard"} & set(arguments) else ["--dir", self.out]
        return self.daemon(
            "dartio-receiver", self.receiver_contact, *destination, *arguments, prefix=prefix
        )

    def server(self, *arguments, prefix=()):
        """Writes to `out` unless the arguments name another destination."""
        chosen = {"--dir", "--discard", "--to"} & set(arguments)
        destination = [] if chosen else ["--dir", self.out]
        return self.daemon("dartio-server", self.contact, *destination, *arguments, prefix=prefix)

    def relay(self, *arguments, prefix=()):
        """A server that sends to the receiver."""
        return self.server("--to", self.receiver_contact, *arguments, prefix=prefix)

    def application(self, prefix=(), **keywords):
        """A client that has not called dart_init yet."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return Client(self.start("scripted-client", prefix=prefix, **pipes, **keywords))

    def options(self, **options):
        options = {"contact": self.contact, "buffer": "4MiB"} | options
        return ",".join(f"{key}={value}" for key, value in options.items())

    def client(self, prefix=(), **options):
        client = self.application(prefix)
        client.call("init", text=self.options(**options))
        return client

    def clients(self, count, **options):
        """Starts them side by side."""
        clients = [self.application() for _ in range(count)]
        for client in clients:
            client.send("init", text=self.options(**options))
        for client in clients:
            client.result()
        return clients

    def workload(self, *plan, **options):
        """Says "ready" when its clients have joined, and writes without pause on its cue."""
        arguments = ("--compute", "0s", "--wait-for-start", "--options", self.options(**options))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return self.start("dartio-workload", *plan, *arguments, **pipes)

    def statuses(self, prefix=()):
        """Of the servers that answer, by address."""
        answer = self.run("dartio-server", "--contact", self.contact, "--json", prefix=prefix)
        servers = json.loads(answer.stdout)["servers"]
        return {server["address"]: server for server in servers if server["answering"]}

    def status(self):
        (only,) = self.statuses().values()
        return only

    def close(self, show_logs=True):
        """Ends every process, and fails if one crashed or a sanitizer complained."""
        for process in self.processes:
            process.crash()
            for pipe in filter(None, (process.stdin, process.stdout)):
                pipe.raw.close()
            for leftover in Path("/dev/shm").glob(f"dartio-*-{process.pid}-*"):
                leftover.unlink(missing_ok=True)
        for process in self.processes:
            if show_logs and process.log:
                print(f"--- {process.log_path.name}\n{process.log}", end="")
        for process in self.processes:
            assert -process.returncode not in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS)
            assert "Sanitizer" not in process.log and "runtime error" not in process.log
