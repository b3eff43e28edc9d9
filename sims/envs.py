"""The one view that the pipeline has of any environment: explicit resets, and chunks of steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import gymnasium
import numpy as np

from embodied.spec import ActionSpec, InputError, Interface, Observations, name_observation
from sims.task import Operator


@dataclass
class Steps:
    """What one chunk did in each of n environments. Entries past its length mean nothing."""

    observations: Observations  # (n, chunk, ...), after each action
    rewards: np.ndarray  # (n, chunk), the environment's own
    lengths: np.ndarray  # (n,), actions carried out before the episode ended
    success: np.ndarray  # (n,); the first success ends the episode
    terminated: np.ndarray
    truncated: np.ndarray
    reports_success: np.ndarray  # (n,), whether `info` said anything of success

    @classmethod
    def empty(cls, interface: Interface, count: int, chunk: int) -> Self:
        observations = {
            name: np.zeros((count, chunk, *shape), np.float32)
            for name, shape in interface.states.items()
        }
        rewards = np.zeros((count, chunk), np.float32)
        return cls(observations, rewards, np.zeros(count, int), *np.zeros((4, count), bool))

    @property
    def ended(self) -> np.ndarray:
        return self.success | self.terminated | self.truncated

    def put(self, rows: np.ndarray, part: "Steps") -> None:
        for name, values in part.observations.items():
            self.observations[name][rows] = values
        for field, values in vars(part).items():
            if field != "observations":
                getattr(self, field)[rows] = values


class Envs(ABC):
    """`size` environments. `ids` picks some; the others stand still."""

    size: int
    interface: Interface

    @abstractmethod
    def reset(self, ids: np.ndarray, seeds: Sequence[int]) -> Observations: ...

    @abstractmethod
    def step(self, ids: np.ndarray, actions: np.ndarray) -> Steps:
        """Carry out (n, chunk, action size) actions, stopping where an episode ends."""

    @abstractmethod
    def render(self) -> np.ndarray | None:
        """A picture of environment 0, if it was opened with `render=True` and can draw."""

    @abstractmethod
    def close(self) -> None: ...

    def _blank_starts(self, count: int) -> Observations:
        shapes = self.interface.states
        return {name: np.zeros((count, *shapes[name]), np.float32) for name in shapes}

    def operator(self, size: int, rng: np.random.Generator) -> Operator:
        raise InputError(
            "This environment has no scripted operator. Give demonstrations with --data."
        )


def describe_spaces(observations: gymnasium.Space[Any], actions: gymnasium.Space[Any]) -> Interface:
    if not isinstance(actions, gymnasium.spaces.Box) or actions.dtype.kind != "f":
        raise InputError(f"Actions must be continuous (a Box of floats), but they are {actions}.")
    sample = name_observation(observations.sample())
    if any(value.dtype.kind not in "biuf" for value in sample.values()):
        raise InputError(
            f"Observations must be arrays or dictionaries of them, but they are {observations}."
        )

    def finite(bound: np.ndarray) -> tuple[float | None, ...]:
        return tuple(float(value) if np.isfinite(value) else None for value in bound.flat)

    spec = ActionSpec(shape=actions.shape, low=finite(actions.low), high=finite(actions.high))
    return Interface(features={name: value.shape for name, value in sample.items()}, action=spec)
