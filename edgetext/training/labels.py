"""Labels as arrays, from a file's regions to the turned boxes of one crop."""

from typing import NamedTuple

import cv2
import numpy as np

from edgetext.data.samples import Region, rectangle
from edgetext.models.spec import Spec
from edgetext.runtimes.geometry import Flags, Floats, Ints, bounds

IGNORE = -1
"""The class of a label that is neither a target nor background."""
_SEVERAL_LETTERS = 3
_SHORT_WORD = 3.5
_LOWEST_TARGET, _LOWEST_IGNORED = 4.5, 3.0
"""Heights in pixels. Lower text is background to the boxes: only the scout map marks it."""
_STEEPEST_TARGET, _STEEPEST_IGNORED = np.radians(48), np.radians(58)
"""Steeper text likewise."""


class Labels(NamedTuple):
    quads: Floats
    """(N, 4, 2), clockwise from the text's own top left."""
    classes: Ints
    """A class, or IGNORE."""
    oriented: Flags
    """The quad follows the text. Otherwise it is a box drawn upright, around text that may be tilted in it."""
    letters: Ints
    """The length of the text."""

    @classmethod
    def of(cls, regions: list[Region], spec: Spec) -> "Labels":
        quads, indices = [], []
        for region in regions:
            quad, sure = _reading_quad(region) if region.oriented and spec.angles else (rectangle(*region.box), True)
            quads.append(quad)
            if region.ignore or not sure:
                indices.append(IGNORE)
            else:
                indices.append(spec.classes.index(region.name) if len(spec.classes) > 1 else 0)
        return cls(
            quads=np.array(quads, np.float32).reshape(-1, 4, 2),
            classes=np.array(indices, int),
            oriented=np.array([region.oriented for region in regions], bool),
            letters=np.array([len(region.text) or _SEVERAL_LETTERS for region in regions], int),
        )

    @property
    def bounds(self) -> Floats:
        return bounds(self.quads)

    def moved(self, linear: np.ndarray, shift: np.ndarray) -> "Labels":
        quads = (self.quads @ linear.T + shift).astype(np.float32)
        mirrored = np.linalg.det(linear) < 0
        return self._replace(quads=quads[:, [1, 0, 3, 2]] if mirrored else quads)

    def joined(self, other: "Labels") -> "Labels":
        return Labels._make(np.concatenate(pair) for pair in zip(self, other, strict=True))  # type: ignore[call-overload]


class Boxes(NamedTuple):
    """The labels of a crop as turned rectangles, each with the part that it plays in the losses."""

    centres: Floats
    sizes: Floats
    """Along the text and across it."""
    angles: Floats
    """Clockwise in radians, within a quarter turn of level."""
    flipped: Flags
    """The text runs the other way: it is upside down."""
    classes: Ints
    oriented: Flags
    target: Flags
    """A box should be found for it."""
    ignored: Flags
    """A box here costs nothing. What is neither this nor a target is background to the boxes."""


