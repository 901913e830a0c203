"""SimGrid's platform files, and the model's own networks against SimGrid's routing of the same."""

import json
import math

import pytest
from pytest import approx

MB = 1_000_000


@pytest.fixture
def platform(tmp_path):
    def write(body):
        path = tmp_path / "platform.xml"
        path.write_text(
            "<?xml version='1.0'?>\n"
            '<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">\n'
            f'<platform version="4.1">{body}</platform>\n'
        )
        return str(path)

    return write


def cluster(nodes, topology="FLAT", parameters=""):
    return (
        '<zone id="world" routing="Full">'  # without which SimGrid 4.0 crashes on a torus or tree
        f'<cluster id="c" prefix="node-" suffix="" radical="0-{nodes - 1}" speed="1Gf" bw="1GBps"'
        f' lat="0s" sharing_policy="SPLITDUPLEX" topology="{topology}"'
        f' topo_parameters="{parameters}"/></zone>'
    )


def two_hosts(symmetrical="YES"):
    return (
        '<zone id="z" routing="Full"><host id="a" speed="1Gf"/><host id="b" speed="1Gf"/>'
        '<link id="l" bandwidth="2MBps" latency="30ms"/>'
        f'<route src="a" dst="b" symmetrical="{symmetrical}"><link_ctn id="l"/></route></zone>'
    )


def torus(*shape):
    """SimGrid's has no link between a node and its router, so ours gets one that is no limit."""
    own = {"topology": "torus", "shape": shape, "link_bytes_per_s": 1e9}
    theirs = cluster(math.prod(shape), "TORUS", ",".join(map(str, shape)))
    return own | {"node_bandwidth_bytes_per_s": 1e12}, theirs


def fat_tree(pods, leaves, nodes):
    own = {"topology": "fat-tree", "shape": [pods, leaves, nodes]}
    theirs = cluster(pods * leaves * nodes, "FAT_TREE", f"3;{nodes},{leaves},{pods};1,1,1;1,1,1")
    return own | {"link_bytes_per_s": 1e9, "global_bytes_per_s": 1e9}, theirs


NETWORKS = {
    "star": ({}, cluster(60)),
    "odd torus": torus(5, 3, 5),
    "even torus": torus(4, 4, 4),
    "fat tree": fat_tree(4, 4, 4),
}
TRAFFIC = {
    "spread": {},
    "packed": {"placement": "packed"},
    "ring": {"communication": {"pattern": "ring", "size_bytes": 20 * MB}},
    "restart": {"placement": "packed", "restart_bytes": 8 * MB},
}
# Only the network limits these, and the clients wait for it.
NETWORK_BOUND = {
    "clients": 54,
    "servers": 6,
    "steps": 3,
    "compute_s": 0.01,
    "jitter_fraction": 0.2,
    "outputs": [{"name": "restart", "size_bytes": 8 * MB, "every": 1}],
    "client_buffer_bytes": 8 * MB,
    "scheduler": "fifo",
    "copy_bytes_per_s": 1e11,
    "uplink_bytes_per_s": 1e11,
}


@pytest.mark.parametrize("traffic", TRAFFIC)
@pytest.mark.parametrize("network", NETWORKS)
def test_the_models_networks_agree_with_simgrids(model, platform, network, traffic):
    own, theirs = NETWORKS[network]
    scenario = NETWORK_BOUND | TRAFFIC[traffic]
    ours, simgrids = (
        model.run(**scenario | changes) for changes in (own, {"simgrid_file": platform(theirs)})
    )
    assert ours.makespan_s == approx(simgrids.makespan_s, rel=0.02)
    columns = ["wait_s", "communicate_s", "finish_s", "restart_s"]
    assert dict(ours.clients[columns].mean()) == approx(
        dict(simgrids.clients[columns].mean()), rel=0.02
    )


def test_a_flow_takes_the_latency_and_bandwidth_of_the_files_route(model, platform):
    run = model.run(simgrid_file=platform(two_hosts()))
    assert run.clients.drain_s[0] == approx(0.03 + 0.5 + 0.01)


def test_a_files_network_gets_no_shortcut(model, platform):
    large = {"fidelity": "auto", "clients": 5000, "servers": 50, "compute_s": 1000}
    large["blocks_budget"] = 0
    large["outputs"] = [{"name": "restart", "size_bytes": 500 * MB, "every": 1}]
    assert model.estimate(**large)["fidelity"] == "folded+coarse"
    assert model.estimate(**large, simgrid_file=platform(cluster(5050)))["fidelity"] == "full"


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (cluster(1), "has 1 hosts, and the clients and servers need 2"),
        (two_hosts(symmetrical="NO"), "has no route from b to a"),
        ("<zone", "SimGrid cannot load it"),
        (two_hosts().replace("2MBps", "2 furlongs"), "SimGrid cannot load it"),
    ],
)
def test_a_file_that_will_not_do_is_refused(model, platform, body, complaint):
    path = platform(body)
    process = model.run_text(json.dumps(model.input(simgrid_file=path))).process
    assert process.returncode == 2
    assert f"{path}: {complaint}" in process.stderr.splitlines()[-1]
