"""Our own batched tasks."""

from collections.abc import Sequence

import numpy as np
from gymnasium.vector import VectorEnv

from embodied.spec import STATE, Interface, Observations
from sims.envs import Envs, Steps
from sims.task import Operator, TaskVectorEnv


class TaskEnvs(Envs):
    def __init__(self, vector: VectorEnv) -> None:
        assert isinstance(vector, TaskVectorEnv)
        self._vector, self._task = vector, vector.task
        self.size = vector.num_envs
        features = {STATE: self._task.observation_space.shape}
        self.interface = Interface(features=features, action=self._task.action_spec)

    def reset(self, ids: np.ndarray, seeds: Sequence[int]) -> Observations:
        return {STATE: self._vector.reset_some(ids, seeds)}

    def step(self, ids: np.ndarray, actions: np.ndarray) -> Steps:
        steps = Steps.empty(self.interface, *actions.shape[:2])
        steps.reports_success[:] = True
        rows = np.arange(len(ids))
        for index in range(actions.shape[1]):
            success, truncated = self._vector.step_some(ids[rows], actions[rows, index])
            steps.observations[STATE][rows, index] = self._task.observe(ids[rows])
            steps.rewards[rows, index] = steps.success[rows] = steps.terminated[rows] = success
            steps.truncated[rows] = truncated
            steps.lengths[rows] += 1
            rows = rows[~(success | truncated)]
        return steps

    def render(self) -> np.ndarray:
        return self._task.render(0)

    def operator(self, size: int, rng: np.random.Generator) -> Operator:
        return self._task.operator(size, rng)

    def close(self) -> None:
        self._vector.close()
