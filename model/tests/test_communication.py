"""The barrier, the ring, and how pulls get in the ring's way."""

import json

import pytest
from pytest import approx

MB = 1_000_000


def ring(size_bytes):
    return {"pattern": "ring", "size_bytes": size_bytes}


def output(size_bytes, every=1):
    return [{"name": "restart", "size_bytes": size_bytes, "every": every}]


@pytest.mark.parametrize(
    ("changes", "exchange_s"),
    [
        ({}, 0.101),
        ({"clients_per_node": 4}, 0.001),
        ({"topology": "torus", "shape": [5], "link_bytes_per_s": 5e8}, 0.201),
    ],
)
def test_an_exchange_takes_a_latency_and_its_slowest_link(model, changes, exchange_s):
    run = model.run(
        clients=4, steps=3, latency_s=0.001, communication=ring(100 * MB), outputs=[], **changes
    )
    assert list(run.clients.communicate_s) == approx([3 * exchange_s] * 4)
    assert run.facts["baseline_communicate_s"] == approx(3 * exchange_s)
    assert run.facts["baseline_s"] == approx(3 + 3 * exchange_s)


def test_a_rank_waits_for_its_two_neighbours_and_at_a_barrier_for_all(model):
    uneven = {"clients": 9, "jitter_fraction": 0.5, "outputs": []}
    clients = model.run(**uneven, communication=ring(0)).clients
    compute_s = list(clients.compute_s)
    assert list(clients.finish_s) == [
        max(compute_s[(rank + offset) % 9] for offset in (-1, 0, 1)) for rank in range(9)
    ]
    assert list(model.run(**uneven, barrier=True).clients.finish_s) == [max(compute_s)] * 9


@pytest.mark.parametrize("barrier", [False, True])
@pytest.mark.parametrize("communication", [None, ring(50 * MB)])
def test_the_baseline_is_the_same_run_without_output(model, barrier, communication):
    scenario = {"clients": 7, "steps": 5, "jitter_fraction": 0.3}
    scenario |= {"barrier": barrier, "communication": communication}
    loaded, quiet = (
        model.run(**scenario, outputs=output(50 * MB)),
        model.run(**scenario, outputs=[]),
    )
    assert loaded.facts["baseline_s"] == approx(quiet.makespan_s, abs=1e-9)
    assert loaded.facts["baseline_communicate_s"] == approx(quiet.clients.communicate_s.mean())
    assert loaded.makespan_s > quiet.makespan_s


# Each rank is pulled from for a second, and the next exchange comes after half of it.
ONE_LONG_PULL = {
    "clients": 2,
    "servers": 2,
    "steps": 3,
    "compute_s": 0.5,
    "communication": ring(100 * MB),
    "outputs": output(1000 * MB, every=2),
    "buffer_size_bytes": 1000 * MB,
    "copy_bytes_per_s": 1e18,
    "uplink_bytes_per_s": 1e18,
}


def test_a_pull_and_a_message_halve_the_link_they_share(model):
    clients = model.run(**ONE_LONG_PULL).clients
    assert list(clients.communicate_s) == approx([0.1 + 0.1 + 0.2] * 2)
    assert list(clients.commit_lag_max_s) == approx([1.1] * 2)


@pytest.mark.parametrize(("steps", "delayed"), [(5, 2), (6, 4), (7, 6)])
def test_a_delay_spreads_by_one_neighbour_a_step(model, steps, delayed):
    # After step 4, one rank takes the only buffer, and nobody else is pulled from for ten seconds.
    slow_pull = {"steps": steps, "outputs": output(1000 * MB, every=4), "clients": 9}
    scenario = ONE_LONG_PULL | slow_pull | {"servers": 1, "buffers": 1, "uplink_bytes_per_s": 1e8}
    clients = model.run(**scenario).clients
    assert (clients.communicate_s > 0.1 * steps + 0.05).sum() == delayed


@pytest.mark.parametrize(("max_defer_s", "pulled_at_s"), [(10**9, 3), (0.25, 2.25), (0, 2)])
def test_a_pull_waits_for_the_phase_to_end_but_not_past_the_limit(model, max_defer_s, pulled_at_s):
    # The second step writes two blocks at 2 s, and the third is at once in an exchange that lasts
    # a second. The server hears of that between its two pulls.
    run = model.run(
        clients=2,
        servers=2,
        steps=3,
        compute_s=0,
        latency_s=1e-6,
        communication=ring(1000 * MB),
        outputs=output(2 * 4096, every=2),
        buffer_size_bytes=4096,
        buffers=1,
        phase_aware=True,
        max_defer_s=max_defer_s,
    )
    assert list(2 + run.clients.commit_lag_max_s) == approx([pulled_at_s] * 2, abs=0.001)


def test_phase_aware_pulls_lower_the_communication_slowdown_and_raise_the_wait(model):
    # A checkpoint takes 2.08 s to pull, and two compute phases last 2 s.
    def slowdown_and_wait_s(phase_aware):
        run = model.run(
            topology="torus",
            shape=[18],
            clients=16,
            servers=2,
            steps=11,
            barrier=True,
            latency_s=5e-6,
            communication=ring(300 * MB),
            outputs=output(260 * MB, every=2),
            client_buffer_bytes=260 * MB,
            buffer_size_bytes=10 * MB,
            copy_bytes_per_s=1e11,
            uplink_bytes_per_s=1e10,
            scheduler="round-robin",
            max_pulls=2,
            phase_aware=phase_aware,
        )
        baseline_s = run.facts["baseline_communicate_s"]
        return run.clients.communicate_s.mean() / baseline_s - 1, run.clients.wait_s.mean()

    eager_slowdown, eager_wait_s = slowdown_and_wait_s(False)
    aware_slowdown, aware_wait_s = slowdown_and_wait_s(True)
    assert eager_slowdown > 0.2
    assert aware_slowdown < eager_slowdown / 2
    assert aware_wait_s > eager_wait_s + 0.05


def halo(grid, size_bytes):
    return {"pattern": "halo", "grid": grid, "size_bytes": size_bytes}


@pytest.mark.parametrize(
    ("grid", "per_node", "exchange_s"),
    [
        ([24], 1, 2 * 0.1),
        ([2, 3, 4], 1, 6 * 0.1),
        # The first dimension lies within a node, and on the others two ranks share its link.
        ([2, 3, 4], 2, 4 * 0.2),
    ],
)
def test_a_halo_is_two_shifts_along_each_dimension(model, grid, per_node, exchange_s):
    run = model.run(
        clients=24, clients_per_node=per_node, communication=halo(grid, 100 * MB), outputs=[]
    )
    assert run.clients["communicate_s"].tolist() == pytest.approx([exchange_s] * 24, rel=1e-4)


def test_the_estimate_allows_for_a_halo_whose_messages_share_links(model):
    def estimate_s(per_node):
        messages = halo([16, 16, 16], MB)
        run = {"clients": 4096, "steps": 100, "communication": messages, "outputs": []}
        return model.estimate(**run, clients_per_node=per_node)["seconds"]

    assert estimate_s(8) > 10 * estimate_s(1)


@pytest.mark.parametrize("grid", [[], [5], [0, 4], [1, 1, 2, 2], 4, ["4"], [2**40, 2**40]])
def test_a_grid_must_hold_the_clients(model, grid):
    run = model.run_text(json.dumps(model.input(clients=4, communication=halo(grid, 1))))
    assert run.process.returncode == 2
    assert "grid must be 1 to 3 whole numbers" in run.process.stderr
