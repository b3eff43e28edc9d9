from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from policies.config import Exploration, PolicyConfig
from policies.network import ContextSpec


class Head(nn.Module, ABC):
    """Chunks are flat and standardised: (batch, steps * action size)."""

    past = 0  # steps before the observation, with which a whole chunk ends

    def __init__(self, config: PolicyConfig, context: ContextSpec, action_size: int) -> None:
        super().__init__()
        self.size, self.action_size = config.horizon * action_size, action_size
        self.executed = config.execute * action_size  # the leading entries, which are acted on

    @property
    def micro_batch(self) -> int | None:
        """The most rows of one pass, if there is a limit."""
        return None

    def noise(self, context: Tensor) -> Tensor:
        return torch.randn(context.shape[0], self.size, device=context.device)

    @abstractmethod
    def forward(self, context: Tensor, noise: Tensor) -> Tensor:
        """The chunk that this noise leads to: at least its executed part."""


class Path(NamedTuple):
    points: Tensor  # (batch, steps + 1, size), from the noise to the chunk
    log_probs: Tensor  # (batch, steps, size)
    noisy: Tensor  # (batch, steps); the other steps have no likelihood


class ScoringHead(Head):
    """It can imitate, and can score the path that led to a chunk."""

    steps: int

    @abstractmethod
    def loss(self, context: Tensor, chunk: Tensor, taught: Tensor | float = 1.0) -> Tensor:
        """The imitation loss, on the entries of whole chunks that are `taught`."""

    @abstractmethod
    def explore(self, context: Tensor, exploration: Exploration) -> Path: ...

    @abstractmethod
    def log_prob(
        self, context: Tensor, before: Tensor, after: Tensor, step: Tensor, exploration: Exploration
    ) -> Tensor:
        """Per entry, of step number `step` (batch,) going from `before` to `after`."""


def in_pieces[F: Callable[..., Any]](method: F) -> F:
    """Run a head's method on a micro-batch at a time. It gives a tensor, or a `Path`."""

    @wraps(method)
    def piecewise(head: Head, context: Tensor, other: Any) -> Any:
        if not (step := head.micro_batch) or len(context) <= step:
            return method(head, context, other)
        pieces = [slice(first, first + step) for first in range(0, len(context), step)]
        if isinstance(other, Tensor):
            return torch.cat([method(head, context[rows], other[rows]) for rows in pieces])
        paths = [method(head, context[rows], other) for rows in pieces]
        return Path(*map(torch.cat, zip(*paths, strict=True)))

    return cast(F, piecewise)
