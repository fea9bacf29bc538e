"""Crop, rotation, scale and colour augmentation."""

import cv2
import numpy as np

from edgetext.data.samples import Region, boxes_of, rectangle
from edgetext.data.synth.words import log_uniform
from edgetext.runtimes.geometry import Pixels
from edgetext.runtimes.manifest import Resize
from edgetext.runtimes.resize import PAD, halve, plan
from edgetext.training.recipe import Augment


def random_crop(
    rng: np.random.Generator,
    image: Pixels,
    regions: list[Region],
    size: tuple[int, int],
    zoom: float,
    resize: Resize,
    augment: Augment,
) -> tuple[Pixels, list[Region]]:
    """A turned and zoomed window, most often with a label in it. The regions come back in its pixels, uncut."""
    extent = np.array(image.shape[1::-1])
    scale = zoom * np.array(plan(resize, *extent)[:2]) / extent
    scale[0] *= log_uniform(rng, 1 / augment.aspect, augment.aspect)
    window = size / scale
    low, high = np.minimum(window / 2, extent - window / 2), np.maximum(window / 2, extent - window / 2)
    centre = rng.uniform(low, high)
    targets = [region for region in regions if not region.ignore]
    if targets and rng.random() < 0.85:
        box = targets[rng.integers(len(targets))].box
        play = np.abs(window - (box[2:] - box[:2])) / 2
        centre = ((box[:2] + box[2:]) / 2 + rng.uniform(-1, 1, 2) * play).clip(low - window / 16, high + window / 16)
    angle = np.radians(augment.rotation) * rng.uniform(-1, 1) * (rng.random() < 0.5)
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scale
    if rng.random() < augment.mirror:
        linear[0] *= -1
    shift = np.array(size) / 2 - linear @ centre
    factor = 1 << max(0, int(np.ceil(-np.log2(scale.min()))) - 1)
    factor = min(factor, 1 << int(np.log2(extent.min())))
    # OpenCV's coordinates name pixel centres, and ours their edges.
    matrix = np.column_stack([linear * factor, shift + (linear * factor).sum(1) / 2 - 0.5])
    crop = cv2.warpAffine(halve(image, factor, factor), matrix, size, borderValue=(PAD,) * 3)
    return np.asarray(crop), [r._replace(outline=(r.outline @ linear.T + shift).astype(np.float32)) for r in regions]


def cut_to(regions: list[Region], size: tuple[int, int], *, characters: bool) -> list[Region]:
    """Cuts regions to the crop. What is left too small or too partial to read becomes don't-care."""
    whole = boxes_of(regions)
    cut = whole.clip(0, size * 2)
    sides = cut[:, 2:] - cut[:, :2]
    shown = sides / np.maximum(whole[:, 2:] - whole[:, :2], 1e-3)
    # The start of a long word is still a word.
    readable = (shown[:, 1] > 0.65) & ((shown[:, 0] > 0.65) | ((sides[:, 0] > 1.2 * sides[:, 1]) & (not characters)))
    readable &= (sides[:, 1] >= 4.5) & (sides[:, 0] >= 2)
    return [
        regions[i]._replace(outline=rectangle(*cut[i]), ignore=regions[i].ignore or not readable[i])
        for i in np.flatnonzero((sides > 0).all(1))
    ]


def random_colours(rng: np.random.Generator, image: Pixels, augment: Augment, *, soften: bool) -> Pixels:
    """`soften` is for synthetic scenes, which start sharper than any photo."""
    strength = augment.colour
    if not strength:
        return image
    result: np.ndarray = image
    height, width = image.shape[:2]
    if rng.random() < (0.7 if soften else 0.2) * strength:
        keep = log_uniform(rng, augment.lowest_resolution, 1)
        small = cv2.resize(cv2.GaussianBlur(result, (0, 0), 0.35 / keep), None, fx=keep, fy=keep)
        result = cv2.resize(small, (width, height))
    saturation = 0 if rng.random() < 0.05 * strength else 1 + rng.uniform(-0.5, 0.4) * strength
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    if rng.random() < 0.3 * strength:
        mix = mix[rng.permutation(3)]
    contrast = log_uniform(rng, 0.5, 1.35) ** strength * (-1 if rng.random() < 0.1 * strength else 1)
    mix *= contrast * (1 + rng.normal(0, 0.04 * strength, (3, 1)))
    result = cv2.transform(
        result, np.column_stack([mix, np.full(3, 120 * (1 - contrast) + rng.normal(0, 18 * strength))])
    )
    if rng.random() < 0.25 * strength:  # glare and shade
        light = cv2.resize(rng.normal(128, 28, (3, 4, 1)).clip(0, 255).astype(np.uint8).repeat(3, 2), (width, height))
        result = cv2.addWeighted(result, 1, light, 1, -128)
    if rng.random() < augment.shadows:  # a hard-edged shadow or reflection
        corners = (rng.uniform(-0.3, 1.3, (rng.integers(3, 7), 2)) * (width, height)).astype(np.int32)
        shade = cv2.blur(cv2.fillPoly(np.zeros_like(result), [corners], (rng.uniform(50, 150),) * 3), (5, 5))
        result = cv2.multiply(result, cv2.bitwise_not(shade), scale=1 / 255)
        result = cv2.add(result, shade) if rng.random() < 0.4 else result
    if rng.random() < (0.5 if soften else 0.15) * strength:
        result = cv2.addWeighted(
            result, 1, rng.integers(0, 256, result.shape, np.uint8), gain := rng.uniform(0, 0.09), -128 * gain
        )
    if rng.random() < (0.4 if soften else 0.1) * strength:
        encoded = cv2.imencode(".jpg", result, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))])[1]
        result = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return np.asarray(result, np.uint8)
