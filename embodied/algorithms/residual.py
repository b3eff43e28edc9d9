"""Off-policy learning of a residual: climb the critics' gradient, near the head's own chunks.

It needs no log-probabilities, so it works on any head.
"""

import torch
from torch import Tensor

from embodied.algorithms.iql import Critics
from embodied.algorithms.optimiser import Learner, Optimiser
from embodied.config import ResidualConfig
from policies.refiner import Residual


class ResidualLearner(Learner):
    def __init__(self, residual: Residual, config: ResidualConfig) -> None:
        self._config = config
        self.residual = residual
        self.optimiser = Optimiser(residual, config.rate)

    def update(
        self, contexts: Tensor, chunks: Tensor, critics: Critics, pace: float
    ) -> dict[str, float]:
        """`chunks` are the head's own, at `contexts`."""
        rows = torch.randint(len(contexts), (self._config.batch,), device=contexts.device)
        context, chunk = contexts[rows], chunks[rows]
        refined = self.residual(context, chunk)
        target = chunk + self._config.reach * critics.uphill(context, refined)
        self.optimiser.step((refined - target).square().mean(), pace)
        return {"residual_size": (refined - chunk).square().mean().sqrt().item()}
