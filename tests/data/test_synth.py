import json

import cv2
import numpy as np
import pytest

from edgetext.data.samples import boxes_of, rectangle
from edgetext.data.stats import fit_boxes
from edgetext.data.synth import blocks, scenes
from edgetext.data.synth.blocks import join, pictogram, sign_spacing, typeset
from edgetext.data.synth.canvas import Scene
from edgetext.data.synth.fonts import find_symbols
from edgetext.data.synth.grounds import add_shapes
from edgetext.data.synth.scenes import Renderer
from edgetext.runtimes.errors import DataError


def render(task, seed, size=(320, 240), **options):
    return Renderer(**options).render(task, np.random.default_rng(seed), *size)


@pytest.mark.parametrize("task", ["words", "digits"])
def test_a_seed_gives_one_scene(task):
    np.testing.assert_array_equal(render(task, 1).image, render(task, 1).image)
    assert not np.array_equal(render(task, 1).image, render(task, 2).image)


@pytest.mark.parametrize("task", ["words", "digits"])
@pytest.mark.parametrize("size", [(32, 32), (320, 240), (32, 900), (900, 32)])
def test_words_are_made_of_their_characters_and_lie_in_the_image(task, size):
    for seed in range(12):
        scene = render(task, seed, size)
        assert "".join(word.text for word in scene.words) == "".join(c.name for c in scene.characters)
        boxes = boxes_of(scene.words + scene.characters)
        assert (boxes >= 0).all()
        assert (boxes <= size * 2).all()


@pytest.mark.parametrize("size", [(32, 32), (320, 240), (900, 32)])
def test_shapes_put_edges_on_a_ground(size):
    for seed in range(8):
        ground = np.full((*size[::-1], 3), 128, np.uint8)
        add_shapes(np.random.default_rng(seed), ground)
        assert np.ptp(ground, axis=(0, 1)).max() > 10


@pytest.mark.parametrize("seed", range(8))
def test_boxes_are_exact(monkeypatch, seed):
    """White text on black: all ink is in a box, and each edge of a word's quad touches ink."""
    monkeypatch.setattr(scenes, "random_colour", lambda rng: (0, 0, 0))
    monkeypatch.setattr(scenes, "contrasting", lambda *_: (255, 255, 255))
    monkeypatch.setattr(scenes, "add_clutter", lambda *_: None)
    monkeypatch.setattr(scenes, "surface", lambda rng, w, h, colour, _: np.full((h, w, 3), colour, np.uint8))
    scene = render("words", seed, (640, 480), easy=True)
    ink = scene.image[:, :, 0] > 60
    for x1, y1, x2, y2 in boxes_of(scene.characters).round().astype(int):
        ink[max(0, y1 - 1) : y2 + 1, max(0, x1 - 1) : x2 + 1] = False
    inked = np.argwhere(scene.image[:, :, 0] > 30)[:, ::-1] + 0.5
    for word in scene.words:
        edges = np.roll(word.outline, -1, 0) - word.outline
        inward = edges[:, ::-1] * (-1, 1) / np.linalg.norm(edges, axis=1, keepdims=True)
        depths = ((inked[:, None] - word.outline) * inward).sum(2)
        assert depths[(depths > -1).all(1)].min(0).max() <= 1.5
    assert scene.characters
    assert not ink.any()


@pytest.mark.parametrize("seed", range(6))
def test_joined_and_scaled_blocks_keep_their_boxes_on_their_ink(seed):
    rng = np.random.default_rng(seed)
    words = [typeset([[word]], None, 96, sign_spacing(rng)) for word in ("One", "two")]
    block = join([words[0], pictogram((None, "@"), 90), words[1].scaled(0.6)], 20, 0.5, across=seed % 2).padded(5)
    scene = Scene(np.zeros((*block.ink.shape, 3), np.uint8))
    _, ink, _ = scene.place(block, rectangle(0, 0, *block.ink.shape[::-1]))
    assert [word.text for word in scene.words] == ["One", "two"]
    for x1, y1, x2, y2 in boxes_of(scene.words).round().astype(int):
        assert np.abs(np.subtract(cv2.boundingRect(ink[y1:y2, x1:x2]), (0, 0, x2 - x1, y2 - y1))).max() <= 2
        ink[y1 - 1 : y2 + 1, x1 - 1 : x2 + 1] = 0
    assert 85 <= cv2.boundingRect((ink > 99).astype(np.uint8))[3] <= 90


def test_the_mix_has_pages_and_pictures_without_text():
    counts = [len(render("words", seed, (448, 288), symbols=[(None, "@")]).words) for seed in range(80)]
    assert min(counts) == 0
    assert max(counts) > 50


@pytest.mark.parametrize("task", ["words", "digits"])
def test_a_font_without_ink_gives_no_labels(monkeypatch, task):
    monkeypatch.setattr(blocks, "glyph", lambda *_: None)
    # Seven-segment digits need no font.
    assert not any(word.text.strip("0123456789.:") for seed in range(40) for word in render(task, seed).words)
    assert task == "words" or not any(render(task, seed).words for seed in range(40))


def test_a_symbol_font_must_be_a_font(tmp_path):
    (tmp_path / "icons.ttf").write_text("<html>")
    with pytest.raises(DataError, match="not a font"):
        find_symbols(tmp_path / "icons.ttf")


def test_fitted_boxes_find_the_clusters():
    shapes = np.array([(10.0, 30), (80, 12), (200, 90)])
    sizes = shapes.repeat(50, 0) * np.random.default_rng(0).normal(1, 0.03, (150, 2))
    np.testing.assert_allclose(np.concatenate(fit_boxes(sizes, [2, 1])), shapes, rtol=0.03)


def test_stats_fit_boxes_that_cover_more_than_ssds(cli, tmp_path):
    cli("data", "synth", "--count", 12)
    report = json.loads(cli("data", "stats", "--data", "synth", "--json", "-o", "stats").out)
    assert [sum(entry["counts"]) for entry in report["histograms"].values()] == [report["labels"]] * 4
    assert report["coverage"]["fitted"]["covered"] > max(0.9, report["coverage"]["SSD's own"]["covered"])
    assert json.loads((tmp_path / "stats/boxes.json").read_text()) == report["fitted_boxes"]
    assert "SSD's own" in cli("data", "stats", "--data", "synth").out
