import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from edgetext.data.lines import split_lines
from edgetext.data.samples import Region, rectangle
from edgetext.data.synth.canvas import turned
from edgetext.models.spec import Spec
from edgetext.runtimes.manifest import Resize
from edgetext.training.batches import Batches
from edgetext.training.crops import close_up, random_crop, upside_down
from edgetext.training.labels import IGNORE, Labels, to_boxes
from edgetext.training.maps import scout_targets
from edgetext.training.recipe import Augment, Phase, Source, load_recipe
from edgetext.training.sources import _grown
from tests.helpers import ROOT


def word(width, height, degrees=0, centre=(64, 64), text="word"):
    quad = turned(rectangle(-width / 2, -height / 2, width / 2, height / 2), np.radians(degrees)) + centre
    return Region(quad.astype(np.float32), text=text, oriented=True)


def boxes(regions, size=(128, 128), angles=True):
    return to_boxes(Labels.of(regions, Spec(angles=angles)), size, angles=angles, characters=False)


def white_bounds(crop):
    rows, columns = np.nonzero(crop[:, :, 0] > crop[:, :, 1].astype(int) + 127)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


@pytest.mark.parametrize("seed", range(20))
def test_labels_follow_the_pixels_through_augmentation(seed):
    rng, image = np.random.default_rng(seed), np.zeros((600, 900, 3), np.uint8)
    image[200:300, 400:600, 0] = 255
    labels = Labels.of([Region(rectangle(400, 200, 600, 300))], Spec())
    augment = Augment(rotation=20, mirror=0.5, tilted=0.3, sideways=0.3)
    turned_crop = random_crop(rng, image, labels, (1024, 1024), rng.uniform(0.3, 1.2), Resize(), augment)
    for crop, moved in (turned_crop, upside_down(*turned_crop), close_up(rng, image, labels, (320, 192))):
        shown = cv2.intersectConvexConvex(moved.quads[0], rectangle(0, 0, *crop.shape[1::-1]))[1]
        np.testing.assert_allclose([*shown.min((0, 1)), *shown.max((0, 1))], white_bounds(crop), atol=1.3)
        assert cv2.contourArea(moved.quads[0], oriented=True) > 0


def test_labels_shrink_with_a_large_jpeg(tmp_path):
    image = np.zeros((1500, 2400, 3), np.uint8)
    image[500:1100, 1000:1400, 0] = 255
    cv2.imwrite(str(tmp_path / "a.jpg"), image)
    (tmp_path / "gt_a.txt").write_text('1000, 500, 1399, 1099, "1"')
    tiny = load_recipe(str(ROOT / "tests/fixtures/tiny.toml"))
    batch = Batches(replace(tiny, data=(Source("."),), augment=Augment(rotation=0, colour=0)), tmp_path)[0]
    assert len(batch.boxes) > 4
    for box, owner in zip(batch.boxes, batch.owners, strict=True):
        np.testing.assert_allclose(box, white_bounds(batch.images[owner].numpy()), atol=1.3)


def test_what_a_crop_cuts_too_much_is_dont_care():
    rows = [(5, 5, 50, 25), (60, 5, 300, 25), (95, 30, 140, 50), (5, 90, 50, 130), (200, 5, 250, 25)]
    cut = boxes([Region(rectangle(*row)) for row in rows], (100, 100))
    assert cut.ignored.tolist() == [False, False, True, True]
    np.testing.assert_allclose([*cut.centres[1], *cut.sizes[1]], (80, 15, 40, 20), atol=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_an_outline_gives_its_angle_whichever_corner_comes_first(seed):
    rng = np.random.default_rng(seed)
    degrees = rng.uniform(-68, 68)
    region = word(60, 16, degrees)
    outline = np.roll(region.outline, rng.integers(4), 0)[:: rng.choice([1, -1])]
    if seed % 2:  # As a polygon, with a point along each side.
        outline = np.stack([outline, (outline + np.roll(outline, -1, 0)) / 2], 1).reshape(-1, 2)
    found = boxes([region._replace(outline=outline)])
    np.testing.assert_allclose([np.degrees(found.angles[0]), *found.sizes[0]], (degrees, 60, 16), atol=0.01)
    assert not found.flipped[0]


def test_steep_and_tiny_words_are_left_to_the_scout_map():
    regions = [word(60, 16, 30), word(60, 16, 53), word(40, 16, 85), word(12, 2), word(16, 80)]
    found = boxes(regions)
    assert found.target.tolist() == [True, False, False, False, True]
    assert found.ignored.tolist() == [False, True, False, False, False]
    for region, height, cos in ((regions[2], 16, np.cos(np.radians(170))), (regions[3], 2, 1)):
        text, log_height, axis, _, counted = scout_targets(boxes([region]), (128, 128))
        assert (text[4, 4], text[0, 0], counted.min()) == (1, 0, 1)
        np.testing.assert_allclose((2 ** log_height[4, 4], axis[4, 4]), (height, cos), atol=0.01)
    assert scout_targets(boxes([regions[0]._replace(ignore=True)]), (128, 128))[4, 4, 4] == 0


def test_a_model_without_angles_gets_upright_bounds():
    region = word(60, 16, 80)
    found = boxes([region], angles=False)
    assert found.target[0]
    np.testing.assert_allclose(found.sizes[0], np.ptp(region.outline, axis=0), atol=1e-3)


def test_overlaid_signs_add_labels_and_leave_the_photos_own_alone(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.full((400, 400, 3), 200, np.uint8))
    (tmp_path / "gt_a.txt").write_text('180, 180, 229, 209, "own"')
    data = (Source(synth="words", weight=1e-9), Source(".", scale=(1, 1), overlay=1))
    phases = (Phase(((512, 512),), steps=1, batch=12),)
    recipe = replace(load_recipe("words"), data=data, phases=phases, augment=Augment(rotation=0, colour=0))
    batch = Batches(recipe, tmp_path)[0]
    assert len(batch.boxes) > 24
    assert IGNORE not in batch.labels
    for slot, image in enumerate(batch.images):
        x1, y1, x2, y2 = batch.boxes[batch.owners == slot][0].int()
        assert (image[y1:y2, x1:x2] == 200).all()


def test_a_printed_line_is_split_where_its_ink_fits_its_transcript():
    image = np.full((40, 300, 3), 240, np.uint8)
    for left in (10, 22, 34, 46, 58, 90, 102, 114):
        image[12:28, left : left + 9] = 30
    line = Region(rectangle(5, 8, 130, 32), text="TOTAL 9.5")
    first, second = split_lines(image, [line])
    assert (first.text, first.box.tolist()) == ("TOTAL", [10, 12, 67, 28])
    assert (second.text, second.box.tolist()) == ("9.5", [90, 12, 123, 28])
    for wrong in ("TO TAL 9.5", "A 1234567"):
        assert [region.ignore for region in split_lines(image, [line._replace(text=wrong)])] == [True]


def test_stacked_letters_get_the_margin_of_one_letter():
    column, stroke, word = rectangle(0, 0, 20, 100), rectangle(0, 0, 4, 20), rectangle(0, 0, 100, 20)
    grown = _grown(np.stack([column, stroke, word]), (0.1, 0.1), np.array([5, 1, 5]))
    np.testing.assert_allclose(grown[:, 0], -1, atol=1e-5)
    assert grown.dtype == np.float32
