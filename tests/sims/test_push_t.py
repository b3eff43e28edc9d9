import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

import sims  # noqa: F401
from embodied.spec import STATE, InputError
from sims.push_t import geometry
from sims.push_t.task import PushT

ID = "embodied/PushT-v0"
FIRST = np.array([0])


def placed(*state):
    task = PushT(1, 1)
    task._qpos[0] = state
    return task


def test_passes_gymnasiums_checker():
    check_env(gymnasium.make(ID, render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_vector_equals_gymnasiums_wrapper_around_single_environments(mode):
    ours = gymnasium.make_vec(ID, 3, max_episode_steps=7, autoreset_mode=mode)
    makers = [lambda: gymnasium.make(ID, max_episode_steps=7)] * 3
    theirs = gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=mode)
    np.testing.assert_array_equal(ours.reset(seed=5)[0], theirs.reset(seed=5)[0])
    for actions in np.random.default_rng(0).uniform(-0.1, 0.1, (20, 3, 2)):
        (*mine, my_info), (*expected, info) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(mine, expected)
        np.testing.assert_equal(list(my_info.get("final_obs", [])), list(info.get("final_obs", [])))


def test_a_masked_reset_leaves_the_others_alone():
    envs = gymnasium.make_vec(ID, 3, autoreset_mode="Disabled")
    before, _ = envs.reset(seed=0)
    after, _ = envs.reset(options={"reset_mask": np.array([False, True, False])})
    assert (before != after).any(1).tolist() == [False, True, False]


def test_starts_cover_the_stated_range_and_episodes_last_240_steps():
    envs = gymnasium.make_vec(ID, 500)
    states, _ = envs.reset(seed=0)
    np.testing.assert_allclose(states[:, 2:].max(0), [0.12, 0.12, np.pi], rtol=0.03)
    np.testing.assert_allclose(states[:, 2:].min(0), [-0.12, -0.12, -np.pi], rtol=0.03)
    env = gymnasium.make(ID)
    state, _ = env.reset(seed=0)
    assert [env.step(state[:2])[3] for _ in range(240)] == [False] * 239 + [True]


@pytest.mark.parametrize(
    ("pose", "success"),
    [
        ((0.007, 0.007, 0.099), True),
        ((0, 0, 2 * np.pi - 0.05), True),
        ((0.008, 0.008, 0), False),
        ((0, 0, -0.101), False),
    ],
)
def test_success_is_within_a_centimetre_and_a_tenth_of_a_radian(pose, success):
    assert placed(0.2, 0.2, *pose).succeeded(FIRST)[0] == success


def test_a_central_push_slides_the_t_straight_and_friction_stops_it():
    task = placed(0, 0.06, 0, 0, 0)
    for _ in range(8):
        task.step(FIRST, np.array([[0, -0.05]]))
    *_, x, y, angle = task.observe(FIRST)[STATE][0]
    top = geometry.OUTLINE[:, 1].max()
    assert np.ptp(geometry.OUTLINE, axis=0) == pytest.approx([0.12, 0.12])
    assert (x, y + top + 0.01, angle) == pytest.approx((0, -0.05, 0), abs=0.005)
    for _ in range(5):
        task.step(FIRST, np.array([[0, 0.1]]))
    assert task.observe(FIRST)[STATE][0, 3] == pytest.approx(y, abs=1e-4)


def test_the_scripted_operator_succeeds_and_the_pusher_stays_outside_the_t():
    envs, ids, successes = gymnasium.make_vec(ID, 40), np.arange(40), 0
    envs.reset(seed=0)
    operator = envs.task.operator(40, np.random.default_rng(0))
    while len(ids):
        states = envs.task.observe(ids)[STATE]
        pusher = geometry.rotate(states[:, :2] - states[:, 2:4], -states[:, 4])
        assert geometry.clearance(pusher).min() > -0.003
        (_, success, *_), truncated = envs.step_some(ids, operator.act(ids, {STATE: states}))
        successes, ids = successes + success.sum(), ids[~(success | truncated)]
    assert successes >= 38


@pytest.mark.parametrize(("action", "cause"), [([np.nan, 0], "finite"), ([0, 0, 0], r"\(3,\)")])
def test_a_bad_action_is_refused(action, cause):
    env = gymnasium.make(ID).unwrapped
    env.reset(seed=0)
    with pytest.raises(InputError, match=cause):
        env.step(np.array(action))
