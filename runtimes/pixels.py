"""Arrays of any depth and number of channels, turned into 8-bit BGR."""

from typing import Literal

import cv2
import numpy as np

from edgetext.runtimes.errors import ImageError
from edgetext.runtimes.geometry import Pixels

Color = Literal["bgr", "rgb"]

# Ink that is this many grey levels further from the ground is e times less at risk of being lost in it.
_CONTRAST_SCALE = 24


def to_bgr(array: np.ndarray, color: Color) -> Pixels:
    """`array` is (H, W) or (H, W, 1, 3 or 4). One that is 8-bit BGR already is returned as it is."""
    array = np.atleast_3d(array)
    if array.dtype == np.uint16:
        # Colours of 10 bits may come with an alpha channel of 16, so each is scaled by itself.
        array = np.dstack([to_8_bits(part) for part in (array[:, :, :3], array[:, :, 3:]) if part.size])
    elif array.dtype == np.bool_:
        array = array * np.uint8(255)
    elif array.dtype != np.uint8:
        raise ImageError(f"The range of a {array.dtype} image is ambiguous. Scale it to 0-255 and convert it to uint8.")
    if array.shape[2] == 1:
        return np.asarray(cv2.cvtColor(array, cv2.COLOR_GRAY2BGR))
    if array.shape[2] == 4:
        colours = cv2.cvtColor(array, cv2.COLOR_RGBA2BGR if color == "rgb" else cv2.COLOR_BGRA2BGR)
        return _flatten(np.asarray(colours), np.ascontiguousarray(array[:, :, 3]))
    return np.asarray(cv2.cvtColor(array, cv2.COLOR_RGB2BGR)) if color == "rgb" else array


def to_8_bits(deep: np.ndarray) -> Pixels:
    """The top eight of the bits in use. Cameras and scanners often fill only 10 or 12 of 16."""
    deep = np.nan_to_num(deep, posinf=0).clip(0)
    peak = float(deep.max())
    if peak <= 1:
        return np.asarray(deep * 255.0 + 0.5).astype(np.uint8)
    spare_bits = max(0, int(peak).bit_length() - 8)
    return np.asarray(deep // 2**spare_bits).astype(np.uint8)


def turn_upright(pixels: Pixels, turn: int) -> Pixels:
    """`turn` is an EXIF orientation."""
    if turn > 4:
        pixels = np.asarray(cv2.transpose(pixels))
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(turn)  # To OpenCV, 1 is across, 0 is down and -1 is both.
    return pixels if flip is None else np.asarray(cv2.flip(pixels, flip))


def _flatten(colours: Pixels, alpha: Pixels) -> Pixels:
    # Screen grabbers hand over a fourth channel of zeros, which is padding.
    if alpha.min() == 255 or alpha.max() == 0:
        return colours
    ground = _best_ground(colours, alpha)
    # In 8 bits throughout: float weights would double the memory that a large picture needs.
    ink = cv2.multiply(colours, cv2.cvtColor(alpha, cv2.COLOR_GRAY2BGR), dst=colours, scale=1 / 255)
    showing = cv2.convertScaleAbs(255 - alpha, alpha=ground / 255)
    return np.asarray(cv2.add(ink, cv2.cvtColor(showing, cv2.COLOR_GRAY2BGR), dst=ink))


def _best_ground(colours: Pixels, alpha: Pixels) -> int:
    """The grey that stands out from all the ink it will touch: white under dark ink, and mid grey under both kinds."""
    # Only outlines meet the ground. Counted by them, thin letters weigh more than a solid logo.
    outline = alpha - cv2.erode(alpha, np.ones((5, 5), np.uint8))
    touching = outline > 0
    tones = np.asarray(cv2.cvtColor(colours, cv2.COLOR_BGR2GRAY), np.uint8)[touching]
    # The root gives one light word a say beside a page of dark ones.
    ink = np.sqrt(np.bincount(tones, outline[touching], minlength=256))
    grounds = np.arange(255, -1, -1)  # White comes first, and wins a tie.
    contrast = np.abs(grounds[:, None] - np.arange(256))
    ink_at_risk = np.exp(-contrast / _CONTRAST_SCALE) @ ink
    return int(grounds[ink_at_risk.argmin()])
