"""Cropped words with their text, to calibrate and judge a reader on: the user's, or rendered ones."""

import string
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgetext.data.formats.text import read_lines
from edgetext.data.read import read_dataset
from edgetext.data.synth.canvas import blend
from edgetext.data.synth.grounds import contrasting, random_colour, surface
from edgetext.data.synth.words import log_uniform, pick, random_lines
from edgetext.runtimes.errors import DataError
from edgetext.runtimes.geometry import Pixels
from edgetext.runtimes.images import read_image

LABELS_FILE = "labels.txt"
_PRINTABLE = string.digits + string.ascii_letters + string.punctuation


class Crop(NamedTuple):
    pixels: Pixels
    text: str


def read_crops(path: Path, alphabet: tuple[str, ...], most: int) -> list[Crop]:
    """Up to `most` words that the alphabet can spell, chosen at random.

    `path` is a list of crops, with a file, a tab and the text on each line, or a folder that has one as labels.txt,
    or any labelled set whose labels have text.
    """
    known, rng = {*alphabet, " "}, np.random.default_rng(0)

    def spelt(text: str) -> bool:
        return bool(text.strip()) and known.issuperset(text)

    if listed := _listed(path / LABELS_FILE if path.is_dir() else path):
        usable = [(file, text) for file, text in listed if spelt(text)]
        return [Crop(read_image(usable[index][0]), usable[index][1]) for index in rng.permutation(len(usable))[:most]]
    samples, crops = read_dataset(path), list[Crop]()
    for sample in (samples[index] for index in rng.permutation(len(samples))):
        if len(crops) < most and (regions := [r for r in sample.regions if not r.ignore and spelt(r.text)]):
            pixels = sample.read()
            for region in regions:
                left, top, right, bottom = region.box.round().clip(0).astype(int)
                if (part := pixels[top:bottom, left:right]).size:
                    crops.append(Crop(part.copy(), region.text))
    return [crops[index] for index in rng.permutation(len(crops))[:most]]


def _listed(labels: Path) -> list[tuple[Path, str]]:
    """Empty if the file is no list of crops. PaddleOCR's labels for detection have JSON after the tab."""
    if labels.suffix != ".txt" or not labels.is_file():
        return []
    lines = [(number, *line.partition("\t")) for number, line in read_lines(labels)]
    if not lines or not lines[0][2] or lines[0][3].startswith("[{"):
        return []
    for number, name, _, _ in lines:
        if not (labels.parent / name).is_file():
            raise DataError(f"{labels}, line {number}: there is no {name}. Each line is a file, a tab and its text.")
    return [(labels.parent / name, text) for _, name, _, text in lines]


def render_crops(alphabet: tuple[str, ...], count: int, *, worn: bool = True) -> list[Crop]:
    """Made-up words and phrases in ASCII, with what the alphabet lacks replaced by what it has.

    `worn` ones are small, tilted and noisy, since a clean word is read right by a poor reader too.
    """
    rng = np.random.default_rng(0)
    letters = [character for character in _PRINTABLE if character in alphabet] or list(_PRINTABLE)
    crops = []
    for _ in range(count):
        (words,) = random_lines(rng, 1, int(rng.choice([6, 10, 20])))
        text = " ".join("".join(c if c in letters else pick(rng, letters) for c in word) for word in words)
        crops.append(Crop(_render(rng, text, worn=worn), text))
    return crops


def _render(rng: np.random.Generator, text: str, *, worn: bool) -> Pixels:
    font = ImageFont.load_default(36)
    width, height = round(font.getlength(text)) + 20, 48
    ink = Image.new("L", (width, height))
    ImageDraw.Draw(ink).text((10, 36), text, 255, font, anchor="ls", stroke_width=int(worn and rng.random() < 0.3))
    if not worn:
        return np.asarray(cv2.cvtColor(255 - np.asarray(ink), cv2.COLOR_GRAY2BGR))
    ink = ink.rotate(rng.normal(0, 150 / width), Image.Resampling.BILINEAR)
    ground = random_colour(rng)
    pixels = surface(rng, width, height, ground, 10)
    blend(pixels, surface(rng, width, height, contrasting(rng, ground, 50), 10), np.asarray(ink))
    scale = log_uniform(rng, 0.25, 1)
    small = cv2.resize(pixels, None, fx=scale * rng.uniform(0.75, 1.25), fy=scale, interpolation=cv2.INTER_AREA)
    return np.asarray((small + rng.normal(0, rng.uniform(0, 10), small.shape)).clip(0, 255), np.uint8)
