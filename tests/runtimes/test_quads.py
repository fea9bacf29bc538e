"""Angles, from the network's outputs to quads and crops."""

import cv2
import numpy as np
import pytest

from edgetext.data.synth.sample import sample_scene
from edgetext.media.drawing import draw
from edgetext.runtimes import Detections, Detector, ImageError
from edgetext.runtimes.geometry import bounds, turn, unturn
from edgetext.runtimes.images import Frame
from edgetext.runtimes.manifest import Manifest, Nms, Resize
from edgetext.runtimes.model import Network
from edgetext.runtimes.pipelines.host import HostPipeline
from edgetext.runtimes.resize import plan
from edgetext.runtimes.runners.base import Runner
from edgetext.runtimes.views.voting import vote
from tests.helpers import assert_same

MANIFEST = Manifest(nms=Nms("plain"), outputs=("boxes", "scores", "angles", "flips", "scout"))


class BarFinder(Runner):
    """Gives each white bar its true box and angle, after a candidate that NMS must drop."""

    description = "OpenCV's contours"

    def run(self, inputs):
        white = (inputs["images"][0, :, :, 0] > 180).astype(np.uint8)
        rows = [(0, 0, 9, 9, 0, 0, 0)]
        for contour in cv2.findContours(white, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
            (x, y), (width, height), degrees = cv2.minAreaRect(np.float32(contour + 0.5))
            if width < height:
                width, height, degrees = height, width, degrees + 90
            angle = np.radians((degrees + 90) % 180 - 90)
            rows.append((x - width / 2, y - height / 2, x + width / 2, y + height / 2, 0.9, angle, 0.25))
        table = np.float32(rows)[None]
        outputs = {"scores": table[..., 4], "angles": table[..., 5], "flips": table[..., 6]}
        return outputs | {"boxes": table[..., :4], "scout": np.float32(white[::16, ::16])[None, None].repeat(4, 1)}


def bar_detector(manifest=MANIFEST, **options):
    return Detector(HostPipeline("bars", BarFinder(Network(b""), 1, 0), manifest), **options)


def picture(size, quad):
    return cv2.fillPoly(np.zeros((size[1], size[0], 3), np.uint8), [np.int32(np.round(quad))], (255, 255, 255))


# 250 by 50, falling to the right: a 3-4-5 triangle.
BAR = np.float32([(300, 200), (500, 350), (470, 390), (270, 240)])


def test_a_positive_angle_turns_clockwise_and_unturn_undoes_it():
    np.testing.assert_allclose(turn(np.float32([(260, 270, 510, 320)]), np.arctan2([3], 4))[0], BAR, atol=1e-3)
    rng = np.random.default_rng(0)
    starts, angles = rng.uniform(0, 500, (200, 2)), rng.uniform(-1, 1, 200)
    boxes = np.hstack([starts, starts + rng.uniform(2, 200, (200, 2))])
    for found, wanted in zip(unturn(turn(boxes, angles)), (boxes, angles), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"sizes": (384, 512, 704)}, {"tile": True}])
def test_a_turned_word_gets_its_quad_in_the_images_pixels(options):
    quad = BAR + np.float32([1500, 900])
    image = picture((2400, 1500), quad)
    found = bar_detector(**options)(image)
    np.testing.assert_allclose(found.quads, [quad], atol=6)
    np.testing.assert_allclose(found.boxes, bounds(found.quads), atol=0.01)
    assert (found.quads.dtype, found.flips.tolist()) == (np.float32, [0.25])
    (crop,) = found.crops(image)
    np.testing.assert_allclose(crop.shape, (50, 250, 3), atol=6)
    assert crop.mean() > 0.9 * 255
    assert found.to_list()[0]["quad"] == pytest.approx(found.quads[0], abs=0.01)


def test_a_look_has_every_output_and_what_places_them():
    look = bar_detector().look(picture((1024, 600), BAR))
    assert (look.layout, look.scale.tolist()) == ((512, 300, 512, 320), [2, 2])
    assert look.kept["angles"] == pytest.approx([np.arctan2(3, 4)], abs=0.02)
    np.testing.assert_allclose(look.kept["boxes"] * 2, [(260, 270, 510, 320)], atol=3)
    cells = np.argwhere(look.maps["scout"][0])[:, ::-1]
    np.testing.assert_allclose(cells.mean(0) * 16 * look.scale, BAR.mean(0), atol=16)


