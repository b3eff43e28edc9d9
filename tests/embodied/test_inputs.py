"""What a run makes of environments and data whose conventions differ."""

import made
import numpy as np
import pytest
import toy
from gymnasium.spaces import Box

from embodied.config_files import load_config
from embodied.data.episode import Outcome, worth_imitating
from embodied.data.objective import Objective
from embodied.data.reading import read_dataset
from embodied.inputs import gather
from embodied.simulators import environments
from embodied.spec import STATE, InputError
from sims.adapters import open_envs
from sims.envs import describe_actions


def gathered(path, columns, ends, *settings):
    config = load_config(None, {"data": [str(toy.write_zarr(path, columns, ends))]}, settings)
    with environments(config.env, cores=1) as envs:
        return gather(config, envs)


def test_an_environment_that_never_reports_success_keeps_its_own_reward():
    demonstration = made.episode([0, 1], [1], Outcome.SUCCESS)
    rollout = made.episode(
        [0, 1], [1], Outcome.TERMINATED, judged=False, rewards=np.ones(1), policy_version="a"
    )
    assert Objective.of([demonstration], [rollout], 0.9).rewards(rollout).tolist() == [1]
    assert Objective.of([demonstration], [], 0.9).sparse


def test_success_is_paid_when_it_first_comes(tmp_path):
    columns, ends = toy.demonstrate(1)
    (episode,) = read_dataset(
        toy.write_zarr(tmp_path, columns | {"success": np.arange(16) >= 3}, ends)
    ).episodes
    assert (len(episode), Objective(sparse=True).rewards(episode).tolist()) == (16, [0, 0, 0, 1])


def test_a_termination_alone_is_not_a_failure(tmp_path):
    columns, ends = toy.demonstrate(3)
    inputs = gathered(tmp_path, columns | {"terminated": np.arange(48) == 15}, ends)
    assert len(worth_imitating(inputs.episodes)) == 3


def test_bookkeeping_is_not_observed_and_nothing_but_failures_is_not_a_reward(tmp_path):
    columns, ends = toy.demonstrate(2)
    extras = {"timestamp": np.arange(32.0), "next_obs": columns["goal"], "success": np.zeros(32)}
    inputs = gathered(tmp_path, columns | extras, ends)
    assert set(inputs.interface.features) == {STATE, "observation.goal", "observation.fixed"}
    assert inputs.stages == ("imitate", "distill")


def test_two_columns_that_could_be_the_state_need_a_choice(tmp_path):
    columns, ends = toy.demonstrate(2)
    columns["state"] = 100 * columns["goal"]
    with pytest.raises(InputError, match=r"Either observation\.state or observation\.agent_pos"):
        gathered(tmp_path, columns, ends, "env.id=toy:Reach-v0")
    choice = "rename={observation.agent_pos: observation.state}"
    inputs = gathered(tmp_path, columns, ends, "env.id=toy:Reach-v0", choice)
    np.testing.assert_array_equal(
        inputs.episodes[0].observations[STATE][0], columns["agent_pos"][0]
    )


def test_actions_scaled_to_one_do_not_pass_for_pixels(tmp_path):
    columns = {"state": np.zeros((32, 5)) + 1, "action": toy.demonstrate(2)[0]["action"]}
    with pytest.raises(InputError, match="other units"):
        gathered(tmp_path, columns, [32], "env.id=gym_pusht/PushT-v0")


def test_camera_names_that_differ_show_both_lists_and_a_mapping_that_works(tmp_path):
    rng = np.random.default_rng(0)
    columns = {"state": rng.uniform(0, 500, (8, 2)), "action": rng.uniform(0, 500, (8, 2))}
    columns["top"] = rng.uniform(size=(8, 3, 96, 96))
    settings = ["env.id=gym_pusht/PushT-v0", "env.options.obs_type=pixels_agent_pos"]
    with pytest.raises(
        InputError, match=r"has .*observation\.top.* needs .*observation\.image"
    ) as e:
        gathered(tmp_path, columns, [8], *settings)
    inputs = gathered(tmp_path, columns, [8], *settings, str(e.value).split("'")[1])
    assert inputs.interface.features == {STATE: (2,), "observation.image": (96, 96, 3)}


def test_rl_without_a_trial_needs_data_with_outcomes(tmp_path):
    settings = ["env.id=toy:Reach-v0", "evaluation.trial=0"]
    with pytest.raises(InputError, match=r"evaluation\.trial cannot be 0"):
        gathered(tmp_path, *toy.demonstrate(2), *settings)
    assert gathered(tmp_path, *toy.demonstrate(2), *settings, "stages=[imitate]").episodes


def test_depth_alone_does_not_train_a_blind_policy(tmp_path):
    columns, ends = toy.demonstrate(2)
    with pytest.raises(InputError, match="give depth, which a policy cannot read"):
        gathered(tmp_path, columns | {"depth": np.ones((32, 8, 8))}, ends)


def test_float64_bounds_hold_for_float32_actions():
    space = Box(-0.1, 0.3, (1,), np.float64)
    for bound in describe_actions(space).bounds():
        assert bound.astype(float) in space
        assert abs(bound) == pytest.approx(0.1 if bound < 0 else 0.3)


def test_an_environment_that_breaks_its_own_declaration_is_refused(monkeypatch):
    monkeypatch.setattr(toy.Reach, "observe", lambda _: {"agent_pos": np.zeros(1)})
    with pytest.raises(InputError, match=r"declares .*\(2,\).* but gives .*\(1,\)"):
        open_envs("toy:Reach-v0", {}, 1)
