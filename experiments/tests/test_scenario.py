import math
import re
from pathlib import Path

import pytest

from dartio_analysis.conditions import Conditions
from dartio_testbed.errors import InputError
from dartio_testbed.scenario import PLATFORMS, shipped
from dartio_testbed.scenario.loading import dump, load, shrink

CLEAN = """\
name: demo
clients: 100000
platform:
  node_bandwidth: 1.1 GB/s
  latency: 5 us
  copy_rate: 77 MB/s
  uplink: 5 Gbps
workload:
  steps: 200
  compute: 8 s
  outputs:
    - {name: restart, size: 40 MB, every: 13}
staging:
  buffers: 512
  scheduler: round-robin
"""


@pytest.fixture
def load_text():

    def load_text(text, *settings, encoding="utf-8"):
        Path("demo.yaml").write_bytes(text.encode(encoding))
        return load("demo.yaml", settings)

    return load_text


def test_values_are_exact_and_defaults_are_the_runtimes(load_text):
    scenario = load_text(CLEAN)
    assert scenario.platform.uplink == 625_000_000
    assert scenario.platform.latency == 5000
    assert scenario.platform.destination.bandwidth is None
    assert scenario.total_bytes == 100_000 * 15 * 40_000_000
    assert scenario.staging.model_dump() == {
        "servers": 1,
        "placement": "spread",
        "spare_cores": None,
        "buffers": 512,
        "buffer_size": "1 MiB",
        "client_buffer": "256 MiB",
        "scheduler": "round-robin",
        "max_pulls": 16,
        "phase_aware": False,
        "max_defer": "10 s",
        "ack": "durable",
        "streams": 1,
        "socket_buffer": None,
        "operators": None,
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("name: demo", "\N{BYTE ORDER MARK}name: demo"),
        ("name: demo", "---\nname: 'demo'  # a comment"),
        ("name: demo\n", ""),
        ("100000", "1e5"),
        ("100000", "100_000"),
        ("100000", '"100000"'),
        ("512", "0512"),
        ("40 MB", "40MB"),
        ("5 Gbps", "5 Gb/s"),
        ("5 us", "5 \N{MICRO SIGN}s"),
        ("compute: 8 s", "compute:\t8sec"),
        ("round-robin", "Round-Robin"),
        ("round-robin", "round_robin\n  ack:\n  phase_aware: No\n---"),
        ("  steps:", "  barrier: false\n  jitter: 0\n  steps:"),
        ("{name: restart, size: 40 MB,", "{<<: &big {size: 40 MB}, name: restart,"),
    ],
)
def test_a_file_as_people_type_it_is_the_same_scenario(load_text, old, new):
    assert old in CLEAN
    assert load_text(CLEAN.replace(old, new)) == load_text(CLEAN)


