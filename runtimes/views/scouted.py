"""A first look at the whole image, and closer looks wherever the scout map asks for them."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from edgetext.runtimes.detections import Detections
from edgetext.runtimes.geometry import Floats, bounds
from edgetext.runtimes.images import Frame
from edgetext.runtimes.manifest import Nms
from edgetext.runtimes.pipelines.base import Look, Mark
from edgetext.runtimes.views.base import OneLook
from edgetext.runtimes.views.merging import join_cut, merge
from edgetext.runtimes.views.scout import SMALL, closer_windows, farther_window
from edgetext.runtimes.views.upright import upright
from edgetext.runtimes.views.windows import CELL, Window

_DEEPEST = 3
"""Closer looks within closer looks."""
_SHORT_SIDE = 0.45
"""A long, narrow image is also seen with its short side at this share of the model's long side."""
_EDGE = 0.5
"""A word within this many of its heights of a window's edge may go on beyond it."""
_LEFT_TO_FIRST = 60
"""Words lower than this in the first look are not taken from a farther one."""
_OUTSHONE = 0.8
"""The share of its score that a word keeps where a closer look had a better view of it."""


class Scouted(OneLook):
    def detect(self, frames: Sequence[Frame], nms: Nms, mark: Mark) -> list[Detections]:
        # The words that reach the model's own threshold decide joins and turns, whatever threshold is asked for.
        lowered = replace(nms, min_score=min(nms.min_score, self.pipeline.manifest.nms.min_score))
        first_looks = self.pipeline.look(frames, self.resize, lowered, mark)
        results = [self._explore(frame, look, lowered, mark) for frame, look in zip(frames, first_looks, strict=True)]
        return [found[found.scores >= nms.min_score] for found in results]

    def _explore(self, frame: Frame, first: Look, nms: Nms, mark: Mark) -> Detections:
        image = frame.width, frame.height
        seen = Window(0, float(1 / first.scale.mean()), (0, 0), first.layout.size)
        scale = min(1, _SHORT_SIDE * self.resize.side / min(image))
        if scale > 1.25 * seen.scale:
            windows = [Window(0, scale, (0, 0), (math.ceil(image[0] * scale), math.ceil(image[1] * scale)))]
        else:
            windows = closer_windows(first.maps["scout"], seen, image)
        parts = [_yielding(first.found, seen, windows, image)]
        usual = self.pipeline.manifest.nms.min_score
        if farther := farther_window(first.maps["scout"], seen, first.found[first.found.scores >= usual], image):
            found, _ = self._look(self.sharp_enough(frame, farther.scale), farther, nms, mark)
            parts.append(found[found.heights * seen.scale > _LEFT_TO_FIRST])
        for depth in reversed(range(_DEEPEST)):
            if not windows:
                break
            frame = self.sharp_enough(frame, max(window.scale for window in windows))
            current, windows = windows, []
            for window in current:
                found, scout = self._look(frame, window, nms, mark)
                closer = closer_windows(scout, window, image, deep=True) if depth else []
                parts.append(_yielding(found, window, closer, image))
                windows += closer
        return upright(merge(parts), usual)

    def _look(self, frame: Frame, window: Window, nms: Nms, mark: Mark) -> tuple[Detections, Floats]:
        """The window's words in the image's pixels, and its scout map."""
        image, parts, cut = (frame.width, frame.height), [], []
        scout = np.zeros((4, math.ceil(window.size[1] / CELL), math.ceil(window.size[0] / CELL)), np.float32)
        scout[0] = -np.inf
        for tile, (left, top) in window.tiles(self.pipeline.steady_size):
            look = self.look_through(frame, tile, nms, mark)
            cut.append(tile.depth(look.found.quads, image) < _EDGE * look.found.heights)
            parts.append(look.found.moved(offset=(left, top)))
            # Where tiles overlap, the one that is surer of text gives the cell.
            rows, columns = look.maps["scout"].shape[1:]
            cells = scout[:, top // CELL : top // CELL + rows, left // CELL : left // CELL + columns]
            own = look.maps["scout"][:, : cells.shape[1], : cells.shape[2]]
            np.copyto(cells, own, where=own[0] > cells[0])
        found = Detections.join(parts)
        if len(parts) > 1:
            tiles = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
            found = join_cut(found, np.concatenate(cut), tiles, self.pipeline.manifest.nms.min_score)
        found = found[window.depth(found.quads, image) >= _EDGE * found.heights]
        quads = window.to_image(found.quads)
        found = dataclasses.replace(found, quads=quads, boxes=bounds(quads).clip(0, np.array(image * 2, np.float32)))
        centres = quads.mean(1)
        return found[((centres > 0) & (centres < image)).all(1)], scout


def _yielding(found: Detections, seen: Window, closer: list[Window], image: tuple[int, int]) -> Detections:
    """Leaves the small words to the closer looks that show them whole, and lowers the scores of the others there."""
    scores, small = found.scores.copy(), found.heights * seen.scale < SMALL
    for window in closer:
        quads = window.from_image(found.quads)
        inside = window.depth(quads, image) > found.heights * window.scale
        along = quads[:, 1] - quads[:, 0]
        inside &= np.abs(along[:, 0]) > np.abs(along[:, 1])
        enlarged = window.scale > 1.25 * seen.scale
        scores = np.where(inside & small & enlarged, 0, scores)
        outshone = inside & (found.heights * seen.scale < 2 * SMALL if enlarged else True)
        scores = np.where(outshone, np.minimum(scores, _OUTSHONE * found.scores), scores)
    return dataclasses.replace(found, scores=scores)[scores > 0] if closer else found
