import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from commands import SUPPORT

from embodied.evaluation import Score
from embodied.rollout.collector import Collector
from embodied.spec import STATE, InputError
from sims.adapters import open_envs

METAWORLD = str(Path(__file__).parents[2] / ".tools" / "metaworld")


def test_a_guest_gives_what_the_same_environment_gives_here(monkeypatch):
    monkeypatch.chdir(SUPPORT)
    ids, results = np.array([0, 2]), []
    actions = np.random.default_rng(0).uniform(-1, 1, (2, 20, 2)).astype(np.float32)
    for python in (None, sys.executable):
        with closing(open_envs("toy:Seen-v0", {}, 3, python=python)) as envs:
            results.append([envs.interface, envs.reset(ids, [4, 5]), vars(envs.step(ids, actions))])
    np.testing.assert_equal(*results)
    assert results[1][0].features["observation.images.left"] == (32, 32, 3)


@pytest.mark.needs(f"{METAWORLD}/bin/python")
def test_metaworld_runs_on_its_own_mujoco_and_its_expert_succeeds():
    version = "import mujoco; assert mujoco.__version__.startswith('3.')"
    subprocess.run([f"{METAWORLD}/bin/python", "-c", version], check=True)
    with closing(open_envs("metaworld/pick-place-v3", {}, 3, 2, 150, python=METAWORLD)) as envs:
        episodes = Collector(envs, 0).demonstrate(3)
        again = envs.reset(np.array([1]), [episodes[0].seed])[STATE][0]
    assert Score.of(episodes).success_rate == 1
    assert len({tuple(e.observations[STATE][0, -3:]) for e in episodes}) == 3  # the goals
    np.testing.assert_array_equal(again, episodes[0].observations[STATE][0])


def test_libero_gives_the_features_of_lerobots_data_sets(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT / "libero_stand_in"))
    with pytest.raises(InputError, match="libero/SUITE/NUMBER"):
        open_envs("libero/libero_10/2", {}, 1)
    with closing(open_envs("libero/libero_10/1", {"resolution": 8}, 2)) as envs:
        ids = np.arange(2)
        seen, words = envs.reset(ids, [3, 4]), envs.instructions(ids)
        steps = envs.step(ids, np.eye(7, dtype=np.float32)[[[2] * 3, [0] * 3]])
    assert (seen[STATE].shape, words) == ((2, 8), ["open drawer 1"] * 2)
    assert seen[STATE][0, 0] != seen[STATE][1, 0]
    corners = [seen[f"observation.images.{name}"][0, -1, -1, 0] for name in ("image", "image2")]
    assert corners == [255, 127]
    assert (steps.lengths.tolist(), steps.success.tolist()) == ([2, 3], [True, False])


@pytest.mark.parametrize(
    ("env_id", "python", "cause"),
    [
        ("metaworld/reach-v3", None, "pip install metaworld.*env.python=DIR"),
        ("libero/libero_10/0", None, "pip install hf-libero"),
        ("Pendulum-v1", "nowhere", "env.python is nowhere"),
        ("Pendulum-v9", sys.executable, "Pendulum"),
        ("CartPole-v1", sys.executable, "continuous"),
    ],
)
def test_a_guest_that_cannot_start_names_the_cause(env_id, python, cause):
    with pytest.raises(InputError, match=cause):
        open_envs(env_id, {}, 1, python=python)
