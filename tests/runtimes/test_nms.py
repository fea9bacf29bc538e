import math
from typing import get_args

import numpy as np
import pytest

from edgetext.runtimes import nms as module
from edgetext.runtimes.manifest import Nms, NmsMethod
from edgetext.runtimes.nms import suppress
from tests.helpers import CONTEXTS, candidates

SIZE = (512, 384)
METHODS = get_args(NmsMethod)


def overlap(a, b):
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def plain_loops(boxes, scores, size, nms):
    """The five steps of docs/nms.md, one box at a time."""
    box = {i: b for i, b in enumerate(boxes.tolist()) if scores[i] >= nms.floor and b[2] > b[0] and b[3] > b[1]}
    raw = {i: float(scores[i]) for i in box}
    cx, cy = ({i: (b[k] + b[k + 2]) / 2 for i, b in box.items()} for k in (0, 1))
    width, height = ({i: b[k + 2] - b[k] for i, b in box.items()} for k in (0, 1))
    contextual, new = nms.method.startswith("contextual"), dict(raw)
    for i in box if contextual else []:
        others = box
        if nms.method == "contextual-thesis":
            others = sorted((j for j in box if cx[j] - cx[i] >= width[i]), key=cx.get)[:1]
        best, dist, alike_score = 0, nms.lone * raw[i], nms.lone * raw[i]
        for j in others:
            w, h, dx, dy = (
                (width[i] + width[j]) / 2,
                (height[i] + height[j]) / 2,
                abs(cx[i] - cx[j]),
                abs(cy[i] - cy[j]),
            )
            gap_y = max(dy - h, 0) if nms.columns else dy
            near = math.exp(-(max(dx - w, 0) ** 2 + gap_y**2) / h**2)
            alike = min(height[i], height[j]) / max(height[i], height[j])
            if (dx >= 0.7 * w or (nms.columns and dy >= 0.7 * h)) and near * alike * raw[j] > best:
                best, g = near * alike * raw[j], math.sqrt(raw[i] * min(raw[j], nms.sure))
                dist = max(near * g, nms.lone * raw[i])
                alike_score = max(alike * g if near > 0.3 else 0, nms.lone * raw[i])
        new[i] = nms.alpha * raw[i] + nms.beta * dist + (1 - nms.alpha - nms.beta) * alike_score
    kept = {}
    while new and max(new.values()) >= nms.min_score:
        i = max(new, key=lambda k: (new[k], -k))
        kept[i] = new.pop(i)
        for j in list(new):
            shared = overlap(box[i], box[j])
            if contextual and math.hypot((cx[i] - cx[j]) / size[0], (cy[i] - cy[j]) / size[1]) > nms.distance:
                continue
            if nms.method in ("soft-gaussian", "contextual-soft"):
                new[j] *= math.exp(-(shared**2) / nms.sigma)
            elif shared >= nms.iou:
                new[j] *= 1 - shared if nms.method == "soft-linear" else 0
    return kept


@pytest.mark.parametrize("context", CONTEXTS, ids=str)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("seed", "words"), [*((seed, 12) for seed in range(8)), (8, 1), (9, 70)])
def test_agrees_with_plain_loops(method, context, seed, words):
    boxes, scores = candidates(seed, words)
    nms = Nms(method, min_score=0.2, distance=0.2 if seed % 2 else 0.01, iou=0.25 if seed % 3 else 0.7, **context)
    expected = plain_loops(boxes, scores, SIZE, nms)
    kept, new = suppress(boxes, scores, SIZE, nms)
    assert kept.tolist() == list(expected) != []
    np.testing.assert_allclose(new, list(expected.values()), atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_no_candidates_and_unsound_ones(method):
    boxes = np.array([[0, 0, 9, 9], [np.nan, 0, 9, 9], [0, 0, np.inf, 9], [9, 9, 0, 0], [5, 5, 5, 9]], np.float32)
    scores = np.array([np.nan, 0.9, 0.9, 0.9, 0.9], np.float32)
    assert len(suppress(boxes, scores, SIZE, Nms(method))[0]) == 0
    assert len(suppress(boxes[:0], scores[:0], SIZE, Nms(method))[0]) == 0


def test_a_tie_goes_to_the_lower_index_and_a_lone_box_keeps_most_of_its_score():
    boxes = np.array([[1, 0, 41, 20], [0, 0, 40, 20]], np.float32)
    kept, scores = suppress(boxes, np.full(2, 0.5, np.float32), SIZE, Nms())
    assert kept.tolist() == [0]
    assert scores[0] == pytest.approx(0.44)


def test_a_confident_neighbour_lifts_a_weak_box_over_the_threshold():
    boxes, scores = np.array([[0, 0, 20, 30], [21, 0, 41, 30]], np.float32), np.array([0.95, 0.35], np.float32)
    assert suppress(boxes, scores, SIZE, Nms("contextual"))[0].tolist() == [0, 1]
    assert suppress(boxes, scores, SIZE, Nms("plain"))[0].tolist() == [0]


@pytest.mark.parametrize(("place", "kept"), [((24, 0), True), ((0, 36), True), ((200, 200), False)])
def test_words_lift_a_weak_box_in_their_row_or_column_and_mark_none_down(place, kept):
    box = np.array([0, 0, 20, 30], np.float32)
    boxes, scores = np.stack([box, box + np.float32(place * 2)]), np.array([0.9, 0.37], np.float32)
    index, new = suppress(boxes, scores, SIZE, Nms(**CONTEXTS[1]))
    assert index.tolist() == ([0, 1] if kept else [0])
    assert new[0] == pytest.approx(0.9)


def test_a_heap_of_candidates_is_not_compared_pair_by_pair():
    boxes, pairs = (
        (np.random.default_rng(0).normal(0, 5, (5000, 4)) + np.array((0, 0, 300, 200))).astype(np.float32),
        [],
    )
    leader = module.leaders(boxes, 0.25, measure=lambda a, b: pairs.append(len(a) * len(b)) or module.iou(a, b))
    assert not leader.any()
    assert sum(pairs) < 10 * len(boxes)


@pytest.mark.parametrize("seed", range(5))
def test_each_box_follows_the_best_kept_box_that_overlaps_it(seed):
    boxes, kept, expected = np.random.default_rng(seed).permutation(candidates(seed, 120)[0]), [], []
    boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(1)]
    for index, box in enumerate(boxes.tolist()):
        expected.append(next((k for k, other in kept if overlap(box, other) >= 0.3), index))
        kept += [(index, box)] * (expected[-1] == index)
    assert module.leaders(boxes, 0.3).tolist() == expected


def test_a_dense_page_loses_nothing_and_is_not_compared_pair_by_pair(monkeypatch):
    starts = np.stack(np.meshgrid(np.arange(40) * 50, np.arange(60) * 24), -1).reshape(-1, 2)
    boxes = np.hstack([starts, starts + np.array((42, 16))]).astype(np.float32).repeat(3, 0)
    pairs, support = [], module.support
    monkeypatch.setattr(module, "support", lambda a, b, *rest: pairs.append(len(a) * len(b)) or support(a, b, *rest))
    kept, _ = suppress(boxes, np.full(len(boxes), 0.9, np.float32), (2000, 1440), Nms())
    assert len(kept) == 2400
    assert sum(pairs) < len(boxes) ** 2 / 10
