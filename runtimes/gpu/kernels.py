"""The kernels' source and arguments."""

import math
import struct
from functools import lru_cache
from importlib import resources
from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict

from edgetext.runtimes import nms as reference
from edgetext.runtimes.geometry import Floats
from edgetext.runtimes.gpu.dlpack import DeviceImage
from edgetext.runtimes.manifest import Nms
from edgetext.runtimes.resize import PAD, Layout, reduction

NAMES = ("gather", "rescore", "suppress", "pick", "resize")
METHODS = ("plain", "contextual")
# A fused multiply-add rounds differently from numpy, which would turn exact ties.
OPTIONS = ("--std=c++17", "--fmad=false")
SETTINGS = ("floor", "min_score", "iou", "alpha", "beta", "distance", "contextual", "lone", "sure", "columns")
"""The floats of the kernel's `Settings`, which are the plugin's fields too."""
ROW = 6
"""Floats in a kept row: x1, y1, x2, y2, score, and the candidate's index."""
EXACT_REDUCTION = 2
"""Up to this `reduction`, the kernel resizes as OpenCV does, bit for bit. Beyond it, it rounds less often."""
_CANDIDATE_BYTES = 24
_SEEKERS = 128
"""Threads that look for one candidate's context."""


class Launch(NamedTuple):
    name: str
    blocks: int
    threads: int
    argument: bytes
    """The struct that the kernel takes."""


class Job(NamedTuple):
    """The NMS kernels' struct of that name: seven addresses and two counts."""

    boxes: int
    scores: int
    settings: int
    sizes: int
    workspace: int
    kept: int
    counts: int
    batch: int
    total: int


def source() -> str:
    constants = {name: f"{getattr(reference, name)!r}f" for name in ("MIN_OFFSET", "NEAR_ENOUGH", "MIN_SIDE")}
    defines = "".join(
        f"#define {name} {text}\n" for name, text in (constants | {"PAD": PAD, "SEEKERS": _SEEKERS}).items()
    )
    folder = resources.files("edgetext.runtimes.gpu")
    return defines + (folder / "nms.cu").read_text("utf-8") + (folder / "resize.cu").read_text("utf-8")


@lru_cache
def settings(nms: Nms) -> Floats:
    values = asdict(nms) | {"contextual": nms.method == "contextual"}
    return np.array([values[name] for name in SETTINGS], np.float32)


def workspace_bytes(batch: int, total: int) -> int:
    return batch * (2 * total + 3) * _CANDIDATE_BYTES


def suppress(job: Job) -> list[Launch]:
    argument = struct.pack("7P2i", *job)
    return [
        Launch("gather", job.batch, 1024, argument),
        Launch("rescore", job.batch * max(32, 1024 // job.batch), _SEEKERS, argument),
        Launch("suppress", job.batch, 1024, argument),
    ]


def pick(job: Job, source: int, target: np.ndarray) -> Launch:
    """Copies the kept candidates' rows of the output at `source` to `target`, a pinned array of that output's shape."""
    assert target.itemsize == 4
    argument = struct.pack("4P2i", job.kept, job.counts, source, target.ctypes.data, job.total, target[0, 0].size)
    return Launch("pick", job.batch, 256, argument)


def resize(image: DeviceImage, layout: Layout, target: int, *, rgb: bool) -> Launch:
    rows, columns = image.shape[:2]
    across, down = reduction(columns, layout.width), reduction(rows, layout.height)
    rows, columns = rows // down, columns // across
    row, column, channel = image.strides
    first, channel = (image.address + 2 * channel, -channel) if rgb else (image.address, channel)
    steps = 1 / (layout.width / columns), 1 / (layout.height / rows)  # OpenCV divides twice, too.
    job = struct.pack("2P3q2d8i", first, target, row, column, channel, *steps, across, down, columns, rows, *layout)
    return Launch("resize", math.ceil(layout.input_width * layout.input_height / 256), 256, job)
