"""The two losses: SSD's own, and the task-aligned default."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from edgetext.models.boxes import decode, encode
from edgetext.models.ssd import Predictions
from edgetext.runtimes.geometry import area, intersection
from edgetext.training.batches import Batch
from edgetext.training.maps import CELL
from edgetext.training.matching import Matches, in_label_frame, leverage, match_by_alignment, match_by_overlap

Loss = Callable[[Predictions, Batch], dict[str, Tensor]]
"""Gives the loss's parts by name. Their sum is minimised."""
_NEGATIVES_PER_POSITIVE = 3
_CROWD = 16
"""A crop with more labels counts for this many, so that one page does not outweigh a batch of photos."""


def aligned_loss(predicted: Predictions, batch: Batch, coverage: float = 0) -> dict[str, Tensor]:
    """A score trained towards the IoU reached, GIoU for the boxes, and a loss for each other head that there is."""
    decoded = decode(predicted.offsets, predicted.defaults)
    with torch.no_grad():
        matches = match_by_alignment(predicted, decoded, batch)
        label, image, anchor, quality = matches
        share = _CROWD / batch.owners.bincount(minlength=len(batch.images)).clamp(min=_CROWD)
        weight = quality.clamp(min=0.2) * share[image]
        total = weight.sum().clamp(min=len(batch.images))

    def mean(values: Tensor) -> Tensor:
        return (values * weight).sum() / total

    found, wanted, error = in_label_frame(predicted, decoded, batch, label, image, anchor)
    left_out = 1 - intersection(found, wanted, torch) / area(wanted)
    losses = {
        "score": 2 * (_quality_focal_loss(predicted, batch, matches) * share[:, None]).sum() / total,
        "box": 2 * mean(generalized_box_iou_loss(found, wanted) + coverage * left_out),
    }
    if predicted.classes.shape[1]:
        losses["class"] = mean(_class_loss(predicted, batch, matches))
    if predicted.flips is not None:
        # Text in an upright label is level as a rule, but not always.
        trust = torch.where(batch.oriented[label], 1, 0.25)
        off = functional.smooth_l1_loss(error, torch.zeros_like(error), reduction="none", beta=0.02)
        losses["angle"] = 2 * mean(off * leverage(wanted) * trust)
        flips = predicted.flips[image, anchor]
        losses["flip"] = 0.5 * mean(_cross_entropy(flips, batch.flipped[label].float()))
    if predicted.mask is not None and batch.mask is not None:
        weights = batch.mask[:, 1] * share[:, None, None]
        losses["mask"] = (_cross_entropy(predicted.mask, batch.mask[:, 0]) * weights).sum() / weights.sum().clamp(min=1)
    if predicted.scout is not None and batch.scout is not None:
        losses["scout"] = _scout_loss(predicted.scout, batch.scout)
    return losses


def ssd_loss(predicted: Predictions, batch: Batch) -> dict[str, Tensor]:
    """Thesis 3.3.2 and 3.4: IoU matching, hard negatives at 3:1, and smooth L1.

    A softmax over object and background is a sigmoid of their difference, which is what `objectness` holds.
    """
    with torch.no_grad():
        matches = match_by_overlap(predicted, batch)
        label, image, anchor, _ = matches
        positive = torch.zeros_like(predicted.objectness, dtype=torch.bool)
        positive[image, anchor] = True
    score = _cross_entropy(predicted.objectness, positive.float())
    negative = _counted(predicted, batch, matches) & ~positive
    rank = (score.detach() * negative).argsort(1, descending=True).argsort(1)
    hard = negative & (rank < _NEGATIVES_PER_POSITIVE * positive.sum(1, keepdim=True).clamp(min=1))
    wanted = encode(batch.boxes[label], predicted.defaults[:, anchor]).T
    total = max(1, len(label))
    losses = {
        "score": (score * (positive | hard)).sum() / total,
        "box": functional.smooth_l1_loss(predicted.offsets[image, :, anchor], wanted, reduction="sum") / total,
    }
    if predicted.classes.shape[1]:
        losses["class"] = _class_loss(predicted, batch, matches).sum() / total
    return losses


def _quality_focal_loss(predicted: Predictions, batch: Batch, matches: Matches) -> Tensor:
    """(B, N), after Li et al., 2020."""
    target = torch.zeros_like(predicted.objectness).index_put_((matches.image, matches.anchor), matches.quality)
    focus = (predicted.objectness.sigmoid() - target).square() * _counted(predicted, batch, matches)
    return _cross_entropy(predicted.objectness, target) * focus


def _scout_loss(scout: Tensor, targets: Tensor) -> Tensor:
    text, counted = targets[:, 0], targets[:, 4]
    # A few cells of text in a photo weigh more, cell for cell, than the hundreds of a page.
    weight = text / text.sum((1, 2), keepdim=True).clamp(min=4).sqrt()
    presence = (_cross_entropy(scout[:, 0], text) * counted * (1 + 4 * weight)).mean()
    height = (scout[:, 1] - targets[:, 1]).abs()
    axis = (scout[:, 2:] - targets[:, 2:4]).square().sum(1)
    return 1.5 * presence + ((0.3 * height + 0.5 * axis) * weight).sum() / weight.sum().clamp(min=1)


def _counted(predicted: Predictions, batch: Batch, matches: Matches) -> Tensor:
    """(B, N): false for default boxes centred on a don't-care region, unless a label chose them."""
    rows, columns = batch.ignored.shape[1:]
    x, y = (predicted.defaults[:2] / CELL).long()
    counted = ~batch.ignored[:, y.clamp(max=rows - 1), x.clamp(max=columns - 1)]
    counted[matches.image, matches.anchor] = True
    return counted


def _class_loss(predicted: Predictions, batch: Batch, matches: Matches) -> Tensor:
    logits = predicted.classes[matches.image, :, matches.anchor]
    return functional.cross_entropy(logits, batch.labels[matches.label], reduction="none", label_smoothing=0.05)


def _cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