def test_utf16_is_read_and_other_encodings_are_named(load_text):
    text = CLEAN.replace("5 us", "5 \N{MICRO SIGN}s")
    assert load_text(text, encoding="utf-16") == load_text(CLEAN)
    with pytest.raises(InputError, match=r"demo.yaml:5: .* save it as UTF-8"):
        load_text(text, encoding="cp1252")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("8 s", "8", ":10: workload.compute: needs a unit; write '8 s'"),
        ("40 MB", "40", ":12: workload.outputs.restart.size: needs a unit"),
        ("40 MB", "1,5 MB", ":12: .* a comma ends the value"),
        ("buffers", "bufers", ":14: staging.bufers: is not a key; did you mean buffers"),
        ("clients", "Clients", ":2: Clients: is not a key; did you mean clients"),
        ("  buffers", "  buffer-size: 4 MB\n  buffers", ":14: .* did you mean buffer_size"),
        ("  buffers", "  bufers:\n  buffers", ":14: staging.bufers: is not a key"),
        ("  scheduler", "scheduler", ":15: scheduler: .* belongs under staging"),
        ("  scheduler", "  buffers: 8\n  scheduler", ":15: staging.buffers: repeats .*yaml:14"),
        ("round-robin", "round-robbin", ":15: staging.scheduler: .* did you mean round-robin"),
        ("100000", "0", ":2: clients: must be from 1 to 1,000,000, not 0"),
        ("100000", "1e999", ":2: clients: must be from 1 to"),
        ("100000", "[1, 2]", ":2: clients: takes one value"),
        ("40 MB", "-40 MB", ":12: .*size: must be from 0 B"),
        ("5 Gbps", "0 Gbps", ":7: platform.uplink: must be from 1 B/s"),
        ("  uplink: 5 Gbps\n", "", ":3: platform.uplink: is missing"),
        ("uplink: 5 Gbps", "uplink:", ":7: platform.uplink: is missing"),
        ("every: 13", "every: 201", ":12: .*restart.every: .* nothing is written in 200 steps"),
        ("name: restart", "name: ../up", ":12: .* cannot name a directory"),
        ("13}", "13}\n    - {name: restart, size: 0, every: 1}", ":13: .* names two outputs"),
        ("- {name", "{name", ":11: workload.outputs: must be a list"),
        ("buffers: 512", "servers: 100001", ":14: staging.servers: .* at most 100000"),
        ("5 Gbps", "5 Gbps\n  server_memory: 64 MiB", ":15: staging.buffers: .* at most 64 fit"),
        ("5 Gbps", "5 Gbps\n  spare_memory: 1 MB", ":14: staging.client_buffer: .* 1 MB fits"),
        ("5 Gbps", "5 Gbps\n  sources: {uplnk: x}", ":8: .* did you mean uplink"),
        ("5 Gbps", "5 Gbps\n  topology: mesh", ":8: .* use one of star, torus, dragonfly"),
        ("8 s", "8 s\n  barrier: maybe", ":11: workload.barrier: .* neither true nor false"),
        ("8 s", "8 s\n  communication: {pattern: ring}", ":11: .*communication.size: is missing"),
        ("8 s", "8 s\n  communication: {pattern: rign, size: 1 MB}", ":11: .* did you mean ring"),
        ("512", "512\n  max_defer: 10", ":15: staging.max_defer: needs a unit"),
        ("  steps", "\tsteps", ":9: is indented with a tab"),
        ("steps: 200", "steps:200", ":9: needs a colon and a space"),
        ("steps: 200", "steps:\N{NO-BREAK SPACE}200", ":9: has a no-break space"),
        ("name: demo", "```yaml\nname: demo", ":1: is a Markdown fence"),
        ("name: demo", "name: demo: two", ":1: is not valid YAML .* put quotes"),
        ("staging:", "---\nstaging:", ":14: a second document"),
        ("100000", "[" * 20 + "]" * 20, ":2: is nested too deeply"),
        ("name:", "#" * 100_000 + "\nname:", ": is over the limit of 100,000 bytes"),
        (CLEAN, "", ": holds no 'key: value' lines"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_names_the_file_line_key_and_remedy(load_text, old, new, message):
    with pytest.raises(InputError, match=f"^demo.yaml{message}"):
        load_text(CLEAN.replace(old, new))


@pytest.mark.parametrize("name", shipped())
def test_the_resolved_scenario_loads_to_the_same_scenario(load_text, name):
    scenario = shrink(load(name, ["name=null: 'x' # \N{SNOWMAN}", "workload.jitter=0.1%"]), 7)
    assert dump(load_text(dump(scenario))) == dump(scenario)


@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, []) for name in shipped()]
    + [("gtc-1024", [f"platform={name}"]) for name in shipped(PLATFORMS)],
)
def test_every_shipped_figure_has_a_source(name, settings):
    platform = load(name, settings).platform.model_dump(exclude_defaults=True)
    from_the_route = {"uplink", "uplink_latency"} if "route" in platform else set()
    assert set(platform.pop("sources")) | from_the_route >= {"topology", *platform}


@pytest.mark.parametrize("name", shipped())
def test_only_the_100k_scenarios_are_extrapolations(name):
    assert bool(Conditions.parse(dump(load(name))).extrapolation) == name.endswith("-100k")


