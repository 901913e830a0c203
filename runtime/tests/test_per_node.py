"""What a job with a server on each node needs: paths that name the node, and final totals."""

import errno
import json
import os
import socket

import pytest
from rig import MIB, DartError, delivered, eventually, payload

LOCAL = ("--provider", "local")


def on(node):
    return ["env", f"SLURMD_NODENAME={node}"]


def start_server(rig, contact, expanded, *arguments, prefix):
    expanded.parent.mkdir(exist_ok=True)
    server = rig.start("dartio-server", "--contact", contact, *LOCAL, *arguments, prefix=prefix)
    eventually(lambda: expanded.exists() or server.poll() is not None, "the contact file")
    assert server.poll() is None, server.log
    return server


def test_one_path_leads_each_client_to_its_own_nodes_server(rig):
    contact = "%h/contact"
    for node in ("n1", "n2"):
        flags = ("--dir", f"out-{node}", "--timeline", "%h/timeline")
        start_server(rig, contact, rig.home / node / "contact", *flags, prefix=on(node))
    for node in ("n1", "n2"):
        rig.client(on(node), contact=contact, trace="%h/traces").put(node, b"data").wait()
        assert delivered(rig.home / f"out-{node}") == {node: b"data"}
        assert len(list((rig.home / node).glob("traces/*.trace"))) == 1
        assert (rig.home / node / "timeline").exists()
        status = rig.run("dartio-server", "--contact", contact, "--status", prefix=on(node))
        assert f"out-{node}" in status.stdout
    check = rig.run("dartio-server", "--contact", contact, "--check", prefix=on("n2"))
    assert "over local" in check.stdout


@pytest.mark.parametrize(
    ("path", "expanded"),
    [("nodes/%h", f"nodes/{socket.gethostname()}"), ("100%hot/%h.%j%", "100%hot/%h.%j%")],
    ids=["the host's name", "an ordinary percent sign"],
)
def test_only_a_whole_component_stands_for_the_node(rig, path, expanded):
    start_server(rig, path, rig.home / expanded, "--discard", prefix=on(""))
    rig.client(on(""), contact=path).put("file", b"data").wait()


def test_a_path_that_grows_too_long_is_refused(rig):
    path, prefix = "%h/" * 100, on("n" * 60)
    server = rig.run("dartio-server", "--contact", path, "--discard", prefix=prefix)
    assert (server.returncode, "too long" in server.stderr) == (2, True)
    with pytest.raises(DartError) as failure:
        rig.client(prefix, contact=path)
    assert failure.value.errno == errno.ENAMETOOLONG


def test_the_summary_counts_what_failed_before_the_drain_and_what_was_saved_in_it(rig):
    summary = rig.home / "summary"
    summary.write_text("an earlier server's")
    server = rig.server(*LOCAL, "--summary", summary)
    client = rig.client()
    client.put("file", b"data").wait()
    with pytest.raises(DartError):
        client.put("file/below", b"data").wait()
    assert summary.read_text() == ""
    server.freeze()
    client.put("last", payload(2 * MIB))
    client.process.crash()
    server.terminate()
    server.thaw()
    assert server.wait() == 0
    totals = json.loads(summary.read_text())
    assert (totals["streams_committed"], totals["streams_failed"]) == (2, 1)


def test_a_summary_that_cannot_be_written_is_an_error(rig):
    flags = ("--contact", rig.contact, "--discard", *LOCAL, "--summary")
    refused = rig.run("dartio-server", *flags, f"{os.devnull}/summary")
    assert (refused.returncode, "cannot write the summary" in refused.stderr) == (2, True)
    server = rig.server(*LOCAL, "--summary", "/dev/full")
    assert (server.drain(), "cannot write the summary" in server.log) == (1, True)
