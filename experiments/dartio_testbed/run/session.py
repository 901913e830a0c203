"""Starts a server, runs the command, drains, and gives the verdict."""

import json
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ..errors import InputError, RunError, warn
from ..interrupts import Interrupted
from ..output import claim
from ..processes import Process, Supervisor
from ..replay.traces import Trace, read_traces, remarks_of
from . import followers, interception
from .globs import patterns_of, quoted
from .process_tree import ProcessTree

_USAGE_STATUS = 2
_OWN_SERVER_FLAGS = ("--contact", "--dir", "--timeline", "--provider")


@dataclass(frozen=True)
class Request:
    command: Sequence[str]
    directory: Path
    result: Path | None
    globs: Sequence[str]
    is_strict: bool
    provider: str
    server_flags: Sequence[str]
    followers: Sequence[Sequence[str]]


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
    followers.check(request.followers)
    if request.directory.exists() and not request.directory.is_dir():
        raise InputError(f"--dir {request.directory}: not a directory")
    if request.result and request.result.resolve() == request.directory.resolve():
        raise InputError(f"-o {request.result}: is also --dir; give the result its own directory")
    for flag in request.server_flags:
        if flag.partition("=")[0] in _OWN_SERVER_FLAGS:
            raise InputError(f"--server-option {flag}: dartio run sets this itself; leave it out")
    if request.globs:
        interception.check_server(request.provider, request.server_flags)
    elif request.is_strict:
        raise InputError("--strict needs --intercept: it is about the files that match")


def _summary_named_in(server_flags: Sequence[str]) -> Path | None:
    """The server writes only one, so the user's must serve this command too."""
    words = [word for flag in server_flags for word in re.split("(?<=^--summary)=", flag)]
    paths = [value for flag, value in pairwise(words) if flag == "--summary"]
    if not paths:
        return None
    node = os.environ.get("SLURMD_NODENAME") or os.uname().nodename
    return Path(*(node if part == "%h" else part for part in Path(paths[-1]).parts))


class _Run:
    def __init__(
        self, request: Request, root: Path, patterns: list[tuple[str, str]], scratch: Path
    ) -> None:
        self._request, self._root, self._patterns = request, root, patterns
        self._scratch = scratch
        self._contact, self._timeline = scratch / "contact", scratch / "timeline.csv"
        self._traces = scratch / "traces"
        self._totals = _summary_named_in(request.server_flags) or scratch / "totals.json"
        self._followers = followers.Followers(request.followers, scratch)
        self._traces.mkdir()

    def perform(self, programs: Supervisor) -> int:
        environment = self._environment()
        server = self._start_server(programs)
        tree = ProcessTree(server, self._followers)
        with tree.catching_signals():
            self._followers.start(self._contact)
            status = tree.run(self._request.command, environment)
            if server.running:
                server.terminate()
            with suppress(RunError):  # the verdict tells of it
                programs.wait_for([server], on_poll=tree.kill_server_if_asked)
        faults = self._give_verdict(server)
        if tree.ending_signal and status in (-tree.ending_signal, 128 + tree.ending_signal):
            raise Interrupted(tree.ending_signal)
        return 128 - status if status < 0 else status or int(bool(faults))

    def _environment(self) -> dict[str, str]:
        environment = os.environ | {
            "DARTIO_CONTACT": str(self._contact),
            "DARTIO_RUN": secrets.token_hex(16),
            "DARTIO_TRACE": str(self._traces),
        }
        if not self._patterns:
            return environment
        if self._request.is_strict:
            environment["DARTIO_STRICT"] = "1"
        library = interception.link_library(self._scratch)
        return environment | {
            "LD_PRELOAD": interception.preload_list(library, environment.get("LD_PRELOAD", "")),
            "DARTIO_DIR": str(self._root),
            "DARTIO_INTERCEPT": ":".join(pattern for _, pattern in self._patterns),
        }

    def _start_server(self, programs: Supervisor) -> Process:
        own = (self._contact, self._root, self._timeline, self._request.provider)
        flags = [word for pair in zip(_OWN_SERVER_FLAGS, own, strict=True) for word in pair]
        flags += self._followers.server_flags(self._request.server_flags)
        flags += ["--lifeline", "--summary", self._totals, *self._request.server_flags]
        server = programs.start("dartio-server", flags, daemon=True)
        try:
            programs.wait_for_contacts({server: self._contact})
        except RunError as error:
            if server.status == _USAGE_STATUS:
                raise InputError(str(error)) from None
            raise
        if self._patterns and not self._contact.with_suffix(".cache").exists():
            raise RunError(server.with_stderr("cannot take intercepted files"))
        return server

    def _give_verdict(self, server: Process) -> list[str]:
        """Says all there is to say, and returns what fails the run."""
        from .losses import find_losses  # the command must not wait for what these import
        from .offloading import describe_offloading

        traces, _ = read_traces(self._traces)
        totals = self._read_totals()
        faults = [f"not saved: {loss}" for loss in find_losses(server, totals, traces)]
        self._summarize(has_lost=bool(faults))
        if self._patterns and not faults:
            lines = describe_offloading(traces, totals.get("bytes_offloaded", 0))
            print(*lines, sep="\n", file=sys.stderr)
        idle = self._describe_idle_globs(traces)
        if self._request.is_strict:
            faults = [*_strict_faults(idle, traces), *faults]
        else:
            for message in idle:
                warn(f"warning: {message}")
        faults += self._followers.faults()
        for fault in faults:
            warn(fault)
        return faults

    def _read_totals(self) -> dict[str, int]:
        """A server that was killed leaves none."""
        try:
            return dict(json.loads(self._totals.read_bytes()))
        except (OSError, ValueError):
            return {}

    def _describe_idle_globs(self, traces: Sequence[Trace]) -> list[str]:
        indices = {line.numbers["glob"] for line in remarks_of(traces, "matched")}
        matched = {glob for index, (glob, _) in enumerate(self._patterns) if index in indices}
        return [
            f"--intercept {quoted(glob)} matched no file that was written under {self._root}"
            for glob in dict.fromkeys(self._request.globs)
            if glob not in matched
        ]

    def _summarize(self, *, has_lost: bool) -> None:
        from .summary import summarize  # it needs pandas

        name, provider = Path(self._request.command[0]).name, self._request.provider
        result = None if has_lost else self._request.result
        try:
            summarize(self._traces, self._timeline, name, result, provider=provider)
        except InputError as error:  # too late for status 2, which would hide the command's
            warn(f"no summary: {error}")


def _strict_faults(idle_globs: list[str], traces: Sequence[Trace]) -> list[str]:
    direct = ["not all writes to matching files were offloaded"] * bool(
        remarks_of(traces, "direct")
    )
    return [f"--strict: {fault}" for fault in (*idle_globs, *direct)]
