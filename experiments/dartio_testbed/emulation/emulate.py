"""Runs a scenario on the real runtime: which programs, in what order, and what they measured."""

import math
import resource
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from dartio_analysis import units
from dartio_analysis.activity import with_step_times
from dartio_analysis.metrics import COUNTERS
from dartio_analysis.operators import Per
from dartio_analysis.results import Result

from ..errors import InputError, RunError, warn
from ..output import claim
from ..processes import START_TIMEOUT_S, Process, Supervisor, has_exited
from ..scenario.loading import dump
from ..scenario.schema import Scenario
from ..terminal import ProgressBar
from .launchers import LauncherName
from .launchers.base import ANY_SERVER, Launcher, RankRange, Role, Task, check_count

LOCAL_PROVIDER = "local"
NO_PROVIDER = "none"
MAX_FILES = 1_000_000
MAX_SHM_CLIENTS_PER_SERVER = 250

_STOP_TIMEOUT_S = 60
_PREPARING_BUFFERS = 16


def run(
    scenario: Scenario,
    directory: Path,
    on: LauncherName,
    provider: str | None,
    keep_files: Path | None,
) -> Result:
    """Emulates, and leaves the result in `directory`."""
    provider = provider_for(scenario, provider)
    if keep_files and keep_files.exists() and (keep_files.is_file() or any(keep_files.iterdir())):
        raise InputError(f"--keep-files {keep_files}: is in use; give a new or empty directory")
    with claim(directory) as output:
        files = (keep_files or output.scratch / "files").absolute()
        result = emulate(on.load()(scenario, provider, output.scratch, files))
        output.publish(result)
    return result


def emulate(launcher: Launcher) -> Result:
    _check_limits(launcher)
    scenario = launcher.scenario = _as_it_can_run(launcher)
    if idle := [name for name, cost in scenario.operators if cost.per != Per.BLOCK]:
        warn(f"an emulation writes no typed arrays, so there is no work for {idle[0]}")
    launcher.files.mkdir(parents=True, exist_ok=True)
    # A server holds several sockets for each client.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    with (
        launcher.prepared(),
        ProgressBar(scenario.name, scenario.workload.steps) as bar,
        Supervisor(launcher.scratch) as programs,
    ):
        run = Emulation(launcher, programs, bar)
        if scenario.workload.restart:
            run.prepare_restart()
        receiver = run.start_receiver() if launcher.has_receiver else []
        servers = [] if scenario.staging.is_direct else run.start_servers()
        run.run_workload(servers)
        run.stop(servers)
        run.stop(receiver)
        run.verify()
    return run.result()


def provider_for(scenario: Scenario, wanted: str | None) -> str:
    if scenario.staging.is_direct:
        if wanted:
            raise InputError(f"--provider {wanted}: direct writes use none; leave it out")
        return NO_PROVIDER
    is_local = scenario.staging.is_local
    if wanted and (wanted.lower() == LOCAL_PROVIDER) != is_local:
        raise InputError(
            f"--provider {wanted}: conflicts with staging.placement {scenario.staging.placement}; "
            "the provider local is for local servers, and every other for staging nodes"
        )
    return LOCAL_PROVIDER if is_local else wanted or "tcp"


def _as_it_can_run(launcher: Launcher) -> Scenario:
    """Ranks that sleep leave their cores to the server, and the result must say so."""
    scenario = launcher.scenario
    if not scenario.staging.shares_cores or not (obstacle := launcher.why_ranks_cannot_compute()):
        return scenario
    warn(
        f"the ranks cannot compute on the cores of their servers: {obstacle}. They sleep instead, "
        "so this run is one with staging.spare_cores=1, and shows no interference"
    )
    staging = scenario.staging.model_copy(update={"spare_cores": 1})
    return scenario.model_copy(update={"staging": staging})


