"""A server on each compute node."""

import json

import pytest
from pytest import approx

MB, MIB = 1_000_000, 2**20
FREE = {"direct_bytes_per_s": None, "cached_bytes_per_s": None}
FREE |= {"block_s": 0, "sync_s": 0, "file_s": 0}
COSTS = {"direct_bytes_per_s": 4e9, "cached_bytes_per_s": 1e9}
COSTS |= {"block_s": 1e-4, "sync_s": 3e-4, "file_s": 2e-3}


def local(clients=1, clients_per_node=1, size_bytes=MB, costs=COSTS, **changes):
    return {
        "outputs": [{"name": "restart", "size_bytes": size_bytes, "every": 1}],
        **changes,
        "placement": "local",
        "clients": clients,
        "clients_per_node": clients_per_node,
        "servers": -(-clients // clients_per_node),
        "local_server": costs,
    }


def test_a_pull_takes_no_time_and_none_of_a_fabrics_costs(model):
    fabric = {"node_bandwidth_bytes_per_s": 1, "block_s": 5, "send_s": 5, "send_bytes_per_s": 1}
    run = model.run(**local(costs=FREE, latency_s=1e-4, sync_s=0.02, **fabric))
    # The request to send, the uplink, the sync and the result.
    assert run.clients.drain_s[0] == approx(1e-4 + MB / 1e8 + 0.02 + 1e-4)
    assert run.timeline.pull_busy_s.iloc[-1] == 0


def test_servers_have_their_nodes_ranks_and_need_no_room_in_the_network(model):
    scenario = local(10, 4, topology="torus", shape=[3])
    assert list(model.run(**scenario).clients.server) == [0] * 4 + [1] * 4 + [2] * 2
    assert model.routes(**scenario) == [[]] * 10


def test_draining_leaves_the_rings_links_alone(model):
    ring = {"steps": 4, "compute_s": 0, "communication": {"pattern": "ring", "size_bytes": 50 * MB}}
    run = model.run(**local(4, size_bytes=20 * MB, costs=FREE, **ring))
    assert list(run.clients.communicate_s) == approx([4 * 50 * MB / 1e9] * 4)


def test_a_client_keeps_its_bytes_until_they_are_durable_whatever_it_asks(model):
    scenario = local(size_bytes=3 * MB, costs=FREE, client_buffer_bytes=MB, sync_s=0.5)
    staged, durable = (model.run(**scenario, ack=ack).clients for ack in ("staged", "durable"))
    assert staged.equals(durable) and staged.wait_s[0] > 2 * 0.5


@pytest.mark.parametrize(
    ("block_bytes", "bytes_per_s"), [(MIB, 4e9), (MB, 1e9), (MIB // 4, 4e9), (MIB // 8, 1e9)]
)
def test_a_rank_loses_each_cost_of_the_files_that_drain_while_it_computes(
    model, block_bytes, bytes_per_s
):
    run = model.run(**local(size_bytes=5 * block_bytes, buffer_size_bytes=block_bytes, steps=3))
    # The commit syncs the last block.
    file_s = 5 * block_bytes / bytes_per_s + 5 * 1e-4 + 4 * 3e-4 + 2e-3
    client = run.clients.iloc[0]
    assert run.facts["server_cpu_s"] == approx(3 * file_s)
    assert (client.compute_s, client.interference_s) == approx((3, 2 * file_s))
    assert client.finish_s == approx(3 + client.send_s + 2 * file_s + client.drain_s)


def test_the_ranks_of_a_node_share_the_loss_and_spare_cores_prevent_it(model):
    scenario = local(6, 4, steps=2, costs=FREE | {"file_s": 0.1})
    assert list(model.run(**scenario).clients.interference_s) == approx([0.1] * 6)
    spared = model.run(**scenario, spare_cores=1)
    assert not spared.clients.interference_s.any()
    assert spared.facts["server_cpu_s"] == approx(4 * 2 * 0.1)


@pytest.mark.parametrize(("spare_cores", "grows"), [(1, True), (2, False)])
def test_spare_cores_limit_the_drain(model, spare_cores, grows):
    costs = FREE | {"cached_bytes_per_s": 2e7}
    scenario = local(size_bytes=30 * MB, costs=costs, uplink_bytes_per_s=1e12)
    run = model.run(**scenario, spare_cores=spare_cores)
    assert run.clients.drain_s[0] == approx(30 * MB / 2e7 / spare_cores, rel=1e-3)
    assert run.facts["backlog_grows"] == grows


def test_a_server_that_slows_its_ranks_keeps_up_with_them(model):
    run = model.run(**local(size_bytes=30 * MB, costs=FREE | {"cached_bytes_per_s": 2e7}, steps=5))
    assert run.clients.interference_s[0] == approx(4 * 1.5)
    assert not run.facts["backlog_grows"]


def test_compression_takes_its_time_from_the_ranks_too(model):
    document = model.input(**local(size_bytes=10 * MB, costs=FREE, steps=2))
    codec = {"bytes_per_s": 5e7, "share": 0.5, "workers": 1}
    document["operators"] = {"codec": codec, "file_s_per_byte": 0, "step_s_per_byte": 0}
    assert model.run_text(json.dumps(document)).clients.interference_s[0] == approx(10 * MB / 5e7)


def test_a_restart_passes_the_uplink_and_two_copies_but_no_network(model):
    scenario = local(restart_bytes=MB, node_bandwidth_bytes_per_s=1)
    assert model.run(**scenario).clients.restart_s[0] == approx(MB / 1e8 + 2 * MB / 2e9)


@pytest.mark.parametrize("destination_bytes_per_s", [None, 5e7])
def test_nodes_fold_on_any_network(model, destination_bytes_per_s):
    scenario = local(14, 3, 8 * MB, steps=4, restart_bytes=3 * MB, client_buffer_bytes=5 * MB)
    scenario |= {"topology": "torus", "shape": [5], "link_bytes_per_s": 1}
    scenario |= {"destination_bytes_per_s": destination_bytes_per_s}
    folded, full = model.run(**scenario, fidelity="auto"), model.run(**scenario)
    assert (folded.facts["fidelity"], full.facts["fidelity"]) == ("folded", "full")
    assert folded.clients.to_numpy() == approx(full.clients.to_numpy(), abs=1e-5)


@pytest.mark.parametrize("fidelity", ["auto", "full"])
def test_only_some_servers_are_sampled_and_all_have_their_totals(model, fidelity):
    scenario = local(9, 2, steps=3, fidelity=fidelity, timeline_interval_s=0.35)
    everyone, some = (model.run(**scenario, timeline_stride=n).timeline for n in (1, 4))
    is_kept = (everyone.server % 4 == 0) | (everyone.time_s == everyone.time_s.max())
    assert some.equals(everyone[is_kept].reset_index(drop=True))


def test_another_number_of_servers_is_refused(model):
    process = model.run_text(json.dumps(model.input(**local(8, 4) | {"servers": 3}))).process
    assert process.returncode == 2 and "servers must be 2 with local placement" in process.stderr
