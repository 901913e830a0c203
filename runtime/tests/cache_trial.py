"""Runs one seed's random program plainly and then intercepted, kills it, and judges the result."""

import marshal
import os
import random
import select
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from cache_calls import FOLDERS, GLOBS, Chooser
from cache_model import Model, is_error
from cache_nodes import Nodes
from cache_states import State
from intercepting import PROGRAMS
from rig import MIB, PATIENCE_S, delivered

FATAL_SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGXCPU]


class ViolationError(AssertionError):
    """The cache has broken a promise. Any other failure is the test's own."""


class ImpossibleStateError(ViolationError):
    pass


class Actors:
    """The processes of the program, one for each set of `variables`."""

    def __init__(self, rig, directory, variables):
        for folder in FOLDERS:
            (directory / folder).mkdir(parents=True)
        command = [sys.executable, "-I", "-S", PROGRAMS / "actor.py", directory]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.processes = [
            rig.spawn("actor", command, env=os.environ | own, **pipes) for own in variables
        ]

    def begin(self, calls):
        for call in calls:
            pipe = self.processes[call.process].stdin
            pipe.write(marshal.dumps((call.verb, *call.arguments)))
            pipe.flush()

    def result(self, call):
        pipe = self.processes[call.process].stdout
        assert select.select([pipe], [], [], PATIENCE_S)[0], f"{call} never returned"
        return marshal.load(pipe)

    def make(self, calls):
        self.begin(calls)
        return [self.result(call) for call in calls]

    def kill(self, number=signal.SIGKILL):
        for process in self.processes:
            process.send_signal(number)
        for process in self.processes:
            process.wait(PATIENCE_S)


@dataclass
class Turn:
    """The calls, and what the plain run made of them."""

    calls: list
    results: list
    subjects: list  # for a call of stat, the file and the turn of its last modification
    state: State
    modified: dict
    synced: frozenset


class Sightings:
    """What stat has said of identities and times. Only their relations can be a plain run's."""

    def __init__(self):
        self.inodes, self.times = {}, defaultdict(dict)

    def complaint(self, file, turn, inode, time_ns):
        if self.inodes.setdefault(file, inode) != inode:
            return f"file {file} has changed its inode"
        if self.times[turn].setdefault(file, time_ns) != time_ns:
            return f"file {file} has changed its time since turn {turn}, without a write"
        for other_turn, times in self.times.items():
            if any((other_turn - turn) * (other_ns - time_ns) < 0 for other_ns in times.values()):
                return f"the times of turns {other_turn} and {turn} are in the wrong order"
        return None


def is_status(call, result):
    return call.verb in ("stat", "fstat") and not is_error(result)


def comparable(call, result):
    return result[0] if is_status(call, result) else result


def brief(result):
    return f"<{len(result)} bytes>" if isinstance(result, bytes) else repr(result)


def play_plainly(rig, chance, processes, piece_bytes):
    """Makes the program up as it goes. Returns its turns, and the history of its changes."""
    directory, model, turns = rig.home / "plain", Model(piece_bytes), []
    actors, chooser = Actors(rig, directory, [{}] * processes), Chooser(chance, model, processes)
    for model.turn in range(chance.randint(20, 80)):
        calls = chooser.turn()
        files = [model.file_of(call) if "stat" in call.verb else None for call in calls]
        subjects = [(file, model.modified.get(file)) for file in files]
        results = actors.make(calls)
        for call, result in zip(calls, results, strict=True):
            model.follow(call, result)
        assert delivered(directory) == model.state.visible(), f"the model errs at {calls[0]}"
        turns.append(Turn(calls, results, subjects, model.state, {**model.modified}, model.synced))
    actors.kill()
    return turns, model.history