@pytest.mark.parametrize("name", shipped(PLATFORMS))
def test_a_real_machines_shape_is_no_larger_than_the_machine(name):
    conditions = Conditions.parse(dump(load("gtc-1024", [f"platform={name}"])))
    assert bool(conditions.extrapolation) == (name == "frontier-100k")


def test_the_documented_example_loads(load_text):
    page = (Path(__file__).parents[2] / "docs/reference/scenarios.md").read_text()
    assert load_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1]).clients == 1024


def test_a_platform_path_is_relative_to_the_scenario(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "node_bandwidth: 1 GB/s\nlatency: 1 us\ncopy_rate: 2 GB/s\nuplink: 3\n"
    )
    (tmp_path / "run.yaml").write_text(re.sub(r"platform:(\n  .*)+", "platform: mine.yaml", CLEAN))
    with pytest.raises(InputError, match=r"mine.yaml:4: platform.uplink: needs a unit"):
        load(str(tmp_path / "run.yaml"))
    assert load(str(tmp_path / "run.yaml"), ["platform.uplink=3 B/s"]).platform.uplink == 3


def test_a_directory_does_not_hide_the_scenario_it_is_named_after():
    Path("overlap").mkdir()
    assert load("overlap").clients == 128


def test_an_unknown_name_gets_the_nearest_shipped_one():
    with pytest.raises(InputError, match="did you mean gtc-1024"):
        load("gtc1024")


def test_set_reaches_outputs_by_name_and_into_a_named_platform():
    scenario = load(
        "gtc-1024",
        [
            "workload.outputs.restart.every=26",
            "platform.copy_rate = 5 GB/s",
            "platform.destination={sync: 2 ms}",
            "staging.buffers=",
        ],
    )
    assert scenario.workload.outputs[0].every == 26
    assert scenario.platform.copy_rate == 5 * 10**9
    assert scenario.platform.destination.model_dump(exclude_none=True) == {"sync": "2 ms"}
    assert scenario.staging.buffers == 64
    replaced = set(load("gtc-1024").platform.sources) - set(scenario.platform.sources)
    assert replaced == {"copy_rate", "destination"}
    assert load("gtc-1024", ["platform=laptop"]).platform == load("gtc-laptop").platform


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("clients", "write KEY=VALUE"),
        ("buffers=8", "buffers belongs under staging"),
        ("stagin.buffers=8", "did you mean staging"),
        ("staging.bufers=", "did you mean buffers"),
        ("clients.many=8", "clients has no keys under it"),
        ("workload.compute=8", "workload.compute: needs a unit"),
        ("workload.outputs.restrt.every=2", "did you mean restart"),
        ("workload.outputs=[{]", "is not valid YAML"),
        ("platform=~nobody-here/p.yaml", "is neither a file nor a shipped platform"),
        ("platform=" + "x" * 300, "is neither a file nor a shipped platform"),
        ("staging.ack=\udcff", "is not known"),
        ("platform=jagaur", "did you mean jaguar"),
    ],
)
def test_a_bad_setting_is_named_rather_than_the_file(setting, message):
    with pytest.raises(InputError, match=f"^--set {re.escape(setting)}: .*{message}"):
        load("gtc-1024", [setting])


TORUS = CLEAN.replace("  latency", "  topology: torus\n  shape: 50x48x44\n  latency")


@pytest.mark.parametrize(
    "typed",
    [
        "[50, 48, 44]",
        "50 x 48 x 44",
        "50X48X44",
        "50\N{MULTIPLICATION SIGN}48\N{MULTIPLICATION SIGN}44",
        "50,48,44",
        "(50, 48, 44)",
        "50 48 44",
        "\n    - 50\n    - 48\n    - 44",
    ],
)
def test_a_shape_as_people_type_it(load_text, typed):
    assert load_text(TORUS.replace("50x48x44", typed)).shape == (50, 48, 44)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("shape=25x16x24", "room for 9,600 nodes, and the run needs 100,001"),
        ("shape=50x0x44", "below 1"),
        ("shape=50x48x", "must be whole numbers"),
        ("shape=[[50, 48]]", "write it like 25x16x24"),
        ("shape=400,400", "write 400400 or 400x400"),
        ("shape=1e9x1e9", "more than 4,000,000 nodes"),
        ("shape=6x6x6x6x6x6x6", "takes 1 to 6"),
        ("global_bandwidth=1 GB/s", "means nothing on a torus"),
    ],
)
def test_an_impossible_network_is_explained(load_text, setting, message):
    with pytest.raises(InputError, match=f"^--set platform.* platform.\\w+: .*{message}"):
        load_text(TORUS, f"platform.{setting}")


