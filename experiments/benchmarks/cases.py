"""What is measured, against what, and the targets. docs/results/performance.md says why."""

from dataclasses import replace
from functools import partial

import interception_cases
import store_cases
import wide_area
from case import Case, Contender, Reading, Row, Target, at_least, at_most, versus
from trials import KIB, MIB, Job, adios2, application, dartio, dartio_over_uplink, hdf5, iperf3
from wide_area import Streams


def _posix(job: Job, via: str) -> Contender:
    return Contender(job, partial(application, program="posix", via=via))


def _local(job: Job) -> Contender:
    return Contender(job, partial(dartio, provider="local"))


def _adios2(job: Job, via: str) -> Contender:
    return Contender(job, partial(adios2, via=via))


def _beside_memcpy(
    case: str, contender: str, which: str, measure: str, target: Target | None = None
) -> Row:
    time, memcpy = Reading(contender, f"{which} ms"), Reading(contender, f"{which} memcpy ms")
    return Row(f"{case}-{contender}-{which}", measure, time, "memcpy", memcpy, target)


def blocked() -> Case:
    job = Job("tmpfs", steps=5, beside_memcpy=True)
    row = partial(_beside_memcpy, "blocked")
    contenders = {
        "copy": Contender(job, dartio),
        "local": _local(job),
        "lend": Contender(job, partial(dartio, via="lend")),
        "sst": _adios2(job, "sst"),
        "bp5": _adios2(job, "bp5"),
        "write": _posix(job, "write"),
    }
    rows = [
        row("copy", "first", "dart_write, a process's first", at_most(1)),
        row("copy", "later", "dart_write, later ones", at_most(1)),
        row("local", "first", "With a local server, straight after dart_init"),
        row("local", "later", "With a local server, later ones", at_most(1)),
        row("lend", "first", "dart_lend, a process's first", at_most(0.01)),
        row("lend", "later", "dart_lend, later ones", at_most(0.01)),
        row("sst", "first", "ADIOS2 SST, a process's first"),
        row("sst", "later", "ADIOS2 SST, later ones"),
        row("bp5", "first", "ADIOS2 BP5, a process's first"),
        row("bp5", "later", "ADIOS2 BP5, later ones"),
        row("write", "later", "POSIX write to tmpfs, later ones"),
    ]
    return Case("blocked", "Time blocked by a 64 MiB checkpoint", 5, contenders, rows)


def processor() -> Case:
    job = Job("disk", steps=8, costed=True)
    contenders = {
        "local": _local(job),
        "fdatasync": _posix(job, "fdatasync"),
        "tcp": Contender(job, dartio),
        "shm": Contender(job, partial(dartio, provider="shm")),
        "lend": Contender(job, partial(dartio, via="lend", provider="local")),
    }
    rows = [
        versus(f"processor-{name}", measure, "write and fdatasync", (who, "fdatasync"), cost, goal)
        for name, who, measure, cost, goal in (
            ("local", "local", "Client and local server", "later processor ms", at_most(0.8)),
            ("first", "local", "The same, straight after dart_init", "first processor ms", None),
            ("lend", "lend", "With dart_lend", "later processor ms", None),
            ("tcp", "tcp", "Client and server on tcp", "later processor ms", at_most(2.3)),
            ("shm", "shm", "Client and server on shm", "later processor ms", None),
        )
    ]
    return Case("processor", "Processor time of a durable 64 MiB checkpoint", 5, contenders, rows)


def start() -> Case:
    job = Job(file_bytes=MIB)
    contenders = {"local": _local(job), "tcp": Contender(job, dartio)}
    rows = [
        Row("start-local", "With a local server", Reading("local", "join ms"), target=at_most(20)),
        Row("start-tcp", "On tcp", Reading("tcp", "join ms")),
    ]
    return Case("start", "dart_init with a buffer of 256 MiB", 7, contenders, rows)


def array() -> Case:
    job = Job("tmpfs", steps=5, beside_memcpy=True)
    entries = {
        "hdf5": ("HDF5 to tmpfs", Contender(job, hdf5), None),
        "put": ("dart_put", Contender(job, partial(dartio, via="put")), at_most(1.2)),
        "bp5": ("ADIOS2 BP5", _adios2(job, "bp5"), None),
    }
    contenders = {name: contender for name, (_, contender, _) in entries.items()}
    rows = [
        _beside_memcpy("array", name, which, f"{call}, {steps}", target)
        for name, (call, _, target) in entries.items()
        for which, steps in (("first", "a process's first"), ("later", "later ones"))
    ]
    return Case("array", "Time blocked by a 3-D array of 64 MiB", 5, contenders, rows)


