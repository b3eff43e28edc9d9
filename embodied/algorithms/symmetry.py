"""Keep a perceptron symmetric under two mirrors, so that each sample teaches four situations."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from embodied.spec import Parity

MIRRORINGS = 4  # none, the first, the second, and both


def keep_symmetric(
    network: nn.Sequential, inputs: Sequence[Parity], outputs: Sequence[Parity]
) -> None:
    """Hidden units come in fours, which the mirrors swap. Adam keeps what the gradients keep."""
    layers = [layer for layer in network if isinstance(layer, nn.Linear)]
    mirrors = [
        _signs(inputs),
        *(_swaps(layer.out_features) for layer in layers[:-1]),
        _signs(outputs),
    ]
    for layer, before, after in zip(layers, mirrors, mirrors[1:], strict=False):
        for parameter, right in (
            (layer.weight, before),
            (layer.bias, torch.ones(MIRRORINGS, 1, 1)),
        ):
            # Mirroring a table of positions shows where each entry goes, and with which sign.
            positions = torch.arange(1.0, parameter.numel() + 1).view(len(parameter), -1)
            images = (after @ positions @ right).flatten().to(parameter.device)
            project = partial(_mean_image, images.abs().long() - 1, images.sign() / MIRRORINGS)
            with torch.no_grad():
                parameter.copy_(2 * project(parameter))  # the mean of four has half the spread
            parameter.register_hook(project)


def _mean_image(sources: Tensor, weights: Tensor, values: Tensor) -> Tensor:
    images = values.reshape(-1).index_select(0, sources) * weights
    return images.view(MIRRORINGS, *values.shape).sum(0)


def _signs(parities: Sequence[Parity]) -> Tensor:
    signs = [
        [(-1.0) ** (p & mirroring).bit_count() for p in parities] for mirroring in range(MIRRORINGS)
    ]
    return torch.tensor(signs).diag_embed()


def _swaps(size: int) -> Tensor:
    return torch.eye(size)[torch.arange(size) ^ torch.arange(MIRRORINGS)[:, None]]
