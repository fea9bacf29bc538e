"""The GPU pipeline on the CPU: its own kernels compiled by g++, and onnxruntime's CPU provider as the network."""

import contextlib
import ctypes
import subprocess
import threading
from pathlib import Path

import numpy as np
import onnxruntime

from edgetext.runtimes.backends.cuda import fixed_options
from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.gpu.pipeline import GpuBackend


class Resident:
    """Stands for a frame in device memory."""

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __dlpack_device__(self):
        return 2, 0


class HostDevice:
    index = stream = 0
    current = contextlib.nullcontext

    def __init__(self, folder):
        (folder / "kernels.cu").write_text(kernels.source())
        source, library = Path(__file__).with_name("host.cpp"), folder / "kernels.so"
        subprocess.run(
            ["g++", "-std=c++20", "-O1", "-shared", "-fPIC", "-pthread", "-I", folder, source, "-o", library],
            check=True,
        )
        self.library, self.launching = ctypes.CDLL(str(library)), threading.Lock()

    def empty(self, shape, dtype):
        """Full of 0xFF, which is NaN and -1, so that reading what was never written shows."""
        return np.full(int(np.prod(shape)) * np.dtype(dtype).itemsize, 255, np.uint8).view(dtype).reshape(shape)

    pinned = empty

    def with_own_stream(self):
        return self

    def adopt(self, frame):
        return frame.array

    def address(self, array):
        return array.ctypes.data

    def copy(self, target, source):
        ctypes.memmove(target.ctypes.data, source.ctypes.data, source.nbytes)

    def launch(self, launch, stream=None):
        values = [np.array(value) for value in launch.arguments]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        sizes = (ctypes.c_int * 32)(*(value.nbytes for value in values))
        with self.launching:  # The stand-in's shared memory is static.
            assert getattr(self.library, f"host_{launch.name}")(launch.blocks, launch.threads, pointers, sizes) == 0

    def record(self, work):
        return work

    def wait(self):
        pass


class HostNetwork:
    capturable = True

    def __init__(self, model, shape):
        self.session = onnxruntime.InferenceSession(model.content, fixed_options(shape), ["CPUExecutionProvider"])
        self.shape, self.total = shape, self.session.get_outputs()[1].shape[1]

    def bind(self, addresses):
        images, *outputs = addresses.values()
        self.images = np.ctypeslib.as_array(ctypes.cast(images, ctypes.POINTER(ctypes.c_uint8)), (*self.shape, 3))
        self.outputs = outputs

    def enqueue(self):
        for address, output in zip(self.outputs, self.session.run(None, {"images": self.images}), strict=True):
            ctypes.memmove(address, output.ctypes.data, output.nbytes)


class HostBackend(GpuBackend):
    name = description = "host"
    concurrency = 3

    def __init__(self, model, device):
        super().__init__(model.manifest, device)
        self.model = model

    def open_network(self, shape, device):
        return HostNetwork(self.model, shape)
