"""Between NumPy's arrays and the typed calls. Only those import this module, and so NumPy."""

import ctypes
import functools
import importlib
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dartio import _dlpack
from dartio._library import BFLOAT16, TEXT, TYPES, Dims, unsigned

Array: TypeAlias = NDArray[Any]

# NumPy has no bfloat16. Without ml_dtypes these records hold its bits, and pass for no number.
_BFLOAT16_BITS = np.dtype([("bfloat16", np.uint16)])
_DTYPES = {
    code: _BFLOAT16_BITS if code == BFLOAT16 else np.dtype(name) for code, name in TYPES.items()
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_DTYPES_BY_NAME = {TYPES[code]: dtype for code, dtype in _DTYPES.items()}


@functools.cache
def _bfloat16() -> np.dtype[Any]:
    try:
        scalar: type[np.generic] = importlib.import_module("ml_dtypes").bfloat16
    except ImportError:
        return _BFLOAT16_BITS
    return np.dtype(scalar)


def dtype_of(code: int) -> np.dtype[Any]:
    return _bfloat16() if code == BFLOAT16 else _DTYPES[code]


def _native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _no_such_type(name: object) -> TypeError:
    return TypeError(f"dartio has no type {name}: convert to one of {', '.join(TYPES.values())}")


def code_of(array: Array) -> int:
    code = _CODES.get(_native(array.dtype))
    if code is None and array.dtype.name == "bfloat16":
        return BFLOAT16
    if code is None:
        raise _no_such_type(array.dtype)
    return code


def _view_of_tensor(tensor: _dlpack.Tensor) -> Array:
    if tensor.type_name not in _DTYPES_BY_NAME:
        raise _no_such_type(tensor.type_name)
    dtype = _DTYPES_BY_NAME[tensor.type_name]
    return np.ndarray(tensor.shape, dtype, tensor.memory, tensor.offset_bytes, tensor.strides_bytes)


def _is_tensor(data: object) -> bool:
    return not isinstance(data, np.ndarray | np.generic) and _dlpack.is_tensor(data)


def view(data: object) -> Array:
    """NumPy would take bytes for one string."""
    if _is_tensor(data):
        try:
            tensor = _dlpack.borrow(data)
        except (BufferError, TypeError) as refusal:
            # One that is sharded, or packed into bits, can still give NumPy a copy.
            if isinstance(refusal, _dlpack.OtherDeviceError) or not hasattr(data, "__array__"):
                raise
        else:
            return _view_of_tensor(tensor)
    return np.asarray(memoryview(data) if isinstance(data, bytes) else data)


def packed(data: object) -> Array:
    """As C takes it. Only what is not like that already is copied."""
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError("the mask would be lost: pass array.filled(value)")
    array = view(data)
    return np.require(array, _native(array.dtype), ["C_CONTIGUOUS", "ALIGNED"])


def blank(dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    return np.empty(shape, dtype)


def writable_view(out: Any) -> Array:
    """Never a copy, as NumPy would make of a list."""
    if _is_tensor(out):
        target = _view_of_tensor(_dlpack.borrow(out))
    else:
        target = out if isinstance(out, np.ndarray) else np.asarray(memoryview(out))
    if not target.flags.writeable:
        raise TypeError("out is read-only")
    return target


def landing_for(target: Array) -> Array:
    """The target itself, if C can write there."""
    fits = target.flags.c_contiguous and target.dtype.isnative
    return target if fits else blank(_native(target.dtype), target.shape)


def sizes(dims: Dims, what: str, ndim: int) -> tuple[int, ...]:
    numbers: Iterable[SupportsIndex] = dims if isinstance(dims, Iterable) else (dims,)
    result = tuple(unsigned(number, f"each size in {what}") for number in numbers)
    if len(result) != ndim:
        raise ValueError(f"{what} is {result}, but the array's ndim is {ndim}")
    return result


def c_sizes(dims: Dims | None, what: str, ndim: int) -> ctypes.Array[ctypes.c_uint64] | None:
    return None if dims is None else (ctypes.c_uint64 * ndim)(*sizes(dims, what, ndim))


def encode_attribute(value: object) -> tuple[int, Array]:
    if isinstance(value, str):
        return TEXT, view(value.encode(errors="surrogateescape"))
    array = packed(value)
    if array.ndim > 1:
        raise ValueError(f"an attribute is text, a number or a vector, not of shape {array.shape}")
    return code_of(array), array


def blank_attribute(code: int, count: int) -> Array:
    return np.empty(count, np.uint8 if code == TEXT else dtype_of(code))


def decode_attribute(code: int, values: Array) -> Any:
    if code == TEXT:
        return values.tobytes().decode(errors="surrogateescape")
    if values.dtype == _BFLOAT16_BITS:
        values = (values["bfloat16"].astype(np.uint32) << 16).view(np.float32)
    return values[0] if values.size == 1 else values
