"""The window, the streams and the route, against closed forms."""

from pathlib import Path

import pytest

from dartio_analysis.bottleneck import Bottleneck, diagnose
from dartio_testbed.errors import InputError
from dartio_testbed.scenario.loading import load
from dartio_testbed.simulation.simulate import simulate
from dartio_testbed.tuning.bounds import Bounds
from dartio_testbed.tuning.replica import replica

# A stream carries 1 MB in 100 ms, or 10 MB/s, so ten fill the uplink. Nothing else takes time.
FAR = """
clients: 1
platform:
  {node_bandwidth: 1 TB/s, latency: 0 s, copy_rate: 1 TB/s, uplink: 100 MB/s, uplink_latency: 50 ms}
workload: {steps: 1, compute: 1 us, outputs: [{name: file, size: 200 MB, every: 1}]}
staging: {socket_buffer: 1 MB, buffer_size: 1 MB}
"""

# By bandwidth the route is hall > campus > fast, and by latency or hops it is hall > slow.
MAP = """
subnet hall site=A rate=1GB/s latency=1ms
subnet campus site=A rate=200MB/s
subnet island site=A rate=1GB/s
wan fast rate=1GB/s latency=49ms
wan slow rate=20MB/s latency=9ms
router inner site=A hall=10.0.1.1:7000 campus=10.0.2.1:7000 slow=192.0.2.1:7000
router border site=A campus=10.0.2.2:7000 fast=198.51.100.1:7000
receiver archive site=B fast=198.51.100.2 slow=192.0.2.2
"""
ROUTED = """
clients: 2
platform:
  node_bandwidth: 1 TB/s
  latency: 0 s
  copy_rate: 1 TB/s
  route: {map: site.routes, from: hall}
workload: {steps: 1, compute: 1 us, outputs: [{name: file, size: 200 MB, every: 1}]}
staging: {streams: 16}
"""


@pytest.fixture
def routed():
    """The scenario's path, which is not in the working directory."""
    Path("site").mkdir()
    Path("site/site.routes").write_text(MAP)
    Path("site/routed.yaml").write_text(ROUTED)
    return "site/routed.yaml"


@pytest.fixture
def far(tmp_path):
    Path("far.yaml").write_text(FAR)

    def far(*settings, fidelity="auto"):
        scenario = load("far.yaml", settings)
        return scenario, simulate(scenario, tmp_path, fidelity)

    return far


@pytest.mark.parametrize(
    ("setting", "transfer_s", "limit"),
    [
        ("staging.streams=1", 20, Bottleneck.WINDOW),
        ("staging.streams=4", 5, Bottleneck.WINDOW),
        ("staging.streams=16", 2, Bottleneck.UPLINK),
    ],
)
def test_each_stream_carries_its_window_in_a_round_trip(far, setting, transfer_s, limit):
    scenario, result = far(setting)
    assert result.summary.makespan_s == pytest.approx(transfer_s + 0.1, rel=0.001)
    least_s = Bounds(scenario, 1e-6).least_makespan_s(1, 2**28, 0)
    assert least_s == pytest.approx(transfer_s, rel=0.001)
    verdict = diagnose(result)
    assert verdict.bottleneck == limit
    assert ("use 10 streams" in verdict.sentence) == (limit == Bottleneck.WINDOW)


def test_without_a_socket_buffer_a_stream_has_the_window_that_autotuning_allows(far):
    _, result = far("staging.socket_buffer=")
    assert result.summary.makespan_s == pytest.approx(200e6 / (2**21 / 0.1) + 0.1, rel=0.001)
    assert "use 5 streams" in diagnose(result).sentence
    whole = load("far.yaml", ["staging.socket_buffer=", "clients=64"])
    assert replica(whole, 8).uplink.bytes_per_s == pytest.approx(whole.uplink.bytes_per_s / 8)


