"""Each cost, in a case small enough to work out by hand."""

import pytest
from pytest import approx

MB = 1_000_000


def output(size_bytes):
    return [{"name": "restart", "size_bytes": size_bytes, "every": 1}]


def test_one_block_pays_each_cost_once(model):
    client = model.run(latency_s=1e-4, sync_s=0.02).clients.iloc[0]
    copy_s, pull_s, uplink_s = MB / 2e9, MB / 1e9, MB / 1e8
    # The request to send, the read's round trip, and the result.
    lag_s = 4 * 1e-4 + pull_s + uplink_s + 0.02
    assert (client.compute_s, client.wait_s) == (1, 0)
    assert client.send_s == approx(copy_s)
    assert client.commit_lag_max_s == approx(lag_s)
    assert client.drain_s == client.commit_lag_max_s
    assert client.finish_s == approx(1 + copy_s + client.drain_s)


def test_an_empty_file_costs_only_messages_and_a_sync(model):
    client = model.run(latency_s=1e-4, sync_s=0.02, outputs=output(0)).clients.iloc[0]
    assert client.drain_s == approx(2e-4 + 0.02)


@pytest.mark.parametrize(
    ("block_s", "drain_s"), [(0.004, 0.004 + 0.001 + 10 * 0.01), (0.03, 10 * 0.03 + 0.001 + 0.01)]
)
def test_the_work_on_blocks_hides_behind_the_uplink_until_it_is_slower(model, block_s, drain_s):
    assert model.run(outputs=output(10 * MB), block_s=block_s).clients.drain_s[0] == approx(drain_s)


@pytest.mark.parametrize(
    ("buffers", "send_s", "idle_s"),
    [(16, 0.003, 0), (16, 0.028, 4 * (0.03 - 0.01)), (1, 0.003, 9 * (0.005 + 0.001))],
)
def test_a_late_release_idles_the_uplink_only_if_no_block_is_behind(model, buffers, send_s, idle_s):
    costs = {"send_s": send_s, "send_bytes_per_s": 5e8}
    run = model.run(outputs=output(10 * MB), buffers=buffers, max_pulls=1, **costs)
    assert run.clients.drain_s[0] == approx(0.001 + 10 * 0.01 + idle_s)


@pytest.mark.parametrize(("rate", "disk_s"), [(5e8, 9 * 0.01 + 0.002), (2e7, 10 * 0.05)])
def test_a_sync_waits_for_the_blocks_to_be_written(model, rate, disk_s):
    run = model.run(outputs=output(10 * MB), max_pulls=1, write_bytes_per_s=rate)
    assert run.clients.drain_s[0] == approx(0.001 + 0.01 + disk_s)


def empty_files(count):
    return [{"name": f"f{number}", "size_bytes": 0, "every": 1} for number in range(count)]


@pytest.mark.parametrize(("files", "rounds"), [(3, 1), (128, 1), (129, 2)])
def test_the_latencies_of_128_files_overlap(model, files, rounds):
    run = model.run(clients=files, outputs=empty_files(1), sync_s=0.1, commit_s=0.4)
    assert run.clients.drain_s.max() == approx(rounds * (0.1 + 0.4))


def test_the_work_for_each_file_is_done_one_at_a_time(model):
    costs = {"sync_s": 0.1, "sync_per_file_s": 0.01, "commit_s": 0.4, "commit_per_file_s": 0.002}
    drain_s = model.run(outputs=empty_files(3), **costs).clients.drain_s[0]
    # The syncs set the files so far apart that the commits need not wait.
    assert drain_s == approx(3 * 0.01 + 0.1 + 0.002 + 0.4)


def test_blocks_are_acknowledged_by_a_sync_and_the_last_ones_by_the_commit(model):
    costs = {"compute_s": 0, "client_buffer_bytes": MB, "sync_s": 0.02, "commit_s": 5}
    synced_s = 0.001 + 0.01 + 0.02
    assert model.run(outputs=output(2 * MB), **costs).clients.wait_s[0] == approx(synced_s)
    assert model.run(steps=2, **costs).clients.wait_s[0] == approx(synced_s + 5)


def test_a_receiver_takes_64_mib_ahead_of_its_disk(model):
    mib = 2**20
    sizes = {"buffer_size_bytes": mib, "client_buffer_bytes": mib, "outputs": output(100 * mib)}
    run = model.run(ack="staged", write_bytes_per_s=mib / 10, **sizes)
    # The last block is copied once 99 have left the client: 16 to the pool, 64 to the receiver.
    assert run.clients.wait_s[0] == approx((99 - 16 - 64) * 10, abs=0.1)


def test_a_file_sends_32_mib_before_it_hears_from_the_receiver(model):
    mib = 2**20
    run = model.run(buffer_size_bytes=mib, outputs=output(33 * mib), uplink_latency_s=1)
    assert run.clients.drain_s[0] == approx(2 * 2 + mib / 1e9 + mib / 1e8)


def test_uplink_latency_delays_data_and_acknowledgements_without_idling_the_link(model):
    run = model.run(outputs=output(10 * MB), buffers=2, max_pulls=1, uplink_latency_s=0.5)
    assert run.clients.drain_s[0] == approx(0.001 + 10 * 0.01 + 2 * 0.5)


