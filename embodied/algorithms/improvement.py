"""Improve a head on stored states, with the critics in place of an environment.

The head draws several chains per state. PPO follows each chain's advantage over its group
(RL-100), and the head also imitates the group's best chunk. PPO sharpens a behaviour; only
imitation moves much weight from one behaviour to another.
"""

import torch
from torch import Tensor

from embodied.algorithms.iql import Critics, best_of
from embodied.algorithms.optimiser import Learner, Optimiser, warm_cosine
from embodied.algorithms.ppo import Samples, clipped_loss, divergence, log_ratios
from embodied.config import ImprovementConfig
from policies.config import Exploration
from policies.heads import Path, ScoringHead

STATES_AT_ONCE = 256  # keeps the sampler's activations in the processor's cache


class Improvement(Learner):
    def __init__(self, head: ScoringHead, config: ImprovementConfig) -> None:
        self._config = config
        self.head = head
        self.optimiser = Optimiser.of_head(head, config.rate)

    def iterate(
        self, contexts: Tensor, critics: Critics, boldness: float = 1.0
    ) -> dict[str, float]:
        """Noise and climbing widen the head's chunks, and choosing the best narrows them.

        `boldness` scales the first two down.
        """
        config = self._config
        floor = config.exploration.min_std * max(boldness, 0.2)
        exploration = config.exploration.model_copy(update={"min_std": floor, "sde": None})
        samples, best = self._draw(contexts, critics, exploration, boldness * config.climb)
        metrics = {}

        def loss_of(some: Tensor) -> Tensor:
            loss = contexts.new_zeros(())
            if config.imitation_weight:
                rows = torch.randint_like(some, len(best))
                loss = loss + config.imitation_weight * self.head.loss(contexts[rows], best[rows])
            if config.ppo_weight:
                rows = torch.randint_like(some, len(samples.context))
                steps = torch.randint_like(rows, self.head.steps)
                log_ratio = log_ratios(self.head, samples, rows, steps, exploration).sum(1)
                clipped = clipped_loss(log_ratio, samples.advantage[rows], config.clip)
                loss, metrics["kl"] = loss + config.ppo_weight * clipped, divergence(log_ratio)
            return loss

        batch = torch.arange(config.batch, device=best.device)
        for step in range(config.updates):
            pace = warm_cosine(step, config.updates)
            metrics["improvement_loss"] = self.optimiser.step_on(batch, loss_of, pace)
        return metrics

    @torch.no_grad()
    def _draw(
        self, contexts: Tensor, critics: Critics, exploration: Exploration, climb: float
    ) -> tuple[Samples, Tensor]:
        group, executed = self._config.group, self.head.executed
        context = contexts.repeat_interleave(group, 0)
        paths, scores = [], []
        for part in context.split(STATES_AT_ONCE * group):
            paths.append(self.head.explore(part, exploration))
            scores.append(critics.score(part, paths[-1].points[:, -1, :executed]))
        path, score = Path(*map(torch.cat, zip(*paths, strict=True))), torch.cat(scores)
        advantage = (score.view(-1, group) - score.view(-1, group).mean(1, keepdim=True)).flatten()
        samples = Samples(
            context,
            path,
            torch.full_like(score, executed),
            advantage / (advantage.std() + 1e-8),
        )
        best = best_of(path.points[:, -1], score, group)
        best[:, :executed] += climb * critics.uphill(contexts, best[:, :executed])
        return samples, best
