"""MobileNetV2 and VGG16. Each returns its feature maps, finest first."""

import torch
from torch import Tensor, nn

from edgetext.models.layers import InvertedResidual, conv_norm, conv_relu
from edgetext.models.spec import Spec

# Output channels and stride of each inverted residual (Sandler et al., 2018, Table 2).
_OUTPUTS = (24, 24, 32, 32, 32, 64, 64, 64, 64, 96, 96, 96, 160, 160, 160, 320)
_STRIDES = (2, 1, 2, 1, 1, 2, 1, 1, 1, 1, 1, 1, 2, 1, 1, 1)


class MobileNetV2(nn.Module):
    """Taps the last block at each stride from `finest` up. The stem is block 0, and expands the three colours."""

    def __init__(self, stem: int, expansions: tuple[int, ...], finest: int = 8) -> None:
        super().__init__()
        blocks = [InvertedResidual(conv_norm(3, stem, 3, 2), stem, 16, 1, residual=False)]
        inputs, total = 16, 2
        last_at: dict[int, tuple[int, int]] = {}
        for inner, outputs, stride in zip(expansions, _OUTPUTS, _STRIDES, strict=False):
            same = stride == 1 and inputs == outputs
            blocks.append(InvertedResidual(conv_norm(inputs, inner), inner, outputs, stride, residual=same))
            inputs, total = outputs, total * stride
            if total >= finest:
                last_at[total] = (len(blocks) - 1, outputs)
        self.blocks = nn.ModuleList(blocks)
        self.taps = [index for index, _ in last_at.values()]
        self.channels = [channels for _, channels in last_at.values()]

    def forward(self, x: Tensor) -> list[Tensor]:
        features = []
        for index, block in enumerate(self.blocks):
            x = block(x)
            if index in self.taps:
                features.append(x)
        return features


class VGG16(nn.Module):
    """SSD's VGG16 (thesis 3.2.1): conv4_3, L2-normalised, and conv7 after the dilated conv6."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList()
        inputs = 3
        for stage, (outputs, depth) in enumerate(((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))):
            # Rounding up turns 75 cells into the 38 of Table 3.1.
            block = nn.Sequential(nn.MaxPool2d(2, ceil_mode=True)) if stage else nn.Sequential()
            for _ in range(depth):
                block.append(conv_relu(inputs, outputs, 3, padding=1))
                inputs = outputs
            self.blocks.append(block)
        self.conv6 = nn.Sequential(nn.MaxPool2d(3, 1, 1), conv_relu(512, 1024, 3, padding=6, dilation=6))
        self.conv7 = conv_relu(1024, 1024, 1)
        self.l2_scale = nn.Parameter(torch.full((512,), 20.0))
        self.channels = [512, 1024]

    def forward(self, x: Tensor) -> list[Tensor]:
        for block in self.blocks[:4]:
            x = block(x)
        conv4_3 = nn.functional.normalize(x.float(), dim=1) * self.l2_scale[:, None, None]
        return [conv4_3, self.conv7(self.conv6(self.blocks[4](x)))]


def build_backbone(spec: Spec) -> MobileNetV2 | VGG16:
    return VGG16() if spec.backbone == "vgg16" else MobileNetV2(spec.stem, spec.expansions, 4 if spec.detail else 8)
