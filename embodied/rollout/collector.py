"""Where stages get episodes from. Each batch has a name, and is run only once."""

from collections.abc import Callable
from itertools import batched, product
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from embodied.data import store
from embodied.data.episode import Episode, sound
from embodied.progress import OnProgress
from embodied.rollout.attended import Attendance, Attended
from embodied.rollout.curriculum import CANDIDATES, Odds, favoured
from embodied.rollout.drivers import Driver, Scripted
from embodied.rollout.episodes import run_episodes
from embodied.seeds import Purpose, derive, episode_seeds, seed_torch
from embodied.spec import InputError
from embodied.spec.observations import SENSORS
from sims.envs import Envs


class Batch(NamedTuple):
    name: str
    driver: Driver
    episodes: int
    purpose: Purpose = Purpose.TRAINING
    reuse: bool = True  # if it is stored already
    attendance: Attendance | None = None
    group: int = 1  # episodes in a row that have the same start
    odds: Odds | None = None  # of each task


class Source(Protocol):
    """A simulator's collector, or a robot's."""

    def order(self, batch: Batch) -> Callable[[], list[Episode]]:
        """Start it with the driver's present weights. The result waits for its episodes."""

    def recall(self, name: str, count: int) -> list[Episode]:
        """A batch that is known to be stored."""


class Collector:
    """Stores what it collects in `folder`, if there is one, and finds it there on a second ask."""

    def __init__(
        self,
        envs: Envs,
        seed: int,
        folder: Path | None = None,
        on_progress: OnProgress = lambda *_: None,
    ) -> None:
        self.envs = envs
        self._seed, self._folder, self._on_progress = seed, folder, on_progress
        self._span = envs.size * (1 + envs.partial_resets)  # episodes per shard

    def order(self, batch: Batch) -> Callable[[], list[Episode]]:
        name, driver, count, purpose, reuse, attendance, group, odds = batch
        if attendance:
            rng = np.random.default_rng(derive(self._seed, name, "operator"))
            driver = Attended(driver, attendance, self.envs, count, rng)
        episodes = self.collect(name, driver, count, purpose, reuse, group, odds)
        return lambda: episodes

    def collect(
        self,
        name: str,
        driver: Driver,
        count: int,
        purpose: Purpose = Purpose.TRAINING,
        reuse: bool = True,
        group: int = 1,
        odds: Odds | None = None,
    ) -> list[Episode]:
        # Every policy is tested on the same starts.
        stream = (self._seed,) if purpose is Purpose.TEST else (self._seed, name)
        seeds = episode_seeds(purpose, count // group * (CANDIDATES if odds else 1), *stream)
        last = self._folder and _shard(self._folder, name, (count - 1) // self._span * self._span)
        if odds and not (reuse and last and last.exists()):
            rng = np.random.default_rng(derive(*stream, "tasks"))
            seeds = favoured(self.envs, seeds, count // group, odds, rng)
        seeds = [seed for seed in seeds for _ in range(group)]
        episodes: list[Episode] = []
        for first in range(0, count, self._span):
            self._on_progress(name, first, count)
            path = self._folder and _shard(self._folder, name, first)
            if path and reuse and path.exists():
                episodes += store.read_shard(path).episodes
                continue
            seed_torch(*stream, "actions", first)
            # Frames are large, so they are kept only where they may be learned from.
            with_frames = path is not None and purpose is not Purpose.TEST
            some = seeds[first : first + self._span]
            batch = run_episodes(self.envs, driver, some, first, name, with_frames)
            if path:
                store.write_shard(path, self.envs.interface, batch)
                if self.envs.interface.of_kind(*SENSORS):
                    batch = store.read_shard(path).episodes  # which leaves the frames on disk
            episodes += batch
        _require_same_starts(episodes, group)
        if count > 1 and not sound(episodes):
            raise InputError(
                f"All {count} simulations diverged, or gave a NaN or an infinity, within "
                f"{max(map(len, episodes))} steps."
            )
        return episodes

    def recall(self, name: str, count: int) -> list[Episode]:
        assert self._folder is not None
        paths = (_shard(self._folder, name, first) for first in range(0, count, self._span))
        return [episode for path in paths for episode in store.read_shard(path).episodes]

    def demonstrate(self, count: int) -> list[Episode]:
        """From the task's scripted operator, whose noise runs on from one batch to the next."""
        operator = self.envs.operator(count, np.random.default_rng(derive(self._seed, "operator")))
        return self.collect("demonstrations", Scripted(operator), count, reuse=False)


def _require_same_starts(episodes: list[Episode], group: int) -> None:
    for first, *others in batched(episodes, group, strict=True):
        for other, (name, values) in product(others, first.observations.items()):
            if isinstance(values, np.ndarray) and not np.allclose(
                values[0], other.observations[name][0], atol=1e-3
            ):
                raise InputError(
                    f"GRPO needs a seed to decide the start, but seed {first.seed} gave two "
                    f"different values of {name}. Use online.method=ppo."
                )


def _shard(folder: Path, name: str, first: int) -> Path:
    return folder / f"{name}-{first:06}{store.SUFFIX}"
