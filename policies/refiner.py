"""A refiner edits the head's chunk. It is saved, evaluated and distilled with the rest."""

from torch import Tensor, nn

from embodied.spec import Settings
from policies.network import ContextSpec, Network


class ResidualSpec(Settings):
    width: int
    depth: int
    bound: float  # in standardised action units


class Residual(nn.Module):
    """A bounded correction to the executed part of a chunk. Untrained, it is zero."""

    def __init__(self, spec: ResidualSpec, context: ContextSpec, size: int) -> None:
        super().__init__()
        self.bound = spec.bound
        self.network = Network(context, size, size, spec.width, spec.depth).start_at(0)

    def forward(self, context: Tensor, chunk: Tensor) -> Tensor:
        return chunk + self.bound * (self.network(context, chunk) / self.bound).tanh()
