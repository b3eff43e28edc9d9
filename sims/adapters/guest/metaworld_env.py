"""`metaworld/<task>`: a Meta-World task with its goal observable, and new for every seed."""

from __future__ import annotations

import warnings
from typing import Any

import gymnasium
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE as TASKS
from metaworld.policies import ENV_POLICY_MAP

warnings.filterwarnings("ignore", module="metaworld.policies")  # of actions that it then clips


class Env(gymnasium.Env[Any, Any]):
    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, task: str, render_mode: str | None = None) -> None:
        if task not in ENV_POLICY_MAP:
            raise ValueError(f"Meta-World has no task {task}, only {', '.join(ENV_POLICY_MAP)}")
        self._env = TASKS[f"{task}-goal-observable"](seed=0, render_mode=render_mode)
        # By default it repeats one placement, and ignores the seed that `reset` is given.
        self._env._freeze_rand_vec, self._env.seeded_rand_vec = False, True
        self.data = self._env.data
        self._policy = ENV_POLICY_MAP[task]()
        self.observation_space = self._env.sawyer_observation_space
        self.action_space = self._env.action_space

    def limit(self, wanted: int | None) -> int:
        self._env.max_path_length = wanted or self._env.max_path_length
        return int(self._env.max_path_length)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self._env.seed(seed)
        return self._env.reset()

    def step(self, action: np.ndarray) -> Any:
        *outcome, info = self._env.step(action)
        return *outcome, {"success": info["success"]}

    def render(self) -> Any:
        return self._env.render()

    def expert(self, state: np.ndarray) -> np.ndarray:
        return np.clip(self._policy.get_action(state.astype(float)), -1, 1)
