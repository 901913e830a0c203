"""Chooses the calls of a random program, one turn at a time."""

import fcntl
import itertools
import os

from cache_model import STREAM_FLAGS, Call
from cache_states import BULK_BYTES, BULK_PIECE_BYTES

GLOBS = "*.ckpt"
FOLDERS = ["sub", "set.ckpt"]
MATCHING = ["a.ckpt", "b.ckpt", "c.ckpt", "done.ckpt", "sub/d.ckpt", "set.ckpt/index"]
UNMATCHED = ["done", "sub/log"]
SLOTS_MAX = 3  # of one process
BULK_RUN_MAX = 9  # the number of possible states grows as a power of this

# How often each verb is chosen. The second kind wait for what is pending, so a seed takes only some
# of them. Otherwise little would ever be pending.
USUAL = {
    **{"open": 6, "close": 2, "touch": 2, "rename": 2, "unlink": 1.5, "ftruncate": 1.5},
    **{"write": 12, "writev": 2, "pwrite": 10, "lseek": 2},
    **{"fopen": 1, "fwrite": 6, "fflush": 1, "fclose": 1},
    **{"stat": 4, "fstat": 4, "access": 1, "flock": 1.5, "lockf": 1.5},
}
WAITING = {
    **{"read": 2, "pread": 4, "slurp": 1.5, "list": 1.5, "mmap": 0.5},
    **{"fsync": 1.5, "truncate": 1, "link": 0.7},
}
STREAM_VERBS = {"fwrite", "fflush", "fclose"}
PATH_VERBS = {"touch", "unlink", "stat", "access", "slurp", "truncate", "rename", "link", "list"}


class Chooser:
    """Each seed has habits of its own, such as bulk writes only, or all processes in one file."""

    def __init__(self, chance, model, processes):
        self.chance, self.model, self.processes = chance, model, processes
        some = {verb: weight for verb, weight in WAITING.items() if chance.random() < 0.4}
        self.weights = {verb: w * chance.choice([0.2, 1, 3]) for verb, w in (USUAL | some).items()}
        self.names = chance.sample(MATCHING, chance.choice([1, 2, 3, 6])) * 3
        self.names += chance.sample(UNMATCHED, chance.choice([0, 0, 1, 2]))
        self.bulk_share = chance.choice([0.3, 0.6, 0.95])
        self.streak = chance.choice([0, 0.5, 0.7])  # how often a write follows one like it
        self.slots, self.verb = itertools.count(), "open"

    def turn(self):
        """One call, or calls of several processes whose order makes no difference."""
        count = self.processes if self.chance.random() < 0.25 else 1
        calls = []
        for process in self.chance.sample(range(self.processes), count):
            call = self._call(process)
            if all(self._commute(call, other) for other in calls):
                calls.append(call)
        return calls

    def _footprint(self, call):
        """The names and the files that it concerns."""
        if call.verb == "list":
            return {*self.names}
        names = {name for name in call.arguments if name in self.names}
        files = {self.model.state.names.get(name) for name in names}
        if call.verb not in ("open", "fopen"):
            files.add(self.model.file_of(call))
        return names | files - {None}

    def _range(self, call):
        if call.verb != "pwrite":
            return None
        slot, data, offset = call.arguments
        appends = self.model.open_files[call.process, slot].flags & os.O_APPEND
        return None if appends else range(offset, offset + len(data))

    def _commute(self, call, other):
        a, b = self._range(call), self._range(other)
        are_apart = a and b and (a.stop <= b.start or b.stop <= a.start)
        return are_apart or not self._footprint(call) & self._footprint(other)

    def _verb(self):
        if "write" not in self.verb or self.chance.random() >= self.streak:
            (self.verb,) = self.chance.choices(list(self.weights), list(self.weights.values()))
        return self.verb

    def _call(self, process):
        own = {slot: at for (owner, slot), at in self.model.open_files.items() if owner == process}
        if not own:
            return Call(process, "open", (next(self.slots), self.names[0], os.O_RDWR | os.O_CREAT))
        while True:
            verb = self._verb()
            slots = [slot for slot, at in own.items() if at.is_stream == (verb in STREAM_VERBS)]
            if verb in PATH_VERBS:
                return Call(process, verb, self._path_arguments(verb))
            if verb in ("open", "fopen"):
                if len(own) < SLOTS_MAX:
                    return Call(process, verb, self._open_arguments(verb))
            elif slots:
                slot = self.chance.choice(slots)
                return Call(process, verb, (slot, *self._file_arguments(verb, own[slot].file)))

    def _path_arguments(self, verb):
        name = self.chance.choice(self.names)
        match verb:
            case "list":
                return (self.chance.choice([".", *FOLDERS]),)
            case "rename" | "link":
                return name, self.chance.choice(self.names)
            case "truncate":
                # Whether it changes the time without the size depends on the file system.
                size = len(self.model.state.of(self.model.state.names.get(name)))
                return name, self.chance.choice([size + 1, size // 2 if size else 9])
        return (name,)

    def _open_arguments(self, verb):
        choice = self.chance.choice
        if verb == "fopen":
            return next(self.slots), choice(self.names), choice(list(STREAM_FLAGS))
        access = choice([os.O_RDWR] * 6 + [os.O_WRONLY] * 2 + [os.O_RDONLY])
        flags = access | choice([os.O_CREAT] * 6 + [os.O_CREAT | os.O_EXCL, 0])
        flags |= choice([0, 0, 0, os.O_TRUNC, os.O_APPEND]) if access != os.O_RDONLY else 0
        return next(self.slots), choice(self.names), flags

    def _file_arguments(self, verb, file):
        chance, offset = self.chance, self._offset(len(self.model.state.of(file)))
        match verb:
            case "write" | "writev":
                return (chance.randbytes(self._size()),)
            case "fwrite":  # where the cache would cut a larger one depends on glibc
                return (chance.randbytes(min(self._size(), 100_000)),)
            case "pwrite":
                return chance.randbytes(self._size()), offset
            case "read":
                return (self._size(),)
            case "pread":
                return self._size(), offset
            case "lseek":
                ways = [
                    (offset, os.SEEK_SET),
                    (0, os.SEEK_CUR),
                    (0, os.SEEK_END),
                    (-9, os.SEEK_END),
                ]
                return chance.choice(ways)
            case "ftruncate":
                return (offset,)
            case "flock":
                return (self._lock(),)
            case "lockf":
                return self._lock(), chance.choice([0, 100]), chance.choice([0, 50, 200])
        return ()

    def _lock(self):
        kinds = [fcntl.LOCK_EX | fcntl.LOCK_NB, fcntl.LOCK_SH | fcntl.LOCK_NB]
        return self.chance.choice([*kinds, *kinds, fcntl.LOCK_UN])

    def _offset(self, size):
        anywhere, block = self.chance.randrange(size + 1), self.chance.randrange(4) * BULK_BYTES
        return self.chance.choice([0, size, anywhere, block, block, size + 5000])

    def _size(self):
        between, latest = self.chance.randint, self.model.history.changes[-BULK_RUN_MAX:]
        if sum(change.is_bulk for change in latest) == BULK_RUN_MAX:
            return between(1, 100)
        if self.chance.random() < self.bulk_share:
            return self.chance.choice([BULK_BYTES, between(BULK_BYTES, 100_000)] * 9 + [300_000])
        edges = [BULK_PIECE_BYTES - 1, BULK_PIECE_BYTES, BULK_BYTES - 1]
        return self.chance.choice([between(1, 100), between(1, 100), between(1, 20_000), *edges])
