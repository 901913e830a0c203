"""Turns the calls that succeeded in a plain run into changes.

It predicts no error, and the files that it arrives at are compared with the plain run's own.
"""

import os
from dataclasses import dataclass

from cache_states import BULK_BYTES, History, Naming, State, Truncation, Write

STREAM_BUFFER_BYTES = 4096
STREAM_FLAGS = {"w": os.O_WRONLY | os.O_TRUNC, "a": os.O_WRONLY | os.O_APPEND, "r+": os.O_RDWR}


@dataclass(frozen=True)
class Call:
    process: int
    verb: str
    arguments: tuple

    def __str__(self):
        words = [f"<{len(a)} bytes>" if isinstance(a, bytes) else repr(a) for a in self.arguments]
        return f"process {self.process}: {self.verb}({', '.join(words)})"


@dataclass
class OpenFile:
    file: int
    flags: int
    is_stream: bool = False
    position: int = 0
    buffered: bytes = b""


def is_error(result):
    return isinstance(result, str)


class Model:
    """The cache takes a write of more than `piece_bytes` as several changes, unless it appends."""

    def __init__(self, piece_bytes):
        self.piece_bytes = piece_bytes
        self.state, self.history = State(), History()
        self.open_files = {}  # by process and slot
        self.modified = {}  # for each file, the turn in which it last was
        self.synced = frozenset()  # the changes that an fsync has covered
        self.turn = 0

    def follow(self, call, result):
        method = getattr(self, f"_{call.verb}", None)
        if method and not is_error(result):
            self.process, self.result = call.process, result
            method(*call.arguments)

    def file_of(self, call):
        """The file that the call's first argument stands for, if any."""
        subject = call.arguments[0]
        if isinstance(subject, str):
            return self.state.names.get(subject)
        return self.open_files[call.process, subject].file

    def _change(self, effect, **how):
        self.state = effect.apply(self.state)
        self.history.add(self.process, self.turn, effect, **how)
        if not isinstance(effect, Naming) or effect.file not in self.modified:
            self.modified[effect.file] = self.turn

    def _at(self, slot):
        return self.open_files[self.process, slot]

    def _find_or_create(self, name, truncates):
        if name not in self.state.names:
            self._change(Naming(len(self.modified), gained=name))
        elif truncates:
            self._truncate(name, 0)
        return self.state.names[name]

    def _open(self, slot, name, flags, is_stream=False):
        file = self._find_or_create(name, flags & os.O_TRUNC)
        self.open_files[self.process, slot] = OpenFile(file, flags, is_stream)

    def _fopen(self, slot, name, mode):
        self._open(slot, name, STREAM_FLAGS[mode], is_stream=True)

    def _touch(self, name):
        self._find_or_create(name, truncates=True)

    def _close(self, slot):
        del self.open_files[self.process, slot]

    def _put(self, slot, data, offset, **how):
        """Returns the end. Linux appends even what pwrite() gives an offset."""
        opened, size = self._at(slot), self.piece_bytes
        if opened.flags & os.O_APPEND:
            offset, size = len(self.state.of(opened.file)), len(data)
        for start in range(0, len(data), size):
            self._change(Write(opened.file, offset + start, data[start : start + size]), **how)
        return offset + len(data)

    _pwrite = _put

    def _write(self, slot, data, **how):
        if data:
            self._at(slot).position = self._put(slot, data, self._at(slot).position, **how)

    _writev = _write

    def _fwrite(self, slot, data):
        """glibc may write its full buffer first, and then the rest."""
        data = self._at(slot).buffered + data
        count = len(data) - self.result
        first = min(count, STREAM_BUFFER_BYTES)
        self._write(slot, data[:first], is_part_of_bulk=count >= BULK_BYTES)
        self._write(slot, data[first:count], is_part_of_bulk=count >= BULK_BYTES)
        self._at(slot).buffered = data[count:]

    def _fflush(self, slot):
        self._write(slot, self._at(slot).buffered)
        self._at(slot).buffered = b""

    def _fclose(self, slot):
        self._fflush(slot)
        self._close(slot)

    def _read(self, slot, _size):
        self._at(slot).position += len(self.result)

    def _lseek(self, slot, _offset, _whence):
        self._at(slot).position = self.result

    def _fsync(self, slot):
        file = self._at(slot).file
        own = (change for change in self.history.changes if change.effect.file == file)
        self.synced |= {change for change in own if not isinstance(change.effect, Naming)}

    def _ftruncate(self, slot, size):
        self._change(Truncation(self._at(slot).file, size))

    def _truncate(self, name, size):
        self._change(Truncation(self.state.names[name], size))

    def _rename(self, name, new_name):
        file = self.state.names[name]
        if self.state.names.get(new_name) != file:
            self._change(Naming(file, name, new_name))

    def _link(self, name, new_name):
        self._change(Naming(self.state.names[name], gained=new_name))

    def _unlink(self, name):
        self._change(Naming(self.state.names[name], lost=name))
