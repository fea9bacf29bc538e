"""Blocks of ink that know where their characters are: set from words, and joined into signs and pages."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edgetext.data.synth.fonts import Font, Symbol, glyph
from edgetext.data.synth.words import pick
from edgetext.runtimes.geometry import Floats, Pixels


class Block(NamedTuple):
    ink: Pixels
    words: tuple[str, ...] = ()
    points: Floats = np.empty((0, 2), np.float32)
    """The convex hulls of all the words' characters, one after another, in the ink's pixels."""
    counts: tuple[int, ...] = ()
    """The number of points in each hull."""

    def scaled(self, factor: float) -> "Block":
        old = np.array(self.ink.shape[::-1], np.float32)
        width, height = (old * factor).round().clip(1).astype(int).tolist()
        ink = cv2.resize(self.ink, (width, height), interpolation=cv2.INTER_AREA if factor < 0.5 else cv2.INTER_LINEAR)
        return self._replace(ink=np.asarray(ink), points=self.points * (np.array((width, height), np.float32) / old))

    def padded(self, margin: float) -> "Block":
        pad = int(margin) + 2
        return self._replace(ink=np.pad(self.ink, pad), points=self.points + pad)


def typeset(lines: list[list[str]], font: Font, size: int, rng: np.random.Generator, *, plain: bool = False) -> Block:
    """Sets lines of words with random tracking, spacing and alignment. `plain` is as a page has them."""
    tracking = size * (rng.uniform(0.08, 0.35) if rng.random() < 0.15 and not plain else rng.uniform(-0.03, 0.05))
    space = size * (0.22 + 0.4 * rng.random() ** (4 if plain else 2)) + 1.5 * max(tracking, 0)
    leading, align = size * rng.uniform(1.1 if plain else 0.95, 1.6), 0 if plain else pick(rng, (0, 0, 0.5, 0.5, 1))
    texts, shapes, pens = [], [], []
    for row, line in enumerate(lines):
        words = [[(c, shape) for c in word if (shape := glyph(font, size, c))] for word in line]
        pen = -align * sum(space + sum(shape.advance + tracking for _, shape in word) for word in words)
        for word in filter(None, words):
            texts.append("".join(character for character, _ in word))
            for _, shape in word:
                shapes.append(shape)
                pens.append((round(pen), round(row * leading)))
                pen += shape.advance + tracking
            pen += space
    if not shapes:
        return Block(np.zeros((1, 1), np.uint8))
    starts = np.array(pens) + [(shape.left, shape.top) for shape in shapes]
    origin, counts = starts.min(0), tuple(len(shape.hull) for shape in shapes)
    points = np.concatenate([shape.hull for shape in shapes]) + np.repeat(pens - origin, counts, 0)
    ink = _compose([shape.ink for shape in shapes], starts - origin)
    return Block(ink, tuple(texts), points.astype(np.float32), counts)


def pictogram(symbol: Symbol, height: float) -> Block:
    """Ink that is no text, and gets no label."""
    shape = glyph(symbol[0], 32 if height < 40 else 128, symbol[1])
    assert shape
    return Block(shape.ink).scaled(height / max(shape.ink.shape[0], shape.ink.shape[1] / 2))


def join(blocks: Sequence[Block], gap: float, align: float, *, across: bool) -> Block:
    """Side by side if `across`, or else one under another. `align` is 0 for the start, 0.5 for the middle."""
    sizes = np.array([block.ink.shape[::-1] for block in blocks])
    axis = 0 if across else 1
    starts = ((sizes.max(0) - sizes) * align).astype(int)
    starts[:, axis] = np.cumsum(sizes[:, axis] + int(gap)) - sizes[:, axis] - int(gap)
    return Block(
        _compose([block.ink for block in blocks], starts),
        tuple(word for block in blocks for word in block.words),
        np.concatenate([block.points + start for block, start in zip(blocks, starts.astype(np.float32), strict=True)]),
        tuple(count for block in blocks for count in block.counts),
    )


def _compose(inks: list[Pixels], starts: np.ndarray) -> Pixels:
    ends = starts + [ink.shape[::-1] for ink in inks]
    canvas = np.zeros(ends.max(0)[::-1], np.uint8)
    for ink, (x1, y1), (x2, y2) in zip(inks, starts.tolist(), ends.tolist(), strict=True):
        np.maximum(canvas[y1:y2, x1:x2], ink, out=canvas[y1:y2, x1:x2])
    return canvas
