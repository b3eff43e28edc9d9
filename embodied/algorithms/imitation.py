"""Behaviour cloning with the head's own loss, and an exponential moving average of the weights."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from embodied.algorithms.optimiser import Learner, Optimiser, following, warm_cosine
from embodied.config import ImitationConfig
from policies.heads import DenoisingHead


class Imitation(Learner):
    """Trains a copy of `head`. The head itself holds the average."""

    def __init__(self, head: DenoisingHead, config: ImitationConfig) -> None:
        self._config = config
        self.average, self.current = head, deepcopy(head)
        self.follow = following(self.average, self.current)
        self.optimiser = Optimiser(self.current, config.rate, config.weight_decay)

    def restart(self) -> None:
        self.current.load_state_dict(self.average.state_dict())
        self.optimiser.restart()

    def update(
        self, contexts: Tensor, chunks: Tensor, taught: Tensor, step: int
    ) -> dict[str, float]:
        config = self._config
        rows = torch.randint(len(contexts), (config.batch,), device=contexts.device)
        loss = self.current.loss(contexts[rows], chunks[rows], taught[rows])
        return {"imitation_loss": descend_and_average(self, loss, step, config)}


def descend_and_average(learner: Any, loss: Tensor, step: int, config: ImitationConfig) -> float:
    """`learner` has an `optimiser`, and `follow` for the average of its weights."""
    value: float = learner.optimiser.step(loss, warm_cosine(step, config.updates))
    # Early on the average is short, so that it forgets the random start.
    learner.follow(max(1 - config.ema, 9 / (10 + step)))
    return value
