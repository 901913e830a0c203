"""Route maps, and relays between network namespaces that have no direct path."""

import json
import shutil
import sys

import pytest
from mishaps import Namespace, await_status, copy_contact
from rig import MIB, ROOT, delivered, eventually, payload

PAPER = (ROOT / "scenarios" / "routes" / "cci.routes").read_text()


def route(rig, text, *arguments):
    (rig.home / "map").write_bytes(text if isinstance(text, bytes) else text.encode())
    return rig.run("dartio-relay", "--routes", "map", "--route", *arguments)


def choices(rig, text, *arguments):
    routes = json.loads(route(rig, text, "--from", "sn3", "--json", *arguments).stdout)["routes"]
    return [(found["cost"], found["subnets"][-1]["name"]) for found in routes]


def test_the_papers_example_takes_the_private_link(rig):
    assert route(rig, PAPER, "--from", "sn3").stdout.splitlines() == [
        "Route:     sn3 > r4 > sn1 > r2 > private > as4, cost 125 = 15 + 100 + 10",
        "Next best: sn3 > r4 > sn1 > r1 > public > as4, cost 215 = 15 + 100 + 100",
    ]
    no_bypass = PAPER.replace("bypass=yes", "bypass=no")
    assert choices(rig, no_bypass) == [(250, "private"), (430, "public")]
    nearer = PAPER.replace("10Gbps  latency=12ms", "10Gbps latency=5ms")
    assert choices(rig, nearer, "--metric", "latency")[0] == (5_052_000, "public")
    assert choices(rig, PAPER, "--metric", "hops")[0][0] == 3


def test_a_map_may_be_typed_in_many_ways(rig):
    for text in [
        "\ufeff" + PAPER.replace("\n", "\r\n"),
        PAPER.replace("\n", "\r"),
        "\n".join(reversed(PAPER.splitlines())),
        PAPER.replace("=", " = ").replace("Gbps", " Gb/s").replace("us ", " us\t"),
        PAPER.replace("\nrouter ", "\n\tRouter\t").replace("=yes", "=true"),
        PAPER.replace("r4 site=AS3 sn1", "r4 Site=as3 SN1")
        + "subnet v6 site=x rate=1Gbps range=[fd00::]/64",
    ]:
        assert choices(rig, text) == [(125, "private"), (215, "public")]


def test_no_route_transits_a_third_site(rig):
    through = PAPER.replace("public=192.0.2.4:7100 private=198.51.100.4:7100", "far=10.9.0.1") + (
        "wan far rate=1Tbps\nrouter x site={} public=192.0.2.9:1 far=10.9.0.2:1\n"
    )
    assert choices(rig, through.format("AS4"))[0] == (217, "far")
    refused = route(rig, through.format("AS9"), "--from", "sn3")
    assert refused.returncode == 1 and "third site" in refused.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subnet a site=x rate=10", "line 1: rate"),
        ("\nsubnet a site=x", "line 2: give its rate"),
        ("\r\n\rsubnet a site=x", "line 3: give its rate"),
        ("subnet a rate=1Gbps", "site=NAME"),
        ("subnet a site=x rate=1Gbps Rate=2Gbps", "Rate is given twice"),
        ("subnet a site=x rate=1Gbps bypass", "rate"),
        ("subnet a site= rate=1Gbps", "site"),
        ("switch a", "subnet, wan, router or receiver"),
        (PAPER + "wan public rate=1Gbps", "public is taken"),
        (PAPER + "router x site=AS4 sn1=10.3.1.9:1 public=192.0.2.9:1", "only a wan joins"),
        (PAPER + "router x site=AS3 sn1=10.3.2.9:1 public=192.0.2.9:1", "not in the range"),
        (PAPER + "router x site=AS3 sn1=10.3.1.9 public=192.0.2.9:1", "needs a port"),
        (PAPER + "receiver x site=AS4 public=archive.example:1", "not a numeric address"),
        (PAPER + "receiver x site=AS4 public=0.0.0.0:1", "nobody can dial"),
        (PAPER + "receiver x site=AS4 public=192.0.2.3:7000", "r1 has the same address"),
        (PAPER + "receiver x site=AS4 pubic=192.0.2.9", "no subnet or wan named 'pubic'"),
        (PAPER.encode("utf-16"), "UTF-8"),
        ("#" * 300_000, "256 KiB"),
        ("", "no router"),
    ],
    ids=lambda value: value[-24:] if len(value) < 50 else "",
)
def test_a_bad_map_gets_one_line(rig, text, message):
    result = route(rig, text, "--from", "sn3")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and message in line, line


# near --- gate --- main  --- far
#            `----- spare ---'
SITES = """
subnet compute site=here range=10.0.1.0/24 rate=100Gbps
wan fast rate=100Gbps
wan slow rate=10Gbps
subnet front site=there rate=10Gbps
subnet back site=there rate=10Gbps
router gate site=here compute=10.0.1.2:7000 fast=10.0.2.1:7000 slow=10.0.3.1:7000
router main site=there fast=10.0.2.2:7000 front=10.0.4.1:7000
router spare site=there slow=10.0.3.2:7000 back=10.0.5.1:7000
receiver archive site=there front=10.0.4.2 back=10.0.5.2
"""
WIRES = ["near gate", "gate main", "gate spare", "main far", "spare far"]


