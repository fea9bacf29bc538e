"""The sets that a recipe mixes. Each gives random crops with their labels."""

import dataclasses
from itertools import takewhile
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from edgetext.data.lines import split_lines
from edgetext.data.read import read_dataset
from edgetext.data.samples import Region, Sample
from edgetext.data.split import split
from edgetext.data.synth.canvas import Scene
from edgetext.data.synth.fonts import find_fonts, find_symbols
from edgetext.data.synth.scenes import Renderer
from edgetext.data.synth.words import log_uniform
from edgetext.data.tree import list_images
from edgetext.runtimes.errors import DataError
from edgetext.runtimes.geometry import Floats, Ints, Pixels, intersection
from edgetext.runtimes.images import read_frame
from edgetext.runtimes.prefetch import in_order
from edgetext.training.crops import close_up, random_crop, random_turn
from edgetext.training.labels import IGNORE, Labels
from edgetext.training.recipe import Recipe, Source

CACHE_BYTES = 6 << 30
_SIGN_MARGIN = np.array([-6, -6, 6, 6], np.float32)
_LONGEST_REACH = 0.1
"""In digit heights."""


class Rendered:
    def __init__(self, source: Source, recipe: Recipe, root: Path) -> None:
        assert source.synth
        self.source, self.task, self.recipe = source, source.synth, recipe
        self.renderer = Renderer(
            fonts=find_fonts(root / source.fonts if source.fonts else None),
            photos=list_images(root / source.backgrounds) if source.backgrounds else (),
            digit_size=source.digit_size,
            symbols=[symbol for font in source.symbols for symbol in find_symbols(root / font)],
            blank=source.blank,
            mix=source.mix,
            shapes=source.shapes,
        )

    def crop(self, rng: np.random.Generator, size: tuple[int, int]) -> tuple[Pixels, Labels]:
        scene = self.renderer.render(self.task, rng, *size, random_turn(rng, self.recipe.augment))
        return scene.image, self.labels(scene)

    def add_signs(self, rng: np.random.Generator, image: Pixels, labels: Labels) -> Labels:
        """Signs beside a photo's own text: a real setting for them, and more words for the same pixels."""
        scene, taken = Scene(image), labels.bounds + _SIGN_MARGIN
        self.renderer.add_signs(scene, rng, taken[intersection(taken, np.array([0, 0, *image.shape[1::-1]])) > 0], 2)
        return labels.joined(self.labels(scene))

    def regions(self, scene: Scene) -> list[Region]:
        """Its words, as validation scores them."""
        return [
            word._replace(outline=_grown(word.outline[None], self.source.grow, len(word.text))[0])
            for word in scene.words
        ]

    def labels(self, scene: Scene) -> Labels:
        if self.task == "digits":
            labels = Labels.of(scene.characters, self.recipe.model)
            quads = _touching(labels.quads) if self.source.touching else labels.quads
            return labels._replace(quads=_grown(quads, self.source.grow))
        quads, letters = scene.whole_words()
        quads = _grown(quads, self.source.grow, letters)
        return Labels(quads, np.zeros_like(letters), np.ones(len(letters), bool), letters)


