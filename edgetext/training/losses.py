"""Matching labels to default boxes, and the two losses: SSD's own, and the task-aligned default."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from edgetext.models.boxes import corners, decode, encode
from edgetext.models.ssd import Predictions
from edgetext.runtimes.geometry import area, intersection, iou
from edgetext.training.batches import IGNORE, Batch

_NEAREST, _CHOSEN = 24, 8
_NEGATIVES_PER_POSITIVE = 3
_CROWD = 16
"""A crop with more labels counts for this many, so that one page does not outweigh a batch of photos."""


def aligned_loss(predicted: Predictions, batch: Batch, coverage: float = 0) -> dict[str, Tensor]:
    """Task-aligned matching (Feng et al., 2021), a score trained towards the IoU reached, and GIoU for the boxes."""
    boxes, labels, owners = _targets(batch)
    decoded = decode(predicted.offsets, predicted.defaults)
    with torch.no_grad():
        # Default boxes wholly inside a label tie on IoU. The distance between centres breaks the tie.
        apart = ((boxes[:, :2, None] + boxes[:, 2:, None]) / 2 - predicted.defaults[:2]).abs().sum(1)
        fit = iou(boxes[:, None], corners(predicted.defaults), torch) - 1e-4 * apart
        nearest = fit.topk(min(_NEAREST, fit.shape[1])).indices
        reached = iou(boxes[:, None], decoded[owners[:, None], nearest], torch)
        alignment = predicted.objectness[owners[:, None], nearest].sigmoid().sqrt() * reached**6
        best = alignment.topk(min(_CHOSEN, fit.shape[1])).indices
        label = torch.arange(len(boxes), device=boxes.device).repeat_interleave(best.shape[1])
        image, anchor, quality = owners[label], nearest.gather(1, best).flatten(), reached.gather(1, best).flatten()
        won = _winners(image, anchor, quality, predicted.objectness)
        label, image, anchor, quality = label[won], image[won], anchor[won], quality[won]
        target = torch.zeros_like(predicted.objectness).index_put_((image, anchor), quality)
        counted = _counted(predicted, batch, image, anchor)
        share = _CROWD / owners.bincount(minlength=len(batch.images)).clamp(min=_CROWD)
        weight = quality.clamp(min=0.2) * share[image]
        total = weight.sum().clamp(min=len(batch.images))
    # Quality focal loss (Li et al., 2020).
    focus = (predicted.objectness.sigmoid() - target).square() * counted * share[:, None]
    score = functional.binary_cross_entropy_with_logits(predicted.objectness, target, reduction="none") * focus
    found, wanted = decoded[image, anchor], boxes[label]
    box = generalized_box_iou_loss(found, wanted) + coverage * (1 - intersection(found, wanted, torch) / area(wanted))
    losses = {
        "score": 2 * score.sum() / total,
        "box": 2 * (box * weight).sum() / total,
        "class": (_class_loss(predicted, image, anchor, labels[label]) * weight).sum() / total,
    }
    return losses if predicted.mask is None else losses | {"mask": _mask_loss(predicted.mask, batch, share)}


def ssd_loss(predicted: Predictions, batch: Batch) -> dict[str, Tensor]:
    """Thesis 3.3.2 and 3.4: IoU matching, hard negatives at 3:1, and smooth L1.

    A softmax over object and background is a sigmoid of their difference, which is what `objectness` holds.
    """
    boxes, labels, owners = _targets(batch)
    with torch.no_grad():
        overlap = iou(boxes[:, None], corners(predicted.defaults), torch)
        # Each label takes its best default box, however poor, ahead of any other claim.
        overlap.scatter_(1, overlap.argmax(1, keepdim=True), 2)
        label, anchor = (overlap > 0.5).nonzero().T
        won = _winners(owners[label], anchor, overlap[label, anchor], predicted.objectness)
        label, anchor = label[won], anchor[won]
        image = owners[label]
        positive = torch.zeros_like(predicted.objectness, dtype=torch.bool)
        positive[image, anchor] = True
    score = functional.binary_cross_entropy_with_logits(predicted.objectness, positive.float(), reduction="none")
    negative = _counted(predicted, batch, image, anchor) & ~positive
    rank = (score.detach() * negative).argsort(1, descending=True).argsort(1)
    hard = negative & (rank < _NEGATIVES_PER_POSITIVE * positive.sum(1, keepdim=True).clamp(min=1))
    wanted = encode(boxes[label], predicted.defaults[:, anchor]).T
    total = max(1, len(label))
    return {
        "score": (score * (positive | hard)).sum() / total,
        "box": functional.smooth_l1_loss(predicted.offsets[image, :, anchor], wanted, reduction="sum") / total,
        "class": _class_loss(predicted, image, anchor, labels[label]).sum() / total,
    }


def _mask_loss(logits: Tensor, batch: Batch, share: Tensor) -> Tensor:
    """The core of a word is 1. The gaps at its ends and around it are 0, and weigh as much.

    Each word weighs about the same whatever its size, and the rest of the image a little.
    """
    with torch.no_grad():
        boxes, cared = batch.boxes / 4, batch.labels != IGNORE
        sizes = boxes[:, 2:] - boxes[:, :2]
        letter = sizes.amin(1, keepdim=True)
        x, y = (torch.arange(side, device=boxes.device) + 0.5 for side in logits.shape[:0:-1])
        whose = functional.one_hot(batch.owners, len(logits)).T.float()

        def paint(grow: float, value: Tensor) -> Tensor:
            """The sum of `value` over the labels whose box, grown by this share of a letter, covers each cell."""
            low, high = boxes[:, :2] - grow * letter, boxes[:, 2:] + grow * letter
            across, down = (
                (torch.minimum(cells - low[:, axis, None], high[:, axis, None] - cells) + 0.5).clamp(0, 1)
                for axis, cells in enumerate((x, y))
            )
            return ((whose * value)[:, None] * down.T) @ across

        target = paint(-0.2, cared).clamp(max=1)
        weight = paint(0.4, cared / (sizes + 0.8 * letter).prod(1).clamp(min=1).sqrt() / letter[:, 0].clamp(min=2))
        weight = (weight + 2 / logits[0].numel()) * (paint(0.1, ~cared) <= target) * share[:, None, None]
    loss = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return (loss * weight).sum() / weight.sum().clamp(min=1)


def _targets(batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    cared = batch.labels != IGNORE
    return batch.boxes[cared], batch.labels[cared], batch.owners[cared]


def _winners(image: Tensor, anchor: Tensor, claim: Tensor, like: Tensor) -> Tensor:
    """Where labels compete for a default box, the strongest claim gets it."""
    flat = image * like.shape[1] + anchor
    return claim >= like.new_zeros(like.numel()).scatter_reduce_(0, flat, claim, "amax")[flat]


def _counted(predicted: Predictions, batch: Batch, image: Tensor, anchor: Tensor) -> Tensor:
    """(B, N): false for default boxes centred on a don't-care region, unless a label chose them."""
    ignored = batch.labels == IGNORE
    regions, centres = batch.boxes[ignored][:, :, None], predicted.defaults[:2]
    inside = ((centres > regions[:, :2] - 4) & (centres < regions[:, 2:] + 4)).all(1)
    counted = torch.zeros_like(predicted.objectness).index_add_(0, batch.owners[ignored], inside.float()) == 0
    counted[image, anchor] = True
    return counted


def _class_loss(predicted: Predictions, image: Tensor, anchor: Tensor, labels: Tensor) -> Tensor:
    if not predicted.classes.shape[1]:
        return predicted.objectness.new_zeros(len(labels))
    return functional.cross_entropy(predicted.classes[image, :, anchor], labels, reduction="none", label_smoothing=0.05)
