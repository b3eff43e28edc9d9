"""PPO over denoising steps (DPPO; RL-100): each step of the sampler is a Gaussian action."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from embodied.algorithms.optimiser import Learner, Optimiser
from embodied.algorithms.returns import gae
from embodied.algorithms.values import ValueEnsemble
from embodied.config import PpoConfig
from policies.config import Exploration
from policies.heads import DenoisingHead, Path
from policies.network import ContextSpec


def clipped_loss(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    ratio = log_ratio.clamp_max(10).exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


def divergence(log_ratio: Tensor) -> float:
    """An estimate of the KL divergence from the old policy that is never negative."""
    return (log_ratio.clamp_max(10).expm1() - log_ratio).mean().item()


class Samples(NamedTuple):
    """Chains drawn by the old policy, one per row."""

    context: Tensor
    path: Path
    executed: Tensor  # (rows,), how many of the chunk's leading entries were acted on
    advantage: Tensor


def denoising_log_ratio(
    head: DenoisingHead, samples: Samples, rows: Tensor, exploration: Exploration
) -> Tensor:
    """At one random denoising step of each row, summed over the executed entries."""
    step = torch.randint_like(rows, head.steps)
    before, after = samples.path.points[rows, step], samples.path.points[rows, step + 1]
    new = head.log_prob(samples.context[rows], before, after, step, exploration)
    executed = torch.arange(head.size, device=rows.device) < samples.executed[rows, None]
    return ((new - samples.path.log_probs[rows, step]) * executed).sum(1)


class Decisions(NamedTuple):
    """One episode, a row per decision."""

    context: Tensor  # one row more: the last observation's
    path: Path
    executed: Tensor
    reward: Tensor
    discount: Tensor


class OnPolicyPpo(Learner):
    def __init__(
        self, head: DenoisingHead, context: ContextSpec, config: PpoConfig, sparse: bool
    ) -> None:
        self._config = config
        self.head = head
        self.v = ValueEnsemble(context, 0, 1, 256, 3, sparse).to(next(head.parameters()).device)
        self.head_optimiser = Optimiser(head, config.rate)
        self.v_optimiser = Optimiser(self.v, config.value_rate)

    def update(self, episodes: Sequence[Decisions], warming_up: bool) -> dict[str, float]:
        """While `warming_up`, only the value function learns."""
        config = self._config
        samples, returns = self.advantages(episodes)
        count, device = len(returns), returns.device
        metrics = {}
        for _ in range(config.epochs):
            for rows in torch.randperm(count, device=device).split(config.batch // 4):
                errors = self.v.errors(self.v(samples.context[rows]).flatten(), returns[rows])
                metrics["value_loss"] = self.v_optimiser.step(errors.mean())
        for _ in range(0 if warming_up else config.epochs):
            divergences = []
            for rows in (torch.randperm(count * self.head.steps, device=device) % count).split(
                config.batch
            ):
                log_ratio = denoising_log_ratio(self.head, samples, rows, config.exploration)
                self.head_optimiser.step(
                    clipped_loss(log_ratio, samples.advantage[rows], config.clip)
                )
                divergences.append(divergence(log_ratio))
            metrics["kl"] = sum(divergences) / len(divergences)
            if metrics["kl"] > config.max_kl:
                break
        return metrics

    @torch.no_grad()
    def advantages(self, episodes: Sequence[Decisions]) -> tuple[Samples, Tensor]:
        contexts, paths, executed, rewards, discounts = zip(*episodes, strict=True)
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
        samples = Samples(
            torch.cat([context[:-1] for context in contexts]),
            Path(*map(torch.cat, zip(*paths, strict=True))),
            torch.cat(executed),
            (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8),
        )
        return samples, returns