def small_writes() -> Case:
    job = Job("tmpfs", write_bytes=64, steps=3, beside_memcpy=True)
    contenders = {"dartio": Contender(job, dartio), "fwrite": _posix(job, "fwrite")}
    pair = "dartio", "fwrite"
    row = versus(
        "small-writes", "dart_write", "fwrite to tmpfs", pair, "accepted GB/s", at_least(3)
    )
    return Case("small-writes", "64 MiB in 64-byte writes", 5, contenders, [row])


_TEN_STEPS = Job(steps=10, passes=2)


def sst() -> Case:
    contenders = {
        "sst": _adios2(_TEN_STEPS, "sst"),
        "dartio": Contender(_TEN_STEPS, dartio),
        "preload": _adios2(_TEN_STEPS, "sst-preload"),
    }
    cold, warm = ("dartio", "sst"), ("dartio", "preload")  # each against its best settings
    rows = [
        versus("sst-cold", "The first ten", "ADIOS2 SST", cold, "cold GB/s", at_least(2)),
        versus("sst-warm", "The next ten", "ADIOS2 SST", warm, "warm GB/s", at_least(1.25)),
    ]
    return Case("sst", "dart_write to a server on tcp, 10 x 64 MiB", 5, contenders, rows)


def follow() -> Case:
    followed = partial(dartio, via="followed", provider="local", keep=2)
    contenders: dict[str, Contender] = {}
    rows = []
    for mib, steps in ((1, 22), (64, 10)):
        job = Job("tmpfs", file_bytes=mib * MIB, steps=steps, followed=True)
        contenders |= {
            f"sst-{mib}": _adios2(job, "sst"),
            f"tmpfs-{mib}": Contender(job, followed),
            f"preload-{mib}": _adios2(job, "sst-preload"),
            f"disk-{mib}": Contender(replace(job, store="disk"), followed),
        }
        for name, measure, ours, theirs, since, goal in (
            ("", "on tmpfs", "tmpfs", "preload", "close", at_most(1)),
            ("-open", "on tmpfs, from the open", "tmpfs", "preload", "open", None),
            ("-on-request", "on tmpfs", "tmpfs", "sst", "close", at_most(1)),
            ("-disk", "on disk", "disk", "preload", "close", None),
        ):
            against = "SST, preloading" if theirs == "preload" else "SST, on request"
            pair, quantity = (f"{ours}-{mib}", f"{theirs}-{mib}"), f"since the {since} ms"
            rows.append(
                versus(f"follow-{mib}{name}", f"{mib} MiB {measure}", against, pair, quantity, goal)
            )
    return Case("follow", "From a step's close until a follower has its data", 5, contenders, rows)


def _beside_fi_read(provider: str, copy: float, lend: float) -> Case:
    contenders = {
        "lend": Contender(_TEN_STEPS, partial(dartio, via="lend", provider=provider)),
        "fi_read": Contender(_TEN_STEPS, partial(application, program="fi_read", via=provider)),
        "copy": Contender(_TEN_STEPS, partial(dartio, provider=provider)),
    }
    rows = [
        versus(f"{provider}-{via}", call, "bare fi_read", (via, "fi_read"), "warm GB/s", target)
        for via, call, target in (
            ("copy", "dart_write", at_least(copy)),
            ("lend", "dart_lend", at_least(lend)),
        )
    ]
    return Case(provider, f"Client to server on {provider}, 10 x 64 MiB", 7, contenders, rows)


def tcp() -> Case:
    return _beside_fi_read("tcp", copy=0.78, lend=0.88)


def shm() -> Case:
    return _beside_fi_read("shm", copy=0.48, lend=0.58)


def relay() -> Case:
    contenders = {
        "dartio": Contender(_TEN_STEPS, partial(dartio, receiver=True)),
        "relay": Contender(_TEN_STEPS, partial(application, program="relay", via="relay")),
    }
    pair = "dartio", "relay"
    row = versus("relay", "dart_write", "plain TCP relay", pair, "warm GB/s", at_least(0.75))
    return Case("relay", "Client to server to receiver, 10 x 64 MiB", 5, contenders, [row])


