"""Kills and stops servers and the receiver under load, and checks that nothing is lost or leaks.

    DARTIO_BUILD_DIR=BUILD python runtime/tests/soak.py [--kills 200] [--seed 1]

Clients write back-patched files without pause and compare each with what was committed. The kills
come in phases that spare one kind of daemon, so that there are survivors to watch for growth.
With --provider local, clients are killed too, and what they had closed must arrive.
"""

import argparse
import random
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rig import KIB, MIB, ClientDiedError, Process, Rig, Stream, eventually, partials

SERVERS = ["server 1", "server 2", "server 3"]
CLIENTS = ["client 1", "client 2", "client 3", "client 4"]
# libfabric connects lazily, so a client and its server may each have a descriptor more or less.
DESCRIPTOR_SLACK = 2 * len(CLIENTS) + 4
MEMORY_SLACK_BYTES = 4 * MIB


@dataclass
class OpenFile:
    path: Path
    stream: Stream
    contents: bytearray = field(default_factory=bytearray)
    is_lent: bool = False


@dataclass
class Legacy:
    """What each of a client's files may hold if it dies now. None stands for no file."""

    if_its_server_lives: dict[Path, list[bytes | None]] = field(default_factory=dict)
    in_any_case: dict[Path, list[bytes | None]] = field(default_factory=dict)

    def close(self, file: OpenFile) -> None:
        for versions in (self.if_its_server_lives, self.in_any_case):
            versions.setdefault(file.path, [None]).append(bytes(file.contents))
        file.stream.close()
        if not file.is_lent:
            del self.if_its_server_lives[file.path][:-1]

    def confirm(self, path: Path) -> None:
        del self.if_its_server_lives[path][:-1], self.in_any_case[path][:-1]
        assert path.read_bytes() == self.in_any_case[path][0], f"{path} differs"


def all_hold_one_of(versions: dict[Path, list[bytes | None]]) -> bool:
    return all((p.read_bytes() if p.exists() else None) in each for p, each in versions.items())


class Writer:
    """One application. It keeps overwriting a few names, which bounds the disk that is used.
    After a kill it starts again in another folder."""

    def __init__(self, rig: Rig, rank: int, seed: int) -> None:
        self.rig, self.rank, self.launches = rig, rank, 0
        self.chance = random.Random(f"{seed}/{rank}")
        self.turn = threading.Lock()
        self.may_go = threading.Event()
        self.may_go.set()
        self.stopping = False
        self.doom: Literal["at a close", "dead"] | None = None
        self.streams = self.bytes_written = 0
        self.legacies: list[Legacy] = []
        self.launch()

    def launch(self) -> None:
        self.client = self.rig.client(buffer="1MiB")
        self.folder, self.legacy = f"{self.rank}.{self.launches}", Legacy()
        self.launches += 1

    def kill(self) -> None:
        self.doom = "dead"
        self.client.process.crash()

    def add_record(self, file: OpenFile) -> None:
        data = self.chance.randbytes(self.chance.choice([10, 5000, 100 * KIB, 700 * KIB]))
        mark = self.chance.randbytes(4)
        lends = self.chance.random() < (0.1 if self.doom else 1 / 3)
        append = file.stream.lend if lends else file.stream.write
        append(b"????" + data).pwrite(mark, len(file.contents))
        file.contents += mark + data
        file.is_lent |= lends
        self.bytes_written += len(mark + data)

    def checkpoint(self) -> None:
        names = [f"{self.folder}/{name}" for name in self.chance.choices("abc", k=3)]
        files = [OpenFile(self.rig.out / name, self.client.open(name)) for name in names]
        for _ in range(self.chance.randrange(20)):
            self.add_record(self.chance.choice(files))
        for file in files:
            self.legacy.close(file)
            if self.doom == "at a close" and self.chance.random() < 0.5:
                self.kill()
        for file in files:
            file.stream.wait()
        for file in files:
            self.legacy.confirm(file.path)
        self.streams += len(files)

    def take_turn(self) -> None:
        try:
            self.checkpoint()
        except (BrokenPipeError, ClientDiedError):
            assert self.doom == "dead", self.client.process.log
            self.legacies.append(self.legacy)
            self.launch()
            self.doom = None

    def run(self) -> None:
        while self.may_go.wait() and not self.stopping:
            with self.turn:
                self.take_turn()