class Trial:
    def __init__(self, rig, seed, node_count, server="dartio-server"):
        self.rig, self.seed, self.chance = rig, seed, random.Random(seed)
        processes, buffer_bytes = self.chance.randint(2, 4), self.chance.choice([MIB, 16 * MIB])
        self.turns, self.history = play_plainly(rig, self.chance, processes, buffer_bytes // 4)
        uplinks = [self.chance.choice(["5MB/s", "12MB/s"]), self.chance.choice(["12MB/s", "1GB/s"])]
        self.nodes = Nodes(rig, self.chance.sample(uplinks[:node_count], node_count), server)
        self.options = {
            "buffer": f"{buffer_bytes}B",
            "fsync": self.chance.choice(["wait", "order"]),
        }
        on_node = [self.nodes.variables(n, GLOBS, **self.options) for n in range(node_count)]
        self.actors = Actors(rig, rig.out, [on_node[p % node_count] for p in range(processes)])
        self.returned = 0  # turns
        self.sightings, self.met = Sightings(), Counter(seeds=1)

    def insist(self, holds, complaint, kind=ViolationError):
        if not holds:
            self._print_transcript()
            raise kind(f"seed {self.seed}, after {self.returned} turns: {complaint}")

    def _print_transcript(self):
        print(f"seed {self.seed} on {len(self.nodes.servers)} nodes, with {self.options}")
        for number, turn in enumerate(self.turns[: self.returned + 1]):
            for call, result in zip(turn.calls, turn.results, strict=True):
                print(f"{number:3} {call} = {brief(comparable(call, result))}")
            for change in self.history.changes:
                if change.turn == number:
                    print(f"{'':8}{change.effect}{', bulk' * change.is_bulk}")
        print({name: len(data) for name, data in delivered(self.rig.out).items()})

    def _sight(self, *sighting):
        complaint = self.sightings.complaint(*sighting)
        self.insist(not complaint, complaint)

    def _differences(self, turn, results):
        return [
            f"{call} gave {brief(got)}, not {brief(expected)}"
            for call, got, expected in zip(turn.calls, results, turn.results, strict=True)
            if comparable(call, got) != comparable(call, expected)
        ]

    def _play(self, count):
        """Every result must be the plain run's. Now and then it looks what a kill would leave."""
        for turn in self.turns[self.returned : count]:
            results = self.actors.make(turn.calls)
            differences = self._differences(turn, results)
            self.insist(not differences, differences)
            for call, result, subject in zip(turn.calls, results, turn.subjects, strict=True):
                if is_status(call, result):
                    self._sight(*subject, *result[1:])
            self.returned += 1
            self.met["calls"] += len(results)
            if self.chance.random() < 0.2:
                self._look()
            elif self.chance.random() < 0.04:
                self._watch_landing()

    def _last(self):
        return self.turns[self.returned - 1]

    def _synced(self):
        return self._last().synced if self.options["fsync"] == "wait" else frozenset()

    def _judge(self, found, begun, required):
        is_possible = self.history.allows(found, self.history.before(begun), required)
        sizes = {name: len(data) for name, data in found.items()}
        self.insist(is_possible, f"no plain run leaves such files: {sizes}", ImpossibleStateError)

    def _judge_crash(self, found, begun):
        """Returns whether a change that had returned is missing."""
        self._judge(found, begun, self._synced())
        return not any(
            found == turn.state.visible() for turn in self.turns[self.returned - 1 : begun]
        )

    def _look(self):
        with self.nodes.frozen():
            found = delivered(self.rig.out)
        is_pending = self._judge_crash(found, self.returned)
        self.met.update(looks=1, looks_with_pending=is_pending)
        return is_pending

    def _begin_last_turn(self):
        """The kill may come before, during or after its calls."""
        self._play(len(self.turns) - 1)
        self.actors.begin(self.turns[-1].calls)
        time.sleep(self.chance.choice([0, 0, 0.0003, 0.003]))

    def kill_application(self):
        """All that had returned must reach the files."""
        is_between_calls = self.chance.random() < 0.5
        self._play(len(self.turns) - (not is_between_calls))
        self.met["kills_with_pending"] += self._look()
        if not is_between_calls:
            self._begin_last_turn()
        self.actors.kill(self.chance.choice(FATAL_SIGNALS))
        if is_between_calls:
            self._watch_landing()
        self.insist(not any(self.nodes.drain()), "a server has failed")
        self._judge(delivered(self.rig.out), len(self.turns), self.history.before(self.returned))
        if is_between_calls:
            self._judge_leftovers()

    def _watch_landing(self):
        deadline = time.monotonic() + PATIENCE_S
        while self._look():
            self.insist(time.monotonic() < deadline, "what had returned never landed")
            time.sleep(0.002)

    def _judge_leftovers(self):
        last = self._last()
        for name, file in last.state.names.items():
            status = (self.rig.out / name).stat()
            self._sight(file, last.modified[file], status.st_ino, status.st_mtime_ns)
        self.insist(not list(self.rig.out.rglob(".dartio-*")), "a hidden file was left")

    def kill_everything(self):
        self._begin_last_turn()
        everyone = self.nodes.servers + self.actors.processes
        for process in self.chance.sample(everyone, len(everyone)):
            process.kill()
        for process in everyone:
            process.wait()
        self.met["kills_with_pending"] += self._judge_crash(
            delivered(self.rig.out), len(self.turns)
        )

    def kill_one_server(self):
        """The program goes on to its end, and heeds no error."""
        self._play(self.chance.randint(len(self.turns) // 2, len(self.turns) - 1))
        self.chance.choice(self.nodes.servers).crash()
        for turn in self.turns[self.returned :]:
            self.actors.make(turn.calls)
        self.actors.kill()
        self.nodes.drain()
        found = delivered(self.rig.out)
        self._judge(found, len(self.turns), self._synced())
        self.met["kills_with_pending"] += found != self.turns[-1].state.visible()