def _check_limits(launcher: Launcher) -> None:
    scenario = launcher.scenario
    if scenario.staging.is_direct and launcher.shapes_uplink:
        raise InputError(
            f"{scenario.name}: staging.placement is none, and direct writes cross no link that "
            "could be shaped; use dartio emulate --on local"
        )
    files = scenario.clients * scenario.workload.files_per_client
    check_count(scenario, files, MAX_FILES, "files", "lower workload.steps")
    if launcher.provider == "shm":
        most, what = MAX_SHM_CLIENTS_PER_SERVER, "clients a server on shm"
        check_count(scenario, scenario.clients_per_server, most, what, "raise staging.servers")
    launcher.check_limits()


def _totals_of_uplinks(clients: pd.DataFrame, files_per_client: int) -> pd.DataFrame:
    """Direct writes have no server to sample, so their timeline has only a start and an end."""
    uplinks = clients.groupby("server")
    idle = dict.fromkeys(["requests", "empty", "pending", "full", *COUNTERS], 0)
    first = uplinks.size().to_frame("clients").assign(time_s=clients["start_s"].min(), **idle)
    moved = uplinks["bytes_written"].sum()
    last = first.assign(
        time_s=clients["finish_s"].max(),
        streams_committed=first["clients"] * files_per_client,
        **dict.fromkeys(["bytes_pulled", "bytes_sent", "bytes_delivered"], moved),
    )
    return pd.concat([first, last]).reset_index()


