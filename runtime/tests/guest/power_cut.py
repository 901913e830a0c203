"""One life of the guest of test_power_cuts.py:

    power_cut.py LEDGER LIFE [FILE_SYSTEM KIND COUNT]

It audits its disks against the ledger of what earlier lives were promised. Then it writes on, and
cuts its own power just after the COUNTth acknowledgement of that KIND on that FILE_SYSTEM, or the
first one after that at which every writer has had some. Without those arguments it only audits.
All that it finds and is promised goes to the console, as lines of JSON.
"""

import itertools
import json
import os
import subprocess
import sys
import termios
import threading
import time
import traceback
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from rig import KIB, MIB, PATIENCE_S, DartError, Rig, payload

DISKS = {"ext4": "/dev/vda", "xfs": "/dev/vdb"}
FILE_SIZES = [4 * KIB, 300_000, 1, MIB + 4 * KIB + 5, 0, 70_000]
PART_SIZE, RANKS = 200_000, 2
CONTROL_SIZE, CONTROL_PAUSE_S = 70_000, 0.1
FEWEST_ACKNOWLEDGEMENTS = 4

console = threading.RLock()


def report(**fields):
    """Returns once the line has left the guest."""
    with console:
        print(json.dumps(fields), flush=True)
        termios.tcdrain(sys.stdout)


def contents(path):
    return path.read_bytes() if path.exists() else None


class Disk:
    """A file system with a server on it."""

    def __init__(self, file_system, life):
        self.file_system, self.life = file_system, life
        home = Path("/run", file_system)
        self.root = home / "disk"
        self.root.mkdir(parents=True)
        subprocess.run(["mount", "-t", file_system, DISKS[file_system], self.root], check=True)
        self.rig = Rig(home)
        self.rig.out = self.root / "out"
        self.rig.server("--keep", 2, "--buffers", 8)
        self.ranks = [self.client(rank=rank, ranks=RANKS) for rank in range(RANKS)]
        self.latest = 0

    def client(self, **options):
        return self.rig.client(run=f"life{self.life}", timeout=f"{PATIENCE_S}s", **options)

    def restart(self):
        """Returns the parts of the latest step that cannot be read back."""
        try:
            self.latest, _ = self.ranks[0].latest_step("ckpt")
        except DartError as error:
            return [str(error)]
        parts = [f"ckpt/{self.latest}/{rank}" for rank in range(RANKS)]
        return [p for p in parts if self.ranks[0].read(p, PART_SIZE) != payload(PART_SIZE, p)]

    def audit(self, ledger):
        def promised(kind):
            return [e for e in ledger if (e["on"], e["kind"]) == (self.file_system, kind)]

        def lost(kind, folder):
            return [
                entry["name"]
                for entry in promised(kind)
                if contents(folder / entry["name"]) != payload(entry["size"], entry["name"])
            ]

        # The version after the last acknowledged one may have been committed too.
        last = promised("replacement")[-1]
        versions = [payload(PART_SIZE, f"{last['life']}/{last['version'] + n}") for n in (0, 1)]
        is_current = contents(self.rig.out / "rolling") in versions
        verdict = self.rig.run("dartio-inspect", "--dir", self.rig.out, "--verify")
        report(
            kind="audit",
            on=self.file_system,
            lost=lost("file", self.rig.out) + ([] if is_current else ["rolling"]) + self.restart(),
            latest_step=self.latest,
            damage=verdict.stdout + verdict.stderr if verdict.returncode else "",
            control_lost=lost("control", self.root),
        )

    # Each writer yields what it has been promised.

    def write_files(self):
        client = self.client()
        for serial, size in enumerate(itertools.cycle(FILE_SIZES)):
            name = f"life{self.life}/{serial // 8}/{serial // 2}/{serial}"
            client.put(name, payload(size, name)).wait()
            yield {"name": name, "size": size}

    def replace_a_file(self):
        client = self.client()
        for version in itertools.count():
            client.put("rolling", payload(PART_SIZE, f"{self.life}/{version}")).wait()
            yield {"life": self.life, "version": version}

    def write_steps(self):
        for step in itertools.count(self.latest + 1):
            streams = [
                client.open_step("ckpt", step).write(payload(PART_SIZE, f"ckpt/{step}/{rank}"))
                for rank, client in enumerate(self.ranks)
            ]
            for stream in [stream.close() for stream in streams]:
                stream.wait()
            yield {"step": step}

    def write_without_syncing(self):
        for serial in itertools.count():
            name = f"control{self.life}.{serial}"
            (self.root / "draft").write_bytes(payload(CONTROL_SIZE, name))
            (self.root / "draft").rename(self.root / name)
            yield {"name": name, "size": CONTROL_SIZE}
            time.sleep(CONTROL_PAUSE_S)

    def writers(self):
        return {
            (self.file_system, "step"): self.write_steps(),
            (self.file_system, "file"): self.write_files(),
            (self.file_system, "replacement"): self.replace_a_file(),
            (self.file_system, "control"): self.write_without_syncing(),
        }


def cut_power():
    """The kernel resets the machine without a sync, and QEMU ends there."""
    report(kind="cut")
    Path("/proc/sysrq-trigger").write_text("b")


def write_until_cut(writers, last_writer, last_count):
    counts = Counter()
    # After a cut, a step waits until the dead server's lease is over. The rest wait with it.
    all_under_way = threading.Barrier(len(writers))

    def follow(writer):
        file_system, kind = writer
        for promise in writers[writer]:
            with console:
                report(kind=kind, on=file_system, **promise)
                counts[writer] += 1
                all_have_some = min(counts[each] for each in writers) >= FEWEST_ACKNOWLEDGEMENTS
                if writer == last_writer and counts[writer] >= last_count and all_have_some:
                    cut_power()
            if counts[writer] == 1:
                all_under_way.wait()

    threads = [threading.Thread(target=follow, args=[writer]) for writer in writers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def give_up(failure):
    traceback.print_exception(failure.exc_value)
    for log in Path("/run").glob("*/*.log"):
        print(log.read_text(), end="", flush=True)
    os._exit(1)


def main(ledger_path, life, file_system=None, kind=None, count=None):
    threading.excepthook = give_up
    subprocess.run(["modprobe", "--all", "virtio_blk", "crc32c_generic", *DISKS], check=True)
    disks = [Disk(name, int(life)) for name in DISKS]
    if ledger := json.loads(Path(ledger_path).read_text()):
        for disk in disks:
            disk.audit(ledger)
    if count:
        writers = {key: writer for disk in disks for key, writer in disk.writers().items()}
        write_until_cut(writers, (file_system, kind), int(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
