from pathlib import Path

import psutil
import pytest

from dartio_testbed.emulation.launchers.namespaces import token_bucket
from dartio_testbed.errors import InputError

ONE_BURST = {
    "clients": 4,
    "platform__uplink": "2 MB/s",
    "workload": "{steps: 1, compute: 1 ms, outputs: [{name: a, size: 400 kB, every: 1}]}",
    "staging__servers": 2,
}


def test_the_kernel_holds_each_server_to_its_uplink_and_nothing_is_left(run):
    result = run("emulate", "gtc-laptop", "--on=namespaces", **ONE_BURST)
    assert result.servers["bytes_delivered"].tolist() == [800_000] * 2
    # No load can make a link faster.
    assert (result.clients.groupby("server")["finish_s"].max() > 0.95 * 800_000 / 2e6).all()
    assert not psutil.Process().children()


def test_the_rate_makes_room_for_the_headers_of_each_frame():
    assert token_bucket(1448 * 10_000).startswith(f"tbf rate {8 * 1514 * 10_000}bit ")


def test_a_machine_that_forbids_user_namespaces_is_named_as_the_cause(run, monkeypatch, tmp_path):
    unshare = tmp_path / "unshare"
    unshare.write_text("#!/bin/sh\necho 'unshare failed: Operation not permitted' >&2; exit 1\n")
    unshare.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with pytest.raises(InputError, match=r"user namespace .*not permitted.* --on local"):
        run("emulate", "gtc-laptop", "--on=namespaces", **ONE_BURST)
    assert not Path("out").exists()
