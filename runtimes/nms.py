"""The NMS methods in numpy. Every other version is tested against these.

The step numbers are those of docs/nms.md. The pairwise formulas take `xp`, so that the portable export traces the
same arithmetic with torch.
"""

import heapq
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from edgetext.runtimes.geometry import Floats, Ints, iou
from edgetext.runtimes.manifest import Nms

MIN_OFFSET = 0.7
"""A neighbour's centre is at least this many mean widths to the side, or mean heights away in a column."""
NEAR_ENOUGH = 0.3
MIN_SIDE = 1e-3
# Boxes grown by these many heights, across and down, touch if they are within three mean heights of each other.
# Beyond that, `near` is under 0.0002: too little to lend support, or to displace a neighbour that does.
_ROW_REACH, _COLUMN_REACH = (1.5, 1.0), (1.5, 1.5)
_LINE_SHAPE = 3
"""Text reaches further across than down, so groups are kept wide and low."""
# Pairs in a group: any more, and each temporary array costs page faults.
_PAIRS, _FEW = 24_000, 16
_FIRST_ROUND = 128

Reach = tuple[float, float] | None
Measure = Callable[[Floats, Floats], Floats]


def suppress(boxes: Floats, scores: Floats, size: tuple[int, int], nms: Nms) -> tuple[Ints, Floats]:
    """The indices of the boxes kept, best first, and their new scores. `size` is the image's width and height."""
    index = np.flatnonzero(scores >= nms.floor)
    boxes = boxes[index]
    with np.errstate(invalid="ignore"):
        sides = boxes[:, 2:] - boxes[:, :2]
    sound = ((sides > MIN_SIDE) & (sides < np.inf)).all(1)
    index, boxes = index[sound], boxes[sound]
    scores = scores[index]
    contextual = nms.method.startswith("contextual")
    reach = (nms.distance * size[0], nms.distance * size[1]) if contextual else None
    contenders: Ints = np.arange(len(index))
    if contextual and len(index):
        contenders = _contenders(boxes, scores, reach, nms)
        thesis = nms.method == "contextual-thesis"
        partner = _next_in_order(boxes) if thesis else _best_neighbour(boxes, scores, contenders, nms)
        scores = rescore(boxes, scores, partner, nms)
    contenders = _best_first(contenders[scores[contenders] >= nms.min_score], scores)
    index, boxes, scores = index[contenders], boxes[contenders], scores[contenders]
    if "soft" in nms.method:
        kept, scores = _decay(boxes, scores, reach, nms)
        return index[kept], scores
    kept = np.flatnonzero(leaders(boxes, nms.iou, reach) == np.arange(len(boxes)))
    return index[kept], scores[kept]


def relation(a: Any, b: Any, nms: Nms, xp: Any = np) -> tuple[Any, Any, Any]:
    """Step 1: whether b is a neighbour of a, how near it is, and how alike they are."""
    # Halved before they meet, so that this is done once a box and not once a pair.
    half_a, half_b = (a[..., 3] - a[..., 1]) * 0.5, (b[..., 3] - b[..., 1]) * 0.5
    width, height = (a[..., 2] - a[..., 0]) * 0.5 + (b[..., 2] - b[..., 0]) * 0.5, half_a + half_b
    dx, dy = _offsets(a, b)
    dx = abs(dx)
    neighbour, gap_x, gap_y = dx >= MIN_OFFSET * width, xp.maximum(dx, width) - width, dy
    if nms.columns:
        dy = abs(dy)
        neighbour, gap_y = neighbour | (dy >= MIN_OFFSET * height), xp.maximum(dy, height) - height
    near = xp.exp(-(gap_x * gap_x + gap_y * gap_y) / (height * height))
    return neighbour, near, xp.minimum(half_a, half_b) / xp.maximum(half_a, half_b)


def support(a: Any, b: Any, scores_b: Any, nms: Nms, xp: Any = np) -> Any:
    """Step 2: the context of a is the b for which this is largest."""
    neighbour, near, alike = relation(a, b, nms, xp)
    return near * alike * scores_b * neighbour


