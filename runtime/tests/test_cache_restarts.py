"""Real MPI programs are killed with their servers, and must be able to restart.

CACHE_KILLS=50 kills each case that often. With -s, the tests print what the kills met.
"""

import os
import random
import re
import shutil
import time
from collections import Counter
from contextlib import closing
from functools import partial

import pytest
from cache_nodes import Nodes
from intercepting import PROGRAMS
from mishaps import Namespace
from mpi_jobs import Job, build_bp5_steps, build_fortran, on_nodes
from restarts import VALUES, BadRestartError, Bp5Steps, Checkpoints
from rig import Rig, eventually

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

KILLS = int(os.environ.get("CACHE_KILLS", 2))
KILLS_MAX = KILLS + 200  # for what must happen at least once
STEPS = 100_000  # more than it lives to write
MODES = ["rewrite", "synced", "rename", "numbered", "bp5-reused", "bp5-series"]


@pytest.fixture(scope="module")
def fortran(tmp_path_factory):
    return build_fortran(PROGRAMS / "checkpoints.f90", tmp_path_factory.mktemp("fortran"))


@pytest.fixture(scope="module")
def bp5(tmp_path_factory):
    return build_bp5_steps(tmp_path_factory.mktemp("bp5"))


@pytest.fixture
def case(request, mode):
    """The program, and what makes the check of a directory."""
    if mode.startswith("bp5-"):
        program, layout = request.getfixturevalue("bp5"), mode.removeprefix("bp5-")
        return program.given(layout, STEPS, VALUES), partial(Bp5Steps, mode=layout, program=program)
    program = request.getfixturevalue("fortran")
    return program.given(mode, STEPS, VALUES), partial(Checkpoints, mode=mode)


def has_come_to(cue, job, files):
    return files.has_marker() and cue in job.output.read_text()


def run_and_kill(rig, program, files, chance, node_count, marker_matches, server):
    """Returns what the program printed. With no nodes it runs plainly."""
    for folder in ("", *files.folders):
        (rig.out / folder).mkdir()
    namespace = Namespace(rig)
    nodes = Nodes(rig, chance.sample(["20MB/s", "80MB/s"], node_count), server, namespace.prefix)
    options = {"buffer": "1MiB", "strict": 1, "fsync": chance.choice(["wait", "order"])}
    variables = on_nodes(nodes, files.globs(marker_matches), **options)
    job = Job(rig, namespace, program, rig.out, variables)
    cue = f"wrote {chance.randint(2, 7)} "
    try:
        eventually(lambda: has_come_to(cue, job, files) or job.mpirun.poll() is not None, cue)
        time.sleep(chance.uniform(0, 0.1))  # the moment of the kill
        assert job.mpirun.poll() is None, job.mpirun.log
    finally:
        job.kill(nodes.servers, chance.shuffle)
    return job.output.read_text()


def kill_once(home, case, seed, node_count, marker_matches=True, server="dartio-server"):
    """Checks the restart, and says what the kill met."""
    program, checker = case
    home = home / f"kill-{seed}"
    home.mkdir()
    with closing(Rig(home)) as rig:
        files, chance = checker(rig.out), random.Random(seed)
        output = run_and_kill(rig, program, files, chance, node_count, marker_matches, server)
        step = files.check()
        written = [(int(s), int(rank)) for s, rank in re.findall(r"wrote (\d+) (\d+)\n", output)]
        has_lost = any(files.lacks(s, rank) for s, rank in written if s > step)
    shutil.rmtree(home)
    return Counter(kills=1, with_pending_data=has_lost, past_second_step=step > 2)


@pytest.mark.parametrize("node_count", [1, 2], ids=["one-node", "two-nodes"])
@pytest.mark.parametrize("marker_matches", [True, False], ids=["matching", "unmatched"])
@pytest.mark.parametrize("mode", MODES)
def test_a_kill_of_everything_leaves_a_restart(tmp_path, case, mode, marker_matches, node_count):
    met = Counter()
    while met["kills"] < KILLS or not met["with_pending_data"]:
        assert met["kills"] < KILLS_MAX, "no kill met pending data"
        seed = f"{mode}-{marker_matches}-{node_count}-{met['kills']}"
        met += kill_once(tmp_path, case, seed, node_count, marker_matches)
    print(f"\n{mode}, {marker_matches=}, {node_count=}: {dict(met)}")


@pytest.mark.parametrize("mode", MODES)
def test_the_checks_ask_no_more_than_a_plain_run_gives(tmp_path, case):
    for seed in range(KILLS):
        kill_once(tmp_path, case, seed, node_count=0)


@pytest.mark.parametrize("mode", MODES)
def test_the_checks_catch_a_marker_that_lands_early(tmp_path, case, mode):
    kills = caught = 0
    while kills < KILLS or not caught:
        assert kills < KILLS_MAX, "every restart passed"
        try:
            kill_once(tmp_path, case, kills, node_count=2, server="server-early-marker")
        except BadRestartError:
            caught += 1
        kills += 1
    print(f"\n{mode}: caught in {caught} of {kills} kills")
