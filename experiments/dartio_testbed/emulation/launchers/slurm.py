"""Steps of a Slurm job: the allocation that this command runs in, or else a new one.

Every task is an `srun` with a list of arguments, so no scenario text meets a shell.
"""

import math
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from ...errors import InputError, RunError, warn
from ...interrupts import uninterrupted
from ...processes import Process, Supervisor
from .base import Launcher, RankRange, Role, Task, check_count

MAX_STEPS = 512  # each is an srun on this machine

# One task that may use its whole node, whatever the allocation was told about tasks.
_STEP_OPTIONS = (
    *("--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--overlap", "--whole"),
    *("--cpu-bind=none", "--gres=none", "--mpi=none", "--export=ALL", "--quiet"),
)
_SPARE_MINUTES = 10
_RELEASE_TIMEOUT_S = 30


@dataclass(frozen=True)
class _Job:
    id: str
    node_list: str

    @cached_property
    def nodes(self) -> list[str]:
        return _ask("scontrol", "show", "hostnames", self.node_list).split()


class Slurm(Launcher):
    """The first nodes run the clients, the next ones a server each, and one more the receiver.

    Local servers run on the nodes of their clients.
    """

    _job: _Job
    _step_names: dict[Process, str]

    def check_limits(self) -> None:
        scenario = self.scenario
        if not shutil.which("srun"):
            raise InputError("--on slurm: srun is not on PATH; run this on a Slurm cluster")
        if self.provider == "shm":
            raise InputError("--provider shm: does not cross nodes; with --on slurm, use another")
        steps = len(self.rank_ranges) + scenario.staging.servers + self.has_receiver
        check_count(
            scenario, steps, MAX_STEPS, "job steps", "raise clients_per_node or lower clients"
        )
        if (job := _enclosing_job()) and len(job.nodes) < self._node_count:
            raise InputError(
                f"{scenario.name}: needs {self._describe_nodes()}, and job {job.id} has "
                f"{len(job.nodes)}; allocate more, or raise clients_per_node with --set"
            )

    @contextmanager
    def prepared(self) -> Iterator[None]:
        self._step_names = {}
        job = _enclosing_job()
        with nullcontext(job) if job else self._new_job() as self._job:
            yield

    def why_ranks_cannot_compute(self) -> str | None:
        return "--on slurm does not choose the cores"

    def listen_address(self, role: Role, index: int) -> str:
        return os.environ.get("DARTIO_LISTEN") or "%h"

    def start(self, task: Task, programs: Supervisor) -> Process:
        process = super().start(task, programs)
        self._step_names[process] = self._step_name(task)
        return process

    def prefix(self, task: Task) -> list[str]:
        where = [f"--jobid={self._job.id}", f"--nodelist={self._job.nodes[self._node_index(task)]}"]
        return ["srun", *where, f"--job-name={self._step_name(task)}", *_STEP_OPTIONS]

    def _step_name(self, task: Task) -> str:
        # The id of one task of a job array is also the array's, so squeue may list its siblings.
        return f"dartio-{self._job.id}.{os.getpid()}-{task.role}-{task.index}"

    def stop(self, daemon: Process) -> None:
        # srun itself would answer a SIGTERM by killing its task.
        listing = _ask(
            "squeue", "--noheader", "--steps", f"--jobs={self._job.id}", "--format=%i %j"
        )
        for step, _, name in (line.partition(" ") for line in listing.splitlines()):
            if name == self._step_names[daemon]:
                _ask("scancel", "--ctld", "--signal=TERM", step)

    @cached_property
    def rank_ranges(self) -> list[RankRange]:
        """The usual ranges, cut wherever a node ends."""
        return [
            RankRange(part.server, range(ranks[0], ranks[-1] + 1))
            for part in super().rank_ranges
            for ranks in (list(group) for _, group in groupby(part.ranks, self._node_of_rank))
        ]

    @property
    def _node_count(self) -> int:
        return self.scenario.nodes + self.has_receiver

    def _describe_nodes(self) -> str:
        counts = {
            "clients": self.scenario.compute_nodes,
            "servers": self.scenario.staging_nodes,
            "the receiver": int(self.has_receiver),
        }
        uses = ", ".join(f"{count} for {use}" for use, count in counts.items() if count)
        return f"{self._node_count} nodes ({uses})"

    def _node_of_rank(self, rank: int) -> int:
        return rank // self.scenario.clients_per_node

    def _node_index(self, task: Task) -> int:
        match task.role:
            case Role.CLIENT:
                return self._node_of_rank(self.rank_ranges[task.index].ranks.start)
            case Role.SERVER:
                first = 0 if self.scenario.staging.is_local else self.scenario.compute_nodes
                return first + task.index
            case Role.RECEIVER | Role.VERIFIER:
                return self._node_count - 1

    def _time_limit_minutes(self) -> int:
        """Twice what the run would take if nothing overlapped, and some to spare."""
        scenario, workload = self.scenario, self.scenario.workload
        steps_s = workload.steps * (workload.compute + scenario.communicate_ns) / 1e9
        moved_bytes = scenario.total_bytes + 2 * scenario.total_restart_bytes  # there, and back
        transfer_s = moved_bytes / (scenario.staging.servers * scenario.platform.uplink)
        return math.ceil(2 * (steps_s + transfer_s) / 60) + _SPARE_MINUTES

    @contextmanager
    def _new_job(self) -> Iterator[_Job]:
        """The job lasts as long as a pipe from this process, so it ends even after a SIGKILL."""
        warn(f"asking Slurm for {self._describe_nodes()}")
        holder = ["sh", "-c", 'echo "$SLURM_JOB_ID $SLURM_JOB_NODELIST" && exec cat']
        salloc = subprocess.Popen(
            ["salloc", f"--nodes={self._node_count}", "--exclusive", "--job-name=dartio", *holder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={"SALLOC_TIMELIMIT": str(self._time_limit_minutes()), **os.environ},
            process_group=0,
        )
        assert salloc.stdout
        try:
            if not (granted := salloc.stdout.readline()):
                raise RunError(
                    "Slurm granted no job. Set SALLOC_ACCOUNT, SALLOC_PARTITION and the like as "
                    "this cluster needs; for fewer nodes, raise clients_per_node with --set"
                )
            yield _Job(*granted.split())
        finally:
            with uninterrupted():
                _release(salloc)


def _release(salloc: subprocess.Popen[str]) -> None:
    """Closing the pipe ends a granted job, and SIGTERM takes a waiting one out of the queue."""
    # One signal is not enough: if it comes just as salloc begins to wait, salloc waits on.
    for _ in range(_RELEASE_TIMEOUT_S):
        with suppress(subprocess.TimeoutExpired):
            salloc.communicate(timeout=1)
            return
        salloc.terminate()
    salloc.kill()
    salloc.wait()
    warn("Slurm does not answer; see with squeue that the job has gone")


def _enclosing_job() -> _Job | None:
    job_id, node_list = os.environ.get("SLURM_JOB_ID"), os.environ.get("SLURM_JOB_NODELIST")
    return _Job(job_id, node_list) if job_id and node_list else None


def _ask(*command: str) -> str:
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    if answer.returncode != 0:
        raise RunError(f"{command[0]} failed: {answer.stderr.strip()}")
    return answer.stdout
