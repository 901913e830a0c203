"""The address of an object's bytes. ctypes alone gives it only for writable objects."""

import ctypes
import re
import sys
from ctypes import POINTER, PYFUNCTYPE, c_int, c_ssize_t, c_void_p, py_object, pythonapi
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, cast

from dartio import _dlpack

if TYPE_CHECKING:
    from typing_extensions import Buffer


class _Array(Protocol):
    """Before Python 3.12, numpy's type hints do not say that an array is a buffer."""

    @property
    def __array_interface__(self) -> dict[str, Any]: ...


Data: TypeAlias = "Buffer | _Array | _dlpack.Producer"


class _PyBuffer(ctypes.Structure):
    """Py_buffer, whose layout is part of the stable ABI."""

    _fields_ = (
        ("buf", c_void_p),
        ("obj", c_void_p),
        ("len", c_ssize_t),
        ("itemsize", c_ssize_t),
        ("readonly", c_int),
        ("ndim", c_int),
        ("format_shape_strides_suboffsets_internal", c_void_p * 5),
    )


_PYBUF_SIMPLE = 0
_FIELD_NAMES = re.compile(":[^:]*:")
_NOT_CONTIGUOUS = (
    "the data is not C-contiguous: pass numpy.ascontiguousarray(array) or tensor.contiguous(), "
    "or array.T for the bytes of a Fortran-ordered array as they lie"
)

_get_buffer = PYFUNCTYPE(c_int, py_object, POINTER(_PyBuffer), c_int)(
    ("PyObject_GetBuffer", pythonapi)
)
_release_buffer = PYFUNCTYPE(None, POINTER(_PyBuffer))(("PyBuffer_Release", pythonapi))
_new_bytes = PYFUNCTYPE(py_object, c_void_p, c_ssize_t)(("PyBytes_FromStringAndSize", pythonapi))
keep_forever = PYFUNCTYPE(None, py_object)(("Py_IncRef", pythonapi))


def pin(data: Data) -> memoryview:
    """Until this view is released, the object can be neither freed nor resized."""
    try:
        view = memoryview(cast("Buffer", data))
    except (BufferError, TypeError, ValueError):
        if not _dlpack.is_tensor(data):
            raise
        return _pin_tensor(data)
    if not view.c_contiguous:
        raise BufferError(_NOT_CONTIGUOUS)
    if "O" in _FIELD_NAMES.sub("", view.format):
        raise TypeError("the data holds references to Python objects: use pickle")
    return view


def _pin_tensor(data: Any) -> memoryview:
    if (numpy := sys.modules.get("numpy")) and isinstance(data, numpy.ndarray):
        # It gives out ml_dtypes' bfloat16 neither as a buffer nor by DLPack.
        return pin(data.view("u2")) if data.dtype.name == "bfloat16" else memoryview(data)
    tensor = _dlpack.borrow(data)
    if not tensor.is_c_contiguous:
        raise BufferError(_NOT_CONTIGUOUS)
    return tensor.memory


def address(view: memoryview) -> int:
    buffer = _PyBuffer()
    try:
        _get_buffer(view, buffer, _PYBUF_SIMPLE)
        return buffer.buf or 0
    finally:
        _release_buffer(buffer)


def blank_bytes(size: int) -> bytes:
    """For C to fill in before anything else sees it."""
    return cast(bytes, _new_bytes(None, size))
