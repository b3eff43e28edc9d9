"""Episodes as the tensors that one policy's networks learn from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from embodied.algorithms.returns import window_returns
from embodied.data.contexts import observe
from embodied.data.episode import Episode
from embodied.data.objective import Objective
from embodied.spec.observations import PRIVILEGED
from policies.normalisation import windows
from policies.policy import Policy


class Transitions(NamedTuple):
    """A chunk and what followed it. Its value is `reward` + `discount` * that of `next_context`."""

    context: Tensor
    chunk: Tensor
    reward: Tensor
    discount: Tensor  # zero after a terminal step
    next_context: Tensor


def whole_chunks(policy: Policy, episode: Episode, anchors: Tensor) -> Tensor:
    """The chunk that followed each step. Past the end, it holds still."""
    past = policy.head.past
    actions = np.roll(windows(episode.actions, policy.config.horizon, -past), -past, 1)
    return policy.codec.encode(torch.from_numpy(actions).to(policy.device), anchors[:-1])


def imitation_pairs(policy: Policy, episodes: Sequence[Episode]) -> tuple[Tensor, Tensor]:
    """Each step's context, and its whole chunk."""
    contexts, chunks = [], []
    for episode, (context, anchors) in zip(episodes, observe(policy, episodes), strict=True):
        contexts.append(context[:-1])
        chunks.append(whole_chunks(policy, episode, anchors))
    return torch.cat(contexts), torch.cat(chunks)


class Experience:
    """A transition for each step with known rewards, whether or not a decision was made there."""

    def __init__(
        self,
        policy: Policy,
        episodes: Sequence[Episode],
        objective: Objective,
        discount: float,
        lookahead: int,
    ) -> None:
        self.discount = discount
        self.sparse, self._objective = objective.sparse, objective
        self.longest_episode = self.episode_count = 0
        self._policy = policy
        self._spans = (policy.config.execute, policy.config.execute * lookahead)
        self._columns: dict[str, Tensor] = {}
        self._filled: dict[str, int] = {}
        self.add(episodes)

    def __len__(self) -> int:
        return self._filled.get("at", 0)

    def __getitem__(self, name: str) -> Tensor:
        return self._columns[name][: self._filled[name]]

    def add(self, episodes: Sequence[Episode]) -> None:
        privileged = self._policy.critic_encoder is not None
        rewards = {
            e: self._objective.rewards(e)
            for e in episodes
            if not privileged or PRIVILEGED in e.observations
        }
        known = {episode: paid for episode, paid in rewards.items() if paid is not None}
        for episode, seen in zip(known, observe(self._policy, known), strict=True):
            self._add(episode, known[episode], *seen)

    def pick(self, count: int, recent: int | None = None) -> Tensor:
        """Random rows. With `recent`, half of them are among that many newest."""
        rows = torch.randint(len(self), (count,), device=self._policy.device)
        if recent:
            rows[::2] = len(self) - 1 - rows[::2] % min(recent, len(self))
        return rows

    def contexts(self, rows: Tensor) -> Tensor:
        return self["context"][self["at"][rows]]

    def transitions(self, rows: Tensor, look_ahead: bool = False) -> Transitions:
        """Over one chunk or, with `look_ahead`, over several: rewards then travel back faster."""
        reward, discount, later = (
            self[n][rows, int(look_ahead)] for n in ("reward", "discount", "later")
        )
        return Transitions(
            self.contexts(rows), self["chunk"][rows], reward, discount, self["context"][later]
        )

    def _add(self, episode: Episode, rewards: np.ndarray, context: Tensor, anchor: Tensor) -> None:
        steps = len(rewards) - (not episode.terminal and not episode.has_last_observation)
        if not steps:
            return
        execute, offset = self._spans[0], self._filled.get("context", 0)
        # Past the end, the motion goes on. Holding still would tell critics that an end is near.
        padded = np.pad(episode.actions, ((0, execute), (0, 0)), "reflect", reflect_type="odd")
        actions = torch.from_numpy(windows(padded, execute, 0)[:steps]).to(context.device)
        returns = [
            window_returns(rewards[:steps], episode.terminal, span, self.discount)
            for span in self._spans
        ]
        reward, discount, later = (np.stack(column, 1) for column in zip(*returns, strict=True))
        self._append(
            context=context,
            start=context[:1],
            chunk=self._policy.codec.encode(actions, anchor[:steps]),
            at=torch.arange(steps) + offset,
            episode=torch.full((steps,), self.episode_count),
            reward=torch.from_numpy(reward).float(),
            discount=torch.from_numpy(discount).float(),
            later=torch.from_numpy(later) + offset,
        )
        self.episode_count += 1
        self.longest_episode = max(self.longest_episode, len(episode))

    def _append(self, **columns: Tensor) -> None:
        for name, values in columns.items():
            start = self._filled.get(name, 0)
            end = self._filled[name] = start + len(values)
            old = self._columns.get(name, values[:0])
            if end > len(old):
                grown = values.new_empty((2 * end, *values.shape[1:]), device=self._policy.device)
                grown[:start] = old[:start]
                self._columns[name] = grown
            self._columns[name][start:end] = values
