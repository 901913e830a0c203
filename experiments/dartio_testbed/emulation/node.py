"""Makes a container a node: it runs the programs that an emulation sends to its Unix socket.

    serve ROLE PROVIDER      is the container's main process
    check                    is its health check
    run SOCKET COMMAND...    runs a command on a node, with this process's streams and status

The sockets are in a directory that the containers share, so none of them needs Docker's own.
This starts for every health check, and so imports only the standard library.
"""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

SOCKETS = "nodes"
_OWN_SOCKET = Path(SOCKETS, socket.gethostname())
_MESSAGE_MAX_BYTES = 2**17


def ask(path: Path, request: dict[str, Any], streams: Sequence[int] = ()) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        with chdir(path.parent):  # an address holds only 108 bytes
            connection.connect(path.name)
        socket.send_fds(connection, [json.dumps(request).encode()], streams)
    except OSError:
        connection.close()
        raise
    return connection


def receive(connection: socket.socket) -> Any:
    """None once the other end has gone."""
    with suppress(ConnectionError):
        return json.loads(connection.recv(_MESSAGE_MAX_BYTES) or "null")
    return None


def _send(connection: socket.socket, message: object) -> None:
    with suppress(OSError):
        connection.send(json.dumps(message).encode())


class _Node:
    def __init__(self, role: str, provider: str) -> None:
        listing = subprocess.check_output(
            ["ip", "-json", "-4", "address", "show", "scope", "global"]
        )
        self._interfaces = {
            link["ifname"]: f"{address['local']}/{address['prefixlen']}"
            for link in json.loads(listing)
            for address in link["addr_info"]
            if address
        }
        self._description = {"role": role, "provider": provider, "interfaces": self._interfaces}
        self._running: dict[subprocess.Popen[bytes], list[str]] = {}

    def serve(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: sys.exit())
        _OWN_SOCKET.parent.mkdir(exist_ok=True)
        _OWN_SOCKET.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        listener.bind(str(_OWN_SOCKET))
        listener.listen()
        try:
            while True:
                threading.Thread(target=self._answer, args=listener.accept()[:1]).start()
        finally:  # Python then waits for the threads of _run, so a daemon has time to drain
            listener.close()
            for program in list(self._running):
                program.terminate()

    def _answer(self, connection: socket.socket) -> None:
        message, streams, _, _ = socket.recv_fds(connection, _MESSAGE_MAX_BYTES, 3)
        match json.loads(message or "null"):
            case {"to": "attach"}:
                _send(connection, self._description)
                threading.Thread(target=_leave_after, args=[connection], daemon=True).start()
            case {"to": "check"}:
                _send(connection, all(map(self._is_healthy, list(self._running.values()))))
            case {"to": "run", "command": command, "environment": environment}:
                _send(connection, self._run(command, environment, streams, connection))

    def _run(
        self,
        command: list[str],
        environment: dict[str, str],
        streams: list[int],
        caller: socket.socket,
    ) -> int:
        print(shlex.join(command), flush=True)
        stdin, stdout, stderr = streams
        with subprocess.Popen(
            command,
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env=os.environ | environment,
        ) as program:
            self._running[program] = command
            threading.Thread(target=_relay_signals, args=[caller, program], daemon=True).start()
            for line in program.stderr or ():
                os.write(stderr, line)
                os.write(sys.stderr.fileno(), line)  # for `docker compose logs`
        del self._running[program]
        for stream in streams:
            os.close(stream)
        print(f"{command[0]} exited with status {program.returncode}", flush=True)
        return program.returncode

    def _is_healthy(self, command: list[str]) -> bool:
        """A server must answer its group's `--status`, and have its link to the receiver."""
        if command[0] != "dartio-server" or "--listen" not in command:
            return True
        contact, host = (command[command.index(flag) + 1] for flag in ("--contact", "--listen"))
        query = ["dartio-server", "--contact", contact, "--status", "--json"]
        status = subprocess.run(query, capture_output=True, check=False).stdout
        return any(
            server["address"].startswith(f"{host}:") and server.get("destination_up")
            for server in json.loads(status or "{}").get("servers", [])
        )


def _leave_after(emulation: socket.socket) -> None:
    """However the emulation ends, its connection closes, and the container ends with it."""
    receive(emulation)
    os._exit(0)


def _relay_signals(caller: socket.socket, program: subprocess.Popen[bytes]) -> None:
    while number := receive(caller):
        program.send_signal(number)
    program.kill()


def _run_on(path: Path, command: Sequence[str]) -> int:
    request = {
        "to": "run",
        "command": [Path(command[0]).name, *command[1:]],  # the image has its own programs
        "environment": {k: v for k, v in os.environ.items() if k.startswith("DARTIO_")},
    }
    status: int | None = None
    with suppress(ConnectionError), ask(path, request, streams=[0, 1, 2]) as connection:
        signal.signal(signal.SIGTERM, lambda number, _: _send(connection, number))
        status = receive(connection)
    if status is None:
        print(f"container {path.name} has gone", file=sys.stderr, flush=True)
        status = -signal.SIGKILL
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["serve", role, provider]:
            _Node(role, provider).serve()
        case ["check"]:
            sys.exit(not receive(ask(_OWN_SOCKET, {"to": "check"})))
        case ["run", path, *command] if command:
            sys.exit(_run_on(Path(path), command))
        case _:
            sys.exit(__doc__)
