"""Between an environment's actions and the standardised chunks that heads and critics see."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from embodied.spec import ActionSpec
from policies.normalisation import divisor, moments, windows

type Anchors = tuple[int | None, ...]  # per action entry, the state entry that it is relative to


def find_anchors(states: np.ndarray, actions: np.ndarray) -> Anchors:
    """Pair each action entry with a state entry that closely follows it, if there is one."""
    anchors = []
    for action in actions.T:
        offsets = np.sqrt(np.square(action[:, None] - states).mean(0))
        anchors.append(int(offsets.argmin()) if offsets.min() < action.std() / 2 else None)
    return tuple(anchors)


class ActionCodec(nn.Module):
    """A whole chunk is relative to the state at its start, and is scaled after that."""

    selector: Tensor
    low: Tensor
    high: Tensor
    mean: Tensor
    spread: Tensor
    scale: Tensor

    def __init__(self, spec: ActionSpec, state_size: int, anchors: Anchors, horizon: int) -> None:
        super().__init__()
        selector = torch.zeros(state_size, spec.size)
        for entry, anchor in enumerate(anchors):
            if anchor is not None:
                selector[anchor, entry] = 1
        self.register_buffer("selector", selector, persistent=False)
        for name, bound in zip(("low", "high"), spec.bounds(), strict=True):
            self.register_buffer(name, torch.tensor(bound), persistent=False)
        for name in ("mean", "spread", "scale"):
            self.register_buffer(name, torch.ones(horizon, spec.size))

    def fit(self, states: Sequence[np.ndarray], actions: Sequence[np.ndarray]) -> None:
        """Per demonstration: the states at which actions were taken, and those actions."""
        chunks = np.concatenate([windows(action, len(self.mean), 0) for action in actions])
        anchor = self.anchor(torch.tensor(np.concatenate(states))).numpy()
        mean, spread = moments(chunks - anchor[:, None])
        self.mean[:], self.spread[:] = torch.tensor(mean), torch.tensor(spread)
        self.scale[:] = torch.tensor(divisor(spread))

    def anchor(self, state: Tensor) -> Tensor:
        return state @ self.selector

    def encode(self, actions: Tensor, anchor: Tensor) -> Tensor:
        """(batch, steps, size) -> (batch, steps * size)"""
        steps = actions.shape[1]
        return ((actions - anchor[:, None] - self.mean[:steps]) / self.scale[:steps]).flatten(1)

    def decode(self, chunk: Tensor, anchor: Tensor) -> Tensor:
        """The inverse, within the bounds. An entry that was never moved stays still."""
        mean, spread, chunk = (
            self.mean,
            self.spread,
            torch.unflatten(chunk, 1, (-1, anchor.shape[1])),
        )
        if (steps := chunk.shape[1]) < mean.shape[0]:
            mean, spread = mean[:steps], spread[:steps]
        return torch.addcmul(mean + anchor.unsqueeze(1), chunk, spread).clamp(self.low, self.high)
