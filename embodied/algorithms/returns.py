"""Discounted returns over chunks, and generalised advantage estimation."""

import numpy as np
import torch
from torch import Tensor


def window_returns(
    rewards: np.ndarray, terminal: bool, span: int, discount: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each step of an episode, look `span` steps ahead, or to its end if that comes first.

    Returns the discounted reward on the way, the weight of the value there, and the step there.
    A time limit keeps that weight; a terminal end has none.
    """
    steps = np.arange(len(rewards))
    later = np.minimum(steps + span, len(rewards))
    gathered = np.correlate(np.pad(rewards, (0, span - 1)), discount ** np.arange(span))
    weight = discount ** (later - steps) * ~(terminal & (later == len(rewards)))
    return gathered, weight, later


def gae(
    rewards: Tensor,
    discounts: Tensor,
    values: Tensor,
    next_values: Tensor,
    last: Tensor,
    trace: float,
) -> Tensor:
    """Advantages, with time along the first axis. `last` marks each episode's final decision."""
    errors = rewards + discounts * next_values - values
    carried = trace * discounts * ~last
    advantages, following = torch.empty_like(errors), torch.zeros_like(errors[0])
    for step in reversed(range(len(errors))):
        following = advantages[step] = errors[step] + carried[step] * following
    return advantages
