"""Times every command and entry point on an input and on ten times that input: python paths.py [NAME_PART...]"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
from timing import race

from edgetext.data.synth.sample import sample_scene
from edgetext.export.default import shipped_model
from edgetext.runtimes import Detections, Detector
from edgetext.runtimes.bench import processor
from edgetext.runtimes.images import encode
from edgetext.runtimes.manifest import Nms, NmsMethod
from edgetext.runtimes.nms import suppress
from edgetext.runtimes.tables import table

Case = tuple[str, tuple[int, ...], Callable[[int], str]]
"""A name, the sizes of its inputs, and what measures one."""
# A child inherits its parent's peak memory, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def command(line: str) -> str:
    start = time.perf_counter()
    arguments = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "edgetext", *line.split()]
    result = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(result.stderr)
    return f"{time.perf_counter() - start:.2f} s, {int(result.stdout)} MB"


def call(function: Callable[..., object], value: object, runs: int = 5) -> str:
    return f"{np.median(race({'': function}, [value] * runs)['']):.1f} ms"


def scene(megapixels: float) -> np.ndarray:
    scale = (megapixels * 1e6 / (640 * 480)) ** 0.5
    return cv2.resize(sample_scene("words", (640, 480), 3).image, None, fx=scale, fy=scale)


@cache
def photos(count: int) -> str:
    """Labelled 640x480 JPEGs, a hundred different ones at most."""
    folder = Path(f"photos{count}")
    folder.mkdir()
    for number in range(count):
        names = [folder / f"{number % 100}.jpg", folder / f"gt_{number % 100}.txt"]
        if number < 100:
            drawn = sample_scene("words", (640, 480), number)
            names[0].write_bytes(encode(drawn.image, ".jpg"))
            names[1].write_text("".join('{:.0f}, {:.0f}, {:.0f}, {:.0f}, "a"\n'.format(*w.box) for w in drawn.words))
        else:
            (folder / f"{number}.jpg").hardlink_to(names[0])
            (folder / f"gt_{number}.txt").hardlink_to(names[1])
    return str(folder)


def video(frames: int) -> str:
    writer = cv2.VideoWriter(f"{frames}.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 25, (1280, 720))
    image = sample_scene("words", (1280, 720)).image
    for number in range(frames):
        writer.write(np.roll(image, number, 1))
    writer.release()
    return f"{frames}.mp4"


def page(words: int, copies: int) -> tuple[np.ndarray, np.ndarray]:
    """Boxes and scores, several for each word."""
    rng, columns = np.random.default_rng(0), int(words**0.5)
    starts = np.column_stack([np.arange(words) % columns * 60, np.arange(words) // columns * 24])
    boxes = np.hstack([starts, starts + np.array((50, 16))]).repeat(copies, 0) + rng.normal(0, 1, (copies * words, 4))
    return boxes.astype(np.float32), rng.uniform(0.1, 0.9, len(boxes)).astype(np.float32)


def commands() -> Iterator[Case]:
    yield "`--help`", (1,), lambda _: command("--help")
    yield "`doctor`", (1,), lambda _: command("doctor")
    yield "`export`", (1,), lambda _: command("export")
    yield "`export --precision fp16`", (1,), lambda _: command("export --precision fp16")
    yield (
        "`export --precision int8`, photos",
        (30, 300),
        lambda n: command(f"export --precision int8 --max-drop 5 --data {photos(n)}"),
    )
    yield "`verify`, photos", (10, 100), lambda n: command(f"verify shipped.onnx --data {photos(n)}")
    yield "`detect`, photos", (1, 10), lambda n: command(f"detect {photos(n)}")
    yield "`detect --json`, photos", (1000, 10_000), lambda n: command(f"detect {photos(n)} --json")
    yield "`detect --draw`, 720p frames", (100, 1000), lambda n: command(f"detect {video(n)} --draw drawn")
    yield "`eval`, photos", (100, 1000), lambda n: command(f"eval --data {photos(n)}")
    yield "`explain`", (1,), lambda _: command(f"explain {photos(1)}/0.jpg")
    yield "`bench`", (1,), lambda _: command("bench")
    yield "`data synth`, scenes", (100, 1000), lambda n: command(f"data synth --count {n} -o synth{n}")
    yield "`data stats`, photos", (1000, 10_000), lambda n: command(f"data stats --data {photos(n)}")
    yield (
        "`data convert`, photos",
        (1000, 10_000),
        lambda n: command(f"data convert --data {photos(n)} --to coco -o c{n}"),
    )
    yield (
        "`train --weights words`, steps",
        (5, 50),
        lambda n: command(f"train --weights words --data {photos(30)} --steps {n} -o run{n}"),
    )


def entry_points() -> Iterator[Case]:
    detector, tiled = Detector("shipped.onnx", "ort", 1), Detector("shipped.onnx", "ort", 1, tile=True)
    yield "`Detector(...)`", (1,), lambda _: call(Detector, "shipped.onnx")
    yield "A call on an array, megapixels", (1, 10), lambda n: call(detector, scene(n))
    yield "A call on a JPEG, megapixels", (1, 10), lambda n: call(detector, encode(scene(n), ".jpg"))
    yield "A call with `tile`, megapixels", (2, 20), lambda n: call(tiled, scene(n), 1)
    yield "`batch`, arrays", (10, 100), lambda n: call(detector.batch, [scene(0.3)] * n, 1)
    yield "`stream`, arrays", (10, 100), lambda n: call(lambda x: list(detector.stream(x)), [scene(0.3)] * n, 1)
    yield "`lines()`, words", (600, 6000), lambda n: call(Detections.lines, Detections.of(*page(n, 1), np.zeros(n)))

    def nms(method: NmsMethod, words: int) -> str:
        return call(lambda candidates: suppress(*candidates, (2000, 2000), Nms(method)), page(words, 8), 3)

    for method in get_args(NmsMethod):
        yield f"`{method}` NMS, words of 8 candidates", (600, 6000), partial(nms, method)


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("shipped.onnx").write_bytes(shipped_model("words").content)
        for name, sizes, measure in (*commands(), *entry_points()):
            if any(part in name for part in sys.argv[1:] or [""]):
                label = f"{name}: {sizes[0]:,} and {sizes[1]:,}" if len(sizes) > 1 else name
                rows.append([label, *map(measure, sizes), None][:3])
                print(*rows[-1], file=sys.stderr)
    print(table(("Path", "Small", "Ten times that"), rows), processor(), sep="\n")


if __name__ == "__main__":
    main()
