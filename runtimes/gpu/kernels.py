"""The kernels' source and arguments."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from importlib import resources
from typing import NamedTuple

import numpy as np

from edgetext.runtimes import nms as reference
from edgetext.runtimes.geometry import Floats
from edgetext.runtimes.gpu.dlpack import DeviceImage
from edgetext.runtimes.manifest import Nms
from edgetext.runtimes.resize import PAD, Layout, reduction

NAMES = ("gather", "rescore", "suppress", "resize")
METHODS = ("plain", "contextual")
# A fused multiply-add rounds differently from numpy, which would turn exact ties.
OPTIONS = ("--std=c++17", "--fmad=false")
SETTINGS = ("floor", "min_score", "iou", "alpha", "beta", "distance", "contextual")
"""The floats of the kernel's `Settings`, which are the plugin's fields too."""
ROW = 6
"""Floats in a kept row: x1, y1, x2, y2, score, label."""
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


def source() -> str:
    constants = {name: f"{getattr(reference, name)!r}f" for name in ("MIN_OFFSET", "LONE", "NEAR_ENOUGH", "MIN_SIDE")}
    defines = "".join(
        f"#define {name} {text}\n" for name, text in (constants | {"PAD": PAD, "SEEKERS": _SEEKERS}).items()
    )
    folder = resources.files("edgetext.runtimes.gpu")
    return defines + (folder / "nms.cu").read_text("utf-8") + (folder / "resize.cu").read_text("utf-8")


@lru_cache
def settings(nms: Nms) -> Floats:
    return np.array([*(getattr(nms, name) for name in SETTINGS[:-1]), nms.method == "contextual"], np.float32)


def workspace_bytes(batch: int, total: int) -> int:
    return batch * (2 * total + 2) * _CANDIDATE_BYTES


def suppress(outputs: Sequence[int], batch: int, total: int, buffers: Sequence[int]) -> list[Launch]:
    """Addresses: the network's `outputs`, and `buffers` for settings, sizes, workspace, kept rows and counts."""
    job = struct.pack("8P2i", *(*outputs, 0)[:3], *buffers, batch, total)
    return [
        Launch("gather", batch, 1024, job),
        Launch("rescore", batch * max(32, 1024 // batch), _SEEKERS, job),
        Launch("suppress", batch, 1024, job),
    ]


def resize(image: DeviceImage, layout: Layout, target: int, *, rgb: bool) -> Launch:
    rows, columns = image.shape[:2]
    across, down = reduction(columns, layout.width), reduction(rows, layout.height)
    rows, columns = rows // down, columns // across
    row, column, channel = image.strides
    first, channel = (image.address + 2 * channel, -channel) if rgb else (image.address, channel)
    steps = 1 / (layout.width / columns), 1 / (layout.height / rows)  # OpenCV divides twice, too.
    job = struct.pack("2P3q2d8i", first, target, row, column, channel, *steps, across, down, columns, rows, *layout)
    return Launch("resize", -(-layout.input_width * layout.input_height // 256), 256, job)