def to_boxes(labels: Labels, size: tuple[int, int], *, angles: bool, characters: bool) -> Boxes:
    """Cuts the labels to a crop of this size. For a model without `angles`, each is its upright bounds."""
    upright = labels.bounds
    inside = ((upright[:, 2:] > 0) & (upright[:, :2] < size)).all(1)
    quads, classes, letters = labels.quads[inside], labels.classes[inside], labels.letters[inside]
    direction = quads[:, 1] - quads[:, 0] + quads[:, 2] - quads[:, 3]
    flipped = direction[:, 0] < 0
    direction[flipped] *= -1
    angle = np.arctan2(direction[:, 1], direction[:, 0]) if angles else np.zeros(len(quads), np.float32)
    axes = axes_of(angle)
    local = quads @ axes.transpose(0, 2, 1)
    whole: np.ndarray = np.maximum(np.ptp(local, axis=1), 1e-3)
    centres = np.einsum("na,nad->nd", local.min(1) + whole / 2, axes)

    # Cut along the text, and then across it.
    cut_centres, sizes = centres, whole.copy()
    for axis in (0, 1):
        start, end = _within(cut_centres, axes[:, axis], whole[:, axis] / 2, size)
        cut_centres = cut_centres + axes[:, axis] * ((start + end) / 2)[:, None]
        sizes[:, axis] = end - start
    shown = sizes / whole
    # The start of a long word is still a word.
    long_enough = (shown[:, 0] > 0.65) | ((sizes[:, 0] > 1.2 * sizes[:, 1]) & (not characters))
    target = (classes != IGNORE) & long_enough & (shown[:, 1] > 0.65) & (sizes[:, 0] >= 1.5)
    target &= (sizes[:, 1] >= _LOWEST_TARGET) & (np.abs(angle) <= _STEEPEST_TARGET)
    # One or two letters look much the same when they lie on their side.
    beyond = (whole[:, 1] < _LOWEST_IGNORED) | ((np.abs(angle) > _STEEPEST_IGNORED) & (letters >= _SEVERAL_LETTERS))
    return Boxes(
        centres=np.where(target[:, None], cut_centres, centres).astype(np.float32),
        sizes=np.where(target[:, None], sizes, whole).astype(np.float32),
        angles=angle.astype(np.float32),
        flipped=flipped,
        classes=classes,
        oriented=labels.oriented[inside],
        target=target,
        ignored=~target & ~(beyond & (classes != IGNORE) & angles),
    )


def axes_of(angles: Floats) -> Floats:
    """(N, 2, 2): for each angle, the unit vector along the text and the one down across it."""
    cos, sin = np.cos(angles), np.sin(angles)
    return np.stack([cos, sin, -sin, cos], 1).reshape(-1, 2, 2)


def _within(centres: Floats, directions: Floats, reach: Floats, size: tuple[int, int]) -> tuple[Floats, Floats]:
    """How far each line through a centre runs backwards and forwards, up to `reach`, before it leaves the crop."""
    steps = np.where(np.abs(directions) < 1e-6, 1e-6, directions)
    edges = np.stack([-centres / steps, (size - centres) / steps])
    start = edges.min(0).max(1).clip(-reach, reach)
    return start, edges.max(0).min(1).clip(start, reach)


def _reading_quad(region: Region) -> tuple[Floats, bool]:
    """An outline's quad, and whether it is sure which way the text runs.

    Tools list corners in any order, so the shape decides, and the text of a photo is taken to read rightwards.
    """
    outline = region.outline
    quad = outline if len(outline) == 4 else np.asarray(cv2.boxPoints(cv2.minAreaRect(outline)), np.float32)
    edges = np.roll(quad, -1, 0) - quad
    if edges[0, 0] * edges[1, 1] < edges[0, 1] * edges[1, 0]:
        quad = quad[::-1]
        edges = np.roll(quad, -1, 0) - quad
    sides = edges - np.roll(edges, 2, 0)
    lengths = np.linalg.norm(sides, axis=1).clip(1e-3)
    rightwards = sides[:, 0] / lengths
    first = int(rightwards.argmax())
    letters = len(region.text) or _SEVERAL_LETTERS
    tallness, sure = lengths[first - 1] / lengths[first], True
    if letters >= _SEVERAL_LETTERS and tallness > 1.4:
        # Either the word runs steeply, or its letters are stacked. Stacked letters take more room.
        # With no transcript, what is as high as a short word is long lies on its side.
        room = tallness / letters if region.text else _SHORT_WORD / tallness
        near_upright = rightwards[first] > np.cos(np.radians(20))
        sure = not near_upright or not region.text or not 0.7 < room < 1.05
        if not near_upright or room < 1.05:
            first = max((first + 1) % 4, (first - 1) % 4, key=lambda side: rightwards[side])
    return np.roll(quad, -first, 0), sure
