"""How letters are made: flat paint, or raised, engraved, outlined, worn or lit from a grid of dots."""

import cv2
import numpy as np

from edgetext.data.synth.canvas import blend
from edgetext.data.synth.grounds import Colour, contrasting, surface
from edgetext.runtimes.geometry import Pixels


def finish(rng: np.random.Generator, patch: Pixels, ink: Pixels, colour: Colour, ground: Colour, size: float) -> None:
    """Paints `ink`, whose font size is `size` pixels, onto `patch`."""
    shape, kind = (ink.shape[1], ink.shape[0]), rng.random()
    depth = max(1, round(size * rng.uniform(0.015, 0.06)))
    step = rng.choice([-1, 1], 2) * rng.integers((depth + 1) // 2, depth + 1, 2)
    pen = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (depth // 2 * 2 + 3,) * 2)
    mask: np.ndarray = ink
    if kind < 0.17:  # a shadow, or a border
        behind = cv2.blur(np.roll(ink, step, (0, 1)), (depth, depth)) if kind < 0.11 else cv2.dilate(ink, pen)
        blend(patch, surface(rng, *shape, contrasting(rng, colour, 70), 0), behind)
    elif kind < 0.24 and size > 18:  # relief, seen mostly by its lit and shaded edges
        relief = cv2.blur(cv2.subtract(ink, np.roll(ink, step, (0, 1)), dtype=cv2.CV_32F), (depth, depth))
        patch[:] = (patch + relief[:, :, None] * rng.uniform(0.3, 0.7)).clip(0, 255)
        mask = ink * rng.uniform(0.25, 0.8)
    elif kind < 0.28 and size > 28:  # outlines
        mask = cv2.morphologyEx(ink, cv2.MORPH_GRADIENT, pen)
    elif kind < 0.35:  # wear
        cells = np.maximum(np.divide(shape, size * rng.uniform(0.04, 0.4) + 1), 2).astype(int)
        mask = ink * cv2.resize(rng.normal(0.85, 0.3, cells[::-1]).astype(np.float32), shape).clip(0.3, 1)
    elif kind < 0.37 and size > 28:  # dots
        across, down = (np.cos(np.arange(side) * (60 / size), dtype=np.float32) * 0.8 + 0.7 for side in shape)
        mask = ink * np.outer(down.clip(0, 1), across.clip(0, 1))
    contrast = float(np.abs(np.subtract(colour, ground)).mean())
    blend(patch, surface(rng, *shape, colour, contrast * 0.3 * rng.random() ** 3), mask)
