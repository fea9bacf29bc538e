"""Frames that another library holds on a GPU."""

import ctypes
from typing import Any, NamedTuple

from edgetext.runtimes.errors import ImageError

_UINT8 = (1, 8, 1)
"""DLPack's type code, bits and lanes."""
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """DLTensor, with which a capsule's content starts."""

    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("axes", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_uint64),
    )


class DeviceImage(NamedTuple):
    """uint8 (H, W, 3) in a GPU's memory."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    owner: Any = None
    """Keeps that memory alive."""


def borrow(array: Any, stream: int) -> DeviceImage:
    """The array's library makes `stream` wait for what the calling thread has asked of it so far.

    The capsule is never marked as used, so dropping it gives the array back.
    """
    capsule = array.__dlpack__(stream=stream)
    tensor = _Tensor.from_address(_pointer_of(capsule, b"dltensor"))
    shape = tuple(tensor.shape[: tensor.axes]) if tensor.axes else ()
    if (tensor.code, tensor.bits, tensor.lanes) != _UINT8 or shape[2:] != (3,):
        kind = getattr(array, "dtype", f"{tensor.bits}-bit")
        raise ImageError(f"A GPU frame is uint8 (height, width, 3), not {kind} {shape}. Convert it.")
    strides = tuple(tensor.strides[:3]) if tensor.strides else (3 * shape[1], 3, 1)
    return DeviceImage(tensor.data + tensor.offset, shape, strides, capsule)
