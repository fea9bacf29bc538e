"""Misses and false alarms, sorted by cause, so that the largest group can be worked on first."""

from collections import Counter

import numpy as np

from edgetext.data.samples import Sample
from edgetext.runtimes.detections import Detections
from edgetext.runtimes.geometry import Floats, area, intersection, iou

_MATCH = 0.5
_INSIDE = 0.6


def count_causes(samples: list[Sample], results: list[Detections], min_score: float) -> dict[str, dict[str, int]]:
    """The errors at IoU 0.5, commonest first. `results` go below `min_score`."""
    misses: Counter[str] = Counter()
    alarms: Counter[str] = Counter()
    for sample, result in zip(samples, results, strict=True):
        labels, sure = sample.boxes[~sample.ignore], result.scores >= min_score
        found = result.boxes[sure]
        found = found[~(_share_within(found, sample.boxes[sample.ignore]) > _MATCH).any(1)]
        # Rows are labels, and columns detections.
        overlap = iou(labels[:, None], found)
        matched = overlap > _MATCH
        swallowed, part = _share_within(labels, found) > _INSIDE, _share_within(found, labels).T > _INSIDE
        merging = swallowed.sum(0) > 1
        touching = overlap > 0.1
        miss = {
            "merged with a neighbour": (swallowed & merging).any(1),
            "found in parts": part.any(1),
            "under the threshold": (iou(labels[:, None], result.boxes[~sure]) > _MATCH).any(1),
            "badly boxed": touching.any(1),
        }
        alarm = {"several as one": merging, "a part of one": part.any(0), "badly boxed": touching.any(0)}
        misses.update(np.select(list(miss.values()), list(miss), "not seen")[~matched.any(1)].tolist())
        alarms.update(np.select(list(alarm.values()), list(alarm), "not text")[~matched.any(0)].tolist())
    return {"misses": dict(misses.most_common()), "false_alarms": dict(alarms.most_common())}


def _share_within(inner: Floats, outer: Floats) -> Floats:
    return np.asarray(intersection(inner[:, None], outer) / area(inner).clip(1)[:, None])
