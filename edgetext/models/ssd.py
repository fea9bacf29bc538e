"""The one SSD class."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from edgetext.models.backbones import build_backbone
from edgetext.models.boxes import FIRST_STRIDE, DefaultBoxes, decode
from edgetext.models.layers import separable
from edgetext.models.necks import build_extras, build_fusion, build_row
from edgetext.models.spec import Spec

# ImageNet's statistics in OpenCV's channel order.
_MEAN_BGR = (103.53, 116.28, 123.675)
_STD_BGR = (57.375, 57.12, 58.395)
# The logit of 1%, so that training does not start by unlearning thousands of false alarms.
_BACKGROUND_PRIOR = -4.6


class Predictions(NamedTuple):
    offsets: Tensor
    """(B, 4, N), against the default boxes."""
    objectness: Tensor
    """(B, N) logits."""
    classes: Tensor
    """(B, C, N) logits. C is 0 for a model with one class."""
    defaults: Tensor
    """(4, N)."""
    mask: Tensor | None = None
    """(B, H / 4, W / 4) logits, in training alone."""

    def candidates(self) -> tuple[Tensor, ...]:
        """Boxes (B, N, 4), scores (B, N) and, with several classes, labels (B, N)."""
        outputs = (decode(self.offsets, self.defaults), self.objectness.sigmoid())
        return (*outputs, self.classes.argmax(1).int()) if self.classes.shape[1] else outputs


class Head(nn.Module):
    """Predicts `values` numbers for each of a cell's boxes: four offsets, objectness, then the classes."""

    def __init__(self, channels: int, boxes: int, values: int, *, light: bool) -> None:
        super().__init__()
        self.tower = separable(channels, channels, 5) if light else nn.Identity()
        self.predict = nn.Conv2d(channels, values * boxes, 1 if light else 3, padding=0 if light else 1)
        nn.init.normal_(self.predict.weight, std=0.01)
        bias = torch.zeros(values, boxes)
        bias[4] = _BACKGROUND_PRIOR
        self.predict.bias = nn.Parameter(bias.flatten())

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.predict(self.tower(x))
        return y


class SSD(nn.Module):
    """Maps uint8 BGR images (B, H, W, 3) to a prediction for each default box."""

    mean: Tensor
    scale: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        self.register_buffer("mean", torch.tensor(_MEAN_BGR)[:, None, None], persistent=False)
        self.register_buffer("scale", 1 / torch.tensor(_STD_BGR)[:, None, None], persistent=False)
        self.backbone = build_backbone(spec)
        self.fusion = build_fusion(spec, self.backbone.channels)
        self.extras, channels = build_extras(spec, self.fusion.channels)
        self.rows = nn.ModuleList(map(build_row, channels, spec.rows))
        self.mask = nn.Conv2d(channels[0], 4, 1) if spec.mask else None
        self.values = 5 + (len(spec.classes) if len(spec.classes) > 1 else 0)
        self.heads = nn.ModuleList(
            Head(inputs, len(sizes), self.values, light=spec.heads == "light")
            for inputs, sizes in zip(channels, spec.boxes, strict=True)
        )
        self.default_boxes = DefaultBoxes(spec)

    @property
    def stride(self) -> int:
        """The backbone's coarsest stride, to which inputs of free size are padded."""
        return FIRST_STRIDE << (len(self.fusion.channels) - 1)

    def normalise(self, images: Tensor) -> Tensor:
        if self.training:  # The same sum. torch broadcasts slowly over three channels, and quickly over whole rows.
            mean, scale = (value.flatten().repeat(images.shape[2]) for value in (self.mean, self.scale))
            return images.flatten(2).float().sub_(mean).mul_(scale).view(images.shape).permute(0, 3, 1, 2)
        return (images.float().permute(0, 3, 1, 2) - self.mean) * self.scale

    def forward(self, images: Tensor) -> Predictions:
        maps = self.fusion(self.backbone(self.normalise(images)))
        for extra in self.extras:
            maps = [*maps, extra(maps[-1])]
        if self.rows:
            maps = [row(x) for row, x in zip(self.rows, maps, strict=True)]
        mask = nn.functional.pixel_shuffle(self.mask(maps[0]), 2)[:, 0].float() if self.mask and self.training else None
        maps = [head(x) for head, x in zip(self.heads, maps, strict=True)]
        raw = torch.cat([x.reshape(x.shape[0], self.values, -1) for x in maps], 2).float()
        objectness = raw[:, 4:5].reshape(raw.shape[0], -1)  # An index would export as Gather, which Core ML lacks.
        return Predictions(raw[:, :4], objectness, raw[:, 5:], self.default_boxes(maps, *images.shape[1:3]), mask)


class Candidates(nn.Module):
    """The network as it is exported."""

    def __init__(self, ssd: SSD) -> None:
        super().__init__()
        self.ssd = ssd

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        predicted: Predictions = self.ssd(images)
        return predicted.candidates()
