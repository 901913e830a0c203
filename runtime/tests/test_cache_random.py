"""Random programs of several processes, against plain runs of the same calls.

CACHE_SEEDS='1000 100' runs 100 seeds of each kind, from 1000 on. With -s, the tests print what they
met.
"""

import os
import shutil
from collections import Counter
from contextlib import closing

import pytest
from cache_states import BULK_BYTES, History, Naming, Truncation, Write
from cache_trial import ImpossibleStateError, Trial, ViolationError
from rig import Rig

FIRST_SEED, SEEDS = map(int, os.environ.get("CACHE_SEEDS", "0 3").split())
SEEDS_MAX = 500  # for what must happen at least once
KILLS = ["kill_application", "kill_everything", "kill_one_server"]


def run_seed(home, seed, kill, node_count, server="dartio-server"):
    home = home / f"seed-{seed}"
    home.mkdir()
    with closing(Rig(home)) as rig:
        trial = Trial(rig, f"{seed}-{kill}-{node_count}", node_count, server)
        getattr(trial, kill)()
    shutil.rmtree(home)
    return trial.met


@pytest.mark.parametrize("node_count", [1, 2], ids=["one-node", "two-nodes"])
@pytest.mark.parametrize("kill", KILLS)
def test_results_and_files_are_a_plain_runs(tmp_path, kill, node_count):
    met = Counter()
    while met["seeds"] < SEEDS or not met["kills_with_pending"]:
        assert met["seeds"] < SEEDS + SEEDS_MAX, "no kill met a pending change"
        met += run_seed(tmp_path, FIRST_SEED + met["seeds"], kill, node_count)
    print(f"\n{kill}, {node_count=}: {dict(met)}")


@pytest.mark.unsanitized
@pytest.mark.parametrize("bug", ["early-marker", "early-point", "early-bulk", "early-overwrite"])
def test_a_planted_reordering_is_caught(tmp_path, bug):
    """A wrong result gives it away too, but this is to test the judging of the directory."""
    for seed in range(FIRST_SEED, FIRST_SEED + SEEDS_MAX):
        try:
            run_seed(tmp_path, seed, "kill_application", 2, server=f"server-{bug}")
        except ImpossibleStateError as error:
            print(f"\n{bug}: {error}")
            return
        except ViolationError:
            continue
    pytest.fail("every directory passed")


A, B = b"a" * BULK_BYTES, b"b" * BULK_BYTES


@pytest.mark.parametrize(
    ("second", "found", "is_allowed"),
    [
        (Write(0, len(A), B), {"f": bytes(len(A)) + B}, True),
        (Write(0, len(A), B), {"f": A[:5].ljust(len(A), b"\0") + B[:9]}, True),
        (Write(0, len(A), B), {"f": b"\0" + A[1:]}, False),
        (Write(0, len(A), B[1:]), {"f": bytes(len(A)) + B[1:]}, False),
        (Write(0, len(A) - 1, B), {"f": bytes(len(A) - 1) + B}, False),
        (Naming(1, gained="done"), {"f": A, "done": b""}, True),
        (Naming(1, gained="done"), {"f": A[1:], "done": b""}, False),
        (Truncation(0, 1), {"f": b"\0"}, False),
    ],
    ids=["bulk", "both-cut", "suffix", "small", "overlap", "marker", "early-marker", "truncation"],
)
def test_the_oracle_lets_only_bulk_overtake_bulk(second, found, is_allowed):
    history = History()
    history.add(process=0, turn=0, effect=Naming(0, gained="f"))
    history.add(process=0, turn=1, effect=Write(0, 0, A))
    history.add(process=1, turn=2, effect=second)
    assert history.allows(found, begun=history.before(turn=3)) == is_allowed
