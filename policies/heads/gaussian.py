import math

import torch
from torch import Tensor
from torch.nn import functional as F

from policies.config import PolicyConfig
from policies.heads.base import Head
from policies.network import ContextSpec, Network

BOUND = 3.0  # standardised units at which an action saturates
LOG_STD = (math.log(1e-5), math.log(5))


class GaussianHead(Head):
    """SAC's actor, for single steps. A gripper goes to its level of the best value."""

    levels: Tensor

    def __init__(self, config: PolicyConfig, context: ContextSpec, action_size: int) -> None:
        super().__init__(config, context, action_size)
        self.gripper = config.gripper
        self.arm = [entry for entry in range(action_size) if entry != config.gripper]
        shape = config.width, config.depth
        self.network = Network(context, 0, 2 * len(self.arm), *shape).start_at(0)
        self.grip_values = Network(context, 0, 3, *shape).start_at(0)
        self.register_buffer("levels", torch.zeros(3))

    def fit(self, actions: Tensor) -> None:
        """From the demonstrations' standardised actions. Where they only open and close, two of
        the three levels are the same."""
        if self.gripper is not None:
            grips = actions[:, self.gripper]
            self.levels[:] = torch.stack([grips.min(), grips.median(), grips.max()])

    def forward(self, context: Tensor, noise: Tensor) -> Tensor:
        """The most likely action, whatever the noise."""
        return self.with_grip(context, self.sample(context, 0 * noise[:, self.arm])[0])

    def sample(self, context: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The arm's action, from -1 to 1, and its log-density."""
        mean, log_std = self.network(context).chunk(2, 1)
        log_std = log_std.clamp(*LOG_STD)
        free = mean + log_std.exp() * noise
        log_slope = 2 * (math.log(2) - free - F.softplus(-2 * free))  # of tanh
        density = -noise.square() / 2 - log_std - math.log(2 * math.pi) / 2 - log_slope
        return free.tanh(), density.sum(1)

    def best_level(self, context: Tensor) -> Tensor:
        """(batch, 1). A level that repeats the one before is never trained, so never chosen."""
        repeated = F.pad(self.levels.diff() == 0, (1, 0))
        return self.grip_values(context).masked_fill(repeated, -math.inf).argmax(1, keepdim=True)

    def with_grip(self, context: Tensor, arm: Tensor) -> Tensor:
        if self.gripper is None:
            return BOUND * arm
        grip = self.levels[self.best_level(context)]
        before, after = (BOUND * arm).tensor_split([self.gripper], 1)
        return torch.cat([before, grip, after], 1)