class Soak:
    def __init__(self, rig: Rig, options: argparse.Namespace) -> None:
        self.rig, self.options = rig, options
        self.chance = random.Random(options.seed)
        self.faults: Counter[str] = Counter()
        self.receivers = [] if options.shared_directory else ["receiver"]
        self.daemons = {name: self.start(name) for name in self.receivers + SERVERS}
        self.writers = {name: Writer(rig, i, options.seed) for i, name in enumerate(CLIENTS)}
        self.owed: dict[Path, list[bytes | None]] = {}
        self.files_owed = 0
        self.pool = ThreadPoolExecutor(len(CLIENTS))
        self.runs = [self.pool.submit(writer.run) for writer in self.writers.values()]

    @property
    def processes(self) -> dict[str, Process]:
        return self.daemons | {name: each.client.process for name, each in self.writers.items()}

    def start(self, name: str) -> Process:
        if name == "receiver":  # at an address where nothing else will take its port
            return self.rig.receiver("--listen", "127.0.0.2")
        start = self.rig.relay if self.receivers else self.rig.server
        pool = ("--buffers", "16", "--buffer-size", "128KiB")
        return start("--join", "--provider", self.options.provider, *pool)

    def check_writers(self) -> None:
        for run in self.runs:
            if run.done():
                run.result()

    def await_progress(self) -> None:
        """Every client must commit something between two rounds of faults, or it has hung."""
        before = {writer: writer.streams for writer in self.writers.values()}

        def all_moved() -> bool:
            self.check_writers()
            return all(writer.streams > count for writer, count in before.items())

        eventually(all_moved, "every client to commit")

    def stop_one(self) -> None:
        name = self.chance.choice(list(self.processes))
        self.processes[name].freeze()
        time.sleep(self.chance.choices([0.05, 0.3, 2.5], [6, 3, 1])[0])
        self.processes[name].thaw()
        self.faults[f"{name.split()[0]} stops"] += 1

    def kill_client(self, writer: Writer, *, servers_live: bool) -> None:
        """Half of the time, the instant that a close has returned."""
        if self.chance.random() < 0.5:
            writer.kill()
        else:
            writer.doom = "at a close"
        eventually(lambda: self.check_writers() or not writer.doom, "the client's relaunch")
        legacy = writer.legacies.pop()
        owed = legacy.if_its_server_lives if servers_live else legacy.in_any_case
        self.files_owed += sum(legacy.in_any_case[path][0] not in owed[path] for path in owed)
        self.owed |= owed

    def kill_some(self, candidates: list[str], most: int) -> int:
        """The busiest server is the likeliest victim: killing an idle one proves little."""
        clients = {address: s["clients"] for address, s in self.rig.statuses().items()}
        load = {name: clients.get(daemon.address, 1) for name, daemon in self.daemons.items()}
        victims = self.chance.sample(candidates, len(candidates))
        if self.chance.random() < 0.6:
            victims.sort(key=lambda name: -load.get(name, 1))
        del victims[min(self.chance.choices([1, 2, len(candidates)], [8, 1, 1])[0], most) :]
        for name in sorted(victims, key=lambda name: name in self.daemons):
            time.sleep(self.chance.uniform(0, 0.1))
            assert self.processes[name].poll() is None, f"{name} had died by itself"
            if name in self.daemons:
                self.daemons[name].crash()
            else:
                self.kill_client(self.writers[name], servers_live=SERVERS[0] not in candidates)
            self.faults[f"{name.split()[0]} kills"] += 1
        self.daemons |= {name: self.start(name) for name in victims if name in self.daemons}
        return len(victims)

    def inflict(self, candidates: list[str], kills: int) -> None:
        while kills > 0:
            if self.chance.random() < 0.4:
                self.stop_one()
            kills -= self.kill_some(candidates, kills)
            if self.chance.random() < 0.7 or kills == 0:  # or else strike during the recovery
                self.await_progress()

    @contextmanager
    def at_rest(self) -> Iterator[None]:
        with ExitStack() as stack:
            for writer in self.writers.values():
                writer.may_go.clear()
                stack.callback(writer.may_go.set)
                stack.enter_context(writer.turn)
            yield

    def footprints(self, names: list[str]) -> dict[str, tuple[int, int]]:
        with self.at_rest():
            return {
                n: (self.processes[n].memory_bytes, self.processes[n].descriptors) for n in names
            }

    def run_phase(self, victims: list[str], kills: int) -> None:
        survivors = [name for name in self.processes if name not in victims]
        warm_up = kills // 4
        self.inflict(victims, warm_up)
        before = self.footprints(survivors)
        self.inflict(victims, kills - warm_up)
        eventually(lambda: all_hold_one_of(self.owed), "the files that killed clients had closed")
        print(f"{kills} kills of {', '.join(victims)}; over the last {kills - warm_up}:")
        for name, (memory_bytes, descriptors) in self.footprints(survivors).items():
            print(
                f"  {name:9} {before[name][0] // KIB:6} -> {memory_bytes // KIB:6} KiB,"
                f" {before[name][1]:3} -> {descriptors:3} descriptors"
            )
            assert memory_bytes <= before[name][0] + MEMORY_SLACK_BYTES, f"{name} grows"
            assert descriptors <= before[name][1] + DESCRIPTOR_SLACK, f"{name} leaks descriptors"

    def stop_writers(self) -> None:
        for writer in self.writers.values():
            writer.stopping = True

    def phases(self) -> list[list[str]]:
        clients = CLIENTS if self.options.provider == "local" else []
        phases = [SERVERS, self.receivers + clients, self.receivers + SERVERS + clients]
        return phases if self.receivers or clients else [SERVERS]

    def finish(self) -> None:
        self.stop_writers()
        for run, writer in zip(self.runs, self.writers.values(), strict=True):
            run.result()
            writer.client.finalize()
            assert partials(self.rig.out / writer.folder) == []
        eventually(lambda: not any(s["clients"] for s in self.rig.statuses().values()), "rest")
        assert not any(self.daemons[name].drain() for name in SERVERS + self.receivers)
        assert all_hold_one_of(self.owed)

    def run(self) -> None:
        for index, victims in enumerate(self.phases()):
            self.run_phase(victims, (self.options.kills + index) // len(self.phases()))
        self.finish()
        streams = sum(writer.streams for writer in self.writers.values())
        size_mib = sum(writer.bytes_written for writer in self.writers.values()) // MIB
        faults = ", ".join(f"{count} {kind}" for kind, count in sorted(self.faults.items()))
        print(f"{streams} streams of {size_mib} MiB in all were committed intact through {faults}")
        if self.owed:
            print(f"So were {self.files_owed} that killed clients had closed and not waited for")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--provider", default="tcp")
    parser.add_argument(
        "--shared-directory", action="store_true", help="servers store the files; no receiver"
    )
    options = parser.parse_args()
    home = Path(tempfile.mkdtemp(prefix="dartio-soak-"))
    print(f"seed {options.seed}; if it fails, the logs stay in {home}")
    rig = Rig(home)
    with ExitStack() as stack:
        stack.callback(rig.close, show_logs=False)
        soak = Soak(rig, options)
        stack.callback(soak.stop_writers)
        soak.run()
    shutil.rmtree(home)


if __name__ == "__main__":
    main()
