"""The one record of experience: demonstrations, rollouts and corrections alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum

import numpy as np

from embodied.spec import ACTION, InputError, Interface, Observations


class Outcome(StrEnum):
    """Why an episode ended."""

    SUCCESS = "success"
    TERMINATED = "terminated"  # the task ended it, without success
    TIME_LIMIT = "time_limit"
    DIVERGED = "diverged"  # the simulation broke down; it counts as a failure, and teaches nothing
    UNKNOWN = "unknown"


class Actor(IntEnum):
    POLICY = 0
    SCRIPT = 1


@dataclass(frozen=True, eq=False)
class Episode:
    """T steps. `None` means unknown: a missing reward is not a zero."""

    observations: Observations  # (T + 1, ...); a sensor's may be `Frames`
    actions: np.ndarray  # (T, action size), as executed
    outcome: Outcome = Outcome.UNKNOWN
    judged: bool = False  # whether its source tells success from failure
    rewards: np.ndarray | None = None  # (T,), the environment's own
    actors: np.ndarray | None = None  # (T,) of Actor
    decisions: np.ndarray | None = None  # (T,), true at the step on which a chunk is anchored
    has_last_observation: bool = True  # if not, the one before it is repeated
    success_step: int | None = None  # of the first success, if the recording went on after it
    seed: int | None = None
    policy_version: str | None = None
    task: str | None = None  # the instruction

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def succeeded(self) -> bool:
        return self.outcome is Outcome.SUCCESS

    @property
    def scored(self) -> bool:
        """Whether no success means failure, on a task that has success.

        It does in our own rollouts, since some environments mention success only when it comes.
        """
        return self.judged or self.policy_version is not None

    @property
    def terminal(self) -> bool:
        """Nothing follows the last step. After a time limit, something would have."""
        return self.outcome in (Outcome.SUCCESS, Outcome.TERMINATED)

    def check(self, where: str) -> None:
        if not len(self):
            raise InputError(f"{where} has no steps.")
        columns = {**self.observations, ACTION: self.actions, "reward": self.rewards}
        for name, values in columns.items():
            if isinstance(values, np.ndarray) and not np.isfinite(values).all():
                step = np.argwhere(~np.isfinite(values))[0, 0]
                raise InputError(f"{where} has a NaN or an infinity in {name}, at step {step}.")


@dataclass(frozen=True)
class Dataset:
    """The interface lists every feature of the source. Episodes may lack its depth maps."""

    interface: Interface
    episodes: list[Episode]


def sound(episodes: Sequence[Episode]) -> list[Episode]:
    return [episode for episode in episodes if episode.outcome is not Outcome.DIVERGED]


def worth_imitating(episodes: Sequence[Episode]) -> list[Episode]:
    """Those that are not known to have failed or, if there are none, all of them."""
    any_success = any(episode.succeeded for episode in episodes)
    good = [e for e in episodes if e.succeeded or not (e.scored if any_success else e.judged)]
    return good or list(episodes)


def success_is_reported(episodes: Sequence[Episode]) -> bool:
    return any(episode.judged for episode in episodes)
