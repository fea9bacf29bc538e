"""Scenes: signs, pages and house numbers, laid on a ground in perspective."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from edgetext.data.samples import rectangle
from edgetext.data.synth.blocks import Block, join, pictogram, typeset
from edgetext.data.synth.canvas import Scene, Task, blend
from edgetext.data.synth.finishes import finish
from edgetext.data.synth.fonts import Font, Symbol
from edgetext.data.synth.grounds import Colour, add_clutter, contrasting, photo_crop, random_colour, surface, texture
from edgetext.data.synth.pages import MASTER, Screen, receipt
from edgetext.data.synth.words import digits, log_uniform, pick, random_lines
from edgetext.runtimes.geometry import Floats, Pixels, intersection


@dataclass(frozen=True)
class Renderer:
    fonts: Sequence[Font] = (None,)
    photos: Sequence[Path] = ()
    easy: bool = False
    """Clear, whole text on every image, for demos and checks. Otherwise faint, cut and absent text occur too."""
    digit_size: tuple[float, float] = (0.3, 1.15)
    """A house number's font size, as a share of the image's height."""
    symbols: Sequence[Symbol] = ()
    """Pictograms, drawn beside the text and by themselves, so that a model learns to pass over logos."""
    blank: float = 0
    """The share of scenes left without text, beyond the usual few."""

    def render(self, task: Task, rng: np.random.Generator, width: int, height: int) -> Scene:
        scene, kind = Scene(self._ground(rng, width, height)), rng.random()
        if self.blank and rng.random() < self.blank:
            return scene
        if task == "digits":
            self._house_number(scene, rng)
        elif self.easy or kind > 0.18:
            self.add_signs(scene, rng, np.empty((0, 4), np.float32), 8 if self.easy else int(rng.integers(2, 8)))
        elif kind > 0.09:
            Screen(scene, rng, self.fonts, self.symbols, partial(self._ground, rng)).draw()
        elif kind > 0.05:
            self._receipt(scene, rng)
        return scene

    def add_signs(self, scene: Scene, rng: np.random.Generator, taken: Floats, count: int) -> None:
        """Up to `count` signs, wherever they cover neither one another nor a `taken` box."""
        height, width = scene.image.shape[:2]
        legible = max(22, width / 36, height / 36)
        smallest, largest = (legible, height / 6) if self.easy else (9, height * 1.1 / (1 + len(taken)))
        for _ in range(count):
            size = log_uniform(rng, smallest, max(smallest + 4, largest))
            master = 32 if size < 36 else 96
            block = self._sign(rng, master, width / size * 1.8, height / size).padded(master * rng.uniform(0.1, 0.9))
            corners = self._corners(rng, block, size / master)
            extent = np.ptp(corners, axis=0)
            # Fit it to the image, or nearly, so that the edge cuts some words.
            slack = 0.97 if self.easy else rng.uniform(0.95, 1.2)
            fit = min(1, slack * width / extent[0], slack * height / extent[1])
            starts = rng.random((8, 2)) * ((width, height) - extent * fit)
            bounds = np.hstack([starts, starts + extent * fit]).astype(np.float32)
            for free in bounds[~intersection(bounds[:, None], taken).any(1)][:1]:
                taken = np.vstack([taken, free])
                moved = (corners - corners.min(0)) * fit + free[:2]
                self._paint(scene, rng, block, moved, size * fit, plate=rng.random() < 0.6)
            largest = min(largest, size * 1.5)

    def _ground(self, rng: np.random.Generator, width: int, height: int) -> Pixels:
        if self.photos and rng.random() < 0.8:
            image = photo_crop(rng, width, height, pick(rng, self.photos))
        else:
            image = surface(rng, width, height, random_colour(rng), rng.uniform(2, 30))
        for _ in range(rng.integers(4)):
            add_clutter(rng, image)
        return image

    def _sign(self, rng: np.random.Generator, master: int, letters: float, rows: float) -> Block:
        """Lines of text, some with smaller ones beneath or a pictogram beside them, or a pictogram alone."""

        def text(lines: int, length: float) -> Block:
            return typeset(random_lines(rng, max(1, min(lines, int(rows))), length), pick(rng, self.fonts), master, rng)

        kind = rng.random() if self.symbols else 1
        if kind < 0.12:
            return pictogram(pick(rng, self.symbols), master * rng.uniform(0.8, 2))
        letters = min(letters, rng.uniform(4, 34 if master < 96 else 22))
        block = text(pick(rng, (1, 1, 1, 2, 2, 3, 4)), letters)
        if not self.easy and master == 96 and rng.random() < 0.3:
            under = text(pick(rng, (1, 1, 2)), letters * 2).scaled(rng.uniform(0.3, 0.6))
            block = join([block, under][:: pick(rng, (1, 1, -1))], master * rng.uniform(0.05, 0.4), 0.5, across=False)
        if kind < 0.38:
            across = kind < 0.3
            symbol = pictogram(
                pick(rng, self.symbols), master * (rng.uniform(0.7, 1.6) if across else rng.uniform(1, 4))
            )
            block = join([symbol, block][:: pick(rng, (1, 1, -1))], master * rng.uniform(0.15, 0.6), 0.5, across=across)
        return block

    def _receipt(self, scene: Scene, rng: np.random.Generator) -> None:
        height, width = scene.image.shape[:2]
        size = log_uniform(rng, 8, 22)
        block = receipt(rng, pick(rng, self.fonts), min(16, int(height / size))).padded(MASTER)
        corners = self._corners(rng, block, size / MASTER) + rng.uniform(0.35, 0.65, 2) * (width, height)
        if placed := scene.place(block, corners.astype(np.float32)):
            patch, ink, local = placed
            width, height = ink.shape[::-1]
            paper, ink_grey = rng.uniform(190, 255), rng.uniform(0, 120)
            blend(patch, surface(rng, width, height, (paper - 8, paper, paper), 8), _polygon(ink, local))
            blend(patch, surface(rng, width, height, (ink_grey,) * 3, 15), ink)

    def _house_number(self, scene: Scene, rng: np.random.Generator) -> None:
        height, width = scene.image.shape[:2]
        number = digits(rng, "#" * pick(rng, (1, 2, 2, 2, 3, 3, 4)))
        size = height * rng.uniform(*((0.55, 0.85) if self.easy else self.digit_size))
        master = 32 if size < 36 else 96
        block = typeset([[number]], pick(rng, self.fonts), master, rng).padded(master * rng.uniform(0.1, 0.6))
        if not block.words:  # The font has no ink for these digits.
            return
        corners = self._corners(rng, block, size / master) * np.array((0.82, 1), np.float32)  # They are narrow.
        inked = np.ptp(block.points, axis=0) / block.ink.shape[::-1]
        corners *= min(1, *((0.92 * width, 0.92 * height) / (np.ptp(corners, axis=0) * inked)))
        spare = np.maximum((width, height) - np.ptp(corners, axis=0) * inked, 0)
        corners += (width / 2, height / 2) + rng.uniform(-0.4, 0.4, 2) * spare
        self._paint(scene, rng, block, corners, size, plate=rng.random() < 0.6)

    def _corners(self, rng: np.random.Generator, block: Block, scale: float) -> Floats:
        """Where a block's corners lie about its centre, once it is scaled, turned and foreshortened."""
        down, across = block.ink.shape
        corners = rectangle(-across, -down, across, down) * (scale / 2)
        corners[:, 0] *= np.exp(rng.normal(-0.04, 0.16))
        if rng.random() < 0.6:
            corners[:, 1] *= 1 + np.sign(corners[:, 0]) * rng.normal(0, 0.06)
            tilt = 0.02 if self.easy or len(block.words) > 5 else pick(rng, (0.04, 0.04, 0.04, 0.15))
            angle, shear = rng.normal(0, tilt), rng.normal(0, 0.05)
            corners = corners @ np.array([[np.cos(angle), np.sin(angle)], [shear - np.sin(angle), np.cos(angle)]])
        return corners.astype(np.float32)

    def _paint(
        self, scene: Scene, rng: np.random.Generator, block: Block, corners: Floats, size: float, *, plate: bool
    ) -> None:
        placed = scene.place(block, corners)
        if not placed:
            return
        patch, ink, local = placed
        width, height = ink.shape[::-1]
        ground: Colour = cv2.mean(patch)[:3]  # type: ignore[assignment]
        if plate:
            ground = random_colour(rng)
            if self.photos and size > 16 and rng.random() < 0.4:
                board = texture(rng, ground, photo_crop(rng, width, height, pick(rng, self.photos)))
            else:
                board = surface(rng, width, height, ground, rng.uniform(0, 14))
            blend(patch, board, _polygon(ink, local))
            if rng.random() < 0.4:
                thickness = 1 + int(rng.uniform(0, size * 0.12 + 1))
                cv2.polylines(patch, [local.round().astype(np.int32)], True, random_colour(rng), thickness)
        else:
            # Calm a busy ground, or the text would be labelled though nobody could read it.
            calm = min(1, rng.uniform(8, 30) / (float(cv2.meanStdDev(patch)[1].mean()) + 1))
            halo = cv2.blur(cv2.dilate(ink, np.ones((15, 15), np.uint8)), (15, 15))
            blend(patch, surface(rng, width, height, ground, 0), halo * (1 - calm))
        least = 100 if self.easy else rng.uniform((22 if plate else 45) + 300 / max(size, 9), 105)
        colour = contrasting(rng, ground, least)
        if self.easy:
            blend(patch, surface(rng, width, height, colour, rng.uniform(0, 12)), ink)
        else:
            finish(rng, patch, ink, colour, ground, size)


def _polygon(like: Pixels, corners: Floats) -> Pixels:
    return np.asarray(cv2.fillConvexPoly(np.zeros_like(like), corners.round().astype(np.int32), 255, cv2.LINE_AA))