def test_at_the_edge_the_box_is_cut_and_the_quad_is_not():
    pipeline = HostPipeline("bars", BarFinder(Network(b""), 1, 0), MANIFEST)
    kept = {"boxes": np.float32([(0, 0, 100, 20), (700, 0, 800, 20)]), "scores": np.ones(2), "angles": np.ones(2) / 2}
    frame = Detector(pipeline).read(np.zeros((512, 512, 3), np.uint8))
    look = pipeline.place(kept, [2], {}, [frame], [pipeline.look([frame], Resize(), Nms())[0].layout])[0]
    assert len(look.found) == len(look.kept["angles"]) == 1
    assert look.found.quads[0, 0, 1] < -20
    assert look.found.boxes[0, 1] == 0


@pytest.mark.parametrize("seed", range(8))
def test_a_batch_is_placed_as_each_of_its_frames_is_alone(seed):
    """Some frames have no rows, and some rows lie outside their frame."""
    rng, pipeline = np.random.default_rng(seed), HostPipeline("bars", BarFinder(Network(b""), 1, 0), MANIFEST)
    frames = [Frame.of(np.zeros((*rng.integers(100, 900, 2), 3), np.uint8)) for _ in range(6)]
    layouts, counts = [plan(Resize(), frame.width, frame.height) for frame in frames], rng.integers(0, 5, 6).tolist()
    starts = rng.uniform(0, 600, (sum(counts), 2)).astype(np.float32)
    kept = {"boxes": np.hstack([starts, starts + 30]), "scores": rng.random(len(starts), np.float32)}
    kept |= {"angles": kept["scores"] - 0.5, "flips": 1 - kept["scores"]} if seed % 2 else {}
    maps = {"scout": rng.random((6, 4, 2, 2))}
    for slot, look in enumerate(pipeline.place(kept, counts, maps, frames, layouts)):
        rows = {name: values[sum(counts[:slot]) :][: counts[slot]] for name, values in kept.items()}
        (alone,) = pipeline.place(rows, [counts[slot]], {}, [frames[slot]], [layouts[slot]])
        np.testing.assert_equal(vars(look.found), vars(alone.found))
        np.testing.assert_equal([look.kept, look.scale], [alone.kept, alone.scale])
        np.testing.assert_equal(look.maps["scout"], maps["scout"][slot])


def test_without_angles_quads_are_the_boxes_corners():
    found = Detections(np.float32([(1, 2, 30, 9)]), np.float32([1]), np.int32([0]))
    assert found.quads.tolist() == [[[1, 2], [30, 2], [30, 9], [1, 9]]]
    image = np.random.default_rng(0).integers(0, 256, (20, 40, 3), np.uint8)
    np.testing.assert_array_equal(found.crops(image)[0], image[2:9, 1:30])
    np.testing.assert_array_equal(found.crops(image, "rgb")[0], image[2:9, 1:30, ::-1])
    with pytest.raises(ImageError, match="Give the one they were found in"):
        found.crops(image[:, :20])
    with pytest.raises(ValueError, match="quads"):
        Detections.of(found.boxes, [1], [0], quads=[BAR, BAR])


def test_quads_and_flips_are_sliced_joined_and_voted_with_the_rest():
    quads = np.stack([BAR, BAR + 600])
    first = Detections.of(bounds(quads), [0.9, 0.6], [0, 0], quads=quads, flips=[0.1, 0.8])
    assert (first[1].quads.tolist(), first[1].flips.tolist()) == ([quads[1].tolist()], [np.float32(0.8)])
    assert Detections.join([first, first]).flips.shape == (4,)
    assert Detections.join([first, Detections.of()]).flips is None
    fused = vote([first, first.moved(offset=(4, 0))], 0.5)
    assert_same(fused, first.moved(offset=(2, 0)))


def test_drawing_follows_the_quad():
    drawn = draw(np.zeros((600, 600, 3), np.uint8), Detections.of(bounds(BAR[None]), [1], [0], quads=[BAR]))
    assert drawn[275, 400, 1] > 100
    assert not drawn[195:205, 480:505].any()


def test_several_turned_quads_go_to_opencv_as_they_are():
    image = picture((1024, 1024), BAR) | picture((1024, 1024), BAR + 400)
    found = bar_detector()(image)
    assert len(found) == 2
    assert found.quads.flags.c_contiguous
    assert (draw(image, found) != image).any()


def test_a_portable_model_gives_the_detectors_quads(exported, turning):
    image = sample_scene("digits", (300, 128), 1).image
    found = Detector(exported(turning, target="portable"), "ort")(image)
    wanted = Detector(exported(turning), "ort", sizes=(128,))(image)
    assert_same(found, wanted)
    np.testing.assert_allclose(found.flips, wanted.flips, atol=1e-4)
    assert (unturn(found.quads)[1] > 0.1).all()
