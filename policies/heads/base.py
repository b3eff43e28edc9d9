from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from policies.config import PolicyConfig
from policies.network import ContextSpec


class Head(nn.Module, ABC):
    """Chunks are flat and standardised: (batch, steps * action size)."""

    past = 0  # steps before the observation, with which a whole chunk ends

    def __init__(self, config: PolicyConfig, context: ContextSpec, action_size: int) -> None:
        super().__init__()
        self.size = config.horizon * action_size
        self.executed = config.execute * action_size  # the leading entries, which are acted on

    def noise(self, context: Tensor) -> Tensor:
        return torch.randn(context.shape[0], self.size, device=context.device)

    @abstractmethod
    def forward(self, context: Tensor, noise: Tensor) -> Tensor:
        """The chunk that this noise leads to: at least its executed part."""
