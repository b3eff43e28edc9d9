from contextlib import closing

import made
import numpy as np
import pytest
import torch

from embodied.algorithms.improvement import Improvement
from embodied.algorithms.iql import Critics
from embodied.algorithms.optimiser import Optimiser
from embodied.algorithms.ppo import OnPolicyPpo, clipped_loss, joined, log_ratios
from embodied.algorithms.residual import ResidualLearner, with_residual
from embodied.config import (
    CollectionConfig,
    CriticConfig,
    ImprovementConfig,
    PpoConfig,
    ResidualConfig,
)
from embodied.data.experience import Transitions
from embodied.rollout.collector import Collector
from embodied.rollout.drivers import BestOfN, Stochastic
from embodied.spec import TrainingError
from sims.adapters import open_envs


@pytest.mark.parametrize("head", ["diffusion", "flow"])
def test_the_ppo_ratio_is_one_before_the_first_update(head):
    config = PpoConfig(warm_up=0)
    with closing(open_envs("embodied/PushT-v0", {}, 3, max_steps=10)) as envs:
        collector = Collector(envs, seed=0)
        policy = made.policy(collector.demonstrate(3), head=head, history=2, horizon=6, execute=4)
        driver = Stochastic(policy, policy.head, config.exploration)
        episodes = collector.collect("rollouts", driver, 5)
    decisions = driver.decisions(episodes, [np.arange(10.0)] * 5, CriticConfig(discount=0.9))
    learner = OnPolicyPpo(policy.head, policy.encoder.spec, config, sparse=False)
    samples = joined(decisions, learner.advantages(decisions)[0])
    assert samples.executed.tolist() == [8, 8, 4] * 5  # the time limit cuts the last chunk

    def log_ratio():
        rows, steps = samples.path.noisy.nonzero().T
        return log_ratios(policy.head, samples, rows, steps, config.exploration).sum(1)

    assert log_ratio().abs().max() < 1e-3
    learner.update(decisions, warming_up=False)
    assert log_ratio().abs().max() > 1e-2


def test_ppo_stops_pushing_past_the_clip():
    log_ratio = torch.tensor([1.5, 1.5, 0.5, 0.5]).log().requires_grad_()
    loss = clipped_loss(log_ratio, torch.tensor([1.0, -1, 1, -1]), clip=0.2)
    assert loss.item() == pytest.approx(-(1.2 - 1.5 + 0.5 - 0.8) / 4)
    assert torch.autograd.grad(loss, log_ratio)[0].tolist() == pytest.approx(
        [0, 1.5 / 4, -0.5 / 4, 0]
    )


def bandit(sparse, pay=lambda chunk: torch.where(chunk > 0, 0.8, 0.2)):
    """One state and a one-entry chunk. By default, a negative one pays 0.2 and others 0.8."""
    policy = made.policy([made.episode(np.zeros(9), np.arange(8) % 2)], horizon=1, execute=1)
    context = torch.zeros(256, policy.encoder.spec.size)
    critics = Critics(policy, CriticConfig(width=32, expectile=0.9, rate=3e-3), sparse)
    for _ in range(400):
        chunk = torch.randn(256, 1)
        reward = pay(chunk[:, 0])
        critics.update(Transitions(context, chunk, reward, torch.zeros(256), context))
    return policy, critics, context


@pytest.mark.parametrize("sparse", [True, False])
def test_iql_finds_the_rewards_and_their_expectile(sparse):
    _, critics, context = bandit(sparse)
    values = critics.value(context[:2], torch.tensor([[-1.0], [1.0]]))
    assert values.tolist() == pytest.approx([0.2, 0.8], abs=0.03)
    assert critics.v.value(critics.v(context[:1])).item() == pytest.approx(
        0.1 * 0.2 + 0.9 * 0.8, abs=0.04
    )


@pytest.mark.parametrize("without", ["imitation_weight", "ppo_weight"])
def test_each_loss_alone_moves_the_head_to_the_better_action(without):
    policy, critics, context = bandit(sparse=True)
    learner = Improvement(
        policy.head, ImprovementConfig(updates=30, batch=128, rate=2e-3, **{without: 0})
    )
    before = (policy.draw(context) > 0).float().mean()
    for _ in range(8):
        learner.iterate(context, critics)
    assert before < 0.8
    assert (policy.draw(context) > 0).float().mean() > 0.95


def test_the_residual_climbs_the_critics_within_its_bound():
    policy, critics, context = bandit(sparse=True, pay=torch.sigmoid)
    config, noise = ResidualConfig(reach=1, bound=0.3, width=32, rate=3e-3), torch.randn(256, 1)
    refined = with_residual(policy, config)
    assert torch.equal(refined.draw(context, noise), policy.draw(context, noise))
    ResidualLearner(refined, config).iterate(context, critics)
    before, after = (p.draw(context, noise).detach() for p in (policy, refined))
    assert (after - before).mean() > 0.2
    assert (after - before).abs().max() <= 0.3 + 1e-6


def test_a_non_finite_gradient_never_reaches_the_weights():
    layer = torch.nn.Linear(1, 1)
    with pytest.raises(TrainingError):
        Optimiser(layer, 0.1).step(layer(torch.tensor([torch.nan])).sum())
    assert layer.weight.isfinite().all()


def test_a_leap_is_taken_only_where_every_critic_expects_enough_of_it():
    policy = made.policy(action={"low": (-99, -99), "high": (99, 99)}, temperature=0.0)
    window = {"observation.state": np.zeros((2, 1, 3), np.float32)}
    window["observation.state"][1, 0, 2] = 5
    context, _ = policy.observe(window)
    own = policy.draw(context).detach()

    def scores(seen, chunks):
        """Both like the second entry raised, but one of them only in the first state."""
        first = (seen == context[0]).all(1)
        raised = (chunks - own[(~first).long()])[:, 1::2].mean(1)
        return torch.stack([raised, raised * first], 1)

    critics = Critics(policy, CriticConfig(width=8), sparse=True)
    critics.scores = scores

    def moved(margin):
        driver = BestOfN(policy, critics, CollectionConfig(candidates=1, noise=0.0, leap=margin))
        return np.sign((driver(np.arange(2), window) - policy.plan(window)).mean(1).round(3))

    assert moved(0.5).tolist() == [[0, 1], [0, 0]]
    assert not moved(3.0).any()