def rescore(boxes: Any, scores: Any, partner: Any, nms: Nms, xp: Any = np) -> Any:
    """Steps 3 and 4. A box with no neighbour has itself, or any other that is no neighbour, as its partner."""
    neighbour, near, alike = relation(boxes, boxes[partner], nms, xp)
    shared = xp.sqrt(scores * scores[partner].clip(max=nms.sure)) * neighbour
    dist = xp.maximum(near * shared, nms.lone * scores)
    size = xp.maximum(alike * shared * (near > NEAR_ENOUGH), nms.lone * scores)
    return nms.alpha * scores + nms.beta * dist + (1 - nms.alpha - nms.beta) * size


def within(a: Any, b: Any, reach: tuple[Any, Any]) -> Any:
    """Step 5's second condition: the centres are within the distance threshold, given in pixels along each axis."""
    dx, dy = _offsets(a, b)
    return (dx / reach[0]) ** 2 + (dy / reach[1]) ** 2 <= 1


def leaders(boxes: Floats, threshold: float, reach: Reach = None, measure: Measure = iou) -> Ints:
    """Step 5 on boxes sorted best first: for each, the index of the kept box that removes it, or its own."""
    leader, undecided, count = np.arange(len(boxes)), np.arange(len(boxes)), _FIRST_ROUND
    # The best few are settled among themselves, and remove most of the others, which then never meet one another.
    while len(undecided):
        best, rest = undecided[:count], undecided[count:]
        starts, others, _ = _overlaps(boxes[best], threshold, reach, measure)
        for place, index in enumerate(best.tolist()):
            if leader[index] == index:
                rivals = best[others[starts[place] : starts[place + 1]]]
                leader[rivals[(rivals > index) & (leader[rivals] == rivals)]] = index
        for rows, columns in _nearby(boxes, (0, 0), rest, best[leader[best] == best]) if len(rest) else ():
            row, column, _ = _rivals(boxes, rows, columns, threshold, reach, measure)
            np.minimum.at(leader, row, column)
        undecided, count = rest[leader[rest] == rest], 3 * count
    return leader


def touching_pairs(boxes: Floats) -> tuple[Ints, Ints]:
    """The indices of the boxes that overlap, the lower of each pair first, in order of that one."""
    starts, second, _ = _overlaps(boxes, 0, None)
    first = np.repeat(np.arange(len(boxes)), np.diff(starts))
    return first[first < second], second[first < second]


def _offsets(a: Any, b: Any) -> tuple[Any, Any]:
    dx = (a[..., 0] + a[..., 2]) * 0.5 - (b[..., 0] + b[..., 2]) * 0.5
    return dx, (a[..., 1] + a[..., 3]) * 0.5 - (b[..., 1] + b[..., 3]) * 0.5


