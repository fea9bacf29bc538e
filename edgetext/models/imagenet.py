"""ImageNet weights for the backbones, pruned to the spec's widths."""

from typing import Any

import torch
from torch import Tensor, nn

from edgetext.models.backbones import VGG16, MobileNetV2
from edgetext.models.layers import InvertedResidual
from edgetext.models.spec import Spec
from edgetext.models.ssd import SSD
from edgetext.runtimes.errors import ModelError

SOURCES = {"mobilenetv2": "mobilenetv2_100.ra_in1k", "vgg16": "vgg16.tv_in1k"}


@torch.no_grad()
def load_imagenet(model: SSD, images: Tensor) -> None:
    """`images`, a batch of training crops, decide which channels a narrowed MobileNetV2 keeps."""
    import timm

    name = SOURCES[model.spec.backbone]
    try:
        source = timm.create_model(name, pretrained=True)
    except (OSError, RuntimeError) as error:
        raise ModelError(
            f"Could not fetch the ImageNet weights timm/{name} ({type(error).__name__}). "
            "Connect to huggingface.co once, or start from a checkpoint with --weights."
        ) from error
    if isinstance(model.backbone, VGG16):
        _copy_vgg(source, model.backbone)
    else:
        prune_into(model.backbone, _whole_mobilenet(source), model.normalise(images))


def _copy_vgg(source: Any, backbone: VGG16) -> None:
    ours = [layer for layer in backbone.blocks.modules() if isinstance(layer, nn.Conv2d)]
    theirs = [layer for layer in source.features if isinstance(layer, nn.Conv2d)]
    for mine, other in zip(ours, theirs, strict=True):
        mine.load_state_dict(other.state_dict())
    ours[0].weight.copy_(ours[0].weight.flip(1))  # RGB to BGR
    # As in SSD, conv6 and conv7 are the fully connected layers, subsampled.
    fc6, fc7 = source.pre_logits.fc1, source.pre_logits.fc2
    backbone.conv6.load_state_dict({"1.0.weight": fc6.weight[::4, :, ::3, ::3], "1.0.bias": fc6.bias[::4]})
    backbone.conv7.load_state_dict({"0.weight": fc7.weight[::4, ::4], "0.bias": fc7.bias[::4]})


def _whole_mobilenet(source: nn.Module) -> MobileNetV2:
    spec = Spec()
    whole = MobileNetV2(spec.stem, spec.expansions).eval()
    # timm lists the same layers in the same order, followed by its classifier.
    weights = dict(zip(whole.state_dict(), source.state_dict().values(), strict=False))
    weights["blocks.0.expand.0.weight"] = weights["blocks.0.expand.0.weight"].flip(1)  # RGB to BGR
    whole.load_state_dict(weights)
    return whole


@torch.no_grad()
def prune_into(narrow: MobileNetV2, whole: MobileNetV2, x: Tensor) -> None:
    """Block by block, keeps the inner channels that matter most and refits the projection by least squares.

    Each fit aims at the whole network's output from the narrow one's input, so it also mends earlier blocks' errors.
    """
    narrow.eval()
    wanted = x
    for mine, other in zip(narrow.blocks, whole.blocks, strict=False):
        assert isinstance(mine, InvertedResidual) and isinstance(other, InvertedResidual)
        wanted = other(wanted)
        mine_inner, other_inner = (block.get_parameter("project.0.weight").shape[1] for block in (mine, other))
        if mine_inner > other_inner:
            raise ModelError(
                f"A block is {mine_inner} wide, and only {other_inner} in the weights to start from. "
                "Narrow it, or start from nothing with pretrained = false."
            )
        inner, target = _rows(other.depthwise(other.expand(x))), _rows(wanted - x if mine.residual else wanted)
        kept, weight = _select(inner - inner.mean(0), target - target.mean(0), mine_inner)
        for part in ("expand", "depthwise"):
            state = other.get_submodule(part).state_dict()
            mine.get_submodule(part).load_state_dict({k: v[kept] if v.ndim else v for k, v in state.items()})
        # Batch norm undoes any scale, so keep the original's: the learning rate is relative to it.
        gain = other.get_parameter("project.0.weight").square().mean().sqrt() / weight.square().mean(1).sqrt()
        fitted = inner[:, kept] @ weight.T
        mine.project[0].load_state_dict({"weight": (weight * gain[:, None])[:, :, None, None]})
        norm = {"weight": fitted.std(0), "bias": target.mean(0), "num_batches_tracked": torch.tensor(0)}
        norm |= {"running_mean": fitted.mean(0) * gain, "running_var": fitted.var(0) * gain**2}
        mine.project[1].load_state_dict(norm)
        x = mine(x)


def _rows(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(0, 2)


def _select(inner: Tensor, target: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Backward elimination: drops, one at a time, the column whose loss raises the squared error least."""
    covariance = (inner.T @ inner).double()
    covariance += torch.eye(len(covariance)) * covariance.diagonal().mean() * 0.01
    inverse = covariance.inverse()
    weight = (target.T @ inner).double() @ inverse
    kept = torch.ones(len(inverse), dtype=torch.bool)
    for _ in range(len(kept) - count):
        cost = (weight.square().sum(0) / inverse.diagonal()).masked_fill(~kept, torch.inf)
        column = int(cost.argmin())
        spread = inverse[column] / inverse[column, column]
        weight.addr_(weight[:, column].clone(), spread, alpha=-1)
        inverse.addr_(inverse[:, column].clone(), spread, alpha=-1)
        kept[column] = False
    return kept, weight[:, kept].float()
