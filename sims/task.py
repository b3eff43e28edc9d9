"""A task is written once, for a batch; here it becomes both kinds of Gymnasium environment."""

from collections.abc import Sequence
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from embodied.spec import ActionSpec, InputError


class Operator(Protocol):
    """A script that does the task from any state, in `size` episodes at once, picked by `ids`."""

    def act(self, ids: np.ndarray, observations: np.ndarray) -> np.ndarray: ...


class Task(Protocol):
    """A batch of simulations that never resets by itself. `ids` picks some of them."""

    size: int
    observation_space: gymnasium.spaces.Box[np.float32]
    action_space: gymnasium.spaces.Box[np.float32]
    action_spec: ActionSpec

    def reset(self, ids: np.ndarray, rngs: Sequence[np.random.Generator]) -> None: ...
    def step(self, ids: np.ndarray, actions: np.ndarray) -> None: ...
    def observe(self, ids: np.ndarray) -> np.ndarray: ...
    def succeeded(self, ids: np.ndarray) -> np.ndarray: ...
    def render(self, index: int) -> np.ndarray: ...
    def operator(self, size: int, rng: np.random.Generator) -> Operator: ...


def _checked(actions: Any, shape: tuple[int, ...]) -> np.ndarray:
    actions = np.asarray(actions, np.float64)
    if actions.shape != shape:
        raise InputError(f"Actions must have shape {shape}, not {actions.shape}.")
    if not np.isfinite(actions).all():
        raise InputError("Actions must be finite, but these hold a NaN or an infinity.")
    return actions


def _metadata(task: Task) -> dict[str, Any]:
    return {"render_modes": ["rgb_array"], "render_fps": task.action_spec.rate_hz}


class TaskEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """One simulation. Success is the only reward, and ends the episode."""

    def __init__(self, task: Task, render_mode: str | None = None) -> None:
        self.task = task
        self.metadata = _metadata(task)
        self.render_mode = render_mode
        self.observation_space = task.observation_space
        self.action_space = task.action_space
        self._only = np.array([0])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.task.reset(self._only, [self.np_random])
        return self.task.observe(self._only)[0], {"is_success": False}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.task.step(self._only, _checked(action, self.task.action_spec.shape)[None])
        success = bool(self.task.succeeded(self._only)[0])
        observation = self.task.observe(self._only)[0]
        return observation, float(success), success, False, {"is_success": success}

    def render(self) -> Any:
        return self.task.render(0) if self.render_mode else None


class TaskVectorEnv(VectorEnv[np.ndarray, np.ndarray, np.ndarray]):
    """Many simulations. Equal seeds give the same episodes as `TaskEnv`."""

    def __init__(
        self,
        task: Task,
        max_episode_steps: int,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        self.task = task
        self.num_envs = task.size
        self.max_episode_steps = max_episode_steps
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = _metadata(task) | {"autoreset_mode": self.autoreset_mode}
        self.render_mode = render_mode
        self.single_observation_space = task.observation_space
        self.single_action_space = task.action_space
        self.observation_space = batch_space(task.observation_space, task.size)
        self.action_space = batch_space(task.action_space, task.size)
        self._all = np.arange(task.size)
        self._rngs: dict[int, np.random.Generator] = {}
        self._elapsed = np.zeros(task.size, int)
        self._ended = np.zeros(task.size, bool)

    def reset_some(self, ids: np.ndarray, seeds: Sequence[int | None]) -> np.ndarray:
        """Start new episodes in `ids` alone. A seed of `None` continues that one's stream."""
        for index, seed in zip(ids, seeds, strict=True):
            if seed is not None or index not in self._rngs:
                self._rngs[index] = seeding.np_random(None if seed is None else int(seed))[0]
        self.task.reset(ids, [self._rngs[index] for index in ids])
        self._elapsed[ids] = 0
        self._ended[ids] = False
        return self.task.observe(ids)

    def step_some(self, ids: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Advance `ids` alone, with no reset. Returns their success and truncation."""
        self.task.step(ids, _checked(actions, (len(ids), *self.task.action_spec.shape)))
        self._elapsed[ids] += 1
        success = self.task.succeeded(ids)
        truncated = self._elapsed[ids] >= self.max_episode_steps
        self._ended[ids] = success | truncated
        return success, truncated

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is None:
            seed = [None] * self.num_envs
        elif isinstance(seed, int | np.integer):
            seed = range(seed, seed + self.num_envs)
        if len(seed) != self.num_envs:
            raise InputError(f"Got {len(seed)} seeds for {self.num_envs} environments.")
        ids = self._all[(options or {}).get("reset_mask", slice(None))]
        self.reset_some(ids, [seed[index] for index in ids])
        return self.task.observe(self._all), self._info(np.zeros(self.num_envs, bool))

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        actions = _checked(actions, (self.num_envs, *self.task.action_spec.shape))
        ended, running = np.flatnonzero(self._ended), np.flatnonzero(~self._ended)
        if len(ended) and self.autoreset_mode is AutoresetMode.DISABLED:
            raise InputError(f"Environments {ended.tolist()} have ended: reset them first.")
        success, truncated = np.zeros((2, self.num_envs), bool)
        success[running], truncated[running] = self.step_some(running, actions[running])
        info = self._info(success.copy())
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            ended = np.flatnonzero(self._ended)
            for index, last in zip(ended.tolist(), self.task.observe(ended), strict=True):
                final = {"final_obs": last, "final_info": {"is_success": success[index]}}
                info = self._add_info(info, final, index)
                info["is_success"][index] = False
        if len(ended):
            self.reset_some(ended, [None] * len(ended))
        return self.task.observe(self._all), success.astype(float), success, truncated, info

    def render(self) -> Any:
        return tuple(map(self.task.render, range(self.num_envs))) if self.render_mode else None

    def _info(self, success: np.ndarray) -> dict[str, Any]:
        return {"is_success": success, "_is_success": np.ones(self.num_envs, bool)}