def test_a_restart_reads_through_one_stream(far):
    _, result = far("workload.restart=file", "staging.streams=10")
    # One round trip asks for the file's version, and another brings its first piece.
    assert result.summary.restart_max_s == pytest.approx(20 + 2 * 0.1, rel=0.001)
    assert "of what one stream's window allows" in diagnose(result).sentence


@pytest.mark.parametrize(
    ("settings", "makespan_s"),
    [
        ({}, 2 + 0.1),
        ({"staging__servers": 2}, 2 + 0.1),
        ({"platform__route__metric": "Latency"}, 20 + 0.02),
    ],
)
def test_all_servers_share_the_route_that_a_sender_takes(run, routed, settings, makespan_s):
    result = run("simulate", routed, **settings)
    assert result.summary.makespan_s == pytest.approx(makespan_s, rel=0.001)
    assert diagnose(result).bottleneck == Bottleneck.ROUTE


def test_a_result_runs_again_without_the_map(run, dartio, routed):
    first = run("simulate", routed)
    Path("site/site.routes").unlink()
    again = run("simulate", "out/scenario.yaml", output="again")
    assert (again.summary, again.conditions.text) == (first.summary, first.conditions.text)
    dartio("report", "again", "-o", "report.html")
    assert "campus (200 MB/s, 0 s) &gt; fast (1 GB/s, 49 ms)" in Path("report.html").read_text()


def test_a_route_replaces_the_uplink_of_a_base_and_its_map_lies_beside_its_file(routed):
    Path("site/mine.yaml").write_text("base: jaguar\nroute: {map: site.routes, from: hall}")
    by_keys = ["platform.route.map=site/site.routes", "platform.route.from=hall"]
    for settings in (["platform=site/mine.yaml"], by_keys):
        platform = load("gtc-1024", settings).platform
        assert (platform.uplink, platform.uplink_latency) == (200 * 10**6, 50 * 10**6)
        assert "uplink" not in platform.sources
    assert load(routed, ["platform.route=", "platform.uplink=1 B/s"]).platform.route is None


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("uplink=1 GB/s", "uplink: conflicts with platform.route, which makes it 200 MB/s"),
        ("uplink_latency=0 s", "uplink_latency: conflicts .* 50 ms"),
        ("route.from=hal", "route: the map has no subnet or wan named 'hal'"),
        ("route.from=island", "route: no route leads from island to archive"),
        ("route.from=", "route.from: is missing"),
        ("route.from=[a, b]", "route.from: takes one name"),
        ("route.to=inner", "route: the map has no receiver named 'inner'"),
        ("route.metric=hop", "route.metric: 'hop' is not known; did you mean hops"),
        ("route.map=gone.routes", "route: .*gone.routes.*No such file"),
        ("route={map: site/site.routes, form: hall}", "route.form: .* did you mean from"),
        ("route={subnets: [{name: a, rate: 1 GB/s}], to: b}", "route.to: cannot change a route"),
        ("route={subnets: [{name: a, rate: 1}]}", "route.subnets.1.rate: "),
        ("route=site.routes", "route: must hold indented"),
    ],
)
def test_a_mistake_in_the_route_names_its_key(routed, setting, message):
    with pytest.raises(InputError, match=f": platform.{message}"):
        load(routed, [f"platform.{setting}"])


def test_a_wan_on_the_route_needs_its_latency(routed):
    Path("site/site.routes").write_text(MAP.replace(" latency=49ms", ""))
    with pytest.raises(InputError, match=r"^site/routed.yaml:7: .* wan fast, which has no latency"):
        load(routed)


@pytest.mark.parametrize("streams", [1, 64])
def test_a_replica_keeps_its_share_of_the_window_and_the_route(routed, tmp_path, streams):
    staging = f"staging={{servers: 2, streams: {streams}, socket_buffer: 1 MB}}"
    whole = load(routed, ["clients=16", "workload.outputs.file.size=20 MB", staging])
    small, full = (simulate(s, tmp_path).summary.makespan_s for s in (replica(whole, 2), whole))
    assert small == pytest.approx(full, rel=0.01)
