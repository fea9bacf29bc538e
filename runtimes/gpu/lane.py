"""A lane: the stream, buffers and CUDA graphs that take one batch of one shape through the network and NMS."""

import math
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from edgetext.runtimes.backends.base import Raw
from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.gpu.device import Graph, Memory, Stream
from edgetext.runtimes.manifest import Manifest
from edgetext.runtimes.model import INPUT, OUTPUTS, PLUGIN_TENSORS


class Shape(NamedTuple):
    batch: int
    height: int
    width: int


class Network(Protocol):
    """The network at one input shape."""

    total: int
    """Default boxes an image."""

    def bind(self, addresses: dict[str, int]) -> None:
        """Fixes the address of each input and output, by name."""

    def enqueue(self) -> None: ...

    def capturable(self) -> bool:
        """Whether `enqueue` may be recorded into our CUDA graph, once it has run."""


class Lane:
    """One thread at a time may use it."""

    def __init__(self, stream: Stream, network: Network, shape: Shape, manifest: Manifest) -> None:
        self.network, self.stream, self.shape, device = network, stream, shape, stream.device
        each = (shape.batch, network.total)
        self._image_bytes = shape.height * shape.width * 3
        self._images = Memory(device, shape.batch * self._image_bytes)
        self._formats: list[tuple[tuple[int, ...], Any]] = [
            ((network.total, 4), np.float32),
            ((network.total,), np.float32),
        ]
        if len(manifest.classes) > 1:
            self._formats.append(((network.total,), np.int32))
        self._outputs = [Memory(device, 4 * shape.batch * math.prod(axes)) for axes, _ in self._formats]
        self._workspace = Memory(device, kernels.workspace_bytes(*each))
        # The kernels read and write these on the host: new settings need no new graph, and only kept rows travel.
        self.settings = device.pinned((len(kernels.SETTINGS),), np.float32)
        self.sizes, self.counts = device.pinned((shape.batch, 2), np.float32), device.pinned((shape.batch,), np.int32)
        self.kept = device.pinned((*each, kernels.ROW), np.float32)
        settings, sizes, kept, counts = (
            array.ctypes.data for array in (self.settings, self.sizes, self.kept, self.counts)
        )
        outputs = [output.address for output in self._outputs]
        self._suppress = kernels.suppress(outputs, *each, (settings, sizes, self._workspace.address, kept, counts))
        tensors = {INPUT: self._images.address} | dict(zip(OUTPUTS, outputs, strict=False))
        if manifest.plugin:
            tensors |= zip(PLUGIN_TENSORS, (sizes, kept, counts), strict=True)
        network.bind(tensors)
        # TensorRT finishes its set-up for a shape in the first run, which therefore cannot be captured.
        self.sizes.fill(0)
        stream.clear(self._images.address, shape.batch * self._image_bytes)
        network.enqueue()
        stream.wait()
        self._capturable = network.capturable()
        self._graphs: dict[bool, Graph] = {}

    def image(self, slot: int) -> int:
        """The address of that part of the input."""
        return self._images.address + slot * self._image_bytes

    def enqueue(self, setup: AbstractContextManager[Any], *, suppress: bool) -> None:
        """`setup` is held during a capture, which another thread would break by freeing memory."""

        def work() -> None:
            self.network.enqueue()
            for launch in self._suppress if suppress else ():
                self.stream.launch(launch)

        if self._capturable and suppress not in self._graphs:
            with setup:
                self._graphs[suppress] = Graph(self.stream, work)
        self._graphs.get(suppress, work)()

    def download(self, count: int) -> Raw:
        arrays = [np.empty((count, *axes), dtype) for axes, dtype in self._formats]
        for array, output in zip(arrays, self._outputs, strict=True):
            self.stream.download(array, output.address)
        self.stream.wait()
        return Raw(*arrays)
