"""VLA-RL's curriculum: more starts of the tasks that fail most. Each instruction is a task."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import batched

import numpy as np

from embodied.data.episode import Episode
from sims.envs import Envs

RECENT = 20  # episodes of a task, over which its success is taken
CANDIDATES = 4  # starts that are looked at for each one that is run

type Odds = Mapping[str | None, float]  # one for a task at 50%, and for one that is not listed


def task_odds(episodes: Sequence[Episode], temperature: float) -> Odds:
    outcomes = defaultdict(list)
    for episode in episodes:
        if not episode.by_operator.all():
            outcomes[episode.task].append(episode.rewarded and not episode.helped)
    # One success and one failure are added, so that a task is not judged by a single episode.
    rates = {t: (sum(won[-RECENT:]) + 1) / (len(won[-RECENT:]) + 2) for t, won in outcomes.items()}
    return {task: math.exp(min((0.5 - rate) / temperature, 50)) for task, rate in rates.items()}


def favoured(
    envs: Envs, seeds: Sequence[int], count: int, odds: Odds, rng: np.random.Generator
) -> list[int]:
    """`count` of the seeds. A reset shows which task each one gives."""
    weights: list[float] = []
    for some in batched(seeds, envs.size, strict=False):
        envs.reset(ids := np.arange(len(some)), some)
        weights += (odds.get(task, 1.0) for task in envs.told(ids))
    chances = np.maximum(np.divide(weights, max(weights)), 1e-12)
    return [
        int(seed) for seed in rng.choice(seeds, count, replace=False, p=chances / chances.sum())
    ]
