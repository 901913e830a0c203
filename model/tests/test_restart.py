"""A restart against closed forms, and its shortcuts against playing everything."""

import pytest
from pytest import approx

MB, MIB = 1_000_000, 2**20
STORM = {"clients": 12, "servers": 3, "restart_bytes": 10 * MB}


@pytest.mark.parametrize(
    ("changes", "expected_s"),
    [
        ({}, 4 * 10 * MB / 1e8),
        ({"destination_bytes_per_s": 5e7}, 12 * 10 * MB / 5e7),
        ({"destination_bytes_per_s": 5e7, "destination_read_bytes_per_s": 2e8}, 12 * 10 * MB / 2e8),
        ({"node_bandwidth_bytes_per_s": 1e7, "uplink_bytes_per_s": 1e12}, 4 * 10 * MB / 1e7),
        ({"copy_bytes_per_s": 1e5}, 10 * MB / 1e5),
    ],
    ids=["uplink", "destination", "destination's reads", "server's link", "copy"],
)
def test_the_narrowest_stage_decides_when_the_last_client_has_restarted(model, changes, expected_s):
    clients = model.run(**STORM | changes).clients
    assert (clients.bytes_read == 10 * MB).all()
    assert expected_s <= clients.restart_s.max() <= 1.01 * expected_s


@pytest.mark.parametrize(
    ("block_bytes", "client_buffer_bytes", "rounds"),
    [(MIB, 2 * MIB, 32 // 2), (MIB, 3 * MIB, 33 // 3)],
)
def test_a_lone_client_gets_a_landing_area_of_bytes_in_each_round_trip(
    model, block_bytes, client_buffer_bytes, rounds
):
    latency_s, uplink_latency_s = 0.01, 0.1
    clients = model.run(
        restart_bytes=rounds * client_buffer_bytes,
        buffer_size_bytes=block_bytes,
        client_buffer_bytes=client_buffer_bytes,
        latency_s=latency_s,
        uplink_latency_s=uplink_latency_s,
        **dict.fromkeys(["uplink_bytes_per_s", "node_bandwidth_bytes_per_s"], 1e13),
        copy_bytes_per_s=1e13,
    ).clients
    question_s = 2 * latency_s + 2 * uplink_latency_s
    push_s = 2 * latency_s
    assert clients.restart_s[0] == approx(question_s + rounds * (question_s + push_s), rel=1e-4)


@pytest.mark.parametrize(("buffers", "pieces"), [(16, 4), (32, 8), (256, 16)])
def test_one_client_has_16_pieces_under_way_or_a_quarter_of_the_pool(model, buffers, pieces):
    sizes = {"restart_bytes": 48 * 4096, "buffer_size_bytes": 4096, "buffers": buffers}
    run = model.run(uplink_latency_s=0.5, **sizes)
    assert run.clients.restart_s[0] == approx(1 + 48 / pieces, rel=1e-3)


def test_the_steps_are_those_of_a_run_without_a_restart(model):
    busy = {"steps": 3, "jitter_fraction": 0.2, "barrier": True, "client_buffer_bytes": MB // 2}
    storm, plain = model.run(**STORM | busy), model.run(**STORM | busy | {"restart_bytes": None})
    assert storm.clients.assign(restart_s=0.0, bytes_read=0).equals(plain.clients)
    assert storm.timeline.equals(plain.timeline)
    assert storm.facts == plain.facts


@pytest.mark.parametrize(
    "changes",
    [
        {"scheduler": "fifo", "latency_s": 1e-3, "block_s": 0.003},
        {"destination_read_bytes_per_s": 1.5e8, "uplink_latency_s": 0.01},
        {"destination_bytes_per_s": 1e8, "scheduler": "round-robin"},
        # The steps fold, but these links are too slow for the restart to.
        {"topology": "torus", "shape": [40], "placement": "packed", "compute_s": 100},
    ],
)
def test_a_folded_restart_agrees_with_full(model, changes):
    scenario = STORM | {"clients": 14} | changes
    full, folded = model.run(**scenario), model.run(**scenario, fidelity="auto")
    assert (full.facts["fidelity"], folded.facts["fidelity"]) == ("full", "folded")
    assert list(folded.clients.restart_s) == approx(list(full.clients.restart_s), rel=1e-6)