def link() -> Case:
    job = Job(file_bytes=MIB, steps=8, clients=64, processes=2, buffer_bytes=8 * MIB)
    contenders = {
        "dartio": Contender(job, partial(dartio, link_rate="2gbit")),
        "iperf3": Contender(job, partial(iperf3, link_rate="2gbit")),
    }
    pair = "dartio", "iperf3"
    row = versus("link", "64 clients, 8 x 1 MiB each", "iperf3", pair, "cold GB/s", at_least(0.95))
    return Case("link", "Over a 2 Gbit/s link", 3, contenders, [row])


def wan() -> Case:
    """Four streams fill the link, unless their buffers are small."""
    long, wide = Job("disk", file_bytes=512 * MIB), Streams(4)
    contenders = {
        "iperf3": Contender(long, partial(wide_area.iperf3, streams=wide)),
        "copy": Contender(long, partial(wide_area.copy, streams=wide)),
        "model": Contender(long, partial(wide_area.model, streams=wide)),
    }
    rate, near_enough = "rate MB/s", Target("within", 0.15)
    rows = [
        versus("wan-copy", "512 MiB, 4 streams", "iperf3", ("copy", "iperf3"), rate, at_least(0.9)),
        versus("wan-model", "The model", "dartio-copy", ("model", "copy"), rate, near_enough),
    ]
    for count, measure in ((1, "1 stream"), (4, "4 streams")):
        job, narrow = Job("disk", file_bytes=count * 16 * MIB), Streams(count, 128 * KIB)
        ours, theirs = pair = f"copy-{count}", f"iperf3-{count}"
        contenders[ours] = Contender(job, partial(wide_area.copy, streams=narrow))
        contenders[theirs] = Contender(job, partial(wide_area.iperf3, streams=narrow))
        measure = f"Buffers of 128 KiB, {measure}"
        rows.append(versus(f"wan-window-{count}", measure, "iperf3", pair, rate))
    contenders["model-4"] = Contender(job, partial(wide_area.model, streams=narrow))
    pair = "model-4", "copy-4"
    rows += [
        versus("wan-window-model", "The model of those 4", "dartio-copy", pair, rate, near_enough),
        versus("wan-gain", "Those 4 streams", "1 stream", ("copy-4", "copy-1"), rate),
        Row("wan-ping-idle", "Round trip, idle", Reading("iperf3", "idle ms")),
        Row("wan-ping-iperf3", "Under iperf3", Reading("iperf3", "loaded ms")),
        Row("wan-ping-copy", "Under dartio-copy", Reading("copy", "loaded ms")),
    ]
    return Case("wan", "dartio-copy with TLS, over 1 Gbit/s and 24 ms", 3, contenders, rows)


def zstd() -> Case:
    """Without an operator the content makes no difference, so one baseline serves all."""
    job = Job("tmpfs", "blast", steps=4)
    plain = partial(dartio_over_uplink, link_rate="1gbit")
    compressed = partial(plain, operators=["zstd"])
    contenders = {
        "blast": Contender(job, compressed),
        "plain": Contender(job, plain),
        "waves": Contender(replace(job, field="waves"), compressed),
        "shuffled": Contender(
            replace(job, field="waves"), partial(plain, operators=["shuffle", "zstd"])
        ),
        "noise": Contender(replace(job, field="noise"), compressed),
    }
    rows = []
    for name, measure, target in (
        ("blast", "A blast wave", at_least(1)),
        ("waves", "A smooth field", None),
        ("shuffled", "The same, after shuffle", None),
        ("noise", "Noise", None),
    ):
        rate, link_rate = Reading(name, "cold GB/s"), Reading(name, "on the link GB/s")
        rows += [
            versus(f"zstd-{name}", measure, "no operator", (name, "plain"), "cold GB/s", target),
            Row(f"zstd-{name}-ratio", "Its compression ratio", rate, "the link's bytes", link_rate),
        ]
    return Case("zstd", "zstd on a 1 Gbit/s uplink, 4 x 64 MiB", 3, contenders, rows)


