"""Inputs on which an export must agree with torch."""

import numpy as np
import torch
from torch import Tensor

from embodied.spec import TrainingError
from policies.flight import OBSERVATION_SIZE, FlightPolicy
from policies.policy import Policy
from policies.saving import allowed_error, typical_frames, typical_states

COUNT, COUNT_WITH_SENSORS = 200, 6


def flight() -> Tensor:
    """Observations that wander from near a hover, where no motor saturates, to far from it."""
    steps = torch.randn(COUNT, OBSERVATION_SIZE, generator=torch.Generator().manual_seed(0))
    observations = (torch.linspace(0.02, 0.2, COUNT)[:, None] * steps).cumsum(0)
    observations[:, 3] += 1
    observations[:, 3:7] /= observations[:, 3:7].norm(dim=1, keepdim=True)
    return observations


def decisions(policy: Policy) -> tuple[Tensor, Tensor]:
    """Windows of states, and noise."""
    generator = torch.Generator().manual_seed(0)
    count = COUNT_WITH_SENSORS if policy.sensors else COUNT
    states = typical_states(policy, count, generator)[:, None]
    motion = torch.randn(count, policy.config.history, states.shape[2], generator=generator)
    windows = states + 0.02 * states.std(0) * motion
    return windows, torch.randn(count, policy.head.size, generator=generator)


def frames(policy: Policy) -> dict[str, Tensor]:
    """To go with `decisions`, with the windows' two axes as one."""
    count = COUNT_WITH_SENSORS * policy.config.history
    return typical_frames(policy, count, torch.Generator().manual_seed(0))


def agreement(what: str, policy: Policy | FlightPolicy, found: np.ndarray, expected: Tensor) -> str:
    gaps = (torch.tensor(found) - expected).abs()
    if not (gaps <= allowed_error(policy, expected)).all():
        raise TrainingError(f"{what} differs from torch by {gaps.max():.2g}. Nothing was exported.")
    return f"{what} agrees with torch on {len(found)} inputs, within {gaps.max():.1e}."
