"""Makes the file calls that come on its standard input, and answers each on its standard output.

A call is a function's name and its arguments, in the format of `marshal`. The answer is its result,
or the name of its error. Open files are known by a slot that the caller chooses.
"""

import ctypes
import errno
import fcntl
import marshal
import mmap
import os
import sys

LIBC = ctypes.CDLL(None, use_errno=True)
LIBC.fopen.restype = ctypes.c_void_p
descriptors, streams = {}, {}


def unless(has_failed):
    if has_failed:
        raise OSError(ctypes.get_errno(), "")


def facts(status):
    """The first part must equal a plain run's. The rest can only be like it."""
    return (status.st_mode, status.st_nlink, status.st_size), status.st_ino, status.st_mtime_ns


def open_(slot, name, flags):
    descriptors[slot] = os.open(name, flags, 0o640)


def fopen(slot, name, mode):
    stream = LIBC.fopen(name.encode(), mode.encode())
    unless(not stream)
    streams[slot] = ctypes.c_void_p(stream)
    descriptors[slot] = LIBC.fileno(streams[slot])


def fwrite(slot, data):
    """Returns how much the stream still holds."""
    unless(LIBC.fwrite(data, 1, len(data), streams[slot]) != len(data))
    return LIBC["__fpending"](streams[slot])


def fclose(slot):
    del descriptors[slot]
    unless(LIBC.fclose(streams.pop(slot)) != 0)


def slurp(name):
    """Reads all of a file through stdio."""
    fopen("slurp", name, "r")
    buffer, pieces = ctypes.create_string_buffer(50_000), []
    while count := LIBC.fread(buffer, 1, len(buffer), streams["slurp"]):
        pieces.append(buffer.raw[:count])
    has_failed = LIBC.ferror(streams["slurp"])
    fclose("slurp")
    unless(has_failed)
    return b"".join(pieces)


def map_(slot):
    if os.fstat(descriptors[slot]).st_size == 0:
        return b""
    with mmap.mmap(descriptors[slot], 0, prot=mmap.PROT_READ) as mapping:
        return mapping[:]


def on_descriptor(function):
    return lambda slot, *arguments: function(descriptors[slot], *arguments)


CALLS = {
    "open": open_,
    "touch": lambda name: os.close(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o640)),
    "close": lambda slot: os.close(descriptors.pop(slot)),
    "write": on_descriptor(os.write),
    "writev": on_descriptor(lambda fd, data: os.writev(fd, [data[:7], b"", data[7:]])),
    "pwrite": on_descriptor(os.pwrite),
    "read": on_descriptor(os.read),
    "pread": on_descriptor(os.pread),
    "lseek": on_descriptor(os.lseek),
    "ftruncate": on_descriptor(os.ftruncate),
    "fsync": on_descriptor(os.fsync),
    "flock": on_descriptor(fcntl.flock),
    "lockf": on_descriptor(fcntl.lockf),
    "fstat": on_descriptor(lambda fd: facts(os.fstat(fd))),
    "mmap": map_,
    "fopen": fopen,
    "fwrite": fwrite,
    "fflush": lambda slot: unless(LIBC.fflush(streams[slot]) != 0),
    "fclose": fclose,
    "slurp": slurp,
    "stat": lambda name: facts(os.stat(name)),  # noqa: PTH116
    "access": lambda name: os.access(name, os.F_OK),
    "list": lambda name: sorted(set(os.listdir(name)) - {".dartio"}),  # noqa: PTH208
    "truncate": os.truncate,
    "rename": os.rename,
    "link": os.link,
    "unlink": os.unlink,
}


def answer(verb, *arguments):
    try:
        return CALLS[verb](*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    except KeyError:  # the slot's open has failed
        return "EBADF"


def main(directory):
    os.chdir(directory)
    while sys.stdin.buffer.peek(1):
        sys.stdout.buffer.write(marshal.dumps(answer(*marshal.load(sys.stdin.buffer))))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