def disk() -> Case:
    job = Job("disk", file_bytes=32 * MIB, clients=16, processes=16, buffer_bytes=32 * MIB)
    contenders = {
        "tcp": Contender(job, dartio),
        "fsync": _posix(job, "fsync"),
        "local": _local(job),
        "shm": Contender(job, partial(dartio, provider="shm")),
    }
    rows = [
        versus(f"disk-{on}", f"On {on}", "write and fsync", (on, "fsync"), "cold GB/s", target)
        for on, target in (("tcp", at_least(1)), ("shm", None), ("local", at_least(1)))
    ]
    return Case("disk", "Durable files: 16 processes, 32 MiB each", 5, contenders, rows)


def small_files() -> Case:
    job = Job("disk", file_bytes=4 * KIB, steps=10_000)
    contenders = {"dartio": Contender(job, dartio), "rename": _posix(job, "rename")}
    measure, against, pair = "10,000 of 4 KiB", "write, fsync, rename", ("dartio", "rename")
    row = versus("small-files", measure, against, pair, "stored files/s", at_least(2.5))
    return Case("small-files", "Durable small files", 3, contenders, [row])


def crowd() -> Case:
    """The same files, processes and memory, shared among more clients."""
    few = Job(file_bytes=MIB, steps=256, passes=2, clients=8, processes=2, buffer_bytes=256 * MIB)
    many = replace(few, steps=2, clients=1024, buffer_bytes=2 * MIB)
    contenders = {"many": Contender(many, dartio), "few": Contender(few, dartio)}
    pair = "many", "few"
    rows = [
        versus("crowd-warm", "1,024 clients", "8 clients", pair, "warm GB/s", at_least(0.85)),
        versus("crowd-cold", "Their first files", "8 clients", pair, "cold GB/s", at_least(0.8)),
    ]
    return Case("crowd", "Many clients, 2,048 x 1 MiB in all", 3, contenders, rows)


def idle() -> Case:
    rows = [
        Row(f"idle-{side}", side.title(), Reading("tcp", f"{side} %"), target=at_most(0.1))
        for side in ("client", "server")
    ]
    contenders = {"tcp": Contender(Job(idle_ms=2000), dartio)}
    return Case("idle", "Share of one core when idle, tcp", 3, contenders, rows)


def memory() -> Case:
    rows = [
        Row(f"memory-{kind}", measure, Reading("tcp", f"{kind} MB"), target=at_most(8))
        for kind, measure in (("private", "Its own"), ("resident", "Its peak, with library code"))
    ]
    contenders = {"tcp": Contender(Job(steps=10), dartio)}
    return Case("memory", "A client's memory beyond its buffer, tcp", 3, contenders, rows)


def felt() -> Case:
    job = Job("disk", steps=6, sweeps=50)
    on_one_core = Contender(job, partial(dartio, provider="local", shares_core=True))
    entries = {
        "tcp": ("dartio on tcp, durable", Contender(job, dartio)),
        "shm": ("dartio on shm, durable", Contender(job, partial(dartio, provider="shm"))),
        "fsync": ("POSIX write and fsync, durable", _posix(job, "fsync")),
        "one-core": ("A local server on the same core, durable", on_one_core),
        "write": ("POSIX write, not synced", _posix(job, "write")),
        "local": ("A local server on a spare core, durable", _local(job)),
        "bp5": ("ADIOS2 BP5, not synced", _adios2(job, "bp5")),
        "sst": ("ADIOS2 SST, not stored", _adios2(job, "sst")),
    }
    contenders, rows = {}, []
    for name, (measure, contender) in entries.items():
        contenders[name] = contender
        step, alone = Reading(name, "with a checkpoint ms"), Reading(name, "without ms")
        rows.append(Row(f"felt-{name}", measure, step, "no checkpoint", alone))
    rows += [
        versus(f"felt-local-{it}", "felt-local", f"felt-{it}", ("local", it), "felt x", at_most(1))
        for it in ("write", "bp5", "sst")
    ]
    return Case("felt", "A step of computation with a 64 MiB checkpoint", 5, contenders, rows)


CASES = [
    make()
    for make in (
        *(blocked, processor, start, array, small_writes, sst, tcp, shm, relay, link, wan, zstd),
        *(disk, small_files, crowd, idle, memory, felt, follow),
        *store_cases.MAKERS,
        *interception_cases.MAKERS,
    )
]
