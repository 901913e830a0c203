"""dartio.h for ctypes, which releases the GIL around each of these calls."""

import ctypes
import importlib.util
import operator
import os
from collections.abc import Iterable
from ctypes import (
    POINTER,
    c_char_p,
    c_double,
    c_int,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    pythonapi,
)
from typing import SupportsIndex

Name = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Dims = SupportsIndex | Iterable[SupportsIndex]

UINT64_MAX = BEFORE_FIRST = 2**64 - 1
PHASES = {"compute": 0, "communicate": 1}
MAX_DIMS = 16
TYPES = {
    1: "int8",
    2: "int16",
    3: "int32",
    4: "int64",
    5: "uint8",
    6: "uint16",
    7: "uint32",
    8: "uint64",
    9: "float32",
    10: "float64",
    11: "complex64",
    12: "complex128",
    14: "bool",
    15: "float16",
    16: "bfloat16",
}
TEXT = 13
BFLOAT16 = 16

NameVisitor = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)


class RawInfo(ctypes.Structure):
    _fields_ = (("type", c_int), ("ndim", c_int), ("shape", c_uint64 * MAX_DIMS))


class RawSummary(ctypes.Structure):
    _fields_ = (
        ("type", c_int),
        ("count", c_uint64),
        ("nans", c_uint64),
        ("min", c_double),
        ("max", c_double),
        ("sum", c_double),
        ("sum_imaginary", c_double),
        ("exact_min", ctypes.c_int64),
        ("exact_max", ctypes.c_int64),
        ("exact_sum_low", c_uint64),
        ("exact_sum_high", ctypes.c_int64),
    )


class RawStats(ctypes.Structure):
    _fields_ = (
        ("bytes_written", c_uint64),
        ("streams_committed", c_uint64),
        ("streams_failed", c_uint64),
        ("wait_s", c_double),
        ("commit_lag_max_s", c_double),
    )


def _load() -> ctypes.CDLL:
    # An editable install keeps the library apart from this file, and the import system knows where.
    packaged = importlib.util.find_spec("dartio.libdartio")
    path = os.environ.get("DARTIO_LIBRARY") or (packaged and packaged.origin)
    if not path:
        raise ImportError("this copy of dartio has no libdartio.so: name one in DARTIO_LIBRARY")
    return ctypes.CDLL(path)


c = _load()
c.dart_init.argtypes = (c_char_p, POINTER(c_void_p))
c.dart_open.argtypes = (c_void_p, c_char_p, POINTER(c_void_p))
c.dart_write.argtypes = (c_void_p, c_void_p, c_size_t)
c.dart_pwrite.argtypes = (c_void_p, c_void_p, c_size_t, c_uint64)
c.dart_truncate.argtypes = (c_void_p, c_uint64)
c.dart_lend.argtypes = (c_void_p, c_void_p, c_size_t)
c.dart_close.argtypes = (c_void_p, POINTER(c_uint64))
c.dart_abort.argtypes = (c_void_p,)
c.dart_wait.argtypes = (c_void_p, c_uint64, c_double)
c.dart_would_block.argtypes = (c_void_p, c_size_t)
c.dart_phase.argtypes = (c_void_p, c_int)
c.dart_get_stats.argtypes = (c_void_p, POINTER(RawStats), c_size_t)
c.dart_finalize.argtypes = (c_void_p,)
c.dart_open_step.argtypes = (c_void_p, c_char_p, c_uint64, POINTER(c_void_p))
c.dart_latest_step.argtypes = (c_void_p, c_char_p, c_uint64, POINTER(c_uint64), POINTER(c_uint32))
c.dart_size.argtypes = (c_void_p, c_char_p, POINTER(c_uint64))
c.dart_read.argtypes = (c_void_p, c_char_p, c_void_p, c_size_t, c_uint64)
c.dart_get_rank.argtypes = (c_void_p, POINTER(c_uint32), POINTER(c_uint32))
_DIMS = POINTER(c_uint64)
_VARIABLE = (c_void_p, c_char_p, c_uint64, c_char_p)  # client, series, step, name
c.dart_put.argtypes = (c_void_p, c_char_p, c_int, c_int, _DIMS, _DIMS, _DIMS, c_void_p)
c.dart_put_attribute.argtypes = (c_void_p, c_char_p, c_char_p, c_int, c_size_t, c_void_p)
c.dart_get.argtypes = (*_VARIABLE, c_int, c_int, _DIMS, _DIMS, c_void_p)
c.dart_inquire.argtypes = (*_VARIABLE, POINTER(RawInfo))
c.dart_get_summary.argtypes = (*_VARIABLE, POINTER(RawSummary))
c.dart_get_attribute.argtypes = (*_VARIABLE, c_char_p, c_int, c_size_t, c_void_p)
c.dart_inquire_attribute.argtypes = (*_VARIABLE, c_char_p, POINTER(c_int), POINTER(c_size_t))
c.dart_list_variables.argtypes = (c_void_p, c_char_p, c_uint64, NameVisitor, c_void_p)
c.dart_list_attributes.argtypes = (*_VARIABLE, NameVisitor, c_void_p)
c.dart_mark_failed.argtypes = (c_void_p,)
c.dart_last_error.restype = c_char_p

# runtime/client/python.h
c.dart_python_adopt.argtypes = (c_void_p, c_void_p, ctypes.c_ulong)
c.dart_python_is_suspended.argtypes = (c_void_p,)
c.dart_python_next_step.argtypes = (
    *(c_void_p, c_char_p, c_uint64, c_double),
    *(POINTER(c_uint64), POINTER(c_uint32)),
)
c.dart_python_dismiss_followers.argtypes = (c_void_p,)
c.dart_python_drain.argtypes = (c_void_p,)
c.dart_python_conclude.argtypes = (c_void_p,)
raise_interruption = ctypes.PYFUNCTYPE(None)(("dart_python_raise", c))
PYTHON_CALLS = (c_void_p * 5)(
    ctypes.cast(pythonapi.PyGILState_Ensure, c_void_p),
    ctypes.cast(pythonapi.PyGILState_Release, c_void_p),
    ctypes.cast(pythonapi.PyErr_CheckSignals, c_void_p),
    ctypes.cast(pythonapi.PyErr_Fetch, c_void_p),
    ctypes.cast(pythonapi.PyErr_Restore, c_void_p),
)


def last_error() -> str:
    text: bytes = c.dart_last_error()
    return text.decode(errors="backslashreplace")


def check(result: int) -> int:
    """For a negative result of this thread's last call, raises the OSError, or what a signal's
    handler raised to end the call."""
    if result < 0:
        raise_interruption()
        raise OSError(-result, last_error())
    return result


def unsigned(number: SupportsIndex, what: str, most: int = UINT64_MAX) -> int:
    """ctypes would wrap a number that does not fit, without a word."""
    value = operator.index(number)
    if not 0 <= value <= most:
        raise ValueError(f"{what} must be between 0 and {most}, not {value}")
    return value


def c_string(text: Name) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} has a null byte in it")
    return encoded