@pytest.mark.parametrize("topology", ["torus", "Dragonfly", "Fat Tree"])
@pytest.mark.parametrize("clients", [1, 2, 63, 1024, 100_000, 1_000_000])
def test_a_derived_shape_holds_the_nodes_snugly_and_is_recorded(load_text, topology, clients):
    scenario = load_text(CLEAN, f"platform.topology={topology}", f"clients={clients}")
    assert clients + 1 <= math.prod(scenario.shape) <= max(1.15 * clients, 80)
    assert load_text(dump(scenario)).platform.shape == scenario.shape


def test_another_topology_drops_the_old_shape_but_not_one_given_after_it(load_text):
    assert load_text(TORUS, "platform.topology=star") == load_text(CLEAN)
    assert load_text(TORUS, "platform.topology=Torus") == load_text(TORUS)
    changes = ["platform.topology=dragonfly", "platform.shape=400x16x16"]
    assert load_text(TORUS, *changes).shape == (400, 16, 16)
    with pytest.raises(InputError, match="three numbers: groups x switches per group"):
        load_text(TORUS, "platform.topology=dragonfly", "platform.shape=400x400")


@pytest.mark.parametrize(
    ("undone", "last"),
    [
        ("platform.shape=50x50x50", "platform.topology=star"),
        ("platform.link_bandwidth=1 MB/s", "platform.topology=dragonfly"),
        ("platform.uplink=1 MB/s", "platform=frontier-100k"),
        ("platform.uplink=1 MB/s", "platform.base=frontier-100k"),
        ("staging.servers=3", "staging={buffers: 8}"),
    ],
)
def test_settings_apply_in_order(undone, last):
    def after(*settings):
        return load("gtc-100k", ["platform.topology=torus", *settings])

    assert after(undone, last) == after(last) != after(undone)


def test_spare_memory_is_shared_by_the_clients_of_a_node(load_text):
    changes = ["clients_per_node=8", "platform.spare_memory=1 GB"]
    assert load_text(CLEAN, *changes, "staging.client_buffer=125 MB").compute_nodes == 12_500
    with pytest.raises(InputError, match=r"8 x 126 MB a node .* at most 125 MB fits"):
        load_text(CLEAN, *changes, "staging.client_buffer=126 MB")


def test_a_platform_file_may_have_a_base_but_not_itself():
    Path("mine.yaml").write_text("base: laptop\nuplink: 3 B/s\n")
    platform = load("gtc-laptop", ["platform=mine.yaml"]).platform
    assert (platform.uplink, platform.latency) == (3, 50_000)
    assert "latency" in platform.sources and "uplink" not in platform.sources
    Path("mine.yaml").write_text("base: mine.yaml\n")
    with pytest.raises(InputError, match=r"mine.yaml: is its own base"):
        load("gtc-laptop", ["platform=mine.yaml"])


def test_shrink_keeps_the_load_and_the_fixed_costs():
    whole = load("gtc-1024", ["platform.destination.sync=2 ms"])
    small = shrink(whole, 100)
    assert (small.workload.compute, small.workload.outputs[0].size) == (80_000_000, 400_000)
    assert (small.staging.buffer_size, small.staging.client_buffer) == (40_000, 400_000)
    assert small.platform == whole.platform
    assert shrink(whole, 1) == whole


@pytest.mark.parametrize(
    ("factor", "message"),
    [(0, "must be from 1"), (float("nan"), "must be from 1"), (2000, "buffer_size: .* not 2 kB")],
)
def test_an_impossible_shrink_is_refused(factor, message):
    with pytest.raises(InputError, match=f"^--shrink .*{message}"):
        shrink(load("gtc-1024"), factor)
