"""Makes the file calls that seeds dictate, and prints each result. Usage: FIRST_SEED COUNT"""

import ctypes
import errno
import fcntl
import mmap
import os
import random
import sys
import zlib
from ctypes import c_char_p, c_int, c_long, c_size_t, c_void_p
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)
for function, result, *parameters in [
    ("fopen", c_void_p, c_char_p, c_char_p),
    ("fwrite", c_size_t, c_char_p, c_size_t, c_size_t, c_void_p),
    ("fread", c_size_t, c_char_p, c_size_t, c_size_t, c_void_p),
    ("fseek", c_int, c_void_p, c_long, c_int),
    ("ftell", c_long, c_void_p),
    *[(name, c_int, c_void_p) for name in ("fflush", "fclose", "fileno")],
]:
    getattr(libc, function).restype, getattr(libc, function).argtypes = result, parameters

NAMES = ["a.ckpt", "b.ckpt", "c.ckpt", "d.ckpt", "e.ckpt", "other", "sub/a.ckpt", "no/a.ckpt"]
OPENINGS = [
    *[os.O_WRONLY | os.O_CREAT | os.O_TRUNC, os.O_RDWR | os.O_CREAT | os.O_TRUNC] * 4,
    os.O_WRONLY | os.O_CREAT | os.O_EXCL,
    os.O_WRONLY | os.O_CREAT | os.O_APPEND,
    os.O_RDWR | os.O_CREAT,
    os.O_WRONLY | os.O_TRUNC,
    os.O_RDONLY,
]


class Player:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.descriptors = []

    def name(self):
        return self.random.choice(NAMES)

    def size(self):
        return self.random.randrange(1 << self.random.choice([1, 6, 13, 17]))

    def data(self):
        return self.random.randbytes(self.size())

    def fd(self):
        return self.random.choice(self.descriptors)

    def open(self):
        flags, mode = self.random.choice(OPENINGS), self.random.choice([0o666, 0o600, 0o754])
        self.descriptors.append(os.open(self.name(), flags, mode))

    def close(self):
        os.close(self.descriptors.pop(self.random.randrange(len(self.descriptors))))

    def map(self):
        with mmap.mmap(self.fd(), 0) as memory:
            memory[-1] ^= 1

    def describe(self, status):
        return status.st_size, status.st_mode, status.st_nlink

    def checkpoint(self):
        temporary = self.name()
        with Path(temporary).open("wb") as file:
            file.write(self.data())
            file.flush()
            os.fsync(file.fileno())
        Path(temporary).rename(self.name())
        Path(self.name()).unlink()

    def stdio(self):
        mode = self.random.choice([b"w", b"wb", b"w+", b"a", b"a+", b"wx", b"r+"])
        stream = libc.fopen(self.name().encode(), mode)
        if not stream:
            return ctypes.get_errno()
        results = []
        for _ in range(self.random.randrange(8)):
            data, whence = self.data(), self.random.randrange(3)
            results += [libc.fwrite(data, 1, len(data), stream), libc.ftell(stream)]
            if self.random.random() < 0.5:
                results += [libc.fseek(stream, self.size() - 30, whence), libc.ftell(stream)]
            if self.random.random() < 0.2 and libc.fflush(stream) == 0:
                results.append(self.describe(os.fstat(libc.fileno(stream))))
                if b"+" in mode:
                    buffer = ctypes.create_string_buffer(50)
                    results += [libc.fread(buffer, 1, 50, stream), buffer.raw]
                    libc.fseek(stream, 0, os.SEEK_CUR)
        return results, libc.fclose(stream)

    def calls(self):
        """Each with its weight."""
        fd, size, data, name, choice = self.fd, self.size, self.data, self.name, self.random.choice
        by_name = [
            (6, self.open),
            (3, self.checkpoint),
            (3, self.stdio),
            (1, lambda: zlib.crc32(Path(name()).read_bytes())),
            (1, lambda: self.describe(Path(name()).stat())),
            (1, lambda: Path(name()).rename(name())),
            (2, lambda: Path(name()).unlink()),
            (1, lambda: os.access(name(), os.W_OK)),
            (0.5, lambda: os.statvfs(name()).f_bsize),
            (0.5, lambda: sorted(path.name for path in Path().iterdir())),
            (0.3, lambda: os.link(name(), name())),
            (0.3, lambda: Path(name()).symlink_to(name())),
            (0.3, lambda: Path(name()).chmod(0o640)),
            (0.3, lambda: os.truncate(name(), size())),
            (0.3, lambda: Path("sub").rename("no")),
            (0.3, lambda: Path("no").rename("sub")),
        ]
        by_descriptor = [
            (8, self.close),
            (10, lambda: os.write(fd(), data())),
            (5, lambda: os.pwrite(fd(), data(), size())),
            (2, lambda: os.writev(fd(), [data(), b"", data()])),
            (2, lambda: os.pwritev(fd(), [data(), data()], size())),
            (5, lambda: os.lseek(fd(), size() - 30, choice([0, 1, 2]))),
            (3, lambda: os.ftruncate(fd(), size())),
            (1, lambda: os.posix_fallocate(fd(), size(), size())),
            (2, lambda: os.fsync(fd())),
            (2, lambda: self.describe(os.fstat(fd()))),
            (1, lambda: os.fchmod(fd(), 0o660)),
            (1, lambda: self.descriptors.append(os.dup(fd()))),
            (1, lambda: bool(os.dup2(fd(), fd()))),
            (1, lambda: fcntl.fcntl(fd(), fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)),
            (0.5, lambda: zlib.crc32(os.pread(fd(), size(), size()))),
            (0.2, lambda: os.sendfile(fd(), fd(), 0, 10)),
            (0.2, self.map),
        ]
        return by_name + (by_descriptor if self.descriptors else [])

    def play(self):
        for step in range(60):
            weights, calls = zip(*self.calls(), strict=True)
            (call,) = self.random.choices(calls, weights)
            try:
                result = call()
            except OSError as error:
                result = errno.errorcode[error.errno]
            except ValueError as error:  # from mmap
                result = error
            print(Path.cwd().name, step, f"line {call.__code__.co_firstlineno}", result)
        while self.descriptors:
            self.close()


first, count = map(int, sys.argv[1:])
home = Path.cwd()
for seed in range(first, first + count):
    (home / str(seed) / "sub").mkdir(parents=True)
    os.chdir(home / str(seed))
    Player(seed).play()
