"""GRPO: an episode's advantage is over the others from the same start, so it needs no critic."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from embodied.algorithms.optimiser import Learner
from embodied.algorithms.ppo import ClippedUpdate, Decisions
from embodied.config import GrpoConfig
from policies.heads import ScoringHead


class Grpo(Learner):
    def __init__(self, head: ScoringHead, config: GrpoConfig, sparse: bool) -> None:
        self._config, self._sparse = config, sparse
        self.actor = ClippedUpdate(head, config)

    def update(self, episodes: Sequence[Decisions]) -> dict[str, float]:
        kept, advantage = self.advantages(episodes)
        metrics = {"episodes_kept": len(kept) / len(episodes)}
        return metrics | self.actor.improve(kept, advantage) if kept else metrics

    def advantages(self, episodes: Sequence[Decisions]) -> tuple[list[Decisions], Tensor]:
        """The episodes that pass the filter, and an entry for each of their decisions."""
        groups = defaultdict(list)
        for episode in episodes:
            groups[episode.start].append(episode)
        low, high = self._config.success
        kept, advantages = [], [episodes[0].reward[:0]]
        for group in groups.values():
            outcomes = torch.tensor([episode.outcome for episode in group])
            spread = outcomes.std(correction=0)
            if spread > 0 and (low <= outcomes.mean() <= high or not self._sparse):
                kept += group
                scores = ((outcomes - outcomes.mean()) / spread).tolist()
                advantages += map(torch.full_like, (e.reward for e in group), scores, strict=True)
        return kept, torch.cat(advantages)
