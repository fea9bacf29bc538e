"""From frames to boxes on a GPU, whichever library runs the network."""

import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from edgetext.runtimes.backends import default_threads
from edgetext.runtimes.backends.base import Backend, Mark, Raw
from edgetext.runtimes.detections import Detections
from edgetext.runtimes.geometry import Pixels
from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.gpu.device import Device
from edgetext.runtimes.gpu.lane import Lane, Network, Shape
from edgetext.runtimes.images import Frame
from edgetext.runtimes.manifest import Manifest, Nms
from edgetext.runtimes.resize import Layout

BATCH_SIZES = (1, 8, 32)
"""A group is padded up to one of these, so that few shapes need a graph."""
_MAX_LANES, _MAX_IMAGES = 32, 192


class GpuBackend(Backend):
    """Each running batch has a lane to itself, so that one is resized and uploaded while another computes."""

    def __init__(self, manifest: Manifest, device: Device) -> None:
        self.manifest, self.device, self.device_index = manifest, device, device.index
        self.max_batch = 1 if manifest.resize.fixed else BATCH_SIZES[-1]
        self.decoders = default_threads()
        self._idle: list[Lane] = []
        """The least recently used comes first."""
        self._closed = False
        self._turns = threading.Semaphore(self.concurrency)
        self._setup = threading.Lock()

    @abstractmethod
    def open_network(self, shape: Shape, device: Device) -> Network:
        """The network, to run on the stream of `device`."""

    def lane_ready(self) -> None:
        """Called once a new shape has run."""

    def close(self) -> None:
        with self._setup, self.device.current():
            self._closed = True
            self._idle.clear()

    def run(self, batch: Pixels) -> Raw:
        with self._lane(*batch.shape[:3]) as lane:
            lane.staging[: len(batch)] = batch
            lane.enqueue_network(upload=True)
            return lane.download(len(batch))

    def detect_group(self, frames: list[Frame], layouts: list[Layout], nms: Nms, mark: Mark) -> list[Detections]:
        pairs = list(enumerate(zip(frames, layouts, strict=True)))
        with self._lane(len(frames), layouts[0].input_height, layouts[0].input_width) as lane:
            upload = all(isinstance(frame.pixels, np.ndarray) for frame in frames)
            borrowed = [lane.load(slot, *pair, upload=upload) for slot, pair in pairs]
            mark("resize")
            if nms.method in kernels.METHODS:
                lane.settings[:] = kernels.settings(nms)
                lane.sizes[: len(frames)], lane.sizes[len(frames) :] = [layout[:2] for layout in layouts], 0
                # A plugin has the model's own settings built in. For others, the kernel runs again after it.
                suppress = not self.manifest.plugin or nms != self.manifest.nms
                lane.enqueue_all(self._setup, upload=upload, suppress=suppress)
                lane.device.wait()
                mark("network")
                rows = [lane.kept[slot, : lane.counts[slot]] for slot, _ in pairs]
                found = [
                    self.place(rows[i][:, :4], rows[i][:, 4], rows[i][:, 5].astype(np.int32), *pair)
                    for i, pair in pairs
                ]
                mark("collect")
            else:
                lane.enqueue_network(upload=upload)
                raw = lane.download(len(frames))
                mark("network")
                found = [self.finish(raw, slot, *pair, nms) for slot, pair in pairs]
                mark("nms")
            del borrowed
        return found

    @contextmanager
    def _lane(self, count: int, height: int, width: int) -> Iterator[Lane]:
        shape = Shape(next((size for size in BATCH_SIZES if size >= count), count), height, width)
        with self._turns, self.device.current():
            with self._setup:
                lane = self._take(shape)
            try:
                yield lane
            except BaseException:
                lane.device.wait()  # The next user would write to buffers that the stream is still reading.
                raise
            finally:
                with self._setup:
                    if not self._closed:
                        self._idle.append(lane)

    def _take(self, shape: Shape) -> Lane:
        idle = self._idle
        for index in reversed(range(len(idle))):
            if idle[index].shape == shape:
                return idle.pop(index)
        while idle and (len(idle) >= _MAX_LANES or sum(lane.shape.batch for lane in idle) + shape.batch > _MAX_IMAGES):
            del idle[0]
        device = self.device.with_own_stream()
        lane = Lane(device, self.open_network(shape, device), shape, self.manifest)
        self.lane_ready()
        return lane
