"""Which way words run, and which word follows which. It is all geometry on quads (N, 4, 2)."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np

from edgetext.runtimes.crops import sides
from edgetext.runtimes.geometry import Floats, Ints

_SAME_WAY = math.radians(30)
"""Words whose directions differ by less belong to one body of text."""
_HEIGHT_RATIO = 2.5
"""The most that neighbours in a line differ in height. "Typing" is twice as high as "a"."""


def directions(quads: Floats) -> Floats:
    """For each quad, the vector from the middle of its left edge to the middle of its right edge."""
    return np.asarray((quads[..., 1, :] + quads[..., 2, :] - quads[..., 0, :] - quads[..., 3, :]) / 2)


def angles_of(vectors: Floats) -> Floats:
    """In radians, clockwise on the screen."""
    angles: Floats = np.arctan2(vectors[..., 1], vectors[..., 0])
    return angles


def wrapped(angles: Floats, period: float = math.tau) -> Floats:
    """The same angles, within half a period of zero."""
    return np.asarray((angles + period / 2) % period - period / 2)


def levelled(points: Floats, angle: float) -> Floats:
    """The points in the frame whose x axis runs at this angle."""
    cos, sin = math.cos(angle), math.sin(angle)
    return np.asarray(points @ np.array([[cos, -sin], [sin, cos]], np.float32))


def half_turned(quads: Floats) -> Floats:
    """The same outlines, read the other way up."""
    return quads[..., [2, 3, 0, 1], :]


def group_by_direction(vectors: Floats, period: float = math.tau) -> Iterator[Ints]:
    """The indices of vectors that point about the same way. With a period of π, opposite ways count as one."""
    angles, left = angles_of(vectors), np.argsort(-np.linalg.norm(vectors, axis=1), kind="stable")
    while len(left):
        # The longest that is left leads, since the direction of a short word is uncertain.
        apart = np.abs(wrapped(angles[left] - angles[left[0]], period)) > _SAME_WAY
        yield left[~apart]
        left = left[apart]


def same_way_up(quads: Floats) -> Floats:
    """Turns the quads that run against most of those on their axis, for when each may be half a turn off."""
    quads, vectors = quads.copy(), directions(quads)
    for group in group_by_direction(vectors, math.pi):
        along = vectors[group] @ vectors[group[0]]
        against = group[along * along.sum() < 0]
        quads[against] = half_turned(quads[against])
    return quads


def find_chains(quads: Floats, reach: float) -> list[list[int]]:
    """Runs of words that follow each other across gaps of less than `reach` heights. Each word is in one run."""
    if len(quads) < 2:
        return [[index] for index in range(len(quads))]
    (widths, heights), vectors, centres = sides(quads), directions(quads), quads.mean(1)
    first, second = _nearby(quads, centres - 0.5 * vectors, _HEIGHT_RATIO * max(reach, 0.5) * heights)

    # Each pair is measured along its own direction, so a line may be turned, or bend.
    way = vectors[first] + vectors[second]
    way /= np.linalg.norm(way, axis=1, keepdims=True) + 1e-9
    step = centres[second] - centres[first]
    along, across = (step * way).sum(1), np.abs(step[:, 1] * way[:, 0] - step[:, 0] * way[:, 1])
    gap = along - (widths[first] + widths[second]) / 2
    lower, higher = np.minimum(heights[first], heights[second]), np.maximum(heights[first], heights[second])
    angles = angles_of(vectors)
    follows = (
        (along > 0)
        & (gap < reach * higher)
        & (across < higher / 2)  # They share over half of the lower one's height.
        & (higher < _HEIGHT_RATIO * lower)
        & (np.abs(wrapped(angles[first] - angles[second])) < _SAME_WAY)
    )
    cost = (gap + across)[follows] / higher[follows]
    return _link(len(quads), np.column_stack([first, second])[follows][np.argsort(cost, kind="stable")])


def _nearby(quads: Floats, points: Floats, margins: Floats) -> tuple[Ints, Ints]:
    """Pairs of a quad and a point, which include every point within the quad's margin. A grid finds them."""
    lows, highs = quads.min(1) - margins[:, None], quads.max(1) + margins[:, None]
    # With cells of half the mean side, a quad covers about nine of them, whatever the sizes of the words.
    cell = max(1.0, math.sqrt(np.prod(highs - lows, axis=1).mean()) / 2)
    grid = defaultdict(list)
    for index, (column, row) in enumerate((points // cell).astype(int).tolist()):
        grid[column, row].append(index)
    found: list[int] = []
    ends = []
    for left, top, right, bottom in (np.hstack([lows, highs]) // cell).astype(int).tolist():
        for key in product(range(left, right + 1), range(top, bottom + 1)):
            found += grid.get(key, ())
        ends.append(len(found))
    return np.repeat(np.arange(len(quads)), np.diff(ends, prepend=0)), np.array(found, int)


def _link(count: int, pairs: Ints) -> list[list[int]]:
    """Takes the pairs in turn, each word getting at most one word before it and one after."""
    after: dict[int, int] = {}
    starts = set(range(count))
    other_end = list(range(count))
    for first, second in pairs.tolist():
        closes_a_ring = other_end[first] == second  # As the words round a seal would.
        if first not in after and second in starts and not closes_a_ring:
            after[first] = second
            starts.remove(second)
            head, tail = other_end[first], other_end[second]
            other_end[head], other_end[tail] = tail, head
    chains = [[start] for start in sorted(starts)]
    for chain in chains:
        while chain[-1] in after:
            chain.append(after[chain[-1]])
    return chains
