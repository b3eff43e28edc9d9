"""Any Gymnasium environment, in this process.

Gymnasium's own vector wrappers step every copy at every call. These can leave some standing.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from embodied.spec import SUCCESS_KEYS, Observations, describe, name_observation
from sims.envs import Envs, Steps, describe_spaces


class GymnasiumEnvs(Envs):
    def __init__(
        self, spec: EnvSpec, options: Mapping[str, Any], size: int, max_steps: int
    ) -> None:
        self.size = size
        self._make = lambda: gymnasium.make(
            spec, max_episode_steps=max_steps, disable_env_checker=True, **options
        )
        first = self._make()
        self._envs = {0: first}  # the others are made on first use, after the input is checked
        self.interface = describe_spaces(first.observation_space, first.action_space)
        self._try_out(first)

    def _try_out(self, env: gymnasium.Env[Any, Any]) -> None:
        """One reset and one step, so that a broken environment is found before training."""
        start, _ = env.reset(seed=0)
        action = np.clip(0, *self.interface.action.bounds()).reshape(self.interface.action.shape)
        for observation in (start, env.step(action.astype(env.action_space.dtype))[0]):
            given = {name: value.shape for name, value in name_observation(observation).items()}
            if not self.interface.features.items() <= given.items():
                declared = describe(self.interface.features)
                raise ValueError(f"it declares {declared}, but gives {describe(given)}")

    def reset(self, ids: np.ndarray, seeds: Sequence[int]) -> Observations:
        starts = self._blank_starts(len(ids))
        for row, (index, seed) in enumerate(zip(ids, seeds, strict=True)):
            if index not in self._envs:
                self._envs[index] = self._make()
            observation = name_observation(self._envs[index].reset(seed=int(seed))[0])
            for name in starts:
                starts[name][row] = observation[name]
        return starts

    def step(self, ids: np.ndarray, actions: np.ndarray) -> Steps:
        steps = Steps.empty(self.interface, *actions.shape[:2])
        # A copy, since an environment may change the action that it is given.
        chunks = actions.astype(self._envs[0].action_space.dtype)
        chunks = chunks.reshape(*actions.shape[:2], *self.interface.action.shape)
        for row, (index, chunk) in enumerate(zip(ids, chunks, strict=True)):
            for column, action in enumerate(chunk):
                observation, reward, terminated, truncated, info = self._envs[index].step(action)
                named = name_observation(observation)
                for name, values in steps.observations.items():
                    values[row, column] = named[name]
                steps.rewards[row, column] = reward
                verdicts = [info[key] for key in SUCCESS_KEYS if key in info]
                if terminated or truncated or any(verdicts):
                    break
            steps.lengths[row] = column + 1
            steps.success[row], steps.reports_success[row] = any(verdicts), bool(verdicts)
            steps.terminated[row], steps.truncated[row] = terminated, truncated
        return steps

    def render(self) -> np.ndarray | None:
        env = self._envs[0]
        return np.asarray(env.render()) if "rgb_array" in env.metadata["render_modes"] else None

    def close(self) -> None:
        for env in self._envs.values():
            env.close()