class Sites:
    def __init__(self, rig, *relays):
        self.rig = rig
        self.hosts = {name: Namespace(rig) for name in ("near", "gate", "main", "spare", "far")}
        for number, wire in enumerate(WIRES, 1):
            one, other = (self.hosts[name] for name in wire.split())
            one.run(f"ip link add w{number} type veth peer name w{number} netns {other.pid}")
            for host, end in enumerate((one, other), 1):
                end.run(f"ip address add 10.0.{number}.{host}/24 dev w{number}")
                end.run(f"ip link set w{number} up")
        self.near = self.hosts["near"].prefix
        (rig.home / "map").write_text(SITES)
        self.relays = {}
        self.start_relays(*relays)
        self.start_receiver()
        self.to = copy_contact(rig.receiver_contact, rig.home / "to", address="10.0.4.2:7100")
        (rig.home / "file").write_bytes(payload(MIB))

    def start_relays(self, *names):
        for name in names:
            command = ("dartio-relay", "--routes", "map", "--name", name)
            self.relays[name] = self.rig.start(*command, prefix=self.hosts[name].prefix)
        eventually(lambda: all("is ready" in self.relays[name].log for name in names), "relays")

    def start_receiver(self):
        far = self.hosts["far"].prefix
        self.receiver = self.rig.receiver("--listen", "0.0.0.0:7100", prefix=far)

    def copy(self, *arguments, status=0):
        """Returns what it logs."""
        result = self.rig.run("dartio-copy", "--to", self.to, "file", *arguments, prefix=self.near)
        assert result.returncode == status, result.stderr
        return result.stderr


def test_a_checkpoint_crosses_two_relays_and_outlives_one_and_the_receiver(rig):
    sites = Sites(rig, "gate", "main")
    assert "Network is unreachable" in sites.copy("--timeout", "100ms", status=1)
    link = ("--to", sites.to, "--routes", "map", "--streams", 3)
    server = rig.server(*link, "--buffer-size", "64KiB", prefix=sites.near)
    client = rig.client(sites.near, buffer="16MiB")
    data = payload(3 * MIB)
    client.put("first", data).wait()
    assert "compute > gate > fast > main > front > archive" in server.log

    sites.start_relays("spare")  # only now, or a busy machine might pass a slow relay by
    stream = client.open("second").write(data[:MIB])
    before = await_status(rig, lambda status: status["bytes_delivered"] >= 4 * MIB, sites.near)
    sites.relays["main"].freeze()  # so that blocks die inside it
    stream.write(data[MIB:]).close()
    await_status(rig, lambda status: status["bytes_sent"] > before["bytes_sent"], sites.near)
    sites.relays["main"].crash()
    stream.wait()
    assert "compute > gate > slow > spare > back > archive" in server.log

    sites.receiver.crash()
    stream = client.put("third", data)
    eventually(lambda: "no route to archive" in server.log)
    sites.start_receiver()
    stream.wait()
    assert client.read("second", len(data)) == data
    assert delivered(rig.out) == {"first": data, "second": data, "third": data}
    assert sites.relays["spare"].drain() == 0


def test_a_relay_serves_only_its_own_and_keeps_nothing_open(rig):
    sites = Sites(rig, "gate", "main", "spare")
    gate = sites.relays["gate"]
    idle_descriptors = gate.descriptors
    stranger, secret = rig.home / "stranger", rig.home / "stranger.secret"
    stranger.write_text(SITES)
    secret.touch(0o600)
    secret.write_text("0" * 64)
    assert "gate: it has another secret" in sites.copy("--routes", stranger, status=2)

    shutil.copy(rig.home / "map.secret", secret)
    stranger.write_text(SITES.replace("front=10.0.4.2", "front=10.0.4.3"))
    assert "has no receiver at 10.0.4.2:7100" in sites.copy("--routes", stranger, status=2)

    # One address is not in the relay's map, and the other is not on its subnets.
    stranger.write_text(
        SITES.replace("fast=10.0.2.2:7000", "fast=10.0.2.2:7001").replace("10.0.3.2", "10.0.5.1")
    )
    refusal = sites.copy("--routes", stranger, status=2)
    for address in ("10.0.2.2:7001", "10.0.5.1:7000"):
        assert f"gate says: its map has no router or receiver at {address}" in refusal
    assert "requires TLS" in sites.copy("--routes", "map", "--plaintext", status=2)
    assert delivered(rig.out) == {}

    sites.relays["main"].freeze()
    assert "> spare >" in sites.copy("--routes", "map", "--streams", 2)
    assert delivered(rig.out) == {"file": payload(MIB)}
    eventually(lambda: gate.descriptors == idle_descriptors, "the relay to close its connections")


OTHER_SERVICE = """
import socket, sys
with socket.create_server(("10.0.4.2", 7200)) as listener:
    print("listening", file=sys.stderr)
    while True:
        connection, _ = listener.accept()
        connection.sendall(b"220 another service of the receiver's host\\r\\n" * 100)
"""


def test_a_relay_opens_no_way_to_another_service_of_a_receiver_without_a_port(rig):
    sites = Sites(rig, "gate", "main")
    service = rig.spawn("other", [*sites.hosts["far"].prefix, sys.executable, "-c", OTHER_SERVICE])
    eventually(lambda: "listening" in service.log)
    sites.to = copy_contact(rig.receiver_contact, rig.home / "stale", address="10.0.4.2:7200")
    sender = rig.start(
        "dartio-copy", "--to", sites.to, "--routes", "map", "file", prefix=sites.near
    )
    eventually(lambda: "10.0.4.2:7200 is no dartio daemon" in sites.relays["main"].log)
    eventually(lambda: "something else listens at" in sender.log)