class Photos:
    """A labelled set. Decoded pictures are kept, up to `room` bytes."""

    def __init__(self, source: Source, recipe: Recipe, root: Path, room: int) -> None:
        self.source, self.recipe, self.room = source, recipe, room
        self.samples, self.held_out = split(read_dataset(root / source.path), source.holdout)
        classes = recipe.model.classes
        for sample in self.samples + self.held_out if len(classes) > 1 else []:
            if unknown := {region.name for region in sample.regions if not region.ignore} - set(classes):
                raise DataError(f"{sample.path} has the class {min(unknown)!r}. Add it to the recipe's `classes`.")
        if source.lines:
            self.held_out = [self._with_words(sample) for sample in self.held_out]
        zoom, rule = source.scale[1], recipe.resize
        size = round(rule.size[0] * zoom), round(rule.size[1] * zoom)
        self._closest = replace(rule, side=round(rule.side * zoom), size=size)
        self._cache: dict[Path, tuple[Pixels, Labels]] = {}

    def crop(self, rng: np.random.Generator, size: tuple[int, int]) -> tuple[Pixels, Labels]:
        image, labels = self._read(self.samples[rng.integers(len(self.samples))])
        if rng.random() < self.recipe.augment.close_ups and (labels.classes != IGNORE).any():
            return close_up(rng, image, labels, size)
        zoom = log_uniform(rng, *self.source.scale)
        return random_crop(rng, image, labels, size, zoom, self.recipe.resize, self.recipe.augment)

    def preload(self, threads: int) -> None:
        """`_read` keeps what it decodes."""
        fitting = takewhile(lambda _: self.room > 0, self.samples)
        for _ in in_order(fitting, self._read, threads):
            pass

    def divide_room(self, processes: int) -> None:
        self.room = (self.room + sum(pixels.nbytes for pixels, _ in self._cache.values())) // processes
        self._cache.clear()

    def _read(self, sample: Sample) -> tuple[Pixels, Labels]:
        """A large JPEG is decoded no larger than the closest zoom needs, and its labels shrink with it."""
        if sample.path in self._cache:
            return self._cache[sample.path]
        pixels = read_frame(sample.path, resize=self._closest, upright=sample.upright).pixels
        labels = Labels.of((self._with_words(sample) if self.source.lines else sample).regions, self.recipe.model)
        entry = pixels, labels.moved(np.diag(np.divide(pixels.shape[1::-1], sample.size)), np.zeros(2))
        if self.room > 0:
            self._cache[sample.path] = entry
            self.room -= pixels.nbytes
        return entry

    def _with_words(self, sample: Sample) -> Sample:
        words = [
            word if word.ignore else word._replace(outline=_grown(word.outline[None], self.source.grow)[0])
            for word in split_lines(sample.read(), sample.regions)
        ]
        return dataclasses.replace(sample, regions=words, places=[])


def open_sources(recipe: Recipe, root: Path) -> list[Rendered | Photos]:
    if not recipe.data:
        raise DataError("The recipe names no data. Give a labelled folder with --data.")
    for source in recipe.data:
        for name in filter(None, (source.path, source.backgrounds, source.fonts, *source.symbols)):
            if not (root / name).exists():
                raise DataError(f"The recipe needs {root / name}. Say where with --data-root, or give your own --data.")
    room = CACHE_BYTES // max(1, sum(bool(source.path) for source in recipe.data))
    return [
        Rendered(source, recipe, root) if source.synth else Photos(source, recipe, root, room) for source in recipe.data
    ]


def _grown(quads: Floats, grow: tuple[float, float], letters: Ints | int = 1) -> Floats:
    """Wider and higher by these shares of their height, or of one letter's where the letters are stacked."""
    along, down = quads[:, 1] - quads[:, 0], quads[:, 3] - quads[:, 0]
    length, height = (np.linalg.norm(side, axis=1, keepdims=True) for side in (along, down))
    counts = np.reshape(letters, (-1, 1)).astype(np.float32)
    rows = np.where((counts > 2) & (height > 2 * length), counts, 1)
    along, down = along * (grow[0] / 2 * height / rows / length.clip(1e-3)), down * (grow[1] / 2 / rows)
    return np.asarray(quads + np.stack([-along - down, along - down, along + down, down - along], 1))


def _touching(quads: Floats) -> Floats:
    """The upright boxes of one number's digits, as SVHN draws them: of one height, and reaching towards each other."""
    if not len(quads):
        return quads
    quads, heights = quads.copy(), quads[:, 3, 1] - quads[:, 0, 1]
    spare = (heights.max() - heights)[:, None] / 2
    quads[:, :2, 1] -= spare
    quads[:, 2:, 1] += spare
    gaps = quads[1:, 0, 0] - quads[:-1, 1, 0]
    reach = (gaps / 2).clip(0, _LONGEST_REACH * heights.max())
    # The first and the last digit get on their outer side what they get on the inner.
    reach = np.pad(reach, 1, "edge") if len(reach) else np.full(2, _LONGEST_REACH / 2 * heights.max())
    quads[:, [0, 3], 0] -= reach[:-1, None]
    quads[:, [1, 2], 0] += reach[1:, None]
    return quads
