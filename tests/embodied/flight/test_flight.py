import json
import signal
import time

import gymnasium
import numpy as np
import pytest
import torch
from commands import embodied, refusal, start
from scipy.spatial.transform import Rotation

import policies
import sims  # noqa: F401
from embodied.algorithms.actor_critic import VALUE_SCALE, ActorCritic, Rollout
from embodied.flight.config import ActorCriticConfig
from embodied.spec import InputError
from policies.flight import perceptron


def test_hovering_is_learned_and_eval_repeats_its_test(hover_run):
    (stage,) = json.loads((hover_run / "summary.json").read_text())["stages"]
    assert stage["success_rate"] >= 0.95
    assert stage["error_m"] <= 0.08
    assert stage["env_steps"] == 54 * 512 * 20
    repeated = json.loads(embodied("eval", hover_run, "--seed", 100, "--json").stdout)
    assert repeated.items() <= stage.items()
    assert (hover_run / "report.html").read_text().count("image/svg+xml") == 2


def test_a_loaded_policy_flies_the_gymnasium_environment(hover_run):
    policy, env = policies.load(hover_run / "policy"), gymnasium.make("embodied/QuadrotorHover-v0")
    observation, _ = env.reset(seed=1)
    for _ in range(500):
        observation, _, terminated, truncated, info = env.step(policy.act(observation))
        assert not terminated
    assert truncated
    assert info["error"] < 0.05
    with pytest.raises(InputError, match="not finite"):
        policy.act(np.full(23, np.nan))


def test_place_heading_and_mirrors_do_not_change_how_it_flies(hover_run):
    policy, rng = policies.load(hover_run), np.random.default_rng(0)
    vectors, rates = rng.normal(0, 0.05, (4, 5, 3)), rng.normal(0, 0.2, (4, 3))
    attitudes, yaws = Rotation.from_rotvec(rng.normal(0, 0.1, (4, 3))), rng.normal(0, 0.2, 4)

    def speeds(world, body, shift, yaws):
        """In a world, and with a body, that these matrices have moved."""
        p, v, goal, *motion = (vectors @ world.T).swapaxes(0, 1)
        q = Rotation.from_matrix(world @ attitudes.as_matrix() @ body).as_quat(scalar_first=True)
        spin = np.linalg.det(body) * rates @ body
        policy.reset()
        rows = np.hstack([p + shift, q, v, spin, goal + shift, *motion, yaws[:, None]])
        return np.array([policy.act(row) for row in rows])

    same, plain = np.eye(3), speeds(np.eye(3), np.eye(3), 0, yaws)
    turned = speeds(Rotation.from_euler("z", 2).as_matrix(), same, 3, yaws + 2)
    sideways, backwards = np.diag([1, -1, 1]), np.diag([-1, 1, 1])
    assert plain.std() > 0.02
    np.testing.assert_allclose(turned, plain, atol=1e-4)
    np.testing.assert_allclose(speeds(sideways, sideways, 0, -yaws), plain[:, ::-1], atol=1e-4)
    np.testing.assert_allclose(
        speeds(backwards, backwards, 0, -yaws), plain[:, [1, 0, 3, 2]], atol=1e-4
    )


def test_advantages_bootstrap_a_time_limit_and_not_a_crash():
    config = ActorCriticConfig(discount=0.5, trace=1.0)
    critic = torch.nn.Linear(1, 1)
    critic.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.zeros(1)})
    # Two vehicles, whose second step ends an episode: by a crash, and by the limit.
    values = torch.tensor([1.0, 2, 8, 100])[:, None, None].expand(-1, 2, 1)
    rewards = torch.tensor([3.0, 4, 0])[:, None].expand(-1, 2) / (0.5 * VALUE_SCALE)
    terminated = torch.tensor([[False, False], [True, False], [False, False]])
    resetting = torch.tensor([False, False, True, False])[:, None].expand(-1, 2)
    rollout = Rollout(None, values, None, None, rewards, terminated, resetting)
    _, returns = ActorCritic(perceptron((1, 4, 1)), critic, config).advantages(rollout)
    assert returns[:4].tolist() == pytest.approx([3 + 4 / 2, 3 + 8 / 2, 4, 4 + 8 / 2])


def test_a_killed_run_resumes_to_the_same_weights(tmp_path):
    command = [
        "train",
        "crazyflie",
        "ppo.iterations=60",
        "ppo.vehicles=256",
        "--out",
    ]
    embodied(*command, tmp_path / "whole")
    eager = "import embodied.journal; embodied.journal.SAVE_EVERY = 0"
    with start(*command, tmp_path / "cut", prelude=eager) as process:
        while not (tmp_path / "cut/stages/online/checkpoint.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    assert not (tmp_path / "cut/policy").exists()
    embodied(*command, tmp_path / "cut")
    whole, cut = (tmp_path / name / "policy/weights.safetensors" for name in ("whole", "cut"))
    assert whole.read_bytes() == cut.read_bytes()


def test_bad_input_is_refused_before_training(tmp_path, hover_run):
    grams = tmp_path / "grams.yaml"
    grams.write_text("mass_kg: 250\narm_length_m: 0.09\nmax_thrust_n: 2.2\n")
    out = ["--out", tmp_path / "run"]
    assert "mass_kg" in refusal("train", "crazyflie", f"airframe={grams}", *out)
    assert "airframe=" in refusal("train", grams, *out)
    assert "Did you mean crazyflie_21" in refusal(
        "train", "crazyflie", "airframe=crazyflie21", *out
    )
    assert "quadrotor" in refusal("train", "push_t", "--policy", hover_run, *out)
    assert not (tmp_path / "run").exists()
    other = ["crazyflie_hover", "airframe=bolt_500g", "--seed", 100, "--out", hover_run]
    assert "airframe has changed" in refusal("train", *other)
