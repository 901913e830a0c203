"""Tensors that speak only DLPack, and bfloat16 without ml_dtypes. NumPy makes the capsules."""

import ctypes

import numpy as np

BFLOAT16_BITS = np.dtype([("bfloat16", "u2")])
DL_BFLOAT, DL_FLOAT8_E5M2, DL_CUDA = 4, 12, 2

_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def as_bfloat16(values):
    """Cuts off the lower bits."""
    return (np.asarray(values, "f4").view("u4") >> 16).astype("u2").view(BFLOAT16_BITS)


def widened(array):
    if array.dtype != BFLOAT16_BITS:
        return array
    return (array.view("u2").astype("u4") << 16).view("f4")


class Tensor:
    """Each export holds a reference to `array`, which its deleter gives back. `fields` overwrite
    bytes of the description."""

    def __init__(self, array, is_versioned=True, **fields):
        self.array, self.is_versioned, self.fields = array, is_versioned, fields

    def __dlpack__(self, **options):
        if options and not self.is_versioned:
            raise TypeError("unexpected keyword argument")
        capsule = self.array.__dlpack__(**options)
        start = _contents(capsule, b"dltensor_versioned" if options else b"dltensor")
        tensor = start + (32 if options else 0)
        places = {"major": start, "flags": start + 24, "device": tensor + 8, "code": tensor + 20}
        for name, value in self.fields.items():
            if name == "byte_offset":
                ctypes.c_uint64.from_address(tensor).value -= value
                ctypes.c_uint64.from_address(tensor + 40).value += value
            else:
                ctypes.c_uint8.from_address(places[name]).value = value
        return capsule


class FrozenTensor(Tensor, bytes):
    """Like JAX's: its capsule cannot say that it is immutable, and its buffer does."""

    def __new__(cls, *arguments, **keywords):
        return super().__new__(cls)


class RemoteTensor:
    def __dlpack_device__(self):
        return DL_CUDA, 0

    def __dlpack__(self, **options):
        raise AssertionError("it must not be exported")

    def __array__(self, *arguments, **options):
        raise AssertionError("it must not be copied")
