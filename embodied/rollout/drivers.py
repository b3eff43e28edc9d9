"""Whatever picks the actions of a rollout."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from embodied.algorithms.iql import Critics, best_of
from embodied.algorithms.ppo import Decisions
from embodied.algorithms.returns import decision_returns, kept_after_takeovers
from embodied.config import CollectionConfig, CriticConfig
from embodied.data.contexts import observe
from embodied.data.episode import Episode
from embodied.spec import Actor, Observations
from embodied.spec.observations import on_host
from policies.config import Exploration
from policies.heads import Path, ScoringHead
from policies.heads.gaussian import GaussianHead
from policies.network import hidden_precision
from policies.policy import Policy
from sims.envs import Steps
from sims.task import Operator

LEAPS = (-2.5, -1.2, 1.2, 2.5)  # standardised action units


class Driver(ABC):
    actor = Actor.POLICY
    history = 1
    reads_words = False  # if so, a window has the instructions too

    @abstractmethod
    def __call__(self, episodes: np.ndarray, window: Observations) -> np.ndarray:
        """Episode numbers and their (n, history, ...) observations -> (n, chunk, action size)."""

    def review(self, episodes: np.ndarray, steps: Steps, seen: Observations) -> np.ndarray:
        """After each chunk: which of the episodes it ends."""
        return np.zeros(len(episodes), bool)

    def annotate(self, number: int, episode: Episode) -> Episode:
        return episode


class Scripted(Driver):
    actor = Actor.SCRIPT

    def __init__(self, operator: Operator) -> None:
        self._operator = operator

    def __call__(self, episodes: np.ndarray, window: Observations) -> np.ndarray:
        latest = {name: on_host(values[:, -1]) for name, values in window.items()}
        return self._operator.act(episodes, latest)[:, None]


class Deployed(Driver):
    """The policy exactly as `policy.act` runs it."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.history = policy, policy.config.history
        self.reads_words = policy.reads_words

    def __call__(self, episodes: np.ndarray, window: Observations) -> np.ndarray:
        with hidden_precision(torch.float32):
            return self.policy.plan(window)


class _Exploring(Deployed):
    @torch.no_grad()
    def __call__(self, episodes: np.ndarray, window: Observations) -> np.ndarray:
        with hidden_precision(torch.float32):  # the sensors, as when it is deployed
            context, anchor = self.policy.observe(window)
        return (
            self.policy.codec.decode(self._choose(episodes, context, anchor), anchor).cpu().numpy()
        )

    @abstractmethod
    def _choose(self, episodes: np.ndarray, context: Tensor, anchor: Tensor) -> Tensor: ...


class Sampled(_Exploring):
    """A Gaussian policy, with its own noise."""

    def _choose(self, episodes: np.ndarray, context: Tensor, anchor: Tensor) -> Tensor:
        head = self.policy.head
        assert isinstance(head, GaussianHead)
        return head.with_grip(context, head.sample(context, head.noise(context)[:, head.arm])[0])


