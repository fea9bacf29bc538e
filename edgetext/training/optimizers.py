"""The optimisers and the learning-rate schedule."""

from typing import Any

import torch
from torch import Tensor, nn

from edgetext.models.ssd import SSD
from edgetext.training.hardware import has_bfloat16
from edgetext.training.recipe import Training

_MOMENTUM = 0.9
# The polynomial of Jordan et al., 2024. Five rounds of it bring a matrix's singular values near 1.
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.AdamW):
    """AdamW, but for a group marked `orthogonal`, which steps along its orthogonalised momentum.

    torch's own Muon takes no convolutions.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if group.get("orthogonal") and weight.grad is not None]
            if weights:
                self._step_orthogonally(weights, group["lr"], group["weight_decay"])
        super().step()

    def _step_orthogonally(self, weights: list[Any], rate: float, decay: float) -> None:
        gradients = [weight.grad for weight in weights]
        for weight in weights:
            weight.grad = None  # AdamW passes it over.
            if "momentum" not in self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        matrices = [ahead.flatten(1) for ahead in torch._foreach_lerp(gradients, momenta, _MOMENTUM)]
        # A GPU's time goes on starting kernels, so it takes all the matrices at once. A CPU's goes on the padding.
        parts = [matrices] if weights[0].is_cuda else [[matrix] for matrix in matrices]
        updates = [update for part in parts for update in orthogonalised(part)]
        torch._foreach_mul_(weights, 1 - rate * decay)
        for weight, update in zip(weights, updates, strict=True):
            # As large a step as AdamW's, so that one learning rate serves both.
            weight.sub_(update.reshape(weight.shape), alpha=rate * 0.2 * max(update.shape) ** 0.5)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """AdamW's own expects a count of steps beside every weight."""
        torch.optim.Optimizer.__setstate__(self, state)


def build_optimizer(model: SSD, settings: Training) -> torch.optim.Optimizer:
    """AdamW is Adam when the weight decay is 0. Biases and batch norm never decay."""
    # Muon suits layers that mix many channels, and not depthwise ones, the stem or the outputs, which have a bias.
    mixing = {
        layer.weight
        for layer in model.modules()
        if settings.optimizer == "muon" and isinstance(layer, nn.Conv2d) and layer.bias is None
        if layer.groups == 1 and layer.in_channels > 3
    }
    weights = [weight for weight in model.parameters() if weight.ndim > 1]
    groups: list[dict[str, Any]] = [
        {"params": [weight for weight in weights if weight not in mixing]},
        {"params": [weight for weight in model.parameters() if weight.ndim <= 1], "weight_decay": 0},
    ]
    if mixing:
        groups.append({"params": [weight for weight in weights if weight in mixing], "orthogonal": True})
    return Muon(groups, settings.learning_rate, betas=(0.9, 0.99), weight_decay=settings.weight_decay, foreach=True)


def learning_rate(settings: Training, step: int, steps: int) -> float:
    """`linear` warms up, holds for the first fifth, and then falls to nearly nothing."""
    if settings.schedule == "constant":
        return settings.learning_rate
    warm_up = (step + 1) / min(100, steps / 10 + 1)
    return settings.learning_rate * min(1, warm_up, 0.01 + (1 - step / steps) / 0.8)


def orthogonalised(matrices: list[Tensor]) -> list[Tensor]:
    """They are worked on as one batch, padded with zeros, which stay zeros and change nothing."""

    def lying(matrix: Tensor, like: Tensor) -> Tensor:
        return matrix.T if len(like) > like.shape[1] else matrix

    wide = [lying(matrix, matrix) for matrix in matrices]
    x = wide[0].new_zeros(len(wide), max(map(len, wide)), max(matrix.shape[1] for matrix in wide))
    for slot, matrix in enumerate(wide):
        x[slot, : len(matrix), : matrix.shape[1]] = matrix
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    if has_bfloat16(x.device):
        x = x.bfloat16()
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return [lying(x[slot, : min(like.shape), : max(like.shape)], like) for slot, like in enumerate(matrices)]
