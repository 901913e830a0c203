from pathlib import Path

import pytest
import yaml
from pytest import approx

from dartio_analysis import units
from dartio_testbed.emulation import calibrate, operator_probes
from dartio_testbed.emulation.local_probes import LOCAL_PROBES, LOCAL_SOURCES, LocalReadings
from dartio_testbed.emulation.probes import PROBES, SOURCES, Readings
from dartio_testbed.errors import InputError, RunError
from dartio_testbed.scenario.loading import load
from dartio_testbed.scenario.platform import Platform
from dartio_testbed.simulation.simulate import simulate

MACHINE = """
node_bandwidth: 3 GB/s
latency: 40 us
copy_rate: 7 GB/s
block_cost: 60 us
send_cost: 50 us
send_rate: 2 GB/s
uplink: 1 GB/s
destination:
  write_rate: 400 MB/s
  sync: 900 us
  sync_per_file: 130 us
  commit: 1400 us
  commit_per_file: 250 us
local_server:
  cpu_rate: 6 GB/s
  cpu_rate_cached: 2 GB/s
  cpu_per_block: 40 us
  cpu_per_sync: 120 us
  cpu_per_file: 700 us
"""


def in_the_model(probe, scratch):
    """With the model standing in for a machine, the right answers are known."""
    machine = Platform.model_validate(yaml.safe_load(MACHINE))
    machine = machine.model_copy(update={"uplink": min(machine.uplink, probe.uplink_bytes_per_s)})
    return simulate(probe.scenario().model_copy(update={"platform": machine}), scratch)


@pytest.mark.parametrize(("probes", "read"), [(PROBES, Readings), (LOCAL_PROBES, LocalReadings)])
def test_the_probes_find_the_figures_of_a_known_machine(tmp_path, probes, read):
    figures = read({probe: [in_the_model(probe, tmp_path)] for probe in probes}).figures()
    known = yaml.safe_load(MACHINE)
    for section in ("destination", "local_server"):
        known |= {f"{section}.{key}": value for key, value in known[section].items()}
    known["destination.bandwidth"] = known["destination.write_rate"]
    rates = {key: units.parse_rate(known[key]) for key in figures.bytes_per_s}
    costs = {key: units.parse_duration(known[key]) / units.NS_PER_S for key in figures.seconds}
    assert figures.bytes_per_s | figures.seconds == approx(rates | costs, rel=0.1)


def test_a_calibration_is_a_platform_with_a_source_for_each_figure(dartio, monkeypatch):
    monkeypatch.setattr(
        calibrate, "_run", lambda probe, provider, scratch, on: in_the_model(probe, scratch)
    )
    monkeypatch.setattr(operator_probes, "_FIELD_SHAPE", (64, 64, 64))
    Path("here.yaml").write_text("\ufeff# Measured by dartio calibrate over shm\r\n")
    dartio("calibrate", "-o", "here.yaml", "--rounds=1")
    assert [path.name for path in Path().iterdir()] == ["here.yaml"]

    platform = load("gtc-laptop", ["platform=here.yaml"]).platform
    assert platform.copy_rate == 7 * 10**9
    assert platform.operators["zstd"].per == "block" and platform.server_cores
    assert f"zstd: one worker, on {operator_probes.SYNTHETIC}" in platform.sources["operators"]
    for key, source in (SOURCES | LOCAL_SOURCES).items():
        section, _, name = key.rpartition(".")
        assert getattr(getattr(platform, section) if section else platform, name) > 0
        assert platform.sources[section or name].startswith("measured")
        assert source in platform.sources[section or name]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mine.yaml", "not an earlier calibration"),
        ("platform.txt", "ends in .yaml"),
        ("mine.yaml/inner.yaml", "cannot write here"),
        ("absent/here.yaml", "cannot write here"),
    ],
)
def test_a_bad_output_is_refused_before_any_probe(dartio, name, message):
    Path("mine.yaml").write_text("clients: 4\n")
    with pytest.raises(InputError, match=message):
        dartio("calibrate", "-o", name)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "mine.yaml": "clients: 4\n"
    }


def test_a_local_server_is_no_choice_of_provider(dartio):
    with pytest.raises(InputError, match="a local server is always measured"):
        dartio("calibrate", "-o", "here.yaml", "--provider=local")


def test_a_failed_probe_leaves_nothing(dartio):
    with pytest.raises(RunError, match="no-such-fabric"):
        dartio("calibrate", "-o", "here.yaml", "--provider=no-such-fabric")
    assert not list(Path().iterdir())
