"""From frames to boxes on a GPU, whichever library runs the network."""

import logging
import math
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from edgetext.runtimes.errors import ImageError, ParityError, RuntimeUnavailableError
from edgetext.runtimes.geometry import Pixels
from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.gpu.device import Stream
from edgetext.runtimes.gpu.dlpack import DeviceImage, borrow
from edgetext.runtimes.hardware import ForkedError
from edgetext.runtimes.images import Color, Frame
from edgetext.runtimes.manifest import Manifest, Nms, Resize
from edgetext.runtimes.outputs import INPUT
from edgetext.runtimes.pipelines import shapes
from edgetext.runtimes.pipelines.base import Look, Mark, Pipeline, no_mark
from edgetext.runtimes.pipelines.lane import Lane, Suppression
from edgetext.runtimes.pipelines.lanes import Lanes
from edgetext.runtimes.pipelines.loader import Loader
from edgetext.runtimes.pipelines.shapes import Shape
from edgetext.runtimes.resize import Layout, plan
from edgetext.runtimes.runners.base import Tensors
from edgetext.runtimes.runners.gpu import GpuRunner

log = logging.getLogger(__name__)


class GpuPipeline(Pipeline):
    """Each running batch has a lane to itself, so that one is copied and uploaded while another computes."""

    runner: GpuRunner

    def __init__(
        self, runtime: str, runner: GpuRunner, manifest: Manifest, batch_sizes: tuple[int, ...] = (1, 8, 32)
    ) -> None:
        """Images run in batches of `batch_sizes` alone, so that few shapes need a graph."""
        super().__init__(runtime, runner, manifest)
        self.device = runner.device
        self.batch_sizes = (1,) if manifest.resize.fixed else batch_sizes
        self.max_batch = self.batch_sizes[-1]
        self._working_sizes = self.batch_sizes
        self._single = shapes.profile_for(manifest.resize, 1)
        self.steady_size = self._single.width, self._single.height
        self._lanes = Lanes(self.device, partial(_reserved_pixels, manifest, runner.reserves_largest))
        self._loaders: deque[Loader] = deque()
        self._closed = False
        self._turns = threading.Semaphore(runner.concurrency)

    def load_engines(self) -> None:
        """Those that single images and their closer looks run on, so that no such call waits for a build."""
        wanted = [self._single, shapes.CHARACTER_LOOKS[0]] if self.manifest.looks else [self._single]
        with self.device.setup, self.device.current():
            for shape in wanted:
                self.runner.load(shapes.ranges_for(self.manifest, shape))

    def release(self) -> None:
        self._closed = True
        with self.device.current():
            self._lanes.close()
            with self.device.setup:
                self._loaders.clear()
        super().release()

    def adopt(self, image: Any, color: Color) -> Frame:
        if (index := image.__dlpack_device__()[1]) != self.device.index:
            raise ImageError(
                f"The frame is on GPU {index}, and the Detector on GPU {self.device.index}. "
                f"Move the frame, or open the Detector with device={index}."
            )
        self._refuse_in_a_fork()
        with self.device.current():  # torch hands over only what is on the current GPU.
            pixels = borrow(image, int(self.device.intake.handle))
        height, width, _ = pixels.shape
        return Frame(pixels, width, height, color)

    def on_host(self, frame: Frame) -> Frame:
        if not isinstance(frame.pixels, DeviceImage):
            return frame
        with self._turn() as loader:
            return Frame.of(loader.fetch(frame.pixels, rgb=frame.color == "rgb"))

    def run(self, batch: Pixels) -> Tensors:
        batch = np.ascontiguousarray(batch)
        with self._lane(*batch.shape[:3]) as (lane, _):
            lane.stream.upload(lane.images.address, batch.ctypes.data, batch.nbytes)
            lane.enqueue(Suppression.HOST)
            return lane.download(len(batch))

    def look(self, frames: Sequence[Frame], resize: Resize, nms: Nms, mark: Mark = no_mark) -> list[Look]:
        layouts = [plan(resize, frame.width, frame.height) for frame in frames]
        if self.manifest.looks and resize.rule == "long-side" and resize != self.manifest.resize:  # A window.
            layouts = [shapes.pad_for_characters(layout, resize.stride) for layout in layouts]
        if len(frames) == 1:
            return self.look_at_group(list(frames), layouts, nms, mark)
        looks: dict[int, Look] = {}
        for group in shapes.split_into_batches(layouts, self._working_sizes):
            results = self._together_or_singly([frames[i] for i in group], [layouts[i] for i in group], nms, mark)
            looks.update(zip(group, results, strict=True))
        return [looks[index] for index in range(len(frames))]

    def look_at_group(self, frames: list[Frame], layouts: list[Layout], nms: Nms, mark: Mark) -> list[Look]:
        count = len(frames)
        with self._lane(count, layouts[0].input_height, layouts[0].input_width) as (lane, loader):
            loader.load(lane.stream, frames, layouts, lane.images.address)
            mark("resize")
            if nms.method in kernels.METHODS:
                lane.settings[:] = kernels.settings(nms)
                lane.sizes[:count] = [layout.size for layout in layouts]
                lane.sizes[count:] = 0
                # A plugin has the model's own settings built in. For others, the kernels run again after it.
                by_plugin = self.manifest.plugin and nms == self.manifest.nms
                lane.enqueue(Suppression.PLUGIN if by_plugin else Suppression.KERNELS)
                lane.stream.wait()
                mark("network")
                looks = self.place(*lane.kept(count), lane.maps(count), frames, layouts)
                mark("collect")
            else:
                lane.enqueue(Suppression.HOST)
                outputs = lane.download(count)
                mark("network")
                looks = [self.finish(outputs, slot, frames[slot], layouts[slot], nms) for slot in range(count)]
                mark("nms")
        return looks

    def _together_or_singly(self, frames: list[Frame], layouts: list[Layout], nms: Nms, mark: Mark) -> list[Look]:
        """Each batch size has an engine of its own, which may fail its probe or not fit where single images work."""
        try:
            return self.look_at_group(frames, layouts, nms, mark)
        except (ParityError, RuntimeUnavailableError) as error:
            if len(frames) == 1 or 1 not in self.batch_sizes:
                raise
            cause = str(error)
        pairs = zip(frames, layouts, strict=True)
        looks = [self.look_at_group([frame], [layout], nms, mark)[0] for frame, layout in pairs]
        failed = self._padded(len(frames))
        if failed in self._working_sizes:
            self._working_sizes = tuple(size for size in self._working_sizes if size != failed)
            log.warning("This Detector goes on without batches of %d, and so more slowly. %s", failed, cause)
        return looks

    def _padded(self, count: int) -> int:
        return next((size for size in self.batch_sizes if size >= count), count)

    def _refuse_in_a_fork(self) -> None:
        if self.inherited:
            raise ForkedError

    @contextmanager
    def _turn(self) -> Iterator[Loader]:
        """Waits until few enough threads use the GPU, and makes it this thread's."""
        self._refuse_in_a_fork()
        with self._turns, self.device.current():
            try:
                loader = self._loaders.pop()
            except IndexError:
                loader = Loader(self.device)
            try:
                yield loader
            finally:
                loader.reset()
                if not self._closed:
                    self._loaders.append(loader)

    @contextmanager
    def _lane(self, count: int, height: int, width: int) -> Iterator[tuple[Lane, Loader]]:
        with self._turn() as loader:
            lane = self._lanes.take(Shape(self._padded(count), height, width), self._open_lane)
            try:
                yield lane, loader
            except BaseException:
                lane.stream.wait()  # The next user would write to buffers that the stream is still reading.
                raise
            finally:
                self._lanes.give_back(lane)

    def _open_lane(self, shape: Shape) -> Lane:
        stream = Stream(self.device)
        inputs, ranges = shapes.input_shapes(self.manifest, shape), shapes.ranges_for(self.manifest, shape)
        lane = Lane(stream, self.runner.open_context(inputs, ranges, stream), shape, self.manifest)
        self.runner.context_has_run()
        return lane


def _reserved_pixels(manifest: Manifest, reserves_largest: bool, shape: Shape) -> int:
    return math.prod(shapes.ranges_for(manifest, shape)[INPUT].largest[:3] if reserves_largest else shape)