class BestOfN(_Exploring):
    """Draws several chunks, shakes each a little, and carries out the critics' favourite."""

    def __init__(self, policy: Policy, critics: Critics, config: CollectionConfig) -> None:
        super().__init__(policy)
        self.critics, self._config = critics, config

    def _choose(self, episodes: np.ndarray, context: Tensor, anchor: Tensor) -> Tensor:
        chunks = self._best(episodes, context)
        return self._leap(context, anchor, chunks, leap) if (leap := self._config.leap) else chunks

    def _best(self, episodes: np.ndarray, context: Tensor) -> Tensor:
        context = context.repeat_interleave(self._config.candidates, 0)
        chunks = self.policy.draw(context).unflatten(1, (self.policy.config.execute, -1))
        # Most of the noise is shared along the chunk: a robot filters out the rest.
        noise = 0.8 * torch.randn_like(chunks[:, :1]) + 0.6 * torch.randn_like(chunks)
        # Bold episodes escape dead ends, and careful ones still reach a tight goal.
        boldness = torch.tensor((episodes % 8 + 0.5) / 4, dtype=noise.dtype, device=noise.device)
        scale = self._config.noise * boldness.repeat_interleave(self._config.candidates)
        chunks = chunks.flatten(1) + scale[:, None] * noise.flatten(1) * self.critics.latitude
        return best_of(chunks, self.critics.score(context, chunks), self._config.candidates)

    def _leap(self, context: Tensor, anchor: Tensor, chunks: Tensor, margin: float) -> Tensor:
        """Move one action entry a long way, where every critic expects much of that.

        A policy that is sure of a wrong choice never draws the right one.
        """
        codec, moves = self.policy.codec, self._moves
        context, anchor = (x.repeat_interleave(len(moves), 0) for x in (context, anchor))
        # Past the bounds an action does no more, but a critic may think so.
        tried = codec.encode(codec.decode((chunks[:, None] + moves).flatten(0, 1), anchor), anchor)
        scores = self.critics.scores(context, tried).unflatten(0, (len(chunks), -1))
        gains = (scores - scores[:, :1]).amin(2)
        gains[:, 0] = margin
        return best_of(tried, gains, len(moves))

    @cached_property
    def _moves(self) -> Tensor:
        """Staying put, and then each leap: (moves, executed entries)."""
        policy = self.policy
        ramp = torch.linspace(0.5, 1.4, policy.config.execute)[:, None]
        entries = torch.eye(policy.interface.action.size)
        each = [ramp * entry * length for entry in entries for length in LEAPS]
        return torch.stack([0 * each[0], *each]).flatten(1).to(policy.device)


class Stochastic(_Exploring):
    """Draws noisy paths, and remembers them for PPO and GRPO."""

    def __init__(self, policy: Policy, head: ScoringHead, exploration: Exploration) -> None:
        super().__init__(policy)
        self._head, self._exploration = head, exploration
        self._paths: list[Path] = []
        self._owners: list[np.ndarray] = []

    def _choose(self, episodes: np.ndarray, context: Tensor, anchor: Tensor) -> Tensor:
        self._paths.append(self._head.explore(context, self._exploration))
        self._owners.append(episodes.copy())
        chunk = self._paths[-1].points[:, -1, : self._head.executed]
        return self.policy.refiner(context, chunk) if self.policy.refiner else chunk

    def decisions(
        self, episodes: list[Episode], rewards: list[np.ndarray | None], config: CriticConfig
    ) -> list[Decisions]:
        """Join the chains to the episodes that they drove.

        A decision lasts until the next, through any takeover, and only its own steps are trained.
        """
        policy, owners = self.policy, np.concatenate(self._owners)
        order, counts = owners.argsort(kind="stable"), np.bincount(owners).tolist()
        paths = (torch.cat(part)[order].split(counts) for part in zip(*self._paths, strict=True))
        joined = []
        seen = observe(policy, episodes)
        for episode, reward, (contexts, _), *path in zip(
            episodes, rewards, seen, *paths, strict=True
        ):
            if reward is None:
                continue
            assert episode.decisions is not None
            starts = np.flatnonzero(episode.decisions)
            kept = kept_after_takeovers(episode.by_operator, config.takeover_cost)
            returns = decision_returns(reward, episode.terminal, starts, config.discount, kept)
            executed = np.add.reduceat(~episode.by_operator, starts) * policy.interface.action.size
            outcome = float(reward @ kept[: len(reward)])
            context = contexts[np.append(starts, len(episode))]
            spans, paid, discount = (
                torch.tensor(c, dtype=torch.float32, device=policy.device)
                for c in (executed, *returns)
            )
            joined.append(
                Decisions(context, Path(*path), spans, paid, discount, episode.seed, outcome)
            )
        return joined
