"""Default boxes and the box coder. Both are planar, (4, N), which keeps the exported arithmetic vectorised."""

import torch
from torch import Tensor, nn

from edgetext.models.spec import Spec

FIRST_STRIDE = 8
# SSD's variances: the unit of a predicted centre offset, and of a log size.
_CENTRE_UNIT, _SIZE_UNIT = 0.1, 0.2
_MAX_LOG_SIZE = 5.0


class DefaultBoxes(nn.Module):
    """Centre x, centre y, width and height of every default box, ordered by level, box, row and column."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.sizes = spec.boxes
        self.stretch = spec.grid == "stretch"

    def forward(self, maps: list[Tensor], height: int, width: int) -> Tensor:
        levels = []
        for level, (feature, sizes) in enumerate(zip(maps, self.sizes, strict=True)):
            rows, columns = feature.shape[2:]
            stride = FIRST_STRIDE << level
            step_x, step_y = (width / columns, height / rows) if self.stretch else (stride, stride)
            # The first cell's boxes, moved along the row and then down: few nodes once exported, and one large sum.
            first, across, down = (
                torch.tensor(values, dtype=torch.float32, device=feature.device).T[:, :, None, None]
                for values in (
                    [(step_x / 2, step_y / 2, *size) for size in sizes],
                    [(step_x, 0, 0, 0)],
                    [(0, step_y, 0, 0)],
                )
            )
            x, y = (torch.arange(count, device=feature.device).float() for count in (columns, rows))
            levels.append((first + across * x + down * y[:, None]).flatten(1))
        return torch.cat(levels, 1)


def decode(offsets: Tensor, defaults: Tensor) -> Tensor:
    """Offsets (B, 4, N) to corner boxes (B, N, 4)."""
    centre = defaults[:2] + offsets[:, :2] * (defaults[2:] * _CENTRE_UNIT)
    half = (offsets[:, 2:] * _SIZE_UNIT).clamp(-_MAX_LOG_SIZE, _MAX_LOG_SIZE).exp() * (defaults[2:] * 0.5)
    return torch.cat([centre - half, centre + half], 1).transpose(1, 2)


def encode(boxes: Tensor, defaults: Tensor) -> Tensor:
    """Corner boxes (N, 4) to the offsets (4, N) that decode to them."""
    low, high = boxes.T[:2], boxes.T[2:]
    centre = ((low + high) / 2 - defaults[:2]) / (defaults[2:] * _CENTRE_UNIT)
    return torch.cat([centre, ((high - low) / defaults[2:]).log() / _SIZE_UNIT])


def corners(defaults: Tensor) -> Tensor:
    """Default boxes (4, N) as corner boxes (N, 4)."""
    return torch.cat([defaults[:2] - defaults[2:] / 2, defaults[:2] + defaults[2:] / 2]).T
