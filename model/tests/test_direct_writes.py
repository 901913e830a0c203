"""Ranks that write for themselves, against times worked out by hand."""

import json

import pytest
from pytest import approx


def outputs(*sizes_and_periods):
    return [
        {"name": f"output-{number}", "size_bytes": size_bytes, "every": every}
        for number, (size_bytes, every) in enumerate(sizes_and_periods)
    ]


DIRECT = {"placement": "none", "clients": 4, "steps": 6, "outputs": outputs((10**7, 3))}


@pytest.mark.parametrize(
    ("changes", "blocked_s"),
    [
        ({"servers": 1}, 0.4),
        ({"servers": 4}, 0.1),
        ({"servers": 4, "destination_bytes_per_s": 2e8}, 0.2),
        ({"servers": 4, "write_bytes_per_s": 5e7}, 0.2),
        ({"servers": 4, "node_bandwidth_bytes_per_s": 2e7}, 0.5),
        ({"servers": 4, "sync_s": 0.03, "latency_s": 0.01, "uplink_latency_s": 0.02}, 0.19),
        ({"servers": 2, "barrier": True, "metadata_s": 0.05}, 0.2 + 2 * 0.05),
        # Three ranks and one share the destination until the one is done, at 0.2 s.
        (
            {"servers": 2, "clients_per_node": 3, "destination_bytes_per_s": 1e8, "barrier": True},
            0.4,
        ),
    ],
)
@pytest.mark.parametrize("fidelity", ["auto", "full"])
def test_a_checkpoint_takes_what_the_narrowest_part_allows(model, changes, blocked_s, fidelity):
    run = model.run(**DIRECT, **changes, fidelity=fidelity)
    assert run.makespan_s == approx(6 + 2 * blocked_s)
    clients = run.clients
    spent_s = clients["compute_s"] + clients["communicate_s"] + clients["wait_s"]
    assert spent_s.tolist() == approx(clients["finish_s"].tolist())


def test_files_on_one_uplink_share_it_from_the_moment_that_each_starts(model):
    run = model.run(placement="none", clients=2, jitter_fraction=0.2, outputs=outputs((10**8, 1)))
    early, late = run.clients.sort_values("compute_s").itertuples()
    lead_s = late.compute_s - early.compute_s
    assert lead_s > 0.001
    assert (early.wait_s, late.wait_s) == approx((2 - lead_s, 2 - lead_s))


@pytest.mark.parametrize("communication", [None, {"pattern": "ring", "size_bytes": 10**6}])
@pytest.mark.parametrize("barrier", [False, True])
def test_output_that_costs_nothing_leaves_the_baseline(model, barrier, communication):
    changes = {"jitter_fraction": 0.3, "barrier": barrier, "communication": communication}
    changes |= DIRECT | {"outputs": outputs((0, 4))}
    staged = model.run(**changes | {"placement": "spread"})
    assert model.run(**changes).makespan_s == approx(staged.facts["baseline_s"])


def test_a_restart_reads_at_the_rate_for_reads(model):
    run = model.run(**DIRECT, servers=4, restart_bytes=10**7, destination_read_bytes_per_s=5e7)
    assert run.clients["restart_s"].tolist() == approx([0.8] * 4)


def test_a_staged_run_is_compared_with_the_direct_run_itself(model):
    direct = DIRECT | {"jitter_fraction": 0.1}
    both = model.input(**direct | {"placement": "spread"}) | {"direct": model.input(**direct)}
    assert model.run_text(json.dumps(both)).facts["direct_s"] == approx(
        model.run(**direct).makespan_s
    )


def test_a_server_pays_for_the_calls_of_one_file_at_a_time(model):
    assert model.run(clients=8, metadata_s=1).makespan_s == approx(1 + 8, abs=0.02)
    assert model.run(clients=8, metadata_s=1).facts["backlog_grows"]
