"""From a frame, on the host or on the GPU, to its place in the network's input, or back to the host."""

import math

import numpy as np

from edgetext.runtimes.geometry import Pixels
from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.gpu.device import Device, Memory, Stream
from edgetext.runtimes.gpu.dlpack import DeviceImage
from edgetext.runtimes.images import Frame
from edgetext.runtimes.resize import Layout, reduction, resize_into

_CAPACITY = 20 << 20
"""Bytes. A frame that is larger, as 4K is, takes about as long to copy as to shrink."""
_BAND = 1 << 20
"""A frame is uploaded in bands of about this many bytes, each while the next is copied."""
_TOGETHER = 8
"""Frames that need no resizing are uploaded this many at a time."""


class Loader:
    """A pinned buffer, and its twin on the GPU. It serves one batch at a time."""

    def __init__(self, device: Device) -> None:
        self._device, self._used = device, 0
        self._allocate(_CAPACITY)
        self._own_stream = Stream(device)

    def reset(self) -> None:
        """Once the stream has finished with all that was loaded."""
        self._used = 0

    def load(self, stream: Stream, frames: list[Frame], layouts: list[Layout], target: int) -> None:
        """Fills the batch at `target`. Arrays that have the input's size already share their uploads."""
        shape = layouts[0].input_height, layouts[0].input_width, 3
        size = math.prod(shape)
        if not all(map(_is_an_input, frames, layouts)):
            for slot, (frame, layout) in enumerate(zip(frames, layouts, strict=True)):
                self._load_one(stream, frame, layout, target + slot * size)
            return
        for slot in range(0, len(frames), _TOGETHER):
            group = [frame.pixels for frame in frames[slot : slot + _TOGETHER]]
            start, room = self._reserve(stream, (len(group) * shape[0], *shape[1:]))
            np.concatenate(group, out=room)
            stream.upload(target + slot * size, self._address + start, room.nbytes)

    def _load_one(self, stream: Stream, frame: Frame, layout: Layout, target: int) -> None:
        """Copying a frame takes the host far less time than resizing it, so the GPU resizes wherever that is exact."""
        pixels = frame.pixels
        if isinstance(pixels, DeviceImage):
            stream.follow(self._device.intake)
        elif _suits_the_kernel(pixels, layout):
            pixels = self._upload_whole(stream, pixels)
        else:
            start, room = self._reserve(stream, (layout.input_height, layout.input_width, 3))
            resize_into(pixels, layout, room)
            stream.upload(target, self._address + start, room.nbytes)
            return
        stream.launch(kernels.resize(pixels, layout, target, rgb=frame.color == "rgb"))

    def fetch(self, image: DeviceImage, *, rgb: bool) -> Pixels:
        """The other way: a BGR array. The resize kernel packs it, since at the same size it copies exactly."""
        stream, pixels = self._own_stream, np.empty(image.shape, np.uint8)
        stream.follow(self._device.intake)
        step = max(1, len(self._pinned) // pixels[0].nbytes)
        for row in range(0, len(pixels), step):
            band = pixels[row : row + step]
            source = DeviceImage(image.address + row * image.strides[0], band.shape, image.strides)
            start, room = self._reserve(stream, band.shape)
            size = band.shape[1], band.shape[0]
            stream.launch(kernels.resize(source, Layout(*size, *size), self._twin.address + start, rgb=rgb))
            stream.download(room, self._twin.address + start)
            stream.wait()
            band[:] = room
        return pixels

    def _upload_whole(self, stream: Stream, pixels: Pixels) -> DeviceImage:
        start, room = self._reserve(stream, pixels.shape)
        step = math.ceil(len(room) / math.ceil(room.nbytes / _BAND))
        for row in range(0, len(room), step):
            band, offset = room[row : row + step], start + row * room.strides[0]
            band[:] = pixels[row : row + step]
            stream.upload(self._twin.address + offset, self._address + offset, band.nbytes)
        return DeviceImage(self._twin.address + start, room.shape, room.strides)

    def _reserve(self, stream: Stream, shape: tuple[int, ...]) -> tuple[int, Pixels]:
        size = math.prod(shape)
        if self._used + size > len(self._pinned):
            stream.wait()
            self.reset()
        if size > len(self._pinned):  # A huge input.
            self._allocate(size)
        start, self._used = self._used, self._used + size
        return start, self._pinned[start : self._used].reshape(shape)

    def _allocate(self, size: int) -> None:
        with self._device.setup:
            self._pinned, self._twin = self._device.pinned((size,), np.uint8), Memory(self._device, size)
        self._address = self._pinned.ctypes.data


def _is_an_input(frame: Frame, layout: Layout) -> bool:
    """Whether it is on the host, and needs neither resizing nor padding."""
    on_host = isinstance(frame.pixels, np.ndarray)
    return on_host and frame.pixels.shape[1::-1] == layout.size == (layout.input_width, layout.input_height)


def _suits_the_kernel(pixels: Pixels, layout: Layout) -> bool:
    rows, columns = pixels.shape[:2]
    return (
        (columns, rows) != layout.size
        and pixels.nbytes <= _CAPACITY
        and max(reduction(columns, layout.width), reduction(rows, layout.height)) <= kernels.EXACT_REDUCTION
    )