def _nearby(boxes: Floats, margin: tuple[float, float], chosen: Ints, among: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Compact groups of the `chosen` boxes, each with those of `among` that touch it, all grown by `margin` heights.

    Halving the set until it is small keeps a dense page from costing the square of its candidates.
    """
    if len(chosen) * len(among) <= _PAIRS:
        yield chosen, among
        return
    grow = np.array(margin, np.float32) * (boxes[:, 3:] - boxes[:, 1:2])
    low, high = (boxes[:, :2] - grow).T.copy(), (boxes[:, 2:] + grow).T.copy()
    pending = [(chosen, among)]
    while pending:
        rows, columns = pending.pop()
        for axis in (0, 1):
            start, end = low[axis], high[axis]
            columns = columns[(end[columns] >= start[rows].min()) & (start[columns] <= end[rows].max())]
        if len(rows) * len(columns) <= _PAIRS or len(rows) <= _FEW:
            yield rows, columns
        else:
            centres = low[:, rows] + high[:, rows]
            rows = rows[centres[(np.ptp(centres, axis=1) * (1, _LINE_SHAPE)).argmax()].argsort()]
            pending += [(rows[: len(rows) // 2], columns), (rows[len(rows) // 2 :], columns)]


def _best_first(chosen: Ints, scores: Floats) -> Ints:
    return chosen[np.argsort(-scores[chosen], kind="stable")]


def _contenders(boxes: Floats, scores: Floats, reach: Reach, nms: Nms) -> Ints:
    """The candidates that may be kept, in rising order. The others lend context, but need none."""
    # Many would miss the threshold even beside a perfect neighbour.
    best_context = np.maximum(np.sqrt(scores * min(float(scores.max()), nms.sure)), scores)
    ceiling = nms.alpha * scores + (nms.beta + abs(1 - nms.alpha - nms.beta)) * best_context
    hopeful: Ints = np.flatnonzero(ceiling >= nms.min_score - 1e-5)
    if nms.lone < 1 or nms.method == "contextual-soft":
        return hopeful
    # Sure boxes then keep their scores, and no other is lifted past them. What they remove is known beforehand.
    hopeful = _best_first(hopeful, scores)
    leader = hopeful[leaders(boxes[hopeful], nms.iou, reach)]
    return np.asarray(np.sort(hopeful[(leader == hopeful) | (scores[leader] < nms.sure)]))


def _best_neighbour(boxes: Floats, scores: Floats, contenders: Ints, nms: Nms) -> Ints:
    """For each contender whose score depends on it. Any other box is its own partner."""
    partner = np.arange(len(boxes))
    seekers = contenders if nms.lone < 1 else contenders[scores[contenders] < nms.sure]
    margin = _COLUMN_REACH if nms.columns else _ROW_REACH
    for rows, columns in _nearby(boxes, margin, seekers, np.arange(len(boxes))):
        partner[rows] = columns[support(boxes[rows, None], boxes[columns], scores[columns], nms).argmax(1)]
    return partner


def _next_in_order(boxes: Floats) -> Ints:
    """The thesis's rule (4.3): in order of centre x, the next box that is at least a width away."""
    centres = (boxes[:, 0] + boxes[:, 2]) / 2
    order = np.argsort(centres, kind="stable")
    following = np.searchsorted(centres[order], centres + boxes[:, 2] - boxes[:, 0])
    return np.where(following < len(boxes), order[following.clip(max=len(boxes) - 1)], np.arange(len(boxes)))


def _rivals(
    boxes: Floats, rows: Ints, columns: Ints, threshold: float, reach: Reach, measure: Measure
) -> tuple[Ints, Ints, Floats]:
    """The pairs that meet step 5's conditions, and their IoU."""
    # With each coordinate contiguous, numpy uses its vector loops.
    overlap = measure(boxes[rows, None], np.asfortranarray(boxes[columns])).ravel()
    pairs = np.flatnonzero(overlap >= max(threshold, 1e-9))
    row, column = np.divmod(pairs, len(columns))
    first, second = rows[row], columns[column]
    close = within(boxes.take(first, 0), boxes.take(second, 0), reach) if reach else slice(None)
    return first[close], second[close], overlap[pairs[close]]


def _overlaps(boxes: Floats, threshold: float, reach: Reach, measure: Measure = iou) -> tuple[list[int], Ints, Floats]:
    """Each box's rivals and their IoU with it, as compressed rows: box i has entries starts[i] to starts[i + 1]."""
    every = np.arange(len(boxes))
    found = [_rivals(boxes, *group, threshold, reach, measure) for group in _nearby(boxes, (0, 0), every, every)]
    first, second, overlap = (np.concatenate(parts) for parts in zip(*found, strict=True))
    order = np.argsort(first, kind="stable")
    return np.searchsorted(first[order], np.arange(len(boxes) + 1)).tolist(), second[order], overlap[order]


def _decay(boxes: Floats, scores: Floats, reach: Reach, nms: Nms) -> tuple[Ints, Floats]:
    """Soft-NMS (Bodla et al., 2017). Context was scored once, before this, so a decayed box cannot win it back."""
    linear = nms.method == "soft-linear"
    starts, others, overlap = _overlaps(boxes, nms.iou if linear else 0, reach)
    factors = 1 - overlap if linear else np.exp(-(overlap * overlap) / nms.sigma)
    current, kept, final = scores.copy(), [], []
    queue = [(-score, index) for index, score in enumerate(scores.tolist())]
    while queue:
        queued, index = heapq.heappop(queue)
        score = float(current[index])
        if score == -queued:
            kept.append(index)
            final.append(score)
            span = slice(starts[index], starts[index + 1])
            current[others[span]] *= factors[span]
        elif score >= nms.min_score:
            heapq.heappush(queue, (-score, index))
    return np.array(kept, np.intp), np.array(final, np.float32)
