"""Detection from several views of one image: scales and models that vote, tiles, and a closer look at fine print."""

import numpy as np
from msgspec.structs import replace

from edgetext.runtimes.backends.base import Backend, Mark
from edgetext.runtimes.detections import Detections
from edgetext.runtimes.geometry import Floats, area, intersection
from edgetext.runtimes.images import Frame
from edgetext.runtimes.manifest import Nms, Resize
from edgetext.runtimes.nms import leaders
from edgetext.runtimes.resize import halve

VOTER_SHARE = 0.4
"""A view's detection may vote if it reaches this share of `min_score`."""
_SAME_WORD = 0.4
_TILE, _OVERLAP = 1536, 384
# A level of the pyramid answers for text of these heights, in its own pixels.
_LOWEST, _TALLEST = 12, 72
# Fine print is this many boxes under this height in the input, if they are this share of all.
_FINE_COUNT, _FINE_HEIGHT, _FINE_SHARE = 8, 8.5, 1 / 3
_CLOSEST, _WORTHWHILE = 2048, 1.2


def vote(views: list[Detections], min_score: float) -> Detections:
    """Text-SSD 3.4: the best box of each overlapping group collects the others' scores, and weak groups are dropped.

    The sum is divided by the number of views, so that it stays a score. The box is the group's mean, weighted by
    score, where the paper keeps the best one.
    """
    found = Detections.join(views)
    order = np.argsort(-found.scores, kind="stable")
    found, view = found[order], np.repeat(np.arange(len(views)), [len(part) for part in views])[order]
    groups, group = np.unique(leaders(found.boxes, _SAME_WORD), return_inverse=True)
    # A view has one vote in a group: its best.
    weights = np.zeros(len(found), np.float32)
    voters = np.unique(group * len(views) + view, return_index=True)[1]
    weights[voters] = found.scores[voters]
    sums, ballots = np.zeros((len(groups), 4), np.float32), np.zeros((len(groups), len(found.classes)), np.float32)
    np.add.at(sums, group, found.boxes * weights[:, None])
    np.add.at(ballots, (group, found.labels), weights)
    totals = ballots.sum(1)
    fused = Detections.of(sums / totals[:, None], totals / len(views), ballots.argmax(1), found.classes)
    return fused[np.argsort(-totals, kind="stable")[: np.count_nonzero(fused.scores >= min_score)]]


def detect_tiled(backend: Backend, frame: Frame, resize: Resize, nms: Nms, mark: Mark) -> Detections:
    """Overlapping tiles at full resolution, then at a half, a quarter and so on, and last the whole image.

    A box near a tile's inner edge is dropped: the next tile, or a coarser level, sees that word whole.
    """
    parts, pixels, factor = [], frame.pixels, 1
    usual = max(resize.size) if resize.fixed else resize.side
    while max(pixels.shape[:2]) > 1.5 * usual and min(pixels.shape[:2]) > 1:
        rows, columns = pixels.shape[:2]
        for top, bottom in _spans(rows, resize.size[1] if resize.fixed else None):
            for left, right in _spans(columns, resize.size[0] if resize.fixed else None):
                tile = pixels[top:bottom, left:right]
                height, width = tile.shape[:2]
                unscaled = resize if resize.fixed else replace(resize, rule="long-side", side=max(width, height))
                (found,) = backend.detect([Frame(tile, width, height)], unscaled, nms, mark)
                heights = found.boxes[:, 3] - found.boxes[:, 1]
                inner = np.array([left > 0, top > 0, right < columns, bottom < rows])
                margins = np.abs(found.boxes - (0, 0, width, height))
                whole = ~(inner & (margins < np.maximum(4, 0.6 * heights)[:, None])).any(1)
                found = found[whole & (heights <= _TALLEST) & (heights >= _LOWEST * (factor > 1))]
                moved = (found.boxes + np.array((left, top) * 2, np.float32)) * factor
                parts.append(Detections(moved, found.scores, found.labels, found.classes))
        pixels, factor = halve(pixels, 2, 2), factor * 2
    (found,) = backend.detect([frame], resize, nms, mark)
    return _merge([*parts, found[_heights(found, frame, usual) >= _LOWEST]]) if parts else found


def look_closer(backend: Backend, frame: Frame, nms: Nms, found: Detections, mark: Mark) -> Detections:
    """While what was found is fine print, as on a screenshot or a page, detects again at twice the size.

    Only boxes that reach the model's own threshold count, so that `min_score` does not change what is looked at.
    """
    resize, native, parts = backend.manifest.resize, max(frame.width, frame.height), []
    while len(found) >= _FINE_COUNT and (side := min(2 * resize.side, native, _CLOSEST)) >= _WORTHWHILE * resize.side:
        heights = _heights(found, frame, resize.side)
        fine = heights[found.scores >= backend.manifest.nms.min_score] < _FINE_HEIGHT
        if np.count_nonzero(fine) < max(_FINE_COUNT, _FINE_SHARE * len(fine)):
            break
        parts.append(found[heights >= 2 * _FINE_HEIGHT])
        resize = replace(resize, side=side)
        (found,) = backend.detect([frame.sharper(resize)], resize, nms, mark)
        found = found[_heights(found, frame, side) <= _TALLEST]
    return _merge([*parts, found]) if parts else found


def _heights(found: Detections, frame: Frame, side: int) -> Floats:
    """In the pixels of an input with this long side."""
    return (found.boxes[:, 3] - found.boxes[:, 1]) * np.float32(side / max(frame.width, frame.height))


def _merge(parts: list[Detections]) -> Detections:
    found = Detections.join(parts)
    found = found[np.argsort(-found.scores, kind="stable")]
    return found[leaders(found.boxes, 0.6, measure=_containment) == np.arange(len(found))]


def _spans(length: int, fixed: int | None) -> list[tuple[int, int]]:
    """The fewest overlapping tiles along one side. Those of free size are no longer than they have to be."""
    overlap = min(_OVERLAP, (fixed or _TILE) * 3 // 8)
    count = max(1, -(-(length - overlap) // ((fixed or _TILE) - overlap)))
    tile = min(length, fixed or -(-(length + (count - 1) * overlap) // count))
    starts = (step * (length - tile) // max(count - 1, 1) for step in range(count))
    return [(start, start + tile) for start in starts]


def _containment(a: Floats, b: Floats) -> Floats:
    """Shared area over the smaller box's, so that a part of a word counts as that word."""
    return np.asarray(intersection(a, b) / np.minimum(area(a), area(b)))
