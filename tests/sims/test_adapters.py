import os
import subprocess
import sys
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from commands import SUPPORT

from embodied.spec import STATE, InputError
from sims.adapters import open_envs


@pytest.mark.parametrize(
    ("env_id", "cores"), [("Pendulum-v1", 1), ("Pendulum-v1", 2), ("embodied/PushT-v0", 2)]
)
def test_chunks_on_some_environments_equal_plain_gymnasium_steps(env_id, cores):
    ids, seeds = np.array([0, 3, 4]), [11, 12, 13]
    with closing(open_envs(env_id, {}, 5, cores, max_steps=6)) as envs:
        size = envs.interface.action.size
        actions = np.random.default_rng(0).uniform(-0.3, 0.3, (3, 8, size)).astype(np.float32)
        starts = envs.reset(ids, seeds)[STATE]
        first, second = envs.step(ids, actions[:, :4]), envs.step(ids, actions[:, 4:])
    assert (first.lengths.tolist(), second.lengths.tolist()) == ([4] * 3, [2] * 3)
    assert second.truncated.all()
    assert not first.ended.any()
    for row, seed in enumerate(seeds):
        env = gymnasium.make(env_id)
        np.testing.assert_array_equal(starts[row], env.reset(seed=seed)[0])
        for action in actions[row, :6]:
            observation, reward, *_ = env.step(action)
        np.testing.assert_array_equal(second.observations[STATE][row, 1], observation)
        assert second.rewards[row, 1] == pytest.approx(reward)


@pytest.mark.parametrize("key", ["is_success", "success", None])
def test_the_first_success_ends_the_episode(key):
    with closing(open_envs("toy:Reach-v0", {"success_key": key}, 1)) as envs:
        start = envs.reset(np.array([0]), [0])
        pace = (start["observation.goal"] - start[STATE]) / 0.15 / 10
        steps = envs.step(np.array([0]), pace[:, None].repeat(14, 1))
    assert steps.success[0] == steps.reports_success[0] == bool(key)
    assert steps.lengths[0] <= 10 if key else steps.lengths[0] == 14


@pytest.mark.parametrize(
    ("env_id", "options", "cause"),
    [
        ("CartPole-v1", {}, "continuous"),
        ("embodied/PushX-v0", {}, "Did you mean: `PushT`"),
        ("absent_module:Thing-v0", {}, "absent_module"),
        ("./toy.py:Reach-v0", {}, "--env toy:Reach-v0"),
        ("Pendulum-v1", {"gravity": 1}, "gravity"),
    ],
)
def test_an_unusable_environment_is_refused(env_id, options, cause):
    with pytest.raises(InputError, match=cause):
        open_envs(env_id, options, 2)


def test_mujocos_silent_reset_counts_as_divergence(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings there
    with closing(open_envs("ball:Ball-v0", {}, 2)) as envs:
        envs.reset(np.arange(2), [0, 1])
        steps = envs.step(np.arange(2), np.float32([[[1]], [[1e9]]]))
    assert steps.diverged.tolist() == [False, True]


@pytest.mark.needs("egl")
@pytest.mark.parametrize(
    "program",
    [
        "from sims.adapters import open_envs; open_envs('ball:Ball-v0', {'camera': True}, 1)",
        "import ball; ball.Ball(camera=True).reset(); import made; made.policy()",
    ],
    ids=["drawn through us", "drawn before we are imported"],
)
def test_torch_still_loads_triton_after_opengl(program):
    program += "; import torch; torch.optim.Adam([torch.zeros(1, requires_grad=True)])"
    variables = os.environ | {"MUJOCO_GL": "egl"}
    subprocess.run([sys.executable, "-c", program], cwd=SUPPORT, env=variables, check=True)
