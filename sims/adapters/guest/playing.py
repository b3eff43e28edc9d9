"""One chunk of actions in one Gymnasium environment, whichever process that lives in."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

Step = tuple[Any, float, bool, bool, dict[str, bool]]  # as Gymnasium's, with part of `info`


def play(env: gymnasium.Env[Any, Any], actions: np.ndarray, keys: tuple[str, ...]) -> list[Step]:
    """Stops early if the episode ends, or one of `keys` is true in `info`."""
    steps = []
    for action in actions:
        observation, reward, terminated, truncated, info = env.step(action)
        flags = {key: bool(info[key]) for key in keys if key in info}
        steps.append((_copied(observation), float(reward), terminated, truncated, flags))
        if terminated or truncated or any(flags.values()):
            break
    return steps


def _copied(observation: Any) -> Any:
    """An environment may write its next observation into the same arrays."""
    if isinstance(observation, dict):
        return {key: _copied(part) for key, part in observation.items()}
    return observation.copy() if isinstance(observation, np.ndarray) else observation
