"""The memory of a tensor that has `__dlpack__`, as a buffer.

The capsule is borrowed and never marked as used. So its own destructor calls the deleter, once,
when the last view is gone, wherever an exception or Ctrl-C cuts this code short.
"""

import ctypes
import math
from ctypes import POINTER, PYFUNCTYPE, c_char_p, c_int, c_int32, c_void_p, py_object, pythonapi
from typing import Any, NamedTuple, Protocol

_HOST_DEVICES = {1, 3, 11}  # the CPU, and memory that CUDA or ROCm has pinned on it
_DEVICE_NAMES = {2: "CUDA", 4: "OpenCL", 8: "Metal", 10: "ROCm", 13: "CUDA managed", 14: "oneAPI"}
_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BOOL = 6
_READ_ONLY, _IS_COPIED = 1, 2

_is_capsule = PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_IsValid", pythonapi))
_contents = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
_is_buffer = PYFUNCTYPE(c_int, py_object)(("PyObject_CheckBuffer", pythonapi))


class Producer(Protocol):
    def __dlpack__(self) -> Any: ...


class OtherDeviceError(BufferError):
    pass


class _DLTensor(ctypes.Structure):
    """It is also how a DLManagedTensor starts."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(ctypes.c_int64)),
        ("strides", POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
        ("flags", ctypes.c_uint64),
        ("dl_tensor", _DLTensor),
    )


class Tensor(NamedTuple):
    memory: memoryview  # from its lowest byte to its highest. It keeps the tensor alive
    offset_bytes: int  # of the first element
    type_name: str  # as NumPy spells it
    shape: tuple[int, ...]
    strides_bytes: tuple[int, ...]
    is_c_contiguous: bool


def is_tensor(data: object) -> bool:
    return hasattr(data, "__dlpack__")


def borrow(producer: Any) -> Tensor:
    capsule = _export(producer)
    raw, is_writable = _unwrap(capsule, producer)
    _require_host(raw.device_type)
    if raw.bits % 8 or raw.lanes != 1:
        raise TypeError(f"dartio has no type of {raw.lanes} x {raw.bits} bits")
    element_bytes, shape = raw.bits // 8, tuple(raw.shape[: raw.ndim])
    packed = tuple(element_bytes * math.prod(shape[d + 1 :]) for d in range(raw.ndim))
    if 0 in shape:
        return Tensor(memoryview(bytearray()), 0, _type_name(raw), shape, packed, True)

    # The stride of a dimension of one element means nothing, and may be anything.
    strides = tuple(
        raw.strides[d] * element_bytes if raw.strides and shape[d] > 1 else packed[d]
        for d in range(raw.ndim)
    )
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    span_type = ctypes.c_ubyte * (sum(map(abs, reaches)) + element_bytes)
    span: Any = span_type.from_address((raw.data or 0) + raw.byte_offset - before)
    span.capsule = capsule
    memory = memoryview(span)
    if not is_writable or 0 in strides:  # broadcast, as NumPy has it
        memory = memory.toreadonly()
    return Tensor(memory, before, _type_name(raw), shape, strides, strides == packed)


def _export(producer: Any) -> object:
    if hasattr(producer, "__dlpack_device__"):
        _require_host(producer.__dlpack_device__()[0])
    if hasattr(producer, "is_neg") and producer.is_neg():  # PyTorch would export the wrong signs
        raise BufferError("the tensor is negated lazily: pass tensor.resolve_neg()")
    try:
        return producer.__dlpack__(max_version=(1, 0))
    except TypeError:  # it is older than DLPack 1.0
        return producer.__dlpack__()


def _unwrap(capsule: object, producer: object) -> tuple[_DLTensor, bool]:
    """The description, and whether a write to that memory is one that the producer allows."""
    if _is_capsule(capsule, b"dltensor_versioned"):
        managed = _DLManagedTensorVersioned.from_address(_contents(capsule, b"dltensor_versioned"))
        if managed.major != 1:
            raise BufferError(f"the tensor is of DLPack {managed.major}, and dartio knows only 1")
        return managed.dl_tensor, not managed.flags & (_READ_ONLY | _IS_COPIED)
    if not _is_capsule(capsule, b"dltensor"):
        raise BufferError(f"__dlpack__ gave {capsule!r}, and no unused DLPack capsule")
    # This form has no flags. Immutable tensors, like JAX's, tell by the buffer protocol instead.
    is_writable = not _is_buffer(producer) or _has_writable_buffer(producer)
    return _DLTensor.from_address(_contents(capsule, b"dltensor")), is_writable


def _has_writable_buffer(producer: Any) -> bool:
    try:
        return not memoryview(producer).readonly
    except (BufferError, TypeError, ValueError):
        return False


def _require_host(device_type: int) -> None:
    if device_type not in _HOST_DEVICES:
        device = _DEVICE_NAMES.get(device_type, f"type {int(device_type)}")
        raise OtherDeviceError(
            f"the tensor is on a device ({device}), and dartio takes only the CPU's memory: "
            "use a copy there, such as tensor.cpu()"
        )


def _type_name(raw: _DLTensor) -> str:
    if (raw.code, raw.bits) == (_BOOL, 8):
        return "bool"
    if raw.code in _TYPE_NAMES:
        return f"{_TYPE_NAMES[raw.code]}{raw.bits}"
    return f"for DLPack's code {raw.code} of {raw.bits} bits"
