from torch import Tensor

from policies.config import PolicyConfig
from policies.heads.base import Head
from policies.network import ContextSpec, Network


class OneStepHead(Head):
    """Noise to actions in one pass. It is distilled from another head, whose noise it takes."""

    def __init__(self, config: PolicyConfig, context: ContextSpec, action_size: int) -> None:
        super().__init__(config, context, action_size)
        self.network = Network(context, self.size, self.executed, config.width, config.depth)

    def forward(self, context: Tensor, noise: Tensor) -> Tensor:
        return self.network(context, noise)
