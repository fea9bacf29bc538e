"""The rest of a GPU for the stand-in driver: a network on onnxruntime's CPU provider, and another library's arrays."""

import numpy as np
import onnxruntime

from edgetext.runtimes.backends.cuda import fixed_options
from edgetext.runtimes.gpu.device import Memory, open_device
from edgetext.runtimes.gpu.pipeline import GpuBackend


class Resident:
    """An array on a GPU. It is filled on the stream that it is handed to, and only once something waits for that."""

    def __init__(self, driver, array, index=0):
        self.driver, self.array, self.device, self.dtype = driver, array.copy(), open_device(index), array.dtype
        with self.device.current():
            self.memory = Memory(self.device, array.nbytes)

    def copy(self):
        return Resident(self.driver, self.array, self.device.index)

    def __dlpack_device__(self):
        return 2, self.device.index

    def __dlpack__(self, stream):
        view = self.driver.view(self.memory.address, self.array.shape, self.dtype).view(_Owning)
        view.memory = self.memory
        self.driver.enqueue(stream, lambda: np.copyto(view, self.array))
        return view.__dlpack__()


class _Owning(np.ndarray):
    """Takes an attribute, to keep its memory alive."""


class HostNetwork:
    def __init__(self, driver, model, shape, stream):
        self.session = onnxruntime.InferenceSession(model.content, fixed_options(shape), ["CPUExecutionProvider"])
        self.driver, self.shape, self.stream = driver, shape, int(stream.handle)
        self.total = self.session.get_outputs()[1].shape[1]

    def bind(self, addresses):
        self.addresses = addresses

    def enqueue(self):
        self.driver.enqueue(self.stream, self.run)

    def run(self):
        images, *addresses = self.addresses.values()
        outputs = self.session.run(None, {"images": self.driver.view(images, (*self.shape, 3), np.uint8)})
        for address, output in zip(addresses, outputs, strict=True):
            self.driver.view(address, output.shape, output.dtype)[:] = output

    def capturable(self):
        return True


class HostBackend(GpuBackend):
    name = description = "host"
    concurrency = 3

    def __init__(self, driver, model, index=0):
        super().__init__(model.manifest, open_device(index))
        self.driver, self.model = driver, model

    def open_network(self, shape, stream):
        return HostNetwork(self.driver, self.model, shape, stream)
