"""Single steps with their frames, in memory, for a learner that trains its encoders by RL."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from embodied.data.columns import Columns
from embodied.data.episode import Episode
from embodied.data.frames import blocks
from embodied.data.objective import Objective
from policies.policy import Policy

STATES = "states"


class Steps(NamedTuple):
    before: dict[str, Tensor]  # the states, and each sensor's prepared frames
    action: Tensor  # standardised
    previous: Tensor  # the action before it
    reward: Tensor
    going: Tensor  # zero after a terminal step
    after: dict[str, Tensor]


class Replay:
    """RLPD's two buffers: one of demonstrations, and one of all that happened online.

    An operator's corrections are in both.
    """

    def __init__(self, policy: Policy, objective: Objective) -> None:
        self._policy, self._objective = policy, objective
        self._seen, self._steps, self._buffers = (Columns(policy.device) for _ in range(3))

    def add(self, episodes: Sequence[Episode]) -> None:
        for episode in episodes:
            if (rewards := self._objective.rewards(episode)) is not None:
                self._add(episode, rewards)

    def draw(self, count: int) -> Steps:
        """Half from each buffer."""
        buffers = [self._buffers[name] for name in ("taught", "online") if self._buffers.size(name)]
        rows = torch.cat([b[torch.randint(len(b), (count // len(buffers),))] for b in buffers])
        at = self._steps["at"][rows]
        before, after = ({n: self._seen[n][at + k] for n in self._seen.names} for k in (0, 1))
        columns = {name: self._steps[name][rows] for name in Steps._fields[1:-1]}
        return Steps(before=before, after=after, **columns)

    def _add(self, episode: Episode, rewards: np.ndarray) -> None:
        policy, count = self._policy, len(rewards)
        seen = {STATES: policy.states(episode.observations, [len(episode) + 1])}
        for name, part in policy.sensors.items() if policy.sensors else ():
            frames = [part.prepare(torch.tensor(b)) for b in blocks(episode.observations[name])]
            seen[name] = torch.cat([*frames, frames[-1][-1:]])[: len(episode) + 1]
        actions = torch.from_numpy(episode.actions[:count, None]).to(policy.device)
        actions = policy.codec.encode(actions, policy.codec.anchor(seen[STATES][:count]))
        steps, rows = torch.arange(count), torch.arange(count) + self._steps.size("at")
        self._buffers.append(
            taught=rows[torch.from_numpy(episode.by_operator[:count])],
            online=rows if not episode.by_operator.all() else rows[:0],
        )
        self._steps.append(
            at=steps + self._seen.size(STATES),
            action=actions,
            previous=actions[(steps - 1).clamp_min(0)],
            reward=torch.from_numpy(rewards).float(),
            going=1 - episode.terminal * (steps == count - 1).float(),
        )
        self._seen.append(**seen)
