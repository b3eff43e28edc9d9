"""Improve a denoising head on stored states, with the critics in place of an environment.

The head draws several chains per state. PPO follows each chain's advantage over its group
(RL-100), and the head also imitates the group's best chunk. PPO sharpens a behaviour; only
imitation moves much weight from one behaviour to another.
"""

import torch
from torch import Tensor

from embodied.algorithms.iql import Critics, best_of
from embodied.algorithms.optimiser import Learner, Optimiser, warm_cosine
from embodied.algorithms.ppo import Samples, clipped_loss, denoising_log_ratio, divergence
from embodied.config import ImprovementConfig
from policies.config import Exploration
from policies.heads import DenoisingHead, Path

STATES_AT_ONCE = 256  # keeps the sampler's activations in the processor's cache


class Improvement(Learner):
    def __init__(self, head: DenoisingHead, config: ImprovementConfig) -> None:
        self._config = config
        self.head = head
        self.optimiser = Optimiser(head, config.rate)

    def iterate(
        self, contexts: Tensor, critics: Critics, boldness: float = 1.0
    ) -> dict[str, float]:
        """Noise and climbing widen the head's chunks, and choosing the best narrows them.

        `boldness` scales the first two down.
        """
        config = self._config
        floor = config.exploration.min_std * max(boldness, 0.2)
        exploration = config.exploration.model_copy(update={"min_std": floor})
        samples, best = self._draw(contexts, critics, exploration, boldness * config.climb)
        metrics = {}
        for step in range(config.updates):
            loss = contexts.new_zeros(())
            if config.imitation_weight:
                rows = torch.randint(len(best), (config.batch,), device=best.device)
                loss = loss + config.imitation_weight * self.head.loss(contexts[rows], best[rows])
            if config.ppo_weight:
                rows = torch.randint(len(samples.context), (config.batch,), device=best.device)
                log_ratio = denoising_log_ratio(self.head, samples, rows, exploration)
                loss = loss + config.ppo_weight * clipped_loss(
                    log_ratio, samples.advantage[rows], config.clip
                )
                metrics["kl"] = divergence(log_ratio)
            metrics["improvement_loss"] = self.optimiser.step(
                loss, warm_cosine(step, config.updates)
            )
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
