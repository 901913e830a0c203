"""Ways to make things go wrong: strace's injections, a proxy that flips bits, and namespaces."""

import contextlib
import errno
import os
import re
import socket
import struct
import subprocess
import threading
from pathlib import Path

import pytest
from rig import BUILD, DartError, eventually, preloading

# Message types, as in core/message.h.
EXTENT, COMMIT, ACK, RESULT = 11, 12, 15, 17
EXTENT_LENGTH_AT = 74
FOR_EVER = "1000s"
NO_LEAK_CHECK = "LSAN_OPTIONS=detect_leaks=0"
SMALL_POOL = ("--buffer-size", "64KiB", "--buffers", "8")


@contextlib.contextmanager
def failing(number, message):
    """Expects a call to fail with this errno and a message that matches."""
    with pytest.raises(DartError, match=message) as failure:
        yield
    assert errno.errorcode[failure.value.errno] == errno.errorcode[number]


def strace(rig, calls, *options, inject=None):
    """A prefix that traces into rig.home/trace. The program stays the process that was started."""
    return [
        *("strace", "-D", "-f", "-qq", "-y", "-o", rig.home / "trace", "-e", f"trace={calls}"),
        *(("-e", f"inject={calls}:{inject}") if inject else ()),
        *("-E", NO_LEAK_CHECK),  # it needs ptrace for itself
        *options,
    ]


def other_node(local_locks="", clock_lead_s=0):
    """A prefix that runs a program as if on a node of its own: see shim/other_node.c."""
    habits = f"NODE_LOCAL_LOCKS={local_locks}", f"NODE_CLOCK_LEAD_S={clock_lead_s}"
    asan = "ASAN_OPTIONS=verify_asan_link_order=0"
    return ["env", f"LD_PRELOAD={BUILD}/lib/other-node.so", asan, *habits]


def failing_once(call, suffix):
    """A prefix under which the first such call on a file with that suffix gives EIO."""
    variables = preloading(BUILD / "lib" / "libfailer.so")
    variables |= {"FAILER_CALL": call, "FAILER_SUFFIX": suffix}
    return ["env", *(f"{key}={value}" for key, value in variables.items())]


def copy_contact(original, copy, **changes):
    text = original.read_text()
    for key, value in changes.items():
        text = re.sub(rf"(?m)^{key} .*$", f"{key} {value}", text)
    copy.touch(0o600)
    copy.write_text(text)
    return copy


def connect(address):
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, int(port)))


class Proxy:
    """Stands before a daemon. `flips` says how often to damage each kind of frame, or "payload"."""

    def __init__(self, target, flips, carries_payload=False):
        self.target, self.flips, self.carries_payload = target, dict(flips), carries_payload
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.join, args=self.listener.accept(), daemon=True).start()

    def join(self, caller, _):
        with contextlib.suppress(OSError), caller, connect(self.target) as daemon:
            upstream = threading.Thread(target=self.relay, args=(daemon, caller), daemon=True)
            upstream.start()
            self.relay(caller, daemon)
            upstream.join()

    def damaged(self, kind, data):
        data = bytearray(data)
        if self.flips.get(kind, 0) > 0:
            self.flips[kind] -= 1
            data[len(data) // 2] ^= 1
        return data

    def relay(self, source, sink):
        with contextlib.suppress(OSError, struct.error, IndexError), source.makefile("rb") as file:
            while True:
                frame = file.read(6)
                size, _, kind = struct.unpack("<3H", frame)
                frame += file.read(size - len(frame))
                sink.sendall(self.damaged(kind, frame))
                if kind == EXTENT and self.carries_payload:
                    (length,) = struct.unpack_from("<I", frame, EXTENT_LENGTH_AT)
                    sink.sendall(self.damaged("payload", file.read(length)))
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Namespace:
    """A network and a mount namespace that last as long as the rig."""

    def __init__(self, rig):
        unshare = ["unshare", "--net", "--mount"]
        if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up("making namespaces needs CAP_SYS_ADMIN")
        command = [*unshare, "sh", "-c", "echo made && exec cat"]
        holder = rig.spawn("namespace", command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert holder.stdout.readline() == b"made\n"
        self.pid = holder.pid
        self.prefix = ["nsenter", f"--target={self.pid}", "--net", "--mount", f"--wd={rig.home}"]
        self.run("ip link set lo up")

    def run(self, command):
        subprocess.run([*self.prefix, *command.split()], check=True)

    def path(self, inside):
        return Path(f"/proc/{self.pid}/root{inside}")

    def wire_to(self, other):
        """Each gets an interface named wire."""
        self.run(f"ip link add wire type veth peer name wire netns {other.pid}")
        for host, end in enumerate((self, other), 1):
            end.run(f"ip address add 192.0.2.{host}/24 dev wire")
            end.run("ip link set wire up")


def await_status(rig, condition, prefix=()):
    """Waits until some server's status meets the condition, and returns that status."""
    return eventually(lambda: next(filter(condition, rig.statuses(prefix).values()), None))
