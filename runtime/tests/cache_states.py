"""The states in which a kill may leave a directory, given the changes that a plain run made.

It knows the rule of runtime/core/sequencer.h, and nothing of how the cache keeps it.
"""

from dataclasses import dataclass, field
from functools import cached_property

BULK_BYTES = 64 * 1024
BULK_PIECE_BYTES = 4 * 1024


@dataclass(frozen=True)
class State:
    """Files are numbered, so that they keep their identity under any name or none."""

    names: dict = field(default_factory=dict)
    contents: dict = field(default_factory=dict)

    def of(self, file):
        return self.contents.get(file, b"")

    def visible(self):
        return {name: self.of(file) for name, file in self.names.items()}


@dataclass(frozen=True)
class Naming:
    """A creation, link, rename or removal: `file` loses one name, gains one, or both."""

    file: int
    lost: str | None = None
    gained: str | None = None

    def apply(self, state):
        names = {name: file for name, file in state.names.items() if name != self.lost}
        return State(names | ({self.gained: self.file} if self.gained else {}), state.contents)


@dataclass(frozen=True)
class Truncation:
    file: int
    size: int

    def apply(self, state):
        data = state.of(self.file)[: self.size].ljust(self.size, b"\0")
        return State(state.names, state.contents | {self.file: data})


@dataclass(frozen=True)
class Write:
    file: int
    offset: int
    data: bytes

    def __repr__(self):
        return f"Write(file={self.file}, offset={self.offset}, size={len(self.data)})"

    @property
    def end(self):
        return self.offset + len(self.data)

    def apply(self, state):
        old = memoryview(state.of(self.file))
        hole = bytes(max(self.offset - len(old), 0))
        data = b"".join([old[: self.offset], hole, self.data, old[self.end :]])
        return State(state.names, state.contents | {self.file: data})

    def overlaps(self, other):
        return self.file == other.file and self.offset < other.end and other.offset < self.end

    def continues(self, previous):
        return (
            isinstance(previous, Write)
            and (previous.file, previous.end) == (self.file, self.offset)
            and min(len(previous.data), len(self.data)) >= BULK_PIECE_BYTES
        )

    def cut_to_fit(self, state, found):
        """The state with as much of this write's beginning as `found` shows."""
        name = next((name for name, file in state.names.items() if file == self.file), None)
        length = common_length(self.data, found.get(name, b"")[self.offset : self.end])
        return Write(self.file, self.offset, self.data[:length]).apply(state) if length else state


def common_length(a, b):
    size = min(len(a), len(b))
    difference = int.from_bytes(a[:size], "big") ^ int.from_bytes(b[:size], "big")
    return size - (difference.bit_length() + 7) // 8


@dataclass(frozen=True, eq=False)
class Change:
    """The calls of one turn overlap in time. Each turn ends before the next begins."""

    process: int
    turn: int
    effect: Naming | Truncation | Write
    is_bulk: bool

    def must_follow(self, earlier):
        if earlier.process == self.process:
            return True
        if earlier.turn == self.turn:
            return False
        return not (self.is_bulk and earlier.is_bulk) or self.effect.overlaps(earlier.effect)


class History:
    def __init__(self):
        self.changes = []
        self.needs = {}  # for each change, those that land before it

    def add(self, process, turn, effect, is_part_of_bulk=False):
        own = [change.effect for change in self.changes if change.process == process]
        is_bulk = isinstance(effect, Write) and (
            is_part_of_bulk or len(effect.data) >= BULK_BYTES or (own and effect.continues(own[-1]))
        )
        change = Change(process, turn, effect, bool(is_bulk))
        self.needs[change] = frozenset(filter(change.must_follow, self.changes))
        self.changes.append(change)

    @cached_property
    def moments(self):
        """Each set of changes that may have landed, its state, and the writes then under way.

        The history must be complete by now.
        """
        moments, level = [], {frozenset(): State()}
        while level:
            following = {}
            for landed, state in level.items():
                free = [c for c in self.changes if c not in landed and self.needs[c] <= landed]
                moments.append((landed, state, [c for c in free if isinstance(c.effect, Write)]))
                for change in free:
                    if landed | {change} not in following:
                        following[landed | {change}] = change.effect.apply(state)
            level = following
        return moments

    def before(self, turn):
        return frozenset(change for change in self.changes if change.turn < turn)

    def allows(self, found, begun, required=frozenset()):
        """Whether some of the changes `begun`, with all those `required`, leave these files."""
        for landed, state, under_way in reversed(self.moments):
            if state.names.keys() == found.keys() and required <= landed <= begun:
                for change in begun.intersection(under_way):
                    state = change.effect.cut_to_fit(state, found)
                if state.visible() == found:
                    return True
        return False
