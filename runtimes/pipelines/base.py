"""What a view may ask of a pipeline, and what it gets back."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from edgetext.runtimes.closing import Closable
from edgetext.runtimes.detections import Detections
from edgetext.runtimes.errors import ImageError
from edgetext.runtimes.geometry import Floats, Ints, Pixels, bounds, turn
from edgetext.runtimes.images import Color, Frame
from edgetext.runtimes.manifest import Manifest, Nms, Resize
from edgetext.runtimes.nms import suppress
from edgetext.runtimes.outputs import MAP_STRIDES
from edgetext.runtimes.resize import Layout, covered, plan
from edgetext.runtimes.runners.base import Runner, Tensors

_ORIGIN, _NO_QUADS = np.zeros(4, np.float32), np.empty((0, 4, 2), np.float32)
Mark = Callable[[str], None]
"""Called with a stage's name as it ends, for the benchmark."""


def no_mark(stage: str) -> None:
    """The Mark of a call that nobody times."""


class Look(NamedTuple):
    """One pass of the network over one frame."""

    found: Detections
    """In the frame's pixels."""
    kept: Tensors
    """Every per-candidate output, row for row with `found`, in the input's pixels. `scores` are those after NMS."""
    maps: Tensors
    """Every per-image output, (channels, rows, columns). A map covers the padded input."""
    layout: Layout
    """The part of the input that the frame fills."""
    scale: Floats
    """What x and y in the input are multiplied by to be in the frame."""


def image_scale(frame: Frame, layout: Layout) -> Floats:
    """What a box in the input's pixels is multiplied by to be in the image's."""
    scale: Floats = _placing(frame.width, frame.height, frame.pixels.shape, layout)[0]
    return scale


@lru_cache
def _placing(width: int, height: int, shape: tuple[int, ...], layout: Layout) -> Floats:
    """Two rows: that scale, and the limits of a box. Beside a GPU, making a small array is a cost worth saving."""
    x = width * covered(shape[1], layout.width) / layout.width
    y = height * covered(shape[0], layout.height) / layout.height
    placing = np.array([(x, y) * 2, (width, height) * 2], np.float32)
    placing.flags.writeable = False  # Every Look of this size shares it.
    return placing


class Pipeline(Closable, ABC):
    max_batch = 1
    """Images of one input shape that run together. On a CPU, one at a time is fastest."""
    built_in = False
    """Resizing and NMS are inside the model, so it runs with the manifest's settings alone."""
    steady_size: tuple[int, int] | None = None
    """Where each new input shape is costly, the one size of every closer look."""

    def __init__(self, runtime: str, runner: Runner, manifest: Manifest) -> None:
        super().__init__()
        self.runtime, self.runner, self.manifest = runtime, runner, manifest
        self.candidate_outputs = [name for name in manifest.outputs if name not in MAP_STRIDES]
        self.map_outputs = [name for name in manifest.outputs if name in MAP_STRIDES]

    def look(self, frames: Sequence[Frame], resize: Resize, nms: Nms, mark: Mark = no_mark) -> list[Look]:
        """Frames of any sizes, by any resize rule. `Frame(array, width, height)` wraps a BGR array."""
        layouts = [plan(resize, frame.width, frame.height) for frame in frames]
        by_shape = defaultdict(list)
        for index, layout in enumerate(layouts):
            by_shape[layout.input_width, layout.input_height].append(index)
        looks: dict[int, Look] = {}
        for indices in by_shape.values():
            for start in range(0, len(indices), self.max_batch):
                group = indices[start : start + self.max_batch]
                results = self.look_at_group([frames[i] for i in group], [layouts[i] for i in group], nms, mark)
                looks.update(zip(group, results, strict=True))
        return [looks[index] for index in range(len(frames))]

    @abstractmethod
    def look_at_group(self, frames: list[Frame], layouts: list[Layout], nms: Nms, mark: Mark) -> list[Look]:
        """Up to `max_batch` frames that share an input shape."""

    @abstractmethod
    def run(self, batch: Pixels) -> Tensors:
        """The network alone, on uint8 BGR inputs (B, H, W, 3)."""

    def adopt(self, image: Any, color: Color) -> Frame:
        """An array on a GPU, left where it is. Work on the Frame follows what this thread has asked of its library."""
        raise ImageError(
            f"The frame is on a GPU, and the runtime is {self.runtime}. Use trt or cuda, or copy it to the host."
        )

    def on_host(self, frame: Frame) -> Frame:
        """The frame with its pixels as a BGR array, wherever they were."""
        return frame

    def remembering(self) -> "Pipeline":
        """For looking at one frame several times: a pipeline that repeats no pass, where that saves time."""
        return self

    def release(self) -> None:
        self.runner.close()

    def finish(self, outputs: Tensors, slot: int, frame: Frame, layout: Layout, nms: Nms) -> Look:
        """NMS in numpy, on one image of the network's outputs."""
        indices, scores = suppress(outputs["boxes"][slot], outputs["scores"][slot], layout.size, nms)
        kept = {name: outputs[name][slot, indices] for name in self.candidate_outputs} | {"scores": scores}
        maps: Tensors = {name: outputs[name][slot : slot + 1] for name in self.map_outputs}
        return self.place(kept, [len(scores)], maps, [frame], [layout])[0]

    def place(
        self, kept: Tensors, counts: list[int], maps: Tensors, frames: list[Frame], layouts: list[Layout]
    ) -> list[Look]:
        """From the input's pixels to the frames'. The Looks take the arrays over.

        `kept` has the rows of one frame after another, as many as `counts` says. Beside a GPU the host's time goes on
        calling numpy, so a batch shares each call.
        """
        placings = [
            _placing(frame.width, frame.height, frame.pixels.shape, layout)
            for frame, layout in zip(frames, layouts, strict=True)
        ]
        scale, limits = placings[0] if len(frames) == 1 else np.repeat(placings, counts, 0).swapaxes(0, 1)
        if "angles" in kept:
            quads = turn(kept["boxes"], kept["angles"]) * scale[..., None, :2]
            boxes = bounds(quads)
        else:
            quads, boxes = _NO_QUADS, kept["boxes"] * scale
        boxes = np.minimum(np.maximum(boxes, _ORIGIN), limits)
        labels: Ints = kept["labels"].astype(np.int32) if "labels" in kept else np.zeros(len(boxes), np.int32)
        manifest = self.manifest
        found = Detections(boxes, kept["scores"], labels, manifest.classes, quads, kept.get("flips"), manifest.task)
        ends = list(accumulate(counts))
        sides_visible = boxes[:, 2:] - boxes[:, :2] > 1
        if np.count_nonzero(sides_visible) < sides_visible.size:
            visible = sides_visible.all(1)
            found, kept = found[visible], {name: rows[visible] for name, rows in kept.items()}
            ends = np.searchsorted(np.flatnonzero(visible), ends).tolist()
        spans = list(map(slice, [0, *ends], ends))
        return [
            Look(
                found=part,
                kept={name: rows[spans[slot]] for name, rows in kept.items()},
                maps={name: values[slot] for name, values in maps.items()},
                layout=layouts[slot],
                scale=placings[slot][0, :2],
            )
            for slot, part in enumerate(found.slices(spans) if len(spans) > 1 else [found])
        ]