class Emulation:
    def __init__(self, launcher: Launcher, programs: Supervisor, bar: ProgressBar) -> None:
        self._launcher = launcher
        self._scenario = launcher.scenario
        self._scratch = launcher.scratch
        self._programs = programs
        self._bar = bar

    def prepare_restart(self) -> None:
        """Writes the checkpoint to restart from, through a server with no rate limit."""
        staging, contact = self._scenario.staging, self._scratch / "earlier.contact"
        arguments = [
            *("--contact", contact, "--listen", "127.0.0.1", "--provider", "tcp"),
            *("--dir", self._launcher.files),
            *("--buffers", min(staging.buffers, _PREPARING_BUFFERS)),
            *("--buffer-size", f"{staging.buffer_size}B"),
        ]
        server = self._start(Task(Role.RECEIVER, 0, "dartio-server", arguments))
        self._programs.wait_for_contacts({server: contact}, self._showing("starting"))
        arguments = [
            *self._contents(range(self._scenario.clients)),
            *("--prepare", "--options", f"buffer={staging.client_buffer}B"),
        ]
        environment = {"DARTIO_CONTACT": str(contact)}
        self._run(Task(Role.VERIFIER, 0, "dartio-workload", arguments, environment), "preparing")
        self.stop([server])

    def start_receiver(self) -> list[Process]:
        arguments = ["--dir", self._launcher.files, *self._socket_buffer()]
        return self._start_daemons(Role.RECEIVER, [arguments])

    def start_servers(self) -> list[Process]:
        staging, workload = self._scenario.staging, self._scenario.workload
        step_ns = workload.compute + self._scenario.communicate_ns
        interval_ns = max(workload.steps * step_ns // 500, 10**7)
        uplink = f"{self._scenario.platform.uplink}B/s"
        # A launcher shapes only what leaves a server, so reads need the server's own pacing.
        is_shaped = self._launcher.shapes_uplink and not workload.restart
        arguments = [
            *self._destination(),
            *("--provider", self._launcher.provider),
            *(["--join"] if self._launcher.forms_group else []),
            *("--buffers", staging.buffers),
            *("--buffer-size", f"{staging.buffer_size}B"),
            *("--scheduler", staging.scheduler),
            *("--max-pulls", staging.max_pulls),
            *(["--phase-aware"] if staging.phase_aware else []),
            *("--max-defer", f"{staging.max_defer}ns"),
            *([] if is_shaped else ["--uplink", uplink]),
            *("--streams", staging.streams),
            *self._socket_buffer(),
            *(f"--operator={operator}" for operator in staging.operators or ()),
            *("--timeline-interval", f"{interval_ns}ns"),
        ]
        timelines = map(self._timeline_csv, range(staging.servers))
        each = [[*arguments, "--timeline", timeline] for timeline in timelines]
        servers = self._start_daemons(Role.SERVER, each)
        if self._launcher.forms_group:
            query = ["--contact", self._contact(Role.SERVER, 0), "--wait-ready", len(servers)]
            self._run(Task(Role.CLIENT, 0, "dartio-server", query), "starting")
        return servers

    def run_workload(self, servers: list[Process]) -> None:
        workloads = self._start_workloads()
        if self._scenario.workload.restart:
            self._start_together(workloads, "restarted", "restarting", math.inf)
        for server in servers:
            server.may_exit = server.may_be_killed = self._launcher.forms_group

        def show_progress() -> None:
            if self._launcher.forms_group and all(map(has_exited, servers)):
                raise RunError(servers[0].with_stderr("has ended, and no other server is left"))
            steps = min(workload.steps_done for workload in workloads)
            self._bar.show(
                "running" if steps < self._scenario.workload.steps else "draining", steps
            )

        self._programs.wait_for(workloads, on_poll=show_progress)
        for index, server in enumerate(servers):
            if has_exited(server):
                warn(f"server {index} ended early, and the others took its clients")

    def run_until_killed(self, daemons: list[Process], lifetime_s: float) -> float:
        """Restarts and takes steps, until all programs get SIGKILL. Returns for how long."""
        workloads = self._start_workloads()
        start_s = time.monotonic()
        for workload in workloads:
            workload.start_steps()  # the cue after the restart, which is then not waited for
        time.sleep(lifetime_s)
        lived_s = time.monotonic() - start_s
        self._programs.wait_for([])  # fails if any has failed by itself
        for process in (*daemons, *workloads):
            process.crash()
        self._programs.wait_for([*daemons, *workloads])
        return lived_s

    def stop(self, daemons: list[Process]) -> None:
        for daemon in daemons:
            daemon.may_exit = True
            self._launcher.stop(daemon)
        self._programs.wait_for(
            daemons, on_poll=self._showing("stopping"), timeout_s=_STOP_TIMEOUT_S
        )

    def verify(self, steps: int | None = None) -> None:
        everyone = range(self._scenario.clients)
        arguments = ["--verify", self._launcher.files, *self._contents(everyone, steps)]
        self._run(Task(Role.VERIFIER, 0, "dartio-workload", arguments), "verifying")

    def result(self) -> Result:
        clients = pd.concat(
            pd.read_csv(self._clients_csv(part)).assign(server=part.server)
            for part in self._launcher.rank_ranges
        )
        timeline = self._timeline(clients)
        result = Result.from_tables(
            dump(self._scenario), clients, timeline, self._launcher.provider
        )
        steps = (pd.read_csv(self._steps_csv(part)) for part in self._launcher.rank_ranges)
        result = with_step_times(result, pd.concat(steps, ignore_index=True))
        if self._launcher.rank_ranges[0].server != ANY_SERVER:
            return result
        most_clients = result.servers["server"].map(timeline.groupby("server")["clients"].max())
        return replace(result, servers=result.servers.assign(clients=most_clients))

    def _timeline(self, clients: pd.DataFrame) -> pd.DataFrame:
        if self._scenario.staging.is_direct:
            return _totals_of_uplinks(clients, self._scenario.workload.files_per_client)
        return pd.concat(
            pd.read_csv(self._timeline_csv(server)).assign(server=server)
            for server in range(self._scenario.staging.servers)
        )

    def _start_workloads(self) -> list[Process]:
        workloads = [
            self._start_workload(*numbered) for numbered in enumerate(self._launcher.rank_ranges)
        ]
        self._start_together(workloads, "ready", "joining", START_TIMEOUT_S)
        return workloads

    def _start_together(
        self, workloads: list[Process], word: str, activity: str, timeout_s: float
    ) -> None:
        """Lets the workloads go on, once all have printed this word."""
        self._programs.wait_for(
            workloads,
            lambda workload: workload.last_line == word,
            on_poll=self._showing(activity),
            timeout_s=timeout_s,
        )
        for workload in workloads:
            workload.start_steps()

    def _showing(self, activity: str) -> Callable[[], None]:
        return partial(self._bar.show, activity)

    def _start(self, task: Task) -> Process:
        return self._launcher.start(task, self._programs)

    def _run(self, task: Task, activity: str) -> None:
        process = self._start(task)
        self._programs.wait_for([process], on_poll=self._showing(activity))

    def _start_daemons(self, role: Role, arguments: list[list[object]]) -> list[Process]:
        contacts = {}
        for index, rest in enumerate(arguments):
            contact = self._contact(role, index)
            where = ["--contact", contact, "--listen", self._launcher.listen_address(role, index)]
            contacts[self._start(Task(role, index, f"dartio-{role}", [*where, *rest]))] = contact
        self._programs.wait_for_contacts(contacts, self._showing("starting"))
        return list(contacts)

    def _start_workload(self, index: int, part: RankRange) -> Process:
        staging, workload = self._scenario.staging, self._scenario.workload
        uplink = f"{self._scenario.platform.uplink}B/s"
        direct = ["--direct", self._launcher.files, "--uplink", uplink]
        arguments = [
            *self._contents(part.ranks),
            *("--ranks", self._scenario.clients),
            *("--compute", f"{workload.compute}ns"),
            *("--communicate", f"{self._scenario.communicate_ns}ns"),
            *(["--barrier", self._scratch / "barrier"] if workload.barrier else []),
            *(["--spin"] if staging.shares_cores else []),
            *("--jitter", units.exact_percent(workload.jitter)),
            *("--options", f"buffer={staging.client_buffer}B,ack={staging.ack}"),
            *(direct if staging.is_direct else []),
            *("--csv", self._clients_csv(part)),
            *("--step-times", self._steps_csv(part)),
            *("--progress", "--wait-for-start"),
        ]
        environment = {"DARTIO_CONTACT": str(self._contact(Role.SERVER, part.server))}
        return self._start(Task(Role.CLIENT, index, "dartio-workload", arguments, environment))

    def _contents(self, ranks: range, steps: int | None = None) -> list[object]:
        """The arguments that decide which files there are, and what is in them."""
        workload, codec = self._scenario.workload, self._scenario.codec
        return [
            *([f"--ratio={100 * codec.share:.2f}%"] if codec else []),
            *("--steps", steps or workload.steps),
            *("--seed", self._scenario.seed),
            *("--clients", len(ranks)),
            *("--first-rank", ranks.start),
            *(f"--output={out.name}:{out.size}B:{out.every}" for out in workload.outputs),
            *([f"--restart={workload.restart}"] if workload.restart else []),
        ]

    def _destination(self) -> list[object]:
        if self._launcher.has_receiver:
            return ["--to", self._contact(Role.RECEIVER, 0)]
        return ["--dir", self._launcher.files]

    def _socket_buffer(self) -> list[object]:
        size_bytes = self._scenario.staging.socket_buffer
        return ["--socket-buffer", f"{size_bytes}B"] if size_bytes else []

    def _contact(self, role: Role, index: int) -> Path:
        return self._scratch / f"{role}-{0 if self._launcher.forms_group else index}.contact"

    def _timeline_csv(self, server: int) -> Path:
        return self._scratch / f"timeline-{server}.csv"

    def _steps_csv(self, part: RankRange) -> Path:
        return self._scratch / f"steps-{part.ranks.start}.csv"

    def _clients_csv(self, part: RankRange) -> Path:
        return self._scratch / f"clients-{part.ranks.start}.csv"
