"""Starts a server, runs the command, drains, and gives the verdict."""

import csv
import os
import secrets
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError, RunError, warn
from ..interrupts import Interrupted
from ..output import claim
from ..processes import Process, Supervisor, find_program
from ..replay.traces import read_traces
from .globs import patterns_of
from .intercept_log import InterceptLog
from .process_tree import ProcessTree

_LIBRARY = "libdartio-preload.so"
_USAGE_STATUS = 2
_OWN_SERVER_FLAGS = ("--contact", "--dir", "--timeline", "--provider")


@dataclass(frozen=True)
class Request:
    command: Sequence[str]
    directory: Path
    result: Path | None
    globs: Sequence[str]
    provider: str
    server_flags: Sequence[str]


def run_around(request: Request) -> int:
    """Returns the exit status."""
    _check(request)
    root = request.directory.resolve()
    patterns = [(glob, pattern) for glob in request.globs for pattern in patterns_of(glob, root)]
    with ExitStack() as stack:
        if request.result:
            stack.enter_context(claim(request.result))
        # No glob matches below such a name, should the temporary directory lie in DIR.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".dartio-run-")))
        run = _Run(request, root, patterns, scratch)
        return run.perform(stack.enter_context(Supervisor(scratch)))


def _check(request: Request) -> None:
    if not shutil.which(request.command[0]):
        hint = "; put each glob in quotes, and the command after --" if request.globs else ""
        raise InputError(f"{request.command[0]}: no such program, or it is not executable{hint}")
    if request.directory.exists() and not request.directory.is_dir():
        raise InputError(f"--dir {request.directory}: not a directory")
    if request.result and request.result.resolve() == request.directory.resolve():
        raise InputError(f"-o {request.result}: is also --dir; give the result its own directory")
    for flag in request.server_flags:
        if flag.partition("=")[0] in _OWN_SERVER_FLAGS:
            raise InputError(f"--server-option {flag}: dartio run sets this itself; leave it out")


class _Run:
    def __init__(
        self, request: Request, root: Path, patterns: list[tuple[str, str]], scratch: Path
    ) -> None:
        self._request, self._root, self._patterns = request, root, patterns
        self._scratch = scratch
        self._contact, self._timeline = scratch / "contact", scratch / "timeline.csv"
        self._traces, self._log = scratch / "traces", scratch / "intercept-log"
        self._traces.mkdir()
        self._log.touch()

    def perform(self, programs: Supervisor) -> int:
        environment = self._environment()
        server = self._start_server(programs)
        tree = ProcessTree(
            server, is_draining=lambda: bool(InterceptLog.read(self._log).unfinished)
        )
        with tree.catching_signals():
            status = tree.run(self._request.command, environment)
            other_losses = self._drain(server, programs, tree)
        log = InterceptLog.read(self._log)
        losses = log.losses() or other_losses
        self._summarize(log, keep_result=not losses)
        for loss in losses:
            warn(f"not saved: {loss}")
        if tree.ending_signal and status in (-tree.ending_signal, 128 + tree.ending_signal):
            raise Interrupted(tree.ending_signal)
        return 128 - status if status < 0 else status or int(bool(losses))

    def _environment(self) -> dict[str, str]:
        environment = os.environ | {
            "DARTIO_CONTACT": str(self._contact),
            "DARTIO_RUN": secrets.token_hex(16),
            "DARTIO_TRACE": str(self._traces),
        }
        if not self._patterns:
            return environment
        link = self._scratch / _LIBRARY  # LD_PRELOAD cannot hold a path with a space or a colon
        link.symlink_to(_find_library())
        return environment | {
            "LD_PRELOAD": f"{environment.get('LD_PRELOAD', '')} {link}".strip(),
            "DARTIO_DIR": str(self._root),
            "DARTIO_INTERCEPT": ":".join(pattern for _, pattern in self._patterns),
            "DARTIO_LEDGER": str(self._log),
        }

    def _start_server(self, programs: Supervisor) -> Process:
        own = (self._contact, self._root, self._timeline, self._request.provider)
        flags = [word for pair in zip(_OWN_SERVER_FLAGS, own, strict=True) for word in pair]
        flags += ["--lifeline", *self._request.server_flags]
        server = programs.start("dartio-server", flags, daemon=True)
        try:
            programs.wait_for_contacts({server: self._contact})
        except RunError as error:
            if server.status == _USAGE_STATUS:
                raise InputError(str(error)) from None
            raise
        return server

    def _drain(self, server: Process, programs: Supervisor, tree: ProcessTree) -> list[str]:
        """Returns the losses that the server and the traces show. Linked programs write no log."""
        if server.running:
            server.terminate()
        try:
            programs.wait_for([server], on_poll=tree.kill_server_if_asked)
        except RunError as error:
            return [f"whatever was on its way: {error}"]
        with self._timeline.open() as timeline:
            *_, totals = csv.DictReader(timeline)
        if failed := int(totals["streams_failed"]):
            return [server.with_stderr(f"could not store {failed} of the files")]
        return self._losses_in_clients(committed=int(totals["streams_committed"]))

    def _losses_in_clients(self, committed: int) -> list[str]:
        traces, _ = read_traces(self._traces)
        if failed := sum(trace.last.numbers.get("failed", 0) for trace in traces):
            return [f"{failed} of the files failed in their clients"]
        closed = sum(stream.kind == "closed" for trace in traces for stream in trace.streams)
        if closed > committed and not all(trace.finished for trace in traces):
            return [f"{closed - committed} of the files: a client ended without dart_finalize"]
        return []

    def _summarize(self, log: InterceptLog, *, keep_result: bool) -> None:
        from .summary import summarize  # it needs pandas, for which the command must not wait

        for warning in log.warnings():
            warn(f"warning: {warning}")
        matched = {self._patterns[i][0] for i in log.matched if i < len(self._patterns)}
        for glob in dict.fromkeys(self._request.globs):
            if glob not in matched:
                warn(f"warning: --intercept '{glob}' matched no file that was written under "
                     f"{self._root}")  # fmt: skip
        name = Path(self._request.command[0]).name
        result = self._request.result if keep_result else None
        try:
            summarize(self._traces, self._timeline, name, result, provider=self._request.provider)
        except InputError as error:  # too late for status 2, which would hide the command's
            warn(f"no summary: {error}")


def _find_library() -> Path:
    prefix = Path(find_program("dartio-server")).resolve().parent.parent
    for library in (*prefix.glob(f"lib*/{_LIBRARY}"), *prefix.glob(f"lib/*-gnu/{_LIBRARY}")):
        return library
    raise RunError(f"{_LIBRARY} is not in {prefix}/lib; run ./run setup, or install dartio again")
