"""What signs say, and the rarer ways to say it: spaced out, stacked, in seven segments, or in a matrix of dots."""

from collections.abc import Sequence

import cv2
import numpy as np

from edgetext.data.synth.blocks import Block, Spacing, join, pictogram, sign_spacing, typeset
from edgetext.data.synth.fonts import Font, Symbol
from edgetext.data.synth.words import digits, lone_character, pick, price, random_lines, random_word

# The ends of a digit's seven segments, in a cell 1 wide and 2 high, and the segments that each digit lights.
_SEGMENTS = {
    "a": ((0, 0), (1, 0)),
    "b": ((1, 0), (1, 1)),
    "c": ((1, 1), (1, 2)),
    "d": ((0, 2), (1, 2)),
    "e": ((0, 1), (0, 2)),
    "f": ((0, 0), (0, 1)),
    "g": ((0, 1), (1, 1)),
}
_LIT = ("abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg")
_READINGS = ("##", "###", "####", "#####", "##.#", "#.##", "##.##", "###.#", "##:##", "#:##")


def sign(
    rng: np.random.Generator,
    fonts: Sequence[Font],
    symbols: Sequence[Symbol],
    master: int,
    room: tuple[float, float],
    *,
    easy: bool,
) -> Block:
    """Lines of text, some with smaller ones beneath or a pictogram beside them, or a pictogram alone.

    `master` is the font size, and `room` the letters and the lines that would fit.
    """

    def text(lines: int, length: float) -> Block:
        words = random_lines(rng, max(1, min(lines, int(room[1]))), length)
        return typeset(words, pick(rng, fonts), master, sign_spacing(rng))

    if not easy and rng.random() < 0.18:
        return unusual(rng, pick(rng, fonts), master)
    kind = rng.random() if symbols else 1
    if kind < 0.12:
        return pictogram(pick(rng, symbols), master * rng.uniform(0.8, 2))
    letters = min(room[0], rng.uniform(4, 34 if master < 96 else 22))
    block = text(pick(rng, (1, 1, 1, 2, 2, 3, 4)), letters)
    if not easy and master == 96 and rng.random() < 0.3:
        smaller = text(pick(rng, (1, 1, 2)), letters * 2).scaled(rng.uniform(0.3, 0.6))
        block = join(_either_order(rng, block, smaller), master * rng.uniform(0.05, 0.4), 0.5, across=False)
    if kind < 0.38:
        across = kind < 0.3
        symbol = pictogram(pick(rng, symbols), master * (rng.uniform(0.7, 1.6) if across else rng.uniform(1, 4)))
        block = join(_either_order(rng, symbol, block), master * rng.uniform(0.15, 0.6), 0.5, across=across)
    return block


def unusual(rng: np.random.Generator, font: Font, master: int) -> Block:
    """Text that photos of signs seldom show."""
    kind = rng.random()
    if kind < 0.26:
        return typeset([[lone_character(rng)]], font, master, sign_spacing(rng))
    if kind < 0.36:
        return typeset([[price(rng)]], font, master, sign_spacing(rng))
    if kind < 0.54:
        tracking = rng.uniform(0.35, 0.9)
        words = [random_word(rng).upper()[:9] for _ in range(pick(rng, (1, 1, 2)))]
        return typeset([words], font, master, Spacing(tracking, 0.6 + 1.5 * tracking, 1))
    if kind < 0.78:
        word = max(random_word(rng), random_word(rng), key=len)
        letters = [[letter] for letter in word.upper()[: rng.integers(3, 8)] if letter.isalpha()]
        block = typeset(letters, font, master, Spacing(0, 0, rng.uniform(0.8, 1.15), 0.5))
        return block._replace(words=("".join(block.words),)) if block.words else block
    block = _seven_segments(rng) if kind < 0.89 else _dot_matrix(rng, font)
    return block.scaled(master / 96)


def _either_order(rng: np.random.Generator, first: Block, second: Block) -> list[Block]:
    return [first, second] if rng.random() < 2 / 3 else [second, first]


def _seven_segments(rng: np.random.Generator) -> Block:
    """A meter's or a clock's reading, at a font size of about 96."""
    reading = digits(rng, pick(rng, _READINGS))
    stroke, slant, notch = int(rng.integers(5, 13)), pick(rng, (0, 0.1, 0.15)), rng.uniform(0.08, 0.22)
    cell, unlit = np.array((rng.uniform(28, 42), 36)), pick(rng, (0, 0, 0, 30))
    ink = np.zeros((72 + 2 * stroke, 80 * len(reading)), np.uint8)
    pen, gap, boxes = float(stroke), stroke + rng.uniform(6, 18), []
    for character in reading:
        if character.isdigit():
            strokes = [(np.array(ends), name in _LIT[int(character)]) for name, ends in _SEGMENTS.items()]
        else:
            strokes = [(np.array([(0, y), (0, y)]), True) for y in ((2,) if character == "." else (0.6, 1.4))]
        lit_ends = []
        for ends, lit in sorted(strokes, key=lambda entry: entry[1]):
            points = (ends + (ends[::-1] - ends) * notch) * cell + (pen, stroke)
            points[:, 0] += slant * (len(ink) - points[:, 1])
            start, end = points.round().astype(int).tolist()
            cv2.line(ink, start, end, 255 if lit else unlit, stroke, cv2.LINE_AA)
            lit_ends += list(points) if lit else []
        boxes.append([*(np.min(lit_ends, 0) - stroke / 2), *(np.max(lit_ends, 0) + stroke / 2 + 1)])
        pen += cell[0] + gap if character.isdigit() else gap
    return Block(ink[:, : int(pen + slant * len(ink))], (reading,), np.array(boxes, np.float32))


def _dot_matrix(rng: np.random.Generator, font: Font) -> Block:
    """Text set so small that each of its pixels can be a dot, at a font size of about 96."""
    size = int(rng.integers(10, 15))
    pitch = 96 // size
    coarse = typeset(random_lines(rng, pick(rng, (1, 1, 2)), 12), font, size, Spacing(0.08, 0.55, 1.3))
    dot = cv2.circle(np.zeros((4 * pitch,) * 2, np.uint8), (2 * pitch,) * 2, int(pitch * rng.uniform(1.3, 2)), 255, -1)
    dot = cv2.resize(dot, (pitch, pitch), interpolation=cv2.INTER_AREA)
    ink = np.kron(coarse.ink > coarse.ink.max() * 0.35, dot).astype(np.uint8)
    return Block(ink, coarse.words, coarse.boxes * pitch)
