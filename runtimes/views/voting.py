"""A vote among sizes or models."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from edgetext.runtimes.detections import Detections
from edgetext.runtimes.geometry import Floats, Ints
from edgetext.runtimes.images import Frame
from edgetext.runtimes.manifest import Nms, Resize
from edgetext.runtimes.nms import leaders
from edgetext.runtimes.pipelines.base import Mark
from edgetext.runtimes.views.base import OneLook

VOTER_SHARE = 0.4
"""A view's detection may vote if it reaches this share of the Detector's `min_score`."""
_SAME_WORD = 0.4


class Vote:
    def __init__(self, voters: Sequence[OneLook], min_score: float) -> None:
        self.voters, self._voting_score = voters, min_score * VOTER_SHARE

    @property
    def decode_for(self) -> Resize | None:
        """The largest size of one model. The rules of several models cannot be ranked."""
        if len({voter.pipeline for voter in self.voters}) > 1:
            return None
        return max(self.voters, key=lambda voter: voter.resize.side).decode_for

    def detect(self, frames: Sequence[Frame], nms: Nms, mark: Mark) -> list[Detections]:
        lowered = replace(nms, min_score=self._voting_score)
        by_voter = [voter.detect(frames, lowered, mark) for voter in self.voters]
        return [vote(list(views), nms.min_score) for views in zip(*by_voter, strict=True)]


def vote(views: list[Detections], min_score: float) -> Detections:
    """Text-SSD 3.4: the best box of each overlapping group collects the others' scores, and weak groups are dropped.

    The sum is divided by the number of views, so that it stays a score. The box and the quad are the group's means,
    weighted by score, where the paper keeps the best box.
    """
    found = Detections.join(views)
    order = np.argsort(-found.scores, kind="stable")
    found, view = found[order], np.repeat(np.arange(len(views)), [len(part) for part in views])[order]
    best, group = np.unique(leaders(found.boxes, _SAME_WORD), return_inverse=True)
    # A view has one vote in a group: its best.
    weights = np.zeros(len(found), np.float32)
    voters = np.unique(group * len(views) + view, return_index=True)[1]
    weights[voters] = found.scores[voters]
    ballots = np.zeros((len(best), len(found.classes)), np.float32)
    np.add.at(ballots, (group, found.labels), weights)
    totals = ballots.sum(1)
    fused = dataclasses.replace(
        found[best],
        boxes=_means(found.boxes, weights, group, totals),
        quads=_means(found.quads, weights, group, totals),
        scores=totals / np.float32(len(views)),
        labels=ballots.argmax(1).astype(np.int32),
    )
    return fused[np.argsort(-totals, kind="stable")[: np.count_nonzero(fused.scores >= min_score)]]


def _means(values: Floats, weights: Floats, group: Ints, totals: Floats) -> Floats:
    """The weighted mean of each group's rows. `totals` are the sums of their weights."""
    each_row = (-1, *[1] * (values.ndim - 1))
    sums = np.zeros((len(totals), *values.shape[1:]), np.float32)
    np.add.at(sums, group, values * weights.reshape(each_row))
    return sums / totals.reshape(each_row)
