"""From frames to boxes on a GPU, whichever library runs the network."""

import math
import threading
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from edgetext.runtimes.backends import default_threads
from edgetext.runtimes.backends.base import Backend, Mark, Raw
from edgetext.runtimes.detections import Detections
from edgetext.runtimes.errors import ImageError
from edgetext.runtimes.geometry import Pixels
from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.gpu.device import Device, Stream
from edgetext.runtimes.gpu.dlpack import borrow
from edgetext.runtimes.gpu.lane import Lane, Network, Shape
from edgetext.runtimes.gpu.loader import Loader
from edgetext.runtimes.images import Color, Frame, check_size
from edgetext.runtimes.manifest import Manifest, Nms, Resize
from edgetext.runtimes.resize import Layout

# Idle lanes are dropped beyond these. The pixels are those of three batches of 32 at 512x512, and 32 single images.
_MAX_LANES, _MAX_PIXELS = 32, 128 * 512 * 512


class GpuBackend(Backend):
    """Each running batch has a lane to itself, so that one is copied and uploaded while another computes."""

    batch_sizes: tuple[int, ...] = (1, 8, 32)
    """A group is padded up to one of these, so that few shapes need a graph."""

    def __init__(self, manifest: Manifest, device: Device) -> None:
        self.manifest, self.device = manifest, device
        self.max_batch = 1 if manifest.resize.fixed else self.batch_sizes[-1]
        self.decoders = default_threads()
        self._idle: list[Lane] = []
        """The least recently used comes first."""
        self._loaders: list[Loader] = []
        self._closed = False
        self._turns = threading.Semaphore(self.concurrency)
        self._setup = threading.Lock()

    @abstractmethod
    def open_network(self, shape: Shape, stream: Stream) -> Network: ...

    def reserved_pixels(self, shape: Shape) -> int:
        """How large an input the network keeps memory for, when it is opened at this shape."""
        return math.prod(shape)

    def lane_ready(self) -> None:
        """Called once a new shape has run."""

    def close(self) -> None:
        with self._setup, self.device.current():
            self._closed = True
            self._idle.clear()
            self._loaders.clear()

    def adopt(self, image: Any, color: Color) -> Frame:
        if (index := image.__dlpack_device__()[1]) != self.device.index:
            raise ImageError(
                f"The frame is on GPU {index}, and the Detector on GPU {self.device.index}. "
                f"Move the frame, or open the Detector with device={index}."
            )
        with self.device.current():  # torch hands over only what is on the current GPU.
            pixels = borrow(image, int(self.device.intake.handle))
        height, width, _ = pixels.shape
        check_size(width, height)
        return Frame(pixels, width, height, color)

    def run(self, batch: Pixels) -> Raw:
        batch = np.ascontiguousarray(batch)
        with self._lane(*batch.shape[:3]) as (lane, _):
            lane.stream.upload(lane.image(0), batch.ctypes.data, batch.nbytes)
            lane.enqueue(self._setup, suppress=False)
            return lane.download(len(batch))

    def compare(self, frame: Frame, resize: Resize, methods: Sequence[Nms]) -> list[Detections]:
        """Here the network costs less than NMS in numpy, and so each method is scored as a call would run it."""
        return [self.detect([frame], resize, nms)[0] for nms in methods]

    def detect_group(self, frames: list[Frame], layouts: list[Layout], nms: Nms, mark: Mark) -> list[Detections]:
        pairs = list(enumerate(zip(frames, layouts, strict=True)))
        with self._lane(len(frames), layouts[0].input_height, layouts[0].input_width) as (lane, loader):
            for slot, pair in pairs:
                loader.load(lane.stream, *pair, lane.image(slot))
            mark("resize")
            if nms.method in kernels.METHODS:
                lane.settings[:] = kernels.settings(nms)
                lane.sizes[: len(frames)], lane.sizes[len(frames) :] = [layout[:2] for layout in layouts], 0
                # A plugin has the model's own settings built in. For others, the kernels run again after it.
                lane.enqueue(self._setup, suppress=not self.manifest.plugin or nms != self.manifest.nms)
                lane.stream.wait()
                mark("network")
                rows = [lane.kept[slot, : lane.counts[slot]] for slot, _ in pairs]
                found = [self.place(rows[i][:, :4], rows[i][:, 4], rows[i][:, 5], *pair) for i, pair in pairs]
                mark("collect")
            else:
                lane.enqueue(self._setup, suppress=False)
                raw = lane.download(len(frames))
                mark("network")
                found = [self.finish(raw, slot, *pair, nms) for slot, pair in pairs]
                mark("nms")
        return found

    @contextmanager
    def _lane(self, count: int, height: int, width: int) -> Iterator[tuple[Lane, Loader]]:
        shape = Shape(next((size for size in self.batch_sizes if size >= count), count), height, width)
        with self._turns, self.device.current():
            with self._setup:
                lane = self._take(shape)
                loader = self._loaders.pop() if self._loaders else Loader(self.device)
            try:
                yield lane, loader
            except BaseException:
                lane.stream.wait()  # The next user would write to buffers that the stream is still reading.
                raise
            finally:
                loader.reset()
                with self._setup:
                    if not self._closed:
                        self._idle.append(lane)
                        self._loaders.append(loader)

    def _take(self, shape: Shape) -> Lane:
        idle = self._idle
        for index in reversed(range(len(idle))):
            if idle[index].shape == shape:
                return idle.pop(index)
        room = _MAX_PIXELS - self.reserved_pixels(shape)
        while idle and (len(idle) >= _MAX_LANES or sum(self.reserved_pixels(lane.shape) for lane in idle) > room):
            del idle[0]
        stream = Stream(self.device)
        lane = Lane(stream, self.open_network(shape, stream), shape, self.manifest)
        self.lane_ready()
        return lane
