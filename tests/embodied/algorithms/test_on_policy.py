"""RLinf's and VLA-RL's recipes, against their formulas."""

import math

import made
import pytest
import torch

from embodied.algorithms.grpo import Grpo
from embodied.algorithms.ppo import ClippedUpdate, Decisions
from embodied.config import ClippedConfig, GrpoConfig
from policies.config import Exploration


def episode(head, context, exploration=Exploration(), start=0, outcome=0.0, executed=8):  # noqa: B008
    with torch.no_grad():
        path = head.explore(context[:-1], exploration)
    zeros = torch.zeros(len(context) - 1)
    return Decisions(context, path, zeros + executed, zeros, zeros, start, outcome)


def test_flow_sde_has_one_noisy_step_with_the_published_mean_and_spread():
    policy, exploration = made.policy(head="flow", steps=4), Exploration(sde=0.5)
    context = torch.randn(400, policy.encoder.spec.size)
    with torch.no_grad():
        path = policy.head.explore(context, exploration)
    assert (path.noisy.sum(1) == 1).all()
    for step, t in enumerate([1, 0.75, 0.5, 0.25]):
        x, after, noisy = path.points[:, step], path.points[:, step + 1], path.noisy[:, step]
        with torch.no_grad():
            v = policy.head.velocity(context, x, torch.full((400, 1), float(t)))
        sigma, delta = 0.5 * math.sqrt(t / max(1 - t, 0.25)), 0.25
        mean = (1 - t + delta) * (x - t * v)
        mean += (t - delta - sigma**2 * delta / (2 * t)) * (x + (1 - t) * v)
        normal = torch.distributions.Normal(mean[noisy], sigma * math.sqrt(delta))
        assert path.log_probs[noisy, step] == pytest.approx(normal.log_prob(after[noisy]), abs=1e-3)
        assert (after - mean)[noisy].std() == pytest.approx(sigma * math.sqrt(delta), rel=0.1)
        assert after[~noisy] == pytest.approx((x - delta * v)[~noisy], abs=1e-5)


def test_grpo_compares_within_a_start_and_drops_groups_that_agree():
    policy = made.policy()
    context = torch.randn(3, policy.encoder.spec.size)
    outcomes = {7: [1, 0, 0, 0], 8: [1, 1, 1, 1], 9: [0, 0, 0, 0], 10: [1, 1, 1, 0]}
    episodes = [
        episode(policy.head, context, start=start, outcome=float(outcome))
        for start, group in outcomes.items()
        for outcome in group
    ]
    kept, advantage = Grpo(policy.head, GrpoConfig(success=(0.1, 0.7)), True).advantages(episodes)
    assert [e.start for e in kept] == [7] * 4
    assert advantage.tolist() == pytest.approx([3**0.5] * 2 + [-(3**-0.5)] * 6)
    assert Grpo(policy.head, GrpoConfig(), True).update(episodes[4:12]) == {"episodes_kept": 0}


@pytest.mark.parametrize(("level", "clipped"), [("token", 0), ("action", 1 / 3), ("chunk", 1)])
def test_a_ratio_is_of_a_token_an_action_or_a_chunk_and_ends_with_the_episode(level, clipped):
    policy = made.policy(steps=1)
    shown = episode(policy.head, torch.randn(2, policy.encoder.spec.size), executed=6)
    shown.path.log_probs[0, 0] -= torch.tensor([0.15, 0.15, 0.05, 0, 0, 0, 9, 9])
    config = ClippedConfig(level=level, epochs=1, exploration=Exploration())
    metrics = ClippedUpdate(policy.head, config).improve([shown], torch.ones(1))
    assert metrics["first_clipped"] == pytest.approx(clipped)


def test_length_normalisation_gives_a_short_episode_the_weight_of_a_long_one():
    def gradient(**settings):
        torch.manual_seed(0)
        policy = made.policy(steps=1)
        short = episode(policy.head, torch.randn(2, policy.encoder.spec.size))
        columns = (torch.cat([x] * 5) for x in short[2:5])
        path = type(short.path)(*(torch.cat([x] * 5) for x in short.path))
        long = Decisions(short.context[[0] * 6], path, *columns, 0, 0.0)
        config = ClippedConfig(epochs=1, exploration=Exploration(), **settings)
        learner = ClippedUpdate(policy.head, config)
        learner.improve([short, long], torch.tensor([1.0] + [-1.0] * 5))
        return max(mean.abs().max() for mean in learner.optimiser._means)

    assert gradient(length_normalised=True) < 1e-4 * gradient()