def test_pulls_hide_behind_the_uplink_unless_there_is_one_buffer(model):
    def drain_s(buffers):
        return model.run(outputs=output(10 * MB), buffers=buffers, max_pulls=1).clients.drain_s[0]

    assert drain_s(2) == approx(0.001 + 10 * 0.01)
    assert drain_s(1) == approx(10 * (0.001 + 0.01))


@pytest.mark.parametrize(("ack", "wait_s"), [("durable", 0.001 + 0.01), ("staged", 0.001)])
def test_a_full_buffer_waits_for_the_acknowledgement(model, ack, wait_s):
    run = model.run(outputs=output(2 * MB), client_buffer_bytes=MB, ack=ack)
    assert run.clients.wait_s[0] == approx(wait_s)


@pytest.mark.parametrize(
    ("clients_per_node", "servers", "sharers"), [(1, 4, 1), (4, 4, 4), (2, 4, 2), (1, 1, 4)]
)
def test_pulls_share_the_links_of_nodes_and_servers(model, clients_per_node, servers, sharers):
    run = model.run(
        clients=4, clients_per_node=clients_per_node, servers=servers, uplink_bytes_per_s=1e18
    )
    assert list(run.clients.drain_s) == approx([sharers * 0.001] * 4, rel=1e-4)


@pytest.mark.parametrize(("limit", "each"), [(None, 1e8), (4e8, 1e8), (2e8, 5e7), (1e7, 2.5e6)])
def test_servers_share_the_destination(model, limit, each):
    run = model.run(clients=4, servers=4, destination_bytes_per_s=limit)
    assert list(run.clients.drain_s) == approx([0.001 + MB / each] * 4)


def test_an_idle_server_leaves_its_share_to_the_other_up_to_the_uplink(model):
    # Server 0 has two clients. Its first block shares the destination, and its second is alone.
    run = model.run(
        clients=3, servers=2, destination_bytes_per_s=1.25e8, node_bandwidth_bytes_per_s=1e15
    )
    assert sorted(run.clients.drain_s) == approx([0.016, 0.016, 0.016 + 0.01], rel=1e-5)


def test_the_timeline_shows_the_queues_as_they_stand(model):
    timeline = model.run(
        outputs=output(20 * MB), buffers=4, max_pulls=1, timeline_interval_s=1.0555
    ).timeline
    assert list(timeline.time_s) == approx([0, 1.0555, 1.211])
    # The uplink started at 1.011 s. Four blocks have arrived, and the pool has filled up again.
    row = timeline.iloc[1]
    assert (row.requests, row["empty"], row.pending, row.full) == (12, 0, 0, 4)
    assert (row.bytes_pulled, row.bytes_delivered) == (8 * MB, 4 * MB)
    assert (row.pull_busy_s, row.uplink_busy_s) == approx((0.008, 0.0445))


def test_jitter_is_uniform_about_the_mean(model):
    compute_s = model.run(clients=2000, jitter_fraction=0.1, outputs=[]).clients.compute_s
    assert compute_s.between(0.9, 1.1).all()
    assert list(compute_s.quantile([0, 0.25, 0.5, 0.75, 1])) == approx(
        [0.9, 0.95, 1, 1.05, 1.1], abs=0.007
    )


@pytest.mark.parametrize(
    "bottleneck",
    [
        lambda rate: {"uplink_bytes_per_s": 2 * rate},
        lambda rate: {"node_bandwidth_bytes_per_s": 2 * rate},
        lambda rate: {"destination_bytes_per_s": 4 * rate},
        lambda rate: {
            "topology": "fat-tree",
            "shape": [1, 2, 4],
            "placement": "packed",
            "link_bytes_per_s": 4 * rate,
        },
    ],
)
@pytest.mark.parametrize(("rate", "grows"), [(0.95 * MB, True), (1.05 * MB, False)])
def test_the_backlog_grows_if_any_link_is_offered_too_much(model, bottleneck, rate, grows):
    # Each client offers 1 MB/s, and one step is too short to show the consequences.
    assert model.run(clients=4, servers=2, **bottleneck(rate)).facts["backlog_grows"] == grows


@pytest.mark.parametrize(("commit_s", "grows"), [(0.2, False), (4, True)])
def test_the_backlog_grows_if_more_files_wait_after_each_period(model, commit_s, grows):
    assert model.run(steps=4, commit_per_file_s=commit_s).facts["backlog_grows"] == grows


@pytest.mark.parametrize(("buffers", "grows"), [(2, False), (1, True)])
def test_the_backlog_grows_if_the_pool_is_too_small_to_keep_up(model, buffers, grows):
    # A pull and a send take 0.6 s each, and the client's buffer lets no files pile up.
    rates = {"node_bandwidth_bytes_per_s": MB / 0.6, "uplink_bytes_per_s": MB / 0.6}
    run = model.run(steps=9, buffers=buffers, client_buffer_bytes=2 * MB, **rates)
    assert run.facts["backlog_grows"] == grows
