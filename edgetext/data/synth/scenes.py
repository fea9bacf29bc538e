"""Scenes: signs, pages, screens and house numbers, laid on a ground in perspective."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from edgetext.data.samples import rectangle
from edgetext.data.synth.blocks import Block, sign_spacing, typeset
from edgetext.data.synth.canvas import Scene, Task, blend, polygon_mask, turned
from edgetext.data.synth.finishes import finish
from edgetext.data.synth.fonts import Font, Symbol
from edgetext.data.synth.grounds import (
    Colour,
    add_clutter,
    add_shapes,
    contrasting,
    photo_crop,
    random_colour,
    surface,
    texture,
)
from edgetext.data.synth.lettering import sign, unusual
from edgetext.data.synth.pages import Library, draw_page
from edgetext.data.synth.screens import Screen
from edgetext.data.synth.words import digits, log_uniform, pick, random_lines
from edgetext.runtimes.geometry import Floats, Pixels, intersection

Kind = Literal["signs", "close-up", "page", "fine-print", "screen", "blank"]
USUAL_MIX: dict[Kind, float] = {"signs": 74, "close-up": 5, "page": 9, "screen": 7, "blank": 5}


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
    """The share of scenes left without text, beyond those of the mix."""
    mix: dict[Kind, float] | None = None
    """How often each kind of scene of words is drawn."""
    shapes: float = 0
    """The share of grounds that are overlaid with panels, discs and bars."""

    def render(self, task: Task, rng: np.random.Generator, width: int, height: int, turn: float = 0) -> Scene:
        """`turn` is the angle of the text, clockwise in radians. Screens stay level."""
        scene = Scene(self._ground(rng, width, height))
        if self.blank and rng.random() < self.blank:
            return scene
        if task == "digits":
            self._house_number(scene, rng)
            return scene
        mix = self.mix or USUAL_MIX
        shares = np.array(list(mix.values())) / sum(mix.values())
        kind = "signs" if self.easy else list(mix)[rng.choice(len(mix), p=shares)]
        if kind == "signs":
            self.add_signs(scene, rng, np.empty((0, 4), np.float32), 8 if self.easy else int(rng.integers(2, 8)), turn)
        elif kind == "close-up":
            self._close_up(scene, rng, turn)
        elif kind == "page":
            draw_page(scene, rng, self.library.take(rng), log_uniform(rng, 8, 28), turn)
        elif kind == "fine-print":
            draw_page(scene, rng, self.library.take(rng), log_uniform(rng, 1.8, 9), turn)
        elif kind == "screen":
            Screen(scene, rng, self.fonts, self.symbols, partial(self._ground, rng)).draw()
        return scene

    @cached_property
    def library(self) -> Library:
        return Library(self.fonts)

    def add_signs(self, scene: Scene, rng: np.random.Generator, taken: Floats, count: int, turn: float = 0) -> None:
        """Up to `count` signs, wherever they cover neither one another nor a `taken` box."""
        height, width = scene.image.shape[:2]
        if self.easy:
            smallest, largest = max(22, width / 36, height / 36), height / 6
        else:
            smallest, largest = 4 if self.mix and "fine-print" in self.mix else 9, height * 1.1 / (1 + len(taken))
        for _ in range(count):
            size = log_uniform(rng, smallest, max(smallest + 4, largest))
            if size < 9 and rng.random() < 0.6:
                size *= 2.5
            master = 32 if size < 36 else 96
            block = sign(rng, self.fonts, self.symbols, master, (width / size * 1.8, height / size), easy=self.easy)
            block = block.padded(master * rng.uniform(0.1, 0.9))
            corners = turned(self._corners(rng, block, size / master), turn)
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
            largest = min(largest, max(size, 12) * 1.5)

    def _ground(self, rng: np.random.Generator, width: int, height: int) -> Pixels:
        if self.photos and rng.random() < 0.8:
            image = photo_crop(rng, width, height, pick(rng, self.photos))
        else:
            image = surface(rng, width, height, random_colour(rng), rng.uniform(2, 30))
        if self.shapes and rng.random() < self.shapes:
            add_shapes(rng, image)
        for _ in range(rng.integers(4)):
            add_clutter(rng, image)
        return image

    def _close_up(self, scene: Scene, rng: np.random.Generator, turn: float) -> None:
        """One word or character on a plain ground, most often so large that it fills the frame."""
        frame, font = np.array(scene.image.shape[1::-1]), pick(rng, self.fonts)
        if rng.random() < 0.5:
            block = unusual(rng, font, 96)
        else:
            word = random_lines(rng, 1, 2 + rng.uniform(0, 2.5) * frame[0] / frame[1])[0][0]
            block = typeset([[word]], font, 96, sign_spacing(rng))
        scene.image[:] = surface(rng, frame[0], frame[1], random_colour(rng), pick(rng, (0, 4, 12)))
        block = block.padded(0)
        corners = turned(self._corners(rng, block, 1), turn)
        extent = np.ptp(corners, axis=0)
        scale = min(frame / extent) * (rng.uniform(0.8, 1.02) if rng.random() < 0.6 else log_uniform(rng, 0.1, 0.8))
        centre = frame / 2 + rng.uniform(-0.5, 0.5, 2) * np.maximum(frame - extent * scale, 0)
        self._paint(scene, rng, block, corners * scale + centre, 96 * scale, plate=False)

    def _house_number(self, scene: Scene, rng: np.random.Generator) -> None:
        height, width = scene.image.shape[:2]
        number = digits(rng, "#" * pick(rng, (1, 2, 2, 2, 3, 3, 4)))
        size = height * rng.uniform(*((0.55, 0.85) if self.easy else self.digit_size))
        master = 32 if size < 36 else 96
        block = typeset([[number]], pick(rng, self.fonts), master, sign_spacing(rng))
        if not block.words:  # The font has no ink for these digits.
            return
        bare, block = block, block.padded(master * rng.uniform(0.1, 0.6))
        corners = self._corners(rng, block, size / master) * np.array((0.82, 1), np.float32)  # They are narrow.
        inked = np.divide(bare.size, block.size)
        corners *= min(1, *((0.92 * width, 0.92 * height) / (np.ptp(corners, axis=0) * inked)))
        spare = np.maximum((width, height) - np.ptp(corners, axis=0) * inked, 0)
        corners += (width / 2, height / 2) + rng.uniform(-0.4, 0.4, 2) * spare
        self._paint(scene, rng, block, corners, size, plate=rng.random() < 0.6)

    def _corners(self, rng: np.random.Generator, block: Block, scale: float) -> Floats:
        """Where a block's corners lie about its centre, once it is scaled, tilted and foreshortened."""
        across, down = block.size
        corners = rectangle(-across, -down, across, down) * (scale / 2)
        corners[:, 0] *= np.exp(rng.normal(-0.04, 0.16))
        if rng.random() < 0.6:
            corners[:, 1] *= 1 + np.sign(corners[:, 0]) * rng.normal(0, 0.06)
            corners[:, 0] += corners[:, 1] * rng.normal(0, 0.05)
            tilt = 0.02 if self.easy or len(block.words) > 5 else pick(rng, (0.04, 0.04, 0.04, 0.15))
            corners = turned(corners, rng.normal(0, tilt))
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
            blend(patch, board, polygon_mask(ink, local))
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
