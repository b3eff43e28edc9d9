"""Run one batch of episodes, each to its end."""

from collections.abc import Sequence

import numpy as np

from embodied.data.episode import Episode, Outcome
from embodied.rollout.drivers import Driver
from embodied.spec import Observations
from sims.envs import Envs, Steps


def run_episodes(
    envs: Envs, driver: Driver, seeds: Sequence[int], first: int = 0, version: str | None = None
) -> list[Episode]:
    """One episode per seed, at most `envs.size`. The driver knows them as `first`, `first + 1`...

    None is cut short or replaced, so quick episodes are not counted more often than slow ones.
    """
    running = np.arange(len(seeds))
    starts = envs.reset(running, seeds)
    window = {name: start[:, None].repeat(driver.history, 1) for name, start in starts.items()}
    low, high = envs.interface.action.bounds()
    chunks: list[list[tuple[np.ndarray, Steps, int]]] = [[] for _ in seeds]
    while len(running):
        actions = driver(first + running, window).clip(low, high).astype(np.float32)
        steps = envs.step(running, actions)
        for row, index in enumerate(running):
            chunks[index].append((actions, steps, row))
        # An episode that goes on has carried out its whole chunk.
        going = ~steps.ended
        running = running[going]
        window = {
            name: np.concatenate([past[going], steps.observations[name][going]], 1)[
                :, -driver.history :
            ]
            for name, past in window.items()
        }
        if not all(np.isfinite(values).all() for values in window.values()):
            break  # `check` below names it, before the policy turns it into an action

    episodes = [
        _assemble(
            {name: start[index] for name, start in starts.items()},
            chunks[index],
            driver,
            seed,
            version,
        )
        for index, seed in enumerate(seeds)
    ]
    for episode in episodes:
        episode.check(f"The environment's episode with seed {episode.seed}")
    return episodes


def _assemble(
    start: Observations,
    chunks: Sequence[tuple[np.ndarray, Steps, int]],
    driver: Driver,
    seed: int,
    version: str | None,
) -> Episode:
    planned, last, row = chunks[-1]
    execute = planned.shape[1]
    length = (len(chunks) - 1) * execute + last.lengths[row]
    outcome = Outcome.TERMINATED if last.terminated[row] else Outcome.TIME_LIMIT
    return Episode(
        observations={
            name: np.concatenate([value[None], *(s.observations[name][r] for _, s, r in chunks)])[
                : length + 1
            ]
            for name, value in start.items()
        },
        actions=np.concatenate([actions[r] for actions, _, r in chunks])[:length],
        outcome=Outcome.SUCCESS if last.success[row] else outcome,
        judged=any(steps.reports_success[r] for _, steps, r in chunks),
        rewards=np.concatenate([steps.rewards[r] for _, steps, r in chunks])[:length],
        actors=np.full(length, driver.actor, np.uint8),
        decisions=np.arange(length) % execute == 0,
        seed=seed,
        policy_version=version,
    )
