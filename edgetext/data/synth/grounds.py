"""What the text stands on: photos or painted surfaces, with clutter that only looks like text."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from edgetext.data.synth.words import pick
from edgetext.runtimes.geometry import Pixels
from edgetext.runtimes.images import read_frame
from edgetext.runtimes.manifest import Resize

Colour = tuple[float, float, float]


def random_colour(rng: np.random.Generator) -> Colour:
    grey = rng.choice([rng.uniform(0, 60), rng.uniform(190, 255), rng.uniform(0, 255)])
    blue, green, red = (grey + (rng.uniform(0, 255, 3) - grey) * rng.random() ** 2).tolist()
    return blue, green, red


def contrasting(rng: np.random.Generator, ground: Colour, least: float) -> Colour:
    """A colour whose brightness differs from the ground's by `least`, which is under 120."""
    while True:
        colour = random_colour(rng)
        if abs(np.dot(np.subtract(colour, ground), (0.114, 0.587, 0.299))) >= least:
            return colour


def surface(rng: np.random.Generator, width: int, height: int, colour: Colour, texture: float) -> Pixels:
    """A colour with smooth, random shading."""
    cells = int(rng.choice([2, 3, 6, 24]))
    shading = rng.normal(0, texture, (cells, cells, 1)) + rng.normal(0, texture / 4, (cells, cells, 3))
    return np.asarray(cv2.resize((shading + colour).clip(0, 255).astype(np.uint8), (width, height)))


@lru_cache(maxsize=1024)
def _photo(path: Path) -> Pixels:
    pixels: Pixels = read_frame(path, resize=Resize()).pixels
    return pixels


def photo_crop(rng: np.random.Generator, width: int, height: int, path: Path) -> Pixels:
    photo = _photo(path)
    if rng.random() < 0.2:
        photo = np.asarray(cv2.transpose(photo))
    scale = min(photo.shape[1] / width, photo.shape[0] / height) * rng.uniform(0.4, 1)
    across, down = max(1, int(width * scale)), max(1, int(height * scale))
    x, y = rng.integers(photo.shape[1] - across + 1), rng.integers(photo.shape[0] - down + 1)
    return np.asarray(cv2.resize(photo[y : y + down, x : x + across], (width, height)))


def texture(rng: np.random.Generator, colour: Colour, photo: Pixels) -> Pixels:
    """A colour with a photo's grain and shapes faintly in it, like stone, wood or a reflection in glass."""
    mean, spread = cv2.meanStdDev(photo)
    gain = min(1.0, rng.uniform(4, 26) / (float(spread.mean()) + 1))
    return np.asarray(cv2.transform(photo, np.column_stack([np.eye(3) * gain, colour - mean[:, 0] * gain])))


def add_shapes(rng: np.random.Generator, image: Pixels) -> None:
    """Overlapping panels, discs and bars of all sizes: the straight edges of a built scene, which nature lacks."""
    height, width = image.shape[:2]
    shapes, level = image.copy(), rng.normal(0, 8)
    palette = [random_colour(rng) for _ in range(rng.integers(2, 7))]
    count = int(rng.integers(4, 50))
    for size in np.sort(np.exp(rng.uniform(np.log(6), np.log(max(width, height, 7)), count)))[::-1].tolist():
        x, y, kind, shade, stretch = rng.random(5).tolist()
        sides = (size, size * (0.03 + stretch**2))[:: pick(rng, (1, -1))]
        box = (x * width, y * height), sides, level if kind < 0.8 else 180 * shade
        colour = [channel * (0.7 + 0.5 * shade) for channel in pick(rng, palette)]
        if kind < 0.15:
            cv2.ellipse(shapes, box, colour, -1)
        else:
            cv2.fillConvexPoly(shapes, cv2.boxPoints(box).astype(np.int32), colour)
    cover = rng.uniform(0.5, 0.95)
    cv2.addWeighted(cv2.blur(shapes, (2, 2)), cover, image, 1 - cover, 0, image)


def add_clutter(rng: np.random.Generator, image: Pixels) -> None:
    """Draws one hard negative: railings, windows, bricks, rings, an arrow, a scribble or glints."""
    height, width = image.shape[:2]
    colour, kind = random_colour(rng), rng.integers(8)
    x, y = int(rng.integers(width)), int(rng.integers(height))
    size = int(np.exp(rng.uniform(np.log(5), np.log(60))))
    stroke = max(1, int(size * rng.uniform(0.05, 0.25)))
    if kind < 3:
        across, down = max(2, int(size * rng.uniform(0.15, 1.8))), size
        gap, fill = int(size * rng.uniform(0.1, 0.6)) + 1, (-1 if rng.random() < 0.7 else stroke)
        columns = int(rng.integers(4, 16))
        for row in range(int(rng.integers(1, 5))):
            for column in range(columns):
                left = x + int((column - columns / 2 + (row % 2) * (kind == 1) / 2) * (across + gap))
                top = y + row * (down + gap)
                if kind == 2:
                    cv2.circle(image, (left, top), across // 2, colour, fill, cv2.LINE_AA)
                else:
                    cv2.rectangle(image, (left, top), (left + across, top + down), colour, fill)
    elif kind == 3:
        dx, dy = (rng.integers(-1, 2, 2) * size * 2).tolist()
        cv2.arrowedLine(image, (x, y), (x + dx, y + dy), colour, stroke * 2, cv2.LINE_AA, tipLength=0.45)
    elif kind >= 6:
        _add_glints(rng, image[max(0, y - 2 * size) : y + 2 * size, max(0, x - 4 * size) : x + 4 * size], size)
    else:
        points = (rng.normal(0, size * (kind - 3), (rng.integers(3, 9), 2)) + np.array((x, y))).astype(np.int32)
        if rng.random() < 0.5:
            cv2.fillPoly(image, [points], colour, cv2.LINE_AA)
        else:
            cv2.polylines(image, [points], False, colour, stroke, cv2.LINE_AA)


def _add_glints(rng: np.random.Generator, patch: Pixels, size: int) -> None:
    """A row of bright arcs and streaks, as glass and chrome give."""
    height, width = patch.shape[:2]
    light = np.zeros_like(patch)
    for _ in range(rng.integers(2, 12)):
        centre = int(rng.uniform(0.1, 0.9) * width), int(height / 2 + rng.normal(0, size / 3))
        axes = int(size * rng.uniform(0.05, 0.5)), int(size * rng.uniform(0.2, 1))
        start, stroke = rng.uniform(0, 360), 1 + int(size * rng.uniform(0, 0.15))
        colour = (rng.uniform(90, 255),) * 3
        cv2.ellipse(light, centre, axes, rng.normal(0, 15), start, start + rng.uniform(40, 200), colour, stroke)
    blur = 1 + int(size * rng.uniform(0.02, 0.15))
    patch[:] = cv2.add(patch, cv2.blur(light, (blur, blur)))
