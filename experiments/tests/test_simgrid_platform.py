import pytest

from dartio_testbed.errors import InputError
from dartio_testbed.scenario.loading import dump, load
from dartio_testbed.simulation.simulate import simulate

CLUSTER = """<?xml version='1.0'?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="c" prefix="n" suffix="" radical="0-4" speed="1Gf" bw="1MBps" lat="0s"/>
</platform>
"""
SCENARIO = """
clients: 4
platform: {base: frontier, simgrid: cluster.xml}
workload: {steps: 1, compute: 1 s, outputs: [{name: restart, size: 2 MB, every: 1}]}
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "cluster.xml").write_text(CLUSTER)
    (tmp_path / "run.yaml").write_text(SCENARIO)
    return str(tmp_path / "run.yaml")


def test_a_file_beside_the_scenario_replaces_the_network_of_its_base(path, tmp_path):
    scenario = load(path)
    assert simulate(scenario, tmp_path).summary.makespan_s == pytest.approx(1 + 8, rel=0.01)
    (tmp_path / "again.yaml").write_text(dump(scenario))
    assert load(str(tmp_path / "again.yaml")) == scenario


def test_the_later_of_a_file_and_a_topology_holds(path):
    assert load(path, ["platform.topology=torus"]).platform.simgrid is None
    assert load("gtc-1024", ["platform.simgrid=a.xml"]).platform.topology == "star"


@pytest.mark.parametrize(
    ("name", "complaint"), [("gone.xml", "No such file"), ("run.yaml", "is not a SimGrid platform")]
)
def test_what_is_no_platform_file_is_refused(path, tmp_path, name, complaint):
    with pytest.raises(InputError, match=f"platform.simgrid: .*{name}: {complaint}"):
        simulate(load(path, [f"platform.simgrid={tmp_path / name}"]), tmp_path)
