"""The mix of data sets, served as batches. A batch depends on the seed, the step and the rank alone."""

import math
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from edgetext.data.colours import random_colours
from edgetext.data.split import picture_digest
from edgetext.models.spec import Spec
from edgetext.runtimes.geometry import Pixels
from edgetext.training.crops import upside_down
from edgetext.training.labels import Labels, to_boxes
from edgetext.training.maps import ignored_map, mask_targets, scout_targets
from edgetext.training.recipe import Phase, Recipe
from edgetext.training.sources import Photos, Rendered, open_sources

_REPEAT_AFTER = 23
"""New batches between two uses of one. A prime, so that a step's crop size differs from the one before."""


class Batch(NamedTuple):
    images: Tensor
    """uint8 (B, H, W, 3)."""
    boxes: Tensor
    """(G, 4): the targets of all the images in one list, each before it is turned by its angle."""
    labels: Tensor
    """(G,): the class of each."""
    owners: Tensor
    """(G,): the image of each."""
    angles: Tensor
    flipped: Tensor
    oriented: Tensor
    """(G,) each, as in labels.Boxes."""
    ignored: Tensor
    mask: Tensor | None
    scout: Tensor | None
    """(B, ...) each, as in maps.py."""

    def to(self, device: torch.device) -> "Batch":
        return Batch._make(None if part is None else part.to(device, non_blocking=True) for part in self)


def make_batch(crops: list[tuple[Pixels, Labels]], spec: Spec, *, characters: bool) -> Batch:
    size = crops[0][0].shape[1], crops[0][0].shape[0]
    cut = [to_boxes(labels, size, angles=spec.angles, characters=characters) for _, labels in crops]
    ignored = [ignored_map(boxes, size) for boxes in cut]
    target = np.concatenate([boxes.target for boxes in cut])

    def listed(parts: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.concatenate(parts)[target])

    def stacked(parts: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(parts))

    centres, halves = listed([boxes.centres for boxes in cut]), listed([boxes.sizes for boxes in cut]) / 2
    masks = (mask_targets(boxes, size, dont_care) for boxes, dont_care in zip(cut, ignored, strict=True))
    return Batch(
        images=stacked([image for image, _ in crops]),
        boxes=torch.cat([centres - halves, centres + halves], 1),
        labels=listed([boxes.classes for boxes in cut]).long(),
        owners=listed([np.full(len(boxes.target), slot) for slot, boxes in enumerate(cut)]).long(),
        angles=listed([boxes.angles for boxes in cut]),
        flipped=listed([boxes.flipped for boxes in cut]),
        oriented=listed([boxes.oriented for boxes in cut]),
        ignored=stacked(ignored),
        mask=stacked(list(masks)) if spec.mask else None,
        scout=stacked([scout_targets(boxes, size) for boxes in cut]) if spec.scout else None,
    )


class Batches(Dataset[Batch]):
    def __init__(self, recipe: Recipe, root: Path, rank: int = 0, processes: int = 1) -> None:
        self.recipe, self.rank, self.processes = recipe, rank, processes
        self.sources = open_sources(recipe, root)
        self.photos = [source for source in self.sources if isinstance(source, Photos)]
        images = max(1, sum(len(photos.samples) for photos in self.photos))
        self._ends = list(
            accumulate(phase.steps or math.ceil(phase.epochs * images / phase.batch) for phase in recipe.phases)
        )

    def __len__(self) -> int:
        return self._ends[-1]

    def phase(self, step: int) -> Phase:
        return self.recipe.phases[bisect_right(self._ends, step)]

    def origin(self, step: int) -> int:
        """The step whose batch this one trains on: its own, or under `repeats` one from a while before."""
        repeats, start = self.recipe.train.repeats, [0, *self._ends][bisect_right(self._ends, step)]
        turn = (step - start) % repeats
        earlier = step - turn - turn * repeats * _REPEAT_AFTER
        return earlier if earlier >= start else step

    def pictures(self, trained_before: list[str]) -> dict[str, list[str]]:
        """The digests of the pictures that this run or an earlier one trained on, and of the others held out."""
        trained = {picture_digest(sample.path) for photos in self.photos for sample in photos.samples}
        trained.update(trained_before)
        held_out = {picture_digest(sample.path) for photos in self.photos for sample in photos.held_out}
        return {"trained": sorted(trained), "held_out": sorted(held_out - trained)}

    def share_among(self, workers: int, *, forked: bool) -> None:
        """Forked loaders share pictures that are decoded beforehand. Others would each get a copy, so they divide the
        room instead."""
        for photos in self.photos:
            if forked:
                photos.preload(2 * workers)
            else:
                photos.divide_room(workers)

    def __getitem__(self, step: int) -> Batch:
        phase = self.phase(step)
        size = phase.crops[step // self.recipe.train.repeats % len(phase.crops)]
        # The processes divide one batch, so that their number does not change the recipe.
        slots = range(self.rank, math.ceil(phase.batch / self.processes) * self.processes, self.processes)
        crops = [self._crop(step, slot, size) for slot in slots]
        return make_batch(crops, self.recipe.model, characters=self.recipe.task == "characters")

    def first_crops(self, count: int) -> Tensor:
        """The same images in every process."""
        return torch.from_numpy(np.stack([self._crop(0, slot, self.phase(0).crops[0])[0] for slot in range(count)]))

    def _crop(self, step: int, slot: int, size: tuple[int, int]) -> tuple[Pixels, Labels]:
        rng, augment = np.random.default_rng([self.recipe.train.seed, step, slot]), self.recipe.augment
        weights = np.array(self.phase(step).weights or [source.weight for source in self.recipe.data], float)
        chosen = self.sources[rng.choice(len(weights), p=weights / weights.sum())]
        image, labels = chosen.crop(rng, size)
        if rng.random() < chosen.source.overlay:
            signs = next(source for source in self.sources if isinstance(source, Rendered) and source.task == "words")
            labels = signs.add_signs(rng, image, labels)
        if rng.random() < augment.upside_down:
            image, labels = upside_down(image, labels)
        image = random_colours(
            rng,
            image,
            soften=isinstance(chosen, Rendered),
            strength=augment.colour,
            lowest_resolution=augment.lowest_resolution,
            shadows=augment.shadows,
        )
        return image, labels
