"""Discounted returns over chunks, and generalised advantage estimation."""

import numpy as np
import torch
from torch import Tensor


def window_returns(
    rewards: np.ndarray, terminal: bool, span: int, discount: float, kept: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each step of an episode, look `span` steps ahead, or to its end if that comes first.

    Returns the discounted reward on the way, the weight of the value there, and the step there.
    A time limit keeps that weight; a terminal end has none. `kept` weighs each step's reward, and
    its value, against the start's: see `kept_after_takeovers`.
    """
    steps = np.arange(len(rewards))
    later = np.minimum(steps + span, len(rewards))
    kept = np.ones(len(rewards) + 1) if kept is None else kept
    gathered = np.correlate(
        np.pad(rewards * kept[steps], (0, span - 1)), discount ** np.arange(span)
    )
    weight = discount ** (later - steps) * ~(terminal & (later == len(rewards)))
    return gathered / kept[steps], weight * kept[later] / kept[steps], later


def decision_returns(
    rewards: np.ndarray, terminal: bool, starts: np.ndarray, discount: float, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first two of `window_returns`, from each step in `starts` to the next, or to the end."""
    paid, weights, _ = window_returns(rewards, terminal, 1, discount, kept)
    spans = list(zip(np.split(paid, starts)[1:], np.split(weights, starts)[1:], strict=True))
    gathered = [reward @ np.append(1, weight[:-1]).cumprod() for reward, weight in spans]
    return np.array(gathered), np.array([weight.prod() for _, weight in spans])


def kept_after_takeovers(by_operator: np.ndarray, cost: float, held: bool = False) -> np.ndarray:
    """(T + 1,). Each takeover counts as that chance of failure, for the steps before it.

    Otherwise a policy's mistake would be paid for the operator's rescue. So does an end at
    which the robot was `held`.
    """
    takeovers = np.append(0, np.append(by_operator[1:], held) & ~by_operator).cumsum()
    return (1 - cost) ** takeovers.clip(max=100)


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
