from pathlib import Path

import pytest
from pytest import approx

from dartio_analysis.bottleneck import Bottleneck, diagnose
from dartio_analysis.results import Result
from dartio_testbed.emulation import emulate
from dartio_testbed.emulation.launchers import LauncherName
from dartio_testbed.errors import InputError
from dartio_testbed.scenario.loading import dump, load
from dartio_testbed.simulation import simulate

NONE = "staging.placement=none"


@pytest.mark.parametrize(
    ("settings", "uplinks"),
    [
        ([], 1),
        (["staging.servers=2"], 2),
        (["platform.destination.bandwidth=1 GB/s", "clients_per_node=5"], 4),
        (["staging.placement=local", "clients_per_node=8"], 2),
    ],
)
def test_if_synchronous_is_the_direct_run_on_the_same_uplinks(settings, uplinks):
    staged = load("gtc-laptop", settings)
    Path("direct.yaml").write_text(dump(staged.direct()))
    simulate.run(load("direct.yaml"), Path("direct"))
    direct = Result.read(Path("direct"))
    assert (len(direct.servers), direct.summary.servers) == (uplinks, 0)
    assert direct.summary.node_hours == approx(
        staged.compute_nodes * direct.summary.makespan_s / 3600
    )
    assert diagnose(direct).bottleneck == Bottleneck.UPLINK
    summary = simulate.run(staged, Path("staged")).summary
    assert summary.sync_slowdown_pct == direct.summary.slowdown_pct


def test_the_metadata_rate_is_shared_and_the_store_makes_more_calls():
    settings = [
        *("platform.destination={bandwidth: 1 TB/s, metadata_rate: 100}", "workload.jitter=0%"),
        *("workload.steps=1", "workload.outputs=[{name: empty, size: 0 B, every: 1}]"),
    ]
    direct = simulate.run(load("gtc-laptop", [*settings, NONE]), Path("direct")).summary
    staged = simulate.run(load("gtc-laptop", settings), Path("staged")).summary
    assert direct.wait_s == approx(16 * 4 / 100, rel=0.01)
    assert staged.commit_lag_max_s == approx((16 * 5.4 + 41) / 100, rel=0.01)


def test_emulated_ranks_share_their_uplink_and_read_back():
    settings = [NONE, "clients=4", "workload.steps=2", "workload.compute=1 ms"]
    settings += ["workload.outputs=[{name: state, size: 1 MB, every: 2}]", "workload.restart=state"]
    emulate.run(load("gtc-laptop", settings), Path("out"), LauncherName.LOCAL, None, None)
    summary = Result.read(Path("out")).summary
    assert summary.bytes_delivered == summary.bytes_read == 4 * 10**6
    assert summary.restart_max_s >= 1 / 50
    assert summary.steps_s >= 4 / 50
    assert (summary.servers, summary.send_s) == (0, approx(0, abs=1e-6))


def test_direct_writes_take_no_provider():
    with pytest.raises(InputError, match="direct writes use none"):
        emulate.run(load("gtc-laptop", [NONE]), Path("out"), LauncherName.LOCAL, "shm", None)
