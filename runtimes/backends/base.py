"""The runner interface, and the host's way from frames to detections."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from edgetext.runtimes.detections import Detections
from edgetext.runtimes.errors import ImageError
from edgetext.runtimes.geometry import Floats, Ints, Pixels
from edgetext.runtimes.images import Color, Frame, to_input
from edgetext.runtimes.manifest import Manifest, Nms, Resize
from edgetext.runtimes.nms import suppress
from edgetext.runtimes.resize import Layout, covered, plan, resize_into

_ORIGIN = np.zeros(4, np.float32)
Mark = Callable[[str], None]
"""Called with a stage's name as it ends, for the benchmark."""


def no_mark(stage: str) -> None:
    """The Mark of a call that nobody times."""


class Raw(NamedTuple):
    """The network's outputs for a batch: one candidate for each default box, in pixels of the input."""

    boxes: Floats
    scores: Floats
    labels: Ints | None = None
    """None for a model with one class."""


def image_scale(frame: Frame, layout: Layout) -> Floats:
    """What a box in the input's pixels is multiplied by to be in the image's."""
    return _placing(frame.width, frame.height, frame.pixels.shape, layout)[0]


@lru_cache
def _placing(width: int, height: int, shape: tuple[int, ...], layout: Layout) -> tuple[Floats, Floats]:
    """That scale, and the limits of a box. Beside a GPU, making two small arrays is a cost worth saving."""
    x = width * covered(shape[1], layout.width) / layout.width
    y = height * covered(shape[0], layout.height) / layout.height
    return np.array([x, y] * 2, np.float32), np.array([width, height] * 2, np.float32)


class Backend(ABC):
    name: str
    description: str
    """The library, version and device really in use."""
    manifest: Manifest
    max_batch = 1
    """Images of one input shape that run together. On a CPU, one at a time is fastest."""
    concurrency = 1
    """Batches that are best run at the same time, each on a thread of its own."""
    decoders = 1
    """Threads that decode images ahead of them."""

    @abstractmethod
    def run(self, batch: Pixels) -> Raw:
        """The network alone, on uint8 BGR inputs (B, H, W, 3)."""

    def close(self) -> None:  # noqa: B027 - most back ends hold nothing that outlives them
        """Frees device memory."""

    def adopt(self, image: Any, color: Color) -> Frame:
        """An array on a GPU, left where it is. Work on the Frame follows what this thread has asked of its library."""
        raise ImageError(
            f"The frame is on a GPU, and the runtime is {self.name}. Use trt or cuda, or copy it to the host."
        )

    def detect(self, frames: Sequence[Frame], resize: Resize, nms: Nms, mark: Mark = no_mark) -> list[Detections]:
        layouts = [plan(resize, frame.width, frame.height) for frame in frames]
        by_shape = defaultdict(list)
        for index, layout in enumerate(layouts):
            by_shape[layout.input_width, layout.input_height].append(index)
        results: dict[int, Detections] = {}
        for indices in by_shape.values():
            for start in range(0, len(indices), self.max_batch):
                group = indices[start : start + self.max_batch]
                found = self.detect_group([frames[i] for i in group], [layouts[i] for i in group], nms, mark)
                results.update(zip(group, found, strict=True))
        return [results[index] for index in range(len(frames))]

    def compare(self, frame: Frame, resize: Resize, methods: Sequence[Nms]) -> list[Detections]:
        """One frame's detections under each of several settings, from one pass of the network."""
        raw, layout = self.run(to_input(frame, resize)), plan(resize, frame.width, frame.height)
        return [self.finish(raw, 0, frame, layout, nms) for nms in methods]

    def detect_group(self, frames: list[Frame], layouts: list[Layout], nms: Nms, mark: Mark) -> list[Detections]:
        """Frames that share an input shape."""
        batch = np.empty((len(frames), layouts[0].input_height, layouts[0].input_width, 3), np.uint8)
        for frame, layout, slot in zip(frames, layouts, batch, strict=True):
            resize_into(frame.pixels, layout, slot)
        mark("resize")
        raw = self.run(batch)
        mark("network")
        found = [self.finish(raw, index, frames[index], layouts[index], nms) for index in range(len(frames))]
        mark("nms")
        return found

    def finish(self, raw: Raw, index: int, frame: Frame, layout: Layout, nms: Nms) -> Detections:
        """NMS on one image of a batch."""
        kept, scores = suppress(raw.boxes[index], raw.scores[index], layout[:2], nms)
        labels = np.zeros(len(kept), np.int32) if raw.labels is None else raw.labels[index, kept]
        return self.place(raw.boxes[index, kept], scores, labels, frame, layout)

    def place(self, boxes: Floats, scores: Floats, labels: Ints | Floats, frame: Frame, layout: Layout) -> Detections:
        """From the input's pixels to the image's. The result owns its arrays."""
        scale, limits = _placing(frame.width, frame.height, frame.pixels.shape, layout)
        boxes = np.minimum(np.maximum(boxes * scale, _ORIGIN), limits)
        found = Detections(boxes, scores.copy(), labels.astype(np.int32), self.manifest.classes)
        visible = boxes[:, 2:] - boxes[:, :2] > 1
        return found if np.count_nonzero(visible) == visible.size else found[visible.all(1)]
