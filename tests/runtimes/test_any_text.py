"""The shipped word models with default settings, on pages that training's renderer did not draw."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from edgetext.data.samples import Region, Sample
from edgetext.metrics.headline import protocol_scores
from edgetext.runtimes import Detector
from tests.reading import PROSE, Page, draw_page


def on_a_sheet(page, width, height, corner):
    right, bottom = np.subtract((width, height), corner) - page.pixels.shape[1::-1]
    pixels = cv2.copyMakeBorder(page.pixels, corner[1], bottom, corner[0], right, cv2.BORDER_REPLICATE)
    return Page(pixels, page.quads + corner, page.words)


PAGES = {
    "fine print": lambda: draw_page([" ".join(PROSE)] * 12, size=15),
    "a small block on a scan": lambda: on_a_sheet(draw_page(PROSE * 2, size=26), 1654, 2339, (900, 1500)),
    "a long screenshot": lambda: draw_page(PROSE * 20, size=30),
    "a strip": lambda: draw_page([" ".join(PROSE)], size=20),
    "one-digit cells": lambda: draw_page([(" " * 24).join(row) for row in ("7429", "", "3856", "", "9063")]),
    "a price": lambda: draw_page(["Coffee $17.99", "Tea $4.50"], size=50),
    "tilted": lambda: draw_page().turned(25),
    "steep": lambda: draw_page().turned(-62),
    "sideways": lambda: draw_page().turned(90),
    "upside down": lambda: draw_page().turned(180),
}


def looks_taken(detector, pixels):
    stages = []
    detector(pixels, mark=stages.append)
    return stages.count("network")


@pytest.mark.parametrize("kind", PAGES)
@pytest.mark.parametrize("name", ["words", "words-open"])
def test_nearly_every_word_is_found_once(name, kind):
    page, detector = PAGES[kind](), Detector(name, "ort", threads=1)
    sample = Sample(Path(kind), [Region(quad.astype(np.float32), oriented=True) for quad in page.quads])
    scores = protocol_scores("polygon", [sample], [detector(page.pixels)], 0)
    assert min(scores["recall"], scores["precision"]) >= 0.9


@pytest.mark.parametrize("degrees", [0, 25, 90, -110])
def test_quads_run_along_the_text_and_all_the_same_way(detector, degrees):
    page = draw_page().turned(degrees)
    found, along = detector(page.pixels), page.quads[0, 1] - page.quads[0, 0]
    directions = found.quads[:, 1] - found.quads[:, 0]
    cosines = directions @ along / np.linalg.norm(directions, axis=1) / np.linalg.norm(along)
    assert len(found) > 20
    assert cosines.min() > 0.95 or (abs(degrees) >= 90 and cosines.max() < -0.95)  # Only a reader tells up from down.


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_the_open_model_tells_which_way_up_a_page_is(degrees):
    page = draw_page().turned(degrees)
    quads, along = Detector("words-open", "ort", threads=1)(page.pixels).quads, page.quads[0, 1] - page.quads[0, 0]
    assert len(quads) > 20
    assert ((quads[:, 1] - quads[:, 0]) @ along > 0).all()


def test_only_text_that_needs_it_costs_a_second_look(detector):
    fine_print = PAGES["fine print"]().pixels
    assert looks_taken(detector, draw_page().pixels) == 1
    assert looks_taken(detector, np.full((1080, 1920, 3), 200, np.uint8)) == 1
    assert looks_taken(detector, fine_print) > 1
    assert looks_taken(Detector("words", sizes=(512,)), fine_print) == 1
