"""Networks that predict returns."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.network import ContextSpec, Network


class ValueEnsemble(nn.Module):
    """Outputs are (batch, members, outputs).

    Where success is the reward, a value is a discounted chance. It is then fitted as a logit, by
    cross-entropy: it cannot exceed one, and small values keep their relative precision.
    """

    def __init__(
        self,
        context: ContextSpec,
        inputs: int,
        members: int,
        width: int,
        depth: int,
        sparse: bool,
        outputs: int = 1,
    ) -> None:
        super().__init__()
        self.sparse = sparse
        self.members = nn.ModuleList(
            Network(context, inputs, outputs, width, depth).start_at(-2 if sparse else 0)
            for _ in range(members)
        )

    def forward(self, context: Tensor, *inputs: Tensor) -> Tensor:
        return torch.stack([member(context, *inputs) for member in self.members], 1)

    def value(self, output: Tensor) -> Tensor:
        return output.sigmoid() if self.sparse else output

    def score(self, output: Tensor) -> Tensor:
        """A scale on which a step saved is worth the same, near the goal or far from it."""
        return F.logsigmoid(output) if self.sparse else output

    def errors(self, output: Tensor, target: Tensor) -> Tensor:
        target = target.expand_as(output)
        if self.sparse:
            return F.binary_cross_entropy_with_logits(output, target, reduction="none")
        return (output - target).square()
