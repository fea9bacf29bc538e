"""A lane: the stream, buffers and CUDA graphs that take one batch of one shape through the network and NMS."""

import logging
import math
from enum import Enum, auto

import numpy as np

from edgetext.runtimes.errors import RuntimeUnavailableError
from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.gpu.device import Graph, Memory, Stream
from edgetext.runtimes.manifest import Manifest
from edgetext.runtimes.outputs import INPUT, MAP_STRIDES, PLUGIN_COUNTS, PLUGIN_ROWS, PLUGIN_SIZES
from edgetext.runtimes.pipelines.shapes import Shape
from edgetext.runtimes.runners.base import Tensors
from edgetext.runtimes.runners.gpu import Context

log = logging.getLogger(__name__)

_CAPTURE_ATTEMPTS = 3


class Suppression(Enum):
    """What runs NMS."""

    KERNELS = auto()
    PLUGIN = auto()
    HOST = auto()


class Lane:
    """One thread at a time may use it."""

    def __init__(self, stream: Stream, context: Context, shape: Shape, manifest: Manifest) -> None:
        self.context, self.stream, self.shape, device = context, stream, shape, stream.device
        self._types = {str(name): context.outputs[name] for name in manifest.outputs}
        batch, total = self._types["scores"].shape
        input_bytes = math.prod(shape) * 3
        self.images = Memory(device, input_bytes)
        self._outputs = {name: Memory(device, tensor.nbytes) for name, tensor in self._types.items()}
        self._workspace = Memory(device, kernels.workspace_bytes(batch, total))

        # The kernels read and write these on the host: new settings need no new graph, and only kept rows travel.
        self.settings = device.pinned((len(kernels.SETTINGS),), np.float32)
        self.sizes = device.pinned((batch, 2), np.float32)
        self._counts = device.pinned((batch,), np.int32)
        rows = device.pinned((batch, total, kernels.ROW), np.float32)
        # The rows hold the boxes and the scores. Each other output has a pinned twin.
        twins = {name: device.pinned(*self._types[name]) for name in self._types if name not in ("boxes", "scores")}
        self._maps = {name: twin for name, twin in twins.items() if name in MAP_STRIDES}
        picked = {name: twin for name, twin in twins.items() if name not in MAP_STRIDES}
        self._columns = {"boxes": rows[..., :4], "scores": rows[..., 4]} | picked

        addresses = {name: memory.address for name, memory in self._outputs.items()}
        job = kernels.Job(
            boxes=addresses["boxes"],
            scores=addresses["scores"],
            settings=self.settings.ctypes.data,
            sizes=self.sizes.ctypes.data,
            workspace=self._workspace.address,
            kept=rows.ctypes.data,
            counts=self._counts.ctypes.data,
            batch=batch,
            total=total,
        )
        self._suppress = kernels.suppress(job)
        self._pick = [kernels.pick(job, addresses[name], twin) for name, twin in picked.items()]
        if manifest.plugin:
            addresses |= {PLUGIN_SIZES: job.sizes, PLUGIN_ROWS: job.kept, PLUGIN_COUNTS: job.counts}
        context.bind({INPUT: self.images.address} | addresses)

        # TensorRT finishes its set-up for a shape in the first run, which therefore cannot be captured.
        self.sizes.fill(0)
        stream.clear(self.images.address, input_bytes)
        context.enqueue()
        stream.wait()
        self._attempts_left = _CAPTURE_ATTEMPTS if context.capturable() else 0
        self._graphs: dict[Suppression, Graph] = {}

    def enqueue(self, suppression: Suppression) -> None:
        if suppression not in self._graphs and self._attempts_left:
            self._capture(suppression)
        if graph := self._graphs.get(suppression):
            graph()
        else:
            self._enqueue_steps(suppression)

    def kept(self, images: int) -> tuple[Tensors, list[int]]:
        """Once the stream has finished NMS: copies of each output's kept rows, image after image, and their counts."""
        counts = self._counts[:images].tolist()
        return {
            name: np.concatenate([column[slot, :count] for slot, count in enumerate(counts)])
            for name, column in self._columns.items()
        }, counts

    def maps(self, images: int) -> Tensors:
        return {name: twin[:images].copy() for name, twin in self._maps.items()}

    def download(self, images: int) -> Tensors:
        """Every output whole, for the first `images` of the batch."""
        arrays = {name: np.empty((images, *tensor.shape[1:]), tensor.dtype) for name, tensor in self._types.items()}
        for name, array in arrays.items():
            self.stream.download(array, self._outputs[name].address)
        self.stream.wait()
        return arrays

    def _capture(self, suppression: Suppression) -> None:
        """Any thread of the app can break a capture, by waiting for the whole GPU. The steps then run one by one."""
        try:
            self._graphs[suppression] = Graph(self.stream, lambda: self._enqueue_steps(suppression))
        except RuntimeUnavailableError as error:
            self._attempts_left -= 1
            if not self._attempts_left:
                log.warning(
                    "Inputs of %dx%d run without a CUDA graph, and so more slowly. %s",
                    self.shape.width,
                    self.shape.height,
                    error,
                )

    def _enqueue_steps(self, suppression: Suppression) -> None:
        self.context.enqueue()
        if suppression is Suppression.HOST:
            return
        launches = self._suppress + self._pick if suppression is Suppression.KERNELS else self._pick
        for launch in launches:
            self.stream.launch(launch)
        for name, twin in self._maps.items():
            self.stream.download(twin, self._outputs[name].address)
