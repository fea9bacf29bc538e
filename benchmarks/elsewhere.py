"""Scores `words` on pictures unlike its training data: python elsewhere.py FOLDER_WITHOUT_TEXT... [--model M]

Screenshots and receipts are drawn by Chromium, through Playwright, so they share no code with edgetext's renderer.
"""

import argparse
import html
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from edgetext.data.read import read_dataset
from edgetext.data.samples import Region, Sample, rectangle
from edgetext.data.tree import list_images
from edgetext.export.default import model_for
from edgetext.metrics.headline import protocol_scores
from edgetext.runtimes import Detector
from edgetext.runtimes.images import read_image
from edgetext.runtimes.tables import table

Picture = tuple[np.ndarray, Sample]
PAGES = 12
VOCABULARY = re.findall(r"[A-Za-z]+", (Path(__file__).parents[1] / "LICENSE").read_text().lower())
STYLE = "body {{ margin: 0; font: {font}; color: {ink}; background: {ground} }} nav, p, h2 {{ padding: 0 1em }}"


def words(rng: np.random.Generator, count: int, case: Any = str) -> str:
    start = rng.integers(len(VOCABULARY) - count)
    return " ".join(f"<span>{html.escape(case(word))}</span>" for word in VOCABULARY[start : start + count])


def article(rng: np.random.Generator) -> str:
    ink, ground = (("#222", "#fff"), ("#ddd", "#1e1e28"))[rng.integers(2)]
    style = STYLE.format(font=f"16px/1.5 {rng.choice(['sans-serif', 'serif'])}", ink=ink, ground=ground)
    button = '<b style="padding: 6px 12px; border-radius: 6px; background: #06c; color: #fff">{}</b>'
    sections = (
        f"<h2>{words(rng, 3, str.title)}</h2><p>{words(rng, 40)}<p>{button.format(words(rng, 2, str.title))}<hr>"
        for _ in range(5)
    )
    menu = f'<nav style="word-spacing: 2em; line-height: 3; background: #8884">{words(rng, 4, str.title)}</nav>'
    return f'<style>{style}</style>{menu}<main style="max-width: 760px; margin: auto">{"".join(sections)}</main>'


def receipt(rng: np.random.Generator) -> str:
    rows = (
        f'{words(rng, 2, str.upper)}<span style="float: right">{rng.uniform(0, 99):.2f}</span><br>' for _ in range(22)
    )
    style = STYLE.format(font="14px/1.4 monospace", ink="#444", ground="#eeeae0")
    return f"<style>{style}</style><h2 align=center>{words(rng, 2, str.upper)}</h2><hr><p>{''.join(rows)}</p><hr>"


def shoot(browser: Any, make: Any, width: int, height: int, density: int) -> Iterator[Picture]:
    """A word's label is the bounds of the pixels that change when its text is made transparent."""
    page = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=density)
    for seed in range(PAGES):
        page.set_content(make(np.random.default_rng(seed)))
        image = read_image(page.screenshot())
        spans = page.eval_on_selector_all("span", "all => all.map(span => span.getBoundingClientRect().toJSON())")
        page.add_style_tag(content="span { color: transparent }")
        ink, regions = (cv2.absdiff(image, read_image(page.screenshot())).max(2) > 40).view(np.uint8), []
        for span in spans:
            left, top, right, bottom = (round(span[side] * density) for side in ("left", "top", "right", "bottom"))
            if (part := ink[top:bottom, left:right]).any():
                x, y, across, down = cv2.boundingRect(part)
                outline = rectangle(left + x, top + y, left + x + across, top + y + down)
                regions.append(Region(outline, ignore=bottom > len(image)))
        yield image, Sample(Path(), regions)


def f_scores(detector: Detector, pictures: list[Picture]) -> str:
    samples, results = [sample for _, sample in pictures], [detector(image) for image, _ in pictures]
    return " / ".join(f"{100 * protocol_scores(name, samples, results, 0)['hmean']:.1f}" for name in ("deteval", "iou"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("without_text", type=Path, nargs="+")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    model = model_for(arguments.model, "words", "ort")
    choices = {"Default": {}, "`--sizes 512`": {"sizes": (512,)}, "`--tile`": {"tile": True}}
    detectors = {name: Detector(model, "ort", **options) for name, options in choices.items()}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        sets = {
            "Phone screenshots, 780x1688": list(shoot(browser, article, 390, 844, 2)),
            "Desktop screenshots, 1280x720": list(shoot(browser, article, 1280, 720, 1)),
            "Desktop screenshots, 1920x1080": list(shoot(browser, article, 1920, 1080, 1)),
            "Receipts, 640x1120": list(shoot(browser, receipt, 320, 560, 2)),
        }
    if data := os.environ.get("EDGETEXT_DATA"):
        upright = [s for s in read_dataset(Path(data, "icdar2013/test")) if s.size[1] > s.size[0]]
        sets["Portrait photos of ICDAR 2013 test"] = [(sample.read(), sample) for sample in upright]
    rows = [[name, len(found), *(f_scores(d, found) for d in detectors.values())] for name, found in sets.items()]
    print(table(("DetEval F / IoU F", "Pictures", *detectors), rows))
    counts = [len(detectors["Default"](path)) for folder in arguments.without_text for path in list_images(folder)]
    print(f"Without text: {sum(counts)} boxes, on {np.count_nonzero(counts)} of {len(counts)} pictures")


if __name__ == "__main__":
    main()
