"""Comparing a runtime's results with torch's. The comparison itself needs no torch.

NMS is not continuous: a tiny change in the outputs can turn a tie or cross a threshold. So torch's outputs are
shaken within the tolerance, and a runtime may give any detection that one of the shaken copies gives.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from edgetext.runtimes.backends.base import Backend, Raw, image_scale
from edgetext.runtimes.detections import Detections
from edgetext.runtimes.errors import ModelError, ParityError
from edgetext.runtimes.geometry import Floats, Ints, iou
from edgetext.runtimes.images import Frame, read_frame
from edgetext.runtimes.manifest import Expected, Nms, Outcome
from edgetext.runtimes.nms import suppress
from edgetext.runtimes.resize import plan

_SHAKES = 48
_SAME_OBJECT = 0.5


class Tolerance(NamedTuple):
    """A box passes if it is within `pixels` of the network's input, or reaches `iou`."""

    score: float
    pixels: float
    iou: float

    def for_scores(self, scores: Any) -> Any:
        """How far each may move. A low score cannot fall to nothing."""
        return np.minimum(self.score, scores / 2)


# INT8 answers to its accuracy budget. Its tolerance here only tells a working model from a broken one.
TOLERANCES = {"fp32": Tolerance(0.002, 0.5, 1), "fp16": Tolerance(0.02, 0.5, 0.95), "int8": Tolerance(0.2, 3, 0.6)}


@dataclass
class Report:
    """The largest differences from torch over the images compared."""

    tolerance: Tolerance
    images: int = 0
    detections: int = 0
    worst: dict[str, float] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    """One message for each kind of disagreement."""

    def to_dict(self) -> dict[str, Any]:
        counts = {"passed": not self.faults, "images": self.images, "detections": self.detections}
        return (
            counts
            | {name: round(value, 6) for name, value in self.worst.items()}
            | {"tolerance": self.tolerance._asdict()}
        )

    def summary(self) -> str:
        worst = ", ".join(f"{name.replace('_', ' ')} {value:.2g}" for name, value in self.worst.items())
        images = f"{self.images} image{'s' * (self.images > 1)}"
        return f"{self.detections} detections in {images}; largest differences: {worst}"

    def require(self, subject: str, fix: str) -> None:
        if self.faults:
            raise ParityError(f"{subject} disagrees with torch: {'; '.join(self.faults.values())}. {fix}")

    def note_scores(self, stage: str, differences: Floats, *, failed: bool) -> None:
        worst = self._raise_worst(f"{stage}_score", differences)
        if failed:
            self.faults[f"{stage} scores"] = (
                f"{stage} scores differ by up to {worst:.4f} (tolerance {self.tolerance.score})"
            )

    def note_boxes(self, stage: str, ours: Floats, theirs: Floats) -> None:
        worst = self._raise_worst(f"{stage}_box_px", np.abs(ours - theirs))
        if not self.boxes_agree(ours, theirs).all():
            allowed = f"{self.tolerance.pixels} px" + f" or IoU {self.tolerance.iou}" * (self.tolerance.iou < 1)
            self.faults[f"{stage} boxes"] = f"{stage} boxes differ by up to {worst:.2f} px (tolerance {allowed})"

    def boxes_agree(self, ours: Floats, theirs: Floats) -> Any:
        return (np.abs(ours - theirs).max(-1) <= self.tolerance.pixels) | (iou(ours, theirs) >= self.tolerance.iou)

    def _raise_worst(self, name: str, differences: Floats) -> float:
        worst = float(np.nan_to_num(differences, nan=np.inf, posinf=np.inf).max(initial=0))
        self.worst[name] = max(worst, self.worst.get(name, 0))
        return self.worst[name]


def expect(raw: Raw, rivals: Ints, size: tuple[int, int], nms: Nms, tolerance: Tolerance) -> Expected:
    """What a runtime may give, from torch's outputs for one image. `rivals` holds each box's tied class, or its own."""
    live = np.flatnonzero(raw.scores[0] > nms.floor / 2)
    boxes, scores = raw.boxes[0, live], raw.scores[0, live]
    first, first_scores = suppress(boxes, scores, size, nms)
    seen: dict[int, list[float]] = defaultdict(list)
    for index, score in zip(first.tolist(), first_scores.tolist(), strict=True):
        seen[index].append(score)
    certain, most, rng = np.ones(len(first), bool), len(first), np.random.default_rng(0)
    # The candidates of one word share their features, and so their errors: in the last copy all scores fall together.
    for shake in (*rng.uniform(-1, 1, (_SHAKES - 1, len(scores))), -1):
        shaken = scores + (tolerance.for_scores(scores) * shake).astype(np.float32)
        moved = boxes + (tolerance.pixels * rng.uniform(-1, 1, boxes.shape)).astype(np.float32)
        # Half of the copies keep their boxes, so that a tie between scores alone is well sampled.
        kept, new = suppress(moved if rng.random() < 0.5 else boxes, shaken, size, nms)
        certain &= (iou(boxes[first, None], boxes[kept]) > _SAME_OBJECT).any(1)
        most = max(most, len(kept))
        for index, score in zip(kept.tolist(), new.tolist(), strict=True):
            seen[index].append(score)
    outcomes, sure = [], set(first[certain].tolist())
    for index, values in seen.items():
        low, high = min(*values, values[0] - tolerance.score), max(*values, values[0] + tolerance.score)
        labels = (0,) if raw.labels is None else tuple({int(raw.labels[0, live[index]]), int(rivals[live[index]])})
        x1, y1, x2, y2 = (round(value, 3) for value in boxes[index].tolist())
        outcomes.append(
            Outcome((x1, y1, x2, y2), round(values[0], 6), round(low, 6), round(high, 6), labels, index in sure)
        )
    return Expected(nms.min_score, outcomes, most)


