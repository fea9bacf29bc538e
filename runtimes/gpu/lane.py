"""A lane: the stream, buffers and CUDA graphs that take one batch of one shape through the network and NMS."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from edgetext.runtimes.backends.base import Raw
from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.gpu.device import Device
from edgetext.runtimes.images import Frame
from edgetext.runtimes.manifest import Manifest
from edgetext.runtimes.model import INPUT, OUTPUTS, PLUGIN_TENSORS
from edgetext.runtimes.resize import Layout, resize_into


class Shape(NamedTuple):
    batch: int
    height: int
    width: int


class Network(Protocol):
    """The network at one input shape."""

    total: int
    """Default boxes an image."""
    capturable: bool
    """Whether `enqueue` may be recorded into our CUDA graph. Otherwise it replays one of its own."""

    def bind(self, addresses: dict[str, int]) -> None:
        """Fixes the address of each input and output, by name."""

    def enqueue(self) -> None: ...


class Lane:
    """One thread at a time may use it."""

    def __init__(self, device: Device, network: Network, shape: Shape, manifest: Manifest) -> None:
        self.device, self.network, self.shape = device, network, shape
        each = (shape.batch, network.total)
        self.staging, self.images = device.pinned((*shape, 3), np.uint8), device.empty((*shape, 3), np.uint8)
        self.outputs = [device.empty((*each, 4), np.float32), device.empty(each, np.float32)]
        self.outputs += [device.empty(each, np.int32)] if len(manifest.classes) > 1 else []
        self.workspace = device.empty((*each, kernels.WORKSPACE), np.uint8)
        # The kernel reads and writes these on the host: new settings need no new graph, and only kept rows travel.
        self.settings = device.pinned((len(kernels.SETTINGS),), np.float32)
        self.sizes, self.counts = device.pinned((shape.batch, 2), np.float32), device.pinned((shape.batch,), np.int32)
        self.kept = device.pinned((*each, kernels.ROW), np.float32)
        outputs = [device.address(output) for output in self.outputs]
        buffers = [
            device.address(array) for array in (self.settings, self.sizes, self.workspace, self.kept, self.counts)
        ]
        self._suppress = kernels.suppress(outputs, *each, buffers)
        self._graphs: dict[tuple[bool, bool], Callable[[], None]] = {}
        self.staging.fill(0)
        self.sizes.fill(0)
        tensors = {INPUT: self.images} | dict(zip(OUTPUTS, self.outputs, strict=False))
        if manifest.plugin:
            tensors |= zip(PLUGIN_TENSORS, (self.sizes, self.kept, self.counts), strict=True)
        network.bind({name: device.address(array) for name, array in tensors.items()})
        # TensorRT finishes its set-up for a shape in the first run, which therefore cannot be captured.
        self.enqueue_network(upload=True)
        device.wait()

    def load(self, slot: int, frame: Frame, layout: Layout, *, upload: bool) -> Any:
        """A host frame is resized on the host, because uploading it whole takes longer than shrinking it.

        The result must be held until the stream has finished with it.
        """
        device = self.device
        if isinstance(frame.pixels, np.ndarray):
            resize_into(frame.pixels, layout, self.staging[slot])
            if not upload:
                device.copy(self.images[slot], self.staging[slot])
            return None
        pixels = device.adopt(frame.pixels)
        target = device.address(self.images[slot])
        device.launch(kernels.resize(device.address(pixels), pixels, layout, target, rgb=frame.color == "rgb"))
        return pixels

    def enqueue_network(self, *, upload: bool) -> None:
        if upload:
            self.device.copy(self.images, self.staging)
        self.network.enqueue()

    def enqueue_all(self, setup: AbstractContextManager[Any], *, upload: bool, suppress: bool) -> None:
        """`setup` is held during a capture, which another thread would break by freeing memory."""

        def work() -> None:
            self.enqueue_network(upload=upload)
            if suppress:
                self.device.launch(self._suppress)

        if (upload, suppress) not in self._graphs and self.network.capturable:
            with setup:
                self._graphs[upload, suppress] = self.device.record(work)
        self._graphs.get((upload, suppress), work)()

    def download(self, count: int) -> Raw:
        arrays = [np.empty((count, *output.shape[1:]), output.dtype) for output in self.outputs]
        for array, output in zip(arrays, self.outputs, strict=True):
            self.device.copy(array, output[:count])
        self.device.wait()
        return Raw(*arrays)
