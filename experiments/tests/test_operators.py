"""Operators: their keys, and what simulate, tune, emulate and calibrate make of them."""

import random
import re
import zlib
from pathlib import Path

import pytest
from pytest import approx

from dartio_analysis.bottleneck import diagnose
from dartio_testbed.emulation import operator_probes
from dartio_testbed.errors import InputError
from dartio_testbed.processes import Supervisor
from dartio_testbed.scenario.loading import dump, load
from dartio_testbed.simulation.model_input import model_input
from dartio_testbed.tuning import tune as tuner
from dartio_testbed.tuning.bounds import Bounds

# Four clients write 16 MB every 5 s, which takes one uplink 8 s.
SCENARIO = """
clients: 4
platform:
  {node_bandwidth: 1 GB/s, latency: 5 us, copy_rate: 1 GB/s, uplink: 2 MB/s, server_cores: 2}
workload:
  steps: 24
  compute: 1 s
  outputs: [{name: restart, size: 4 MB, every: 5}]
staging: {buffer_size: 100 kB}
"""
ZSTD = "platform.operators.zstd={rate: 50 MB/s, ratio: 25%}"
SLOW_ZSTD = "platform.operators.zstd={rate: 500 kB/s, ratio: 25%}"


@pytest.fixture(autouse=True)
def _scenario(_in_tmp_path):
    Path("s.yaml").write_text(SCENARIO)


def test_a_chain_is_spelt_as_for_the_daemons_and_select_thins_what_follows():
    figures = (
        "platform.operators={zstd: {rate: 1 GB/s, ratio: '4:1'}, "
        "shuffle: {rate: 4 GB/s, ratio: 100%}, select: {rate: 1 GB/s, ratio: 10%}, "
        "stats: {rate: 100 MB/s, ratio: 0}, hdf5: {rate: 10 MB/s, ratio: 100%}}"
    )
    chain = "stats; select:variable=u,stride=10; /opt/libdartio-hdf5.so; shuffle; zstd:level=3"
    scenario = load("s.yaml", [figures, f"staging.operators={chain}"])
    assert scenario.staging.operators == tuple(chain.split("; "))
    assert model_input(scenario, "auto")["operators"] == {
        "codec": {"bytes_per_s": approx(8e8), "share": 0.25, "workers": 2},
        "file_s_per_byte": approx(1e-8),
        "step_s_per_byte": approx(0.1 * 1e-7),
    }
    Path("again.yaml").write_text(dump(scenario))
    assert load("again.yaml") == scenario


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("staging.operators=stats", "no figures for stats"),
        ("staging.operators=[zstd:level=3,window=9]", "put quotes around"),
        ("staging.operators=[{zstd: 3}]", "no space after the colon"),
        ("platform.operators.zstd.ratio=2.5", "two readings"),
        ("platform.operators.zstd.ratio=250%", "from 0.1% to 100%"),
        ("platform.operators.zstd.rato=2%", "did you mean ratio"),
    ],
)
def test_a_mistake_is_named(setting, message):
    with pytest.raises(InputError, match=message):
        load("s.yaml", [ZSTD, setting])


@pytest.mark.parametrize(
    ("figures", "bottleneck", "bytes_per_s"),
    [(ZSTD, "the uplink", 8e6), (SLOW_ZSTD, "compression on the server", 1e6)],
)
def test_the_bottleneck_and_the_bounds_know_the_codec(run, figures, bottleneck, bytes_per_s):
    result = run(
        "simulate",
        "s.yaml",
        f"--set={figures}",
        staging__operators="zstd",
        workload__compute="1 ms",
    )
    summary = result.summary
    assert diagnose(result).bottleneck == bottleneck
    assert summary.makespan_s == approx(64e6 / bytes_per_s, rel=0.01)
    assert summary.uplink_utilization == approx(bytes_per_s / 8e6, rel=0.01)
    least_s = Bounds(load("out/scenario.yaml"), 0.024).least_makespan_s(1, 2**28, 0)
    assert 0.99 * summary.makespan_s <= least_s <= summary.makespan_s


@pytest.mark.parametrize(
    ("figures", "servers", "words"),
    [
        (ZSTD, 1, ["Compression pays", "8 MB/s in place of 2 MB/s", "--operator zstd"]),
        (SLOW_ZSTD, 2, ["Compression does not pay", "compress only 1 MB/s"]),
    ],
)
def test_tune_says_whether_compression_pays(dartio, capsys, monkeypatch, figures, servers, words):
    monkeypatch.setattr(tuner.Curves, "plot_sets", lambda *_: [])
    pinned = (
        "{scheduler: fifo, max_pulls: 16, buffers: 8, buffer_size: 100 kB, client_buffer: 4 MB}"
    )
    options = [f"--set={figures}", f"--set=staging={pinned}", "--time-limit=1h"]
    dartio("tune", "s.yaml", "-o", "out", *options)
    printed = " ".join(capsys.readouterr().out.split())
    assert all(word in printed for word in words), printed
    tuned = load("out/tuned.yaml")
    assert tuned.staging.servers == servers
    assert bool(tuned.codec) == ("--operator" in printed) == (figures == ZSTD)


def test_an_emulation_compresses_as_the_scenario_says_and_verifies(run, monkeypatch):
    commands, start = [], Supervisor.start

    def noting(self, program, arguments, **options):
        commands.append([program, *arguments])
        return start(self, program, arguments, **options)

    monkeypatch.setattr(Supervisor, "start", noting)
    small = ["--set=clients=1", "--set=workload.steps=5", "--set=workload.compute=1ms"]
    options = [f"--set={ZSTD}", "--keep-files=files", *small]
    run("emulate", "s.yaml", *options, staging__operators="zstd:level=2", platform__uplink="1 GB/s")
    (server,) = (command for command in commands if command[0] == "dartio-server")
    assert "--operator=zstd:level=2" in server
    data = Path("files/restart/5/0").read_bytes()
    assert len(zlib.compress(data, 1)) / len(data) == approx(0.25, abs=0.02)


def test_calibration_takes_the_samples_ratio_and_leaves_out_what_is_not_built(
    tmp_path, monkeypatch, capsys
):
    # A block that does not shrink crosses the uplink as it is.
    Path("mine").write_bytes(random.Random(1).randbytes(2**20) + bytes(3 * 2**20))
    monkeypatch.setattr(operator_probes, "CODECS", ("lz-absent", "zstd"))
    monkeypatch.setattr(operator_probes, "DERIVERS", ("unbuilt", "stats"))
    monkeypatch.setattr(operator_probes, "_FIELD_SHAPE", (64, 64, 64))
    zstd, stats = operator_probes.measure_operators(Path("mine"), tmp_path, rounds=2)
    assert (zstd.name, zstd.ratio_pct) == ("zstd", approx(25, abs=0.1)) and "mine" in zstd.source
    assert stats.name == "stats" and 0 < stats.ratio_pct < 1
    assert re.findall(r"(\S+) is left out", capsys.readouterr().err) == ["lz-absent", "unbuilt"]


@pytest.mark.parametrize("sample", ["absent", ".", "empty"])
def test_a_bad_sample_is_refused_before_any_probe(dartio, sample):
    Path("empty").touch()
    with pytest.raises(InputError, match="--sample"):
        dartio("calibrate", "-o", "here.yaml", "--sample", sample)
