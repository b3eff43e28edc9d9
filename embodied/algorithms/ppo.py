"""PPO on a head's paths. Each denoising step is a Gaussian action (DPPO; RL-100), and a chunk of
tokens is one step.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from embodied.algorithms.optimiser import Learner, Optimiser
from embodied.algorithms.returns import gae
from embodied.algorithms.values import ValueEnsemble
from embodied.config import ClippedConfig, PpoConfig
from policies.config import Exploration
from policies.heads import Path, ScoringHead
from policies.network import ContextSpec


def clipped_loss(
    log_ratio: Tensor, advantage: Tensor, clip: float, clip_above: float | None = None
) -> Tensor:
    ratio = log_ratio.clamp_max(10).exp()
    clipped = ratio.clamp(1 - clip, 1 + (clip_above or clip))
    return -torch.minimum(ratio * advantage, clipped * advantage).mean()


def divergence(log_ratio: Tensor) -> float:
    """An estimate of the KL divergence from the old policy that is never negative."""
    return (log_ratio.clamp_max(10).expm1() - log_ratio).mean().item()


class Samples(NamedTuple):
    """Paths drawn by the old policy, one per row."""

    context: Tensor
    path: Path
    executed: Tensor  # (rows,), how many of the chunk's leading entries were acted on
    advantage: Tensor


def log_ratios(
    head: ScoringHead, samples: Samples, rows: Tensor, steps: Tensor, exploration: Exploration
) -> Tensor:
    """Per entry, at one step of each row's path. It is zero for entries that were not acted on."""
    before, after = samples.path.points[rows, steps], samples.path.points[rows, steps + 1]
    new = head.log_prob(samples.context[rows], before, after, steps, exploration)
    executed = torch.arange(head.size, device=rows.device) < samples.executed[rows, None]
    return (new - samples.path.log_probs[rows, steps]) * executed


class Decisions(NamedTuple):
    """One episode, a row per decision."""

    context: Tensor  # one row more: the last observation's
    path: Path
    executed: Tensor
    reward: Tensor
    discount: Tensor
    start: int | None  # its seed
    outcome: float  # all its reward, less what takeovers cost


def joined(episodes: Sequence[Decisions], advantage: Tensor) -> Samples:
    contexts, paths, executed, *_ = zip(*episodes, strict=True)
    path = Path(*map(torch.cat, zip(*paths, strict=True)))
    return Samples(torch.cat([c[:-1] for c in contexts]), path, torch.cat(executed), advantage)


class ClippedUpdate(Learner):
    """The policy's half of PPO, and all of GRPO but its advantages."""

    def __init__(self, head: ScoringHead, config: ClippedConfig) -> None:
        self._config, self.head = config, head
        self.optimiser = Optimiser.of_head(head, config.rate)

    def improve(self, episodes: Sequence[Decisions], advantage: Tensor) -> dict[str, float]:
        """`advantage` has an entry per decision.

        `first_clipped` is the share that the first batch clips. `rollout_gap` is how far rescoring
        moved a chunk's log-probability; it should be no more than rounding.
        """
        config = self._config
        if config.length_normalised:
            weights = torch.cat([torch.full_like(e.reward, 1 / len(e.reward)) for e in episodes])
            advantage = advantage * weights / weights.mean()
        samples = joined(episodes, advantage)
        units = samples.path.noisy.nonzero()  # a row and a step each

        def shuffled() -> tuple[Tensor, ...]:
            return units[torch.randperm(len(units))].split(config.batch)

        fixed = shuffled() if config.rescore else ()
        metrics = {"rollout_gap": self._rescore(samples, fixed)} if fixed else {}
        for _ in range(config.epochs):
            seen = [self._step(samples, batch) for batch in fixed or shuffled()]
            metrics.setdefault("first_clipped", self._share_clipped(seen[0]))
            metrics["clipped"] = self._share_clipped(torch.cat(seen))
            metrics["kl"] = divergence(torch.cat(seen))
            if metrics["kl"] > config.max_kl:
                break
        return metrics

    @torch.no_grad()
    def _rescore(self, samples: Samples, batches: Sequence[Tensor]) -> float:
        """In the very batches that learning will use. Returns the mean change."""
        gaps = []
        for batch in batches:
            for rows, steps in (x.T for x in batch.split(self.head.micro_batch or len(batch))):
                change = log_ratios(self.head, samples, rows, steps, self._config.exploration)
                samples.path.log_probs[rows, steps] += change
                gaps.append(change.sum(1))
        return torch.cat(gaps).abs().mean().item()

    def _step(self, samples: Samples, batch: Tensor) -> Tensor:
        """Returns the log-ratios that it met."""
        config, head, seen = self._config, self.head, []
        span = {"token": 1, "action": head.action_size, "chunk": head.executed}[config.level]

        def loss_of(some: Tensor) -> Tensor:
            rows, steps = some.T
            entries = log_ratios(head, samples, rows, steps, config.exploration)
            log_ratio = entries[:, : head.executed].unflatten(1, (-1, span)).sum(2)
            firsts = torch.arange(0, head.executed, span, device=rows.device)
            acted = firsts < samples.executed[rows, None]
            seen.append(log_ratio.detach()[acted])
            advantage = samples.advantage[rows, None] * acted
            return clipped_loss(log_ratio, advantage, config.clip, config.clip_above)

        self.optimiser.step_on(batch, loss_of)
        return torch.cat(seen)

    def _share_clipped(self, log_ratio: Tensor) -> float:
        below, above, change = self._config.clip, self._config.clip_above, log_ratio.expm1()
        return ((change < -below) | (change > (above or below))).float().mean().item()


class OnPolicyPpo(Learner):
    def __init__(
        self, head: ScoringHead, context: ContextSpec, config: PpoConfig, sparse: bool
    ) -> None:
        self._config, self.actor = config, ClippedUpdate(head, config)
        self.v = ValueEnsemble(context, 0, 1, 256, 3, sparse).to(next(head.parameters()).device)
        self.v_optimiser = Optimiser(self.v, config.value_rate)

    def update(self, episodes: Sequence[Decisions], warming_up: bool) -> dict[str, float]:
        """While `warming_up`, only the value function learns."""
        config, contexts = self._config, torch.cat([e.context[:-1] for e in episodes])
        advantage, returns = self.advantages(episodes)
        metrics = {}
        for _ in range(config.epochs):
            for rows in torch.randperm(len(returns), device=returns.device).split(
                config.batch // 4
            ):
                errors = self.v.errors(self.v(contexts[rows]).flatten(), returns[rows])
                metrics["value_loss"] = self.v_optimiser.step(errors.mean())
        return metrics if warming_up else metrics | self.actor.improve(episodes, advantage)

    @torch.no_grad()
    def advantages(self, episodes: Sequence[Decisions]) -> tuple[Tensor, Tensor]:
        """Standardised, and the returns: an entry per decision."""
        contexts, _, _, rewards, discounts, *_ = zip(*episodes, strict=True)
        values = self.v.value(self.v(torch.cat(contexts))).flatten()
        values = pad_sequence(list(values.split([len(context) for context in contexts])))
        lengths = torch.tensor([len(reward) for reward in rewards], device=values.device)
        steps = torch.arange(len(values) - 1, device=values.device)[:, None]
        advantage = gae(
            pad_sequence(list(rewards)),
            pad_sequence(list(discounts)),
            values[:-1],
            values[1:],
            steps == lengths - 1,
            self._config.trace,
        )
        real = (steps < lengths).T
        returns, advantage = (advantage + values[:-1]).T[real], advantage.T[real]
        return (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8), returns
