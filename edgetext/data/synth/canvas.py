"""A scene: the image, the labels of what was put on it, and the way a block gets there."""

from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np

from edgetext.data.samples import Region, rectangle
from edgetext.data.synth.blocks import Block
from edgetext.runtimes.geometry import Floats, Pixels, area, intersection

Task = Literal["words", "digits"]
_READABLE = 0.6


@dataclass
class Scene:
    image: Pixels
    words: list[Region] = field(default_factory=list)
    _letters: list[tuple[str, Floats, Floats]] = field(default_factory=list)
    """Each word's text, with its characters' boxes and the share of each that the image shows."""

    @property
    def characters(self) -> list[Region]:
        """Each is named after its character."""
        return [
            Region(rectangle(*box), character, bool(share < _READABLE), character)
            for letters in self._letters
            for character, box, share in zip(*letters, strict=True)
        ]

    def regions(self, task: Task) -> list[Region]:
        return self.words if task == "words" else self.characters

    def place(self, block: Block, corners: Floats) -> tuple[Pixels, Pixels, Floats] | None:
        """Labels a block whose corners lie there, and gives the part of the image under it to be painted, the ink in
        that part's pixels, and the corners likewise. None if the block is all but outside the image."""
        left, top = np.floor(corners.min(0)).clip(0).astype(int)
        right, bottom = np.ceil(corners.max(0)).clip(0, self.image.shape[1::-1]).astype(int)
        patch = self.image[top:bottom, left:right]
        if min(patch.shape[:2]) < 4:
            return None
        if block.words:
            self._label(block, corners.astype(np.float32))
        local = (corners - (left, top)).astype(np.float32)
        return patch, _warp(block.ink, local, patch.shape[1], patch.shape[0]), local

    def _label(self, block: Block, corners: Floats) -> None:
        matrix = cv2.getPerspectiveTransform(rectangle(0, 0, *block.ink.shape[::-1]), corners)
        frame = np.array([0, 0, *self.image.shape[1::-1]], np.float32)
        points, starts = cv2.perspectiveTransform(block.points[None], matrix)[0], np.cumsum((0, *block.counts[:-1]))
        boxes = np.hstack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)])
        shares = intersection(boxes, frame) / area(boxes)
        boxes, end = boxes.clip(0, np.tile(frame[2:], 2)), 0
        for word in block.words:
            start, end = end, end + len(word)
            if len(seen := np.flatnonzero(shares[start:end])):
                text, letters, shown = "".join(word[i] for i in seen), boxes[start + seen], shares[start + seen]
                self._letters.append((text, letters, shown))
                outline = rectangle(*letters[:, :2].min(0), *letters[:, 2:].max(0))
                self.words.append(Region(outline, ignore=bool(shown.max() < _READABLE), text=text))


def blend(patch: Pixels, paint: Pixels, mask: np.ndarray) -> None:
    weight = mask.astype(np.float32) / 255
    patch[:] = cv2.blendLinear(paint, patch, weight, 1 - weight)


def _warp(ink: Pixels, corners: Floats, width: int, height: int) -> Pixels:
    shrink = float(np.linalg.norm(corners[3] - corners[0])) / ink.shape[0]
    if shrink < 0.7:
        ink = np.asarray(cv2.GaussianBlur(ink, (0, 0), 0.35 / shrink))
    # OpenCV's coordinates name pixel centres, and ours their edges.
    matrix = cv2.getPerspectiveTransform(rectangle(0, 0, *ink.shape[::-1]) - 0.5, corners - 0.5)
    ink = np.asarray(cv2.warpPerspective(ink, matrix, (width, height)))
    # Shrinking fades a thin font until nobody could read it.
    return np.asarray(cv2.convertScaleAbs(ink, alpha=255 / max(int(ink.max()), 100)))
