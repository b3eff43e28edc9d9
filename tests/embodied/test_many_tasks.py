"""Partial resets, groups, several tasks in one run, and the curriculum."""

from collections import Counter

import numpy as np
import pytest
import toy

from embodied.config import EnvConfig
from embodied.evaluation import Score
from embodied.rollout.collector import Batch, Collector
from embodied.rollout.curriculum import task_odds
from embodied.rollout.drivers import Driver
from embodied.simulators import environments
from embodied.spec import STATE, InputError

TASKS = [
    {"id": "toy:Reach-v0", "instruction": "Easy."},
    {"instruction": "Hopeless.", "options": {"success_key": None}},
]


class Straight(Driver):
    history = 2

    def __init__(self):
        self.sizes = []

    def __call__(self, episodes, window):
        self.sizes.append(len(episodes))
        heading = window["observation.goal"][:, -1] - window[STATE].mean(1)
        return np.repeat(heading.numpy()[:, None], 2, 1)


def test_partial_resets_keep_every_copy_busy_and_change_no_episode(tmp_path):
    found = []
    for resets in (0, 4):
        with environments(EnvConfig(id="toy:Reach-v0", count=4, partial_resets=resets), 1) as envs:
            collector = Collector(envs, 0, tmp_path / str(resets))
            collector.collect("some", driver := Straight(), 23)
            found.append((collector.recall("some", 23), driver.sizes))
    (waiting, slow), (restarting, quick) = found
    for one, other in zip(waiting, restarting, strict=True):
        assert (one.seed, one.outcome) == (other.seed, other.outcome)
        assert np.array_equal(one.observations[STATE], other.observations[STATE])
    assert sum(slow) == sum(quick)
    assert len(quick) < 0.9 * len(slow)


def test_a_group_shares_its_start_and_the_curriculum_favours_the_task_that_fails():
    with environments(EnvConfig(tasks=TASKS, count=8), 1) as envs:
        collector = Collector(envs, 0)
        even = collector.order(Batch("even", Straight(), 40))()
        odds = task_odds(even, 0.3)
        skewed = collector.order(Batch("skewed", Straight(), 80, group=2, odds=odds))()
    tasks = {task: (s.episodes, s.success_rate) for task, s in Score.of(even).tasks.items()}
    assert tasks == {"Easy.": (20, 1), "Hopeless.": (20, 0)}
    assert odds["Hopeless."] / odds["Easy."] == pytest.approx(np.exp(20 / 22 / 0.3))
    assert Counter(episode.task for episode in skewed)["Hopeless."] > 64
    starts = [tuple(episode.observations[STATE][0]) for episode in skewed]
    assert starts[::2] == starts[1::2]
    assert len({*starts}) == 40


def test_a_group_is_refused_where_a_seed_does_not_decide_the_start(monkeypatch):
    reset = toy.Reach.reset
    monkeypatch.setattr(toy.Reach, "reset", lambda env, seed, options=None: reset(env))
    with environments(EnvConfig(id="toy:Reach-v0", count=2), 1) as envs:
        collector = Collector(envs, 0)
        with pytest.raises(InputError, match="GRPO needs a seed"):
            collector.order(Batch("some", Straight(), 2, group=2))


def test_each_task_has_its_own_operator_and_must_fit_the_others():
    tasks = [{"id": "embodied/PickPlace-v0"}, {"id": "embodied/PegInsert-v0"}]
    with environments(EnvConfig(tasks=tasks, count=4), 1) as envs:
        scores = Score.of(Collector(envs, 0).demonstrate(8)).tasks.values()
    assert [score.success_rate >= 0.75 for score in scores] == [True, True]
    unlike = EnvConfig(tasks=[TASKS[0], {"id": "toy:Seen-v0"}], count=1)
    with pytest.raises(InputError, match="but task 2 has"), environments(unlike, 1):
        pass
