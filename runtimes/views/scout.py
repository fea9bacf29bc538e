"""Reading the scout map: which parts of a look deserve a closer one, how much larger, and turned by how much."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from edgetext.runtimes.detections import Detections
from edgetext.runtimes.geometry import Flags, Floats
from edgetext.runtimes.views.windows import CELL, Window

SMALL, _WANTED = 9.0, 12.0
"""Heights of words in the input. Text under the first gets a closer look, in which it has the second."""
_BEST, _CHEAP_PIXELS = 20.0, 300_000
"""Blurred words gain from this height. A few words get it, but no more pixels than these are spent on it."""
_STEEP, _SKEWED = math.radians(30), math.radians(12)
"""Any text beyond the first angle is turned level. So is a page beyond the second, whose boxes crowd each other."""
_PAGE_CELLS, _PAGE_HEIGHT = 60, 22
_SAME_AXIS, _NEARLY_LEVEL = math.radians(30), math.radians(5)
_SURE, _LIKELY = 0.8, 0.3
"""One sure cell starts a closer look, which then takes in the likely ones too."""
_DEEP_CELLS, _DEEP_SMALL = 3, 7.5
"""A look that is close already has less to gain from another, which takes this many cells of text this small."""
_LEAST_ZOOM, _MOST_ZOOM, _LARGEST_SCALE = 1.3, 4.0, 2.5
"""From one look to the next, and against the image's own pixels."""
_MARGIN = 3.0
"""In heights of the text."""
_SMALLISH = 14
"""A closer look also takes in the text under this height."""
_HUGE, _LARGE, _LARGE_CELLS = 170, 26, 6
"""The height of a box, that of text on the map, and the cells of such text, which call for a farther look."""
_FARTHER = 0.35
_CALL_PIXELS = 20_000
"""One more pass costs about as much as this many more pixels."""
_AXES = np.radians(np.arange(0, 180, 15))


class _Cells(NamedTuple):
    """Each is an array over the map."""

    text: Floats
    """The probability."""
    heights: Floats
    axes: np.ndarray
    """cos 2θ + i sin 2θ, shorter where the network is unsure."""

    @classmethod
    def of(cls, scout: Floats, seen: Window) -> "_Cells":
        logits, log_heights, cos, sin = scout[:, : math.ceil(seen.size[1] / CELL), : math.ceil(seen.size[0] / CELL)]
        return cls(1 / (1 + np.exp(-logits.clip(-20, 20))), np.exp2(log_heights.clip(0, 6)), cos + 1j * sin)

    def near(self, angle: float) -> Flags:
        return np.asarray(np.abs(np.angle(self.axes * np.exp(-2j * angle))) < 2 * _SAME_AXIS)

    def angle(self, chosen: Flags) -> float:
        return float(np.angle((self.axes * self.text)[chosen].sum()) / 2)


def closer_windows(scout: Floats, seen: Window, image: tuple[int, int], *, deep: bool = False) -> list[Window]:
    """`scout` is the map of the window `seen`, in an image of this size. `deep` says that it is not the first look."""
    cells = _Cells.of(scout, seen)
    fewest, small = (_DEEP_CELLS, _DEEP_SMALL) if deep else (1, SMALL)
    can_zoom = seen.scale * _LEAST_ZOOM <= _LARGEST_SCALE
    sure = (cells.text > _SURE) & _wanting(cells, small if can_zoom else 0)
    wanting = _wanting(cells, _SMALLISH if can_zoom else 0)
    windows = []
    # The commonest axis first, and then those that are left.
    while np.count_nonzero(wanting & sure) >= fewest:
        groups = [wanting & cells.near(angle) for angle in _AXES]
        group = wanting & cells.near(cells.angle(max(groups, key=lambda group: cells.text[group].sum())))
        if np.count_nonzero(group & sure) < fewest:
            break
        covering = _cover(cells, group, seen, image, _WANTED)
        room = math.sqrt(_CHEAP_PIXELS / sum(window.pixels for window in covering))
        windows += _cover(cells, group, seen, image, min(_WANTED * room, _BEST)) if room > 1 else covering
        wanting &= ~group
    return windows


def farther_window(scout: Floats, seen: Window, words: Detections, image: tuple[int, int]) -> Window | None:
    """The whole image, smaller and with a margin, if it has letters too large to be seen whole.

    The signs of that are a huge box among the `words` found, or no words at all though the map shows large text.
    """
    if len(words):
        too_large = (words.heights * seen.scale > _HUGE).any()
    else:
        cells = _Cells.of(scout, seen)
        too_large = np.count_nonzero((cells.text > _LIKELY) & (cells.heights > _LARGE)) >= _LARGE_CELLS
    if not too_large:
        return None
    scale = seen.scale * _FARTHER
    width, height = (math.ceil(side * scale) + 2 * CELL for side in image)
    return Window(0, scale, (-CELL, -CELL), (width, height))


def _wanting(cells: _Cells, small: float) -> Flags:
    """The cells whose text this look cannot box well."""
    likely, tilts = cells.text > _LIKELY, np.abs(np.angle(cells.axes)) / 2
    wanting = likely & ((cells.heights < small) | ((tilts > _STEEP) & (np.abs(cells.axes) > 0.4)))
    skewed = likely & (tilts > _SKEWED) & (cells.heights < _PAGE_HEIGHT)
    return np.asarray(wanting | skewed if np.count_nonzero(skewed) >= _PAGE_CELLS else wanting)


def _cover(cells: _Cells, group: Flags, seen: Window, image: tuple[int, int], wanted: float) -> list[Window]:
    """A window for each patch of the group, or one for all of them where that costs little more."""
    count, patches = cv2.connectedComponents(cv2.dilate(group.view(np.uint8), np.ones((3, 3), np.uint8)))
    whole = _window(cells, group, seen, image, wanted)
    windows, cost = [], 0
    for patch in range(1, count):
        windows.append(_window(cells, group & (patches == patch), seen, image, wanted))
        cost += windows[-1].pixels + _CALL_PIXELS
        if 1.5 * cost > whole.pixels:
            return [whole]
    return windows


def _window(cells: _Cells, chosen: Flags, seen: Window, image: tuple[int, int], wanted: float) -> Window:
    height = float(np.percentile(cells.heights[chosen], 35))
    zoom = min(max(wanted / height, 1), _MOST_ZOOM, max(_LARGEST_SCALE / seen.scale, 1))
    angle = seen.angle + cells.angle(chosen)
    # Text that is nearly level or nearly on its side is cut out squarely, which keeps it sharpest.
    square = round(angle / (math.pi / 2)) * (math.pi / 2)
    angle = square if abs(angle - square) < _NEARLY_LEVEL else angle
    centres = seen.to_image((np.argwhere(chosen)[:, ::-1].astype(np.float32) + 0.5) * CELL)
    return Window.around(centres, angle, seen.scale * zoom, (CELL + _MARGIN * height) * zoom, image)
