import io
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image

from edgetext.models.checkpoint import Checkpoint
from edgetext.models.ssd import SSD
from edgetext.runtimes.geometry import iou

ROOT = Path(__file__).parents[1]


def assert_same(found, expected, pixels=0.01, score=1e-4):
    assert len(found) == len(expected) > 0
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=pixels)
    np.testing.assert_allclose(found.quads, expected.quads, atol=pixels)
    np.testing.assert_allclose(found.scores, expected.scores, atol=score)
    np.testing.assert_array_equal(found.labels, expected.labels)


def share_found(boxes, wanted, overlap=0.5):
    assert len(wanted)
    return (iou(wanted[:, None], boxes) >= overlap).any(1).mean()


def assert_alike(found, expected, overlap=0.75):
    """For pictures that differ by lossy coding or resampling: each side has the other's confident boxes."""
    assert share_found(found.boxes, expected.boxes[expected.scores > 0.8 * expected.scores.max()], overlap) == 1
    assert share_found(expected.boxes, found.boxes[found.scores > 0.8 * found.scores.max()], overlap) == 1


def pillow(bgr):
    return Image.fromarray(bgr[:, :, ::-1])


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


CONTEXTS = [{}, {"lone": 1, "sure": 0.5, "columns": True}, {"lone": 0.9, "sure": 0.7, "columns": True}]
"""NMS settings: the defaults, those of `words`, and some between."""


def candidates(seed, words=12, copies=6, size=(512, 384)):
    """Clusters of boxes in rows, as a network gives them."""
    rng = np.random.default_rng(seed)
    extent = rng.uniform((12, 10), (70, 22), (words, 2))
    centre = np.column_stack([rng.uniform(0, size[0], words), rng.integers(1, size[1] // 30, words) * 30.0])
    boxes = np.hstack([centre - extent / 2, centre + extent / 2]).repeat(copies, 0) + rng.normal(
        0, 2, (words * copies, 4)
    )
    return boxes.astype(np.float32), rng.uniform(0, 1, len(boxes)).astype(np.float32)


def with_random_heads(checkpoint, angle=0.3):
    """The same boxes, turned by about `angle`, with flips and a scout map that follow the picture but mean nothing."""
    torch.manual_seed(0)
    model = SSD(replace(checkpoint.model.spec, angles=True, scout=True)).eval()
    trained = {name: value for name, value in checkpoint.model.state_dict().items() if not name.startswith("scout.")}
    model.load_state_dict(trained, strict=False)
    with torch.no_grad():
        for head in model.heads:
            head.turn.weight.normal_(std=0.05)
            head.turn.bias.view(2, -1)[:] = torch.tensor([[angle / 0.2], [0]])
        model.scout.predict.weight.normal_(std=1)
        model.scout.predict.bias[0] = 0
    return Checkpoint(model, replace(checkpoint.manifest, outputs=model.output_names))


def on_gpu(*values):
    return [pytest.param(value, marks=pytest.mark.gpu) for value in values]
