"""Each way of saving work, against playing everything on one clock."""

import random

import pytest
from pytest import approx

MB = 1_000_000
CALIBRATED = {
    "block_s": 0.003,
    "send_s": 0.002,
    "send_bytes_per_s": 5e8,
    "write_bytes_per_s": 2e8,
    "sync_per_file_s": 0.004,
    "commit_s": 0.02,
    "commit_per_file_s": 0.006,
}


def alike_groups(seed):
    """Its uplinks are offered from a third to three times what they can carry."""
    draw = random.Random(seed)
    servers, size_bytes = draw.randint(3, 6), draw.randint(2 * MB, 12 * MB)
    clients = servers * draw.randint(2, 10) + draw.choice([0, 0, 1, 2])
    load = [0.3, 0.9, 1.1, 3][seed % 4]
    return {
        "clients": clients,
        "servers": servers,
        "steps": draw.randint(6, 12),
        "outputs": [
            {"name": "restart", "size_bytes": size_bytes, "every": 2},
            {"name": "probe", "size_bytes": 5000, "every": draw.randint(1, 3)},
        ],
        "uplink_bytes_per_s": clients / servers * size_bytes / 2 / load,
        "latency_s": draw.choice([0, 5e-6, 1e-3]),
        "uplink_latency_s": draw.choice([0, 0.01]),
        "sync_s": draw.choice([0, 0.005, 0.1]),
        "scheduler": ["fifo", "round-robin", "priority"][seed % 3],
        "ack": draw.choice(["durable", "staged"]),
        "buffers": draw.choice([4, 8, 32]),
        "max_pulls": draw.choice([1, 4, 16]),
        "client_buffer_bytes": round(size_bytes * draw.choice([0.4, 1.01, 2.5])),
        "timeline_interval_s": 0.737,
        "barrier": seed % 7 > 3,
    } | (CALIBRATED if seed % 5 > 2 else {})


def sharing_a_destination(seed):
    scenario = alike_groups(seed)
    total_bytes_per_s = scenario["uplink_bytes_per_s"] * scenario["servers"]
    scenario["uplink_bytes_per_s"] *= [1.2, 2, 20][seed // 4 % 3]
    return scenario | {"destination_bytes_per_s": total_bytes_per_s}


def sharing_links_with_room_to_spare(seed):
    network = [
        {"topology": "torus", "shape": [5, 4, 4]},
        {"topology": "dragonfly", "shape": [5, 4, 4]},
        {"topology": "fat-tree", "shape": [5, 4, 4], "link_bytes_per_s": 1e10},
        {"clients_per_node": 7},
    ][seed // 4 % 4]
    placement = "packed" if seed % 5 == 0 else "spread"
    fast_nodes = {"node_bandwidth_bytes_per_s": 1e10, "placement": placement}
    scenario = alike_groups(seed) | network | fast_nodes | {"compute_s": 2, "buffers": 4}
    if scenario["scheduler"] == "priority":  # which is folded only if nobody waits
        scenario |= {"compute_s": 8, "client_buffer_bytes": 13 * MB}
    return scenario


def files(run):
    return {path.name: path.read_bytes() for path in run.directory.glob("*.csv")}


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize(
    "draw", [alike_groups, sharing_a_destination, sharing_links_with_room_to_spare]
)
def test_folding_agrees_with_full(model, draw, seed):
    full, folded = model.run(**draw(seed)), model.run(**draw(seed), fidelity="auto")
    assert (full.facts["fidelity"], folded.facts["fidelity"]) == ("full", "folded")
    assert folded.facts | {"fidelity": "full"} == full.facts

    expected, clients = full.clients, folded.clients
    assert clients[["rank", "server"]].equals(expected[["rank", "server"]])
    assert clients.finish_s.max() == approx(expected.finish_s.max(), rel=0.01)
    assert clients.wait_s.mean() == approx(
        expected.wait_s.mean(), rel=0.05, abs=0.001 * expected.compute_s.mean()
    )
    if draw is alike_groups:
        assert files(folded) == files(full)


@pytest.mark.parametrize("seed", range(8))
def test_independent_groups_give_the_same_results_one_after_another_as_on_one_clock(model, seed):
    scenario = alike_groups(seed) | {"jitter_fraction": 0.2}
    # A destination that is a hair too slow puts all groups on one clock.
    limit_bytes_per_s = scenario["uplink_bytes_per_s"] * scenario["servers"] * (1 - 1e-12)
    apart = model.run(**scenario)
    together = model.run(**scenario, destination_bytes_per_s=limit_bytes_per_s)
    assert apart.clients.to_numpy() == approx(together.clients.to_numpy(), abs=1e-5)
    assert apart.timeline.to_numpy() == approx(together.timeline.to_numpy(), abs=1e-5)


FOLDS = {"fidelity": "auto", "clients": 12, "servers": 3, "placement": "packed"}
SHARED_LINKS = {"topology": "torus", "shape": [40]}
PATIENT = {"compute_s": 100}


@pytest.mark.parametrize(
    ("changes", "fidelity"),
    [
        ({}, "folded"),
        ({"fidelity": "full"}, "full"),
        ({"jitter_fraction": 1e-6}, "full"),
        ({"barrier": True}, "folded"),
        ({"communication": {"pattern": "ring", "size_bytes": 1}}, "full"),
        ({"servers": 1}, "full"),
        ({"servers": 2, "clients": 5}, "full"),
        ({"clients_per_node": 4, "uplink_bytes_per_s": 1e9}, "folded"),
        ({"clients_per_node": 3, "uplink_bytes_per_s": 1e9}, "full"),
        (SHARED_LINKS | {"link_bytes_per_s": 3e9}, "folded"),
        (SHARED_LINKS, "full"),
        (SHARED_LINKS | PATIENT, "folded"),
        (SHARED_LINKS | PATIENT | {"uplink_bytes_per_s": 2e8}, "full"),
        (SHARED_LINKS | PATIENT | {"uplink_bytes_per_s": 4e4}, "full"),
        (SHARED_LINKS | PATIENT | {"uplink_bytes_per_s": 4e4, "scheduler": "fifo"}, "folded"),
        (SHARED_LINKS | PATIENT | {"client_buffer_bytes": 900_000}, "full"),
        (SHARED_LINKS | PATIENT | CALIBRATED, "folded"),
        (SHARED_LINKS | PATIENT | {"block_s": 25}, "full"),
        (SHARED_LINKS | PATIENT | {"send_s": 25}, "full"),
        (SHARED_LINKS | PATIENT | {"write_bytes_per_s": 4e4}, "full"),
        (SHARED_LINKS | PATIENT | {"commit_per_file_s": 12}, "full"),
        (SHARED_LINKS | PATIENT | {"buffers": 3}, "full"),
        (SHARED_LINKS | PATIENT | {"buffers": 1000}, "folded"),
        (SHARED_LINKS | PATIENT | {"buffers": 1000, "ack": "staged"}, "full"),
    ],
)
def test_groups_are_folded_only_if_every_condition_holds(model, changes, fidelity):
    assert model.run(**FOLDS | changes).facts["fidelity"] == fidelity
    assert model.estimate(**FOLDS | changes)["fidelity"] == fidelity