def compare_raw(report: Report, reference: Raw, rivals: Ints, raw: Raw, floor: float) -> None:
    """Every score, and the box and class of every candidate that reaches NMS."""
    if reference.boxes.shape != raw.boxes.shape:
        report.faults["shape"] = f"it gives {raw.boxes.shape[1]} candidates for torch's {reference.boxes.shape[1]}"
        return
    differences = np.abs(reference.scores - raw.scores)
    report.note_scores("raw", differences, failed=not (differences <= report.tolerance.score).all())
    live = reference.scores >= floor
    report.note_boxes("raw", reference.boxes[live], raw.boxes[live])
    if raw.labels is not None and (wrong := (live & (raw.labels != reference.labels) & (raw.labels != rivals)).sum()):
        report.faults["raw labels"] = f"{wrong} candidates have another class"


def compare_final(report: Report, backend: Backend, frame: Frame, expected: Expected, copies: int = 1) -> None:
    """Runs the back end's whole path on a batch of copies, and matches its detections with the expected ones."""
    resize, nms = backend.manifest.resize, replace(backend.manifest.nms, min_score=expected.min_score)
    scale = image_scale(frame, plan(resize, frame.width, frame.height))
    for found in backend.detect([frame] * copies, resize, nms):
        _match(report, found, frame, scale, expected)


def _match(report: Report, found: Detections, frame: Frame, scale: Floats, expected: Expected) -> None:
    report.images += 1
    report.detections += len(found)
    outcomes, boxes = expected.outcomes, found.boxes / scale
    allowed = (
        np.array([o.box for o in outcomes], np.float32).reshape(-1, 4).clip(0, (frame.width, frame.height) * 2 / scale)
    )
    score, low, high = np.array([(o.score, o.low, o.high) for o in outcomes]).reshape(-1, 3).T
    same = iou(boxes[:, None], allowed) > _SAME_OBJECT
    missing = sum(
        o.certain and bool((a[2:] - a[:2] > 2).all())
        for o, a, hit in zip(outcomes, allowed, same.any(0), strict=True)
        if not hit
    )
    if missing:
        report.faults["missing"] = f"{missing} of torch's detections are missing"
    if extra := max(int((~same.any(1)).sum()), len(found) - expected.most):
        report.faults["extra"] = f"{extra} detections are not torch's"
    for index in np.flatnonzero(same.any(1)):
        distance = np.abs(allowed - boxes[index]).max(1)
        score_fits = (low <= found.scores[index]) & (found.scores[index] <= high)
        label_fits = np.array([found.labels[index] in outcome.labels for outcome in outcomes])
        passes = report.boxes_agree(allowed, boxes[index]) & score_fits & label_fits
        match = int(np.lexsort((distance, ~passes))[0])
        report.note_boxes("final", allowed[match], boxes[index])
        report.note_scores("final", np.abs(found.scores[index] - score[match]), failed=not score_fits[match])
        if not label_fits[match]:
            report.faults["final labels"] = "a detection has another class"


def check_probe(backend: Backend, copies: int = 1) -> Report:
    """The back end's detections on the model's own probe, against those that torch gave when it was exported."""
    probe = backend.manifest.probe
    if probe is None:
        raise ModelError("The model has no probe, so it never passed the parity gate. Write it with `edgetext export`.")
    report = Report(TOLERANCES[backend.manifest.precision])
    compare_final(report, backend, read_frame(probe.image), probe.expected, copies)
    return report


def passed(report: Report, name: str, backend: Backend) -> str:
    """The verdict on a model at hand: a sentence if it passes, and a ParityError if not."""
    subject = f"{name}, run by {backend.description},"
    report.require(subject, "If the file is damaged, copy or export it again; otherwise use another runtime.")
    return f"{subject} agrees with torch: {report.summary()}."
