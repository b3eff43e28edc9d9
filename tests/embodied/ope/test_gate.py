"""On a line: an action is the step taken, and success is passing 1, within 12 steps."""

import made
import numpy as np
import pytest
import torch

from embodied.algorithms.iql import Critics
from embodied.config import CriticConfig, GateConfig
from embodied.data.episode import Outcome
from embodied.data.experience import Experience
from embodied.data.objective import Objective
from embodied.ope.fqe import fitted_q
from embodied.ope.gate import Estimate, Verdict, decide, judge, margin_for
from embodied.ope.world_model import WorldModel

CONFIG = GateConfig(width=48, batch=256, rollouts=32, model_updates=500, fqe_updates=600)
DISCOUNT = 0.9


@pytest.fixture(scope="module")
def line():
    torch.manual_seed(0)
    rng, episodes = np.random.default_rng(0), []
    for _ in range(400):
        steps = rng.uniform(-0.15, 0.35, 12)
        passed = np.flatnonzero(steps.cumsum() > 1)
        steps = steps[: passed[0] + 1] if len(passed) else steps
        outcome = Outcome.SUCCESS if len(passed) else Outcome.TIME_LIMIT
        episodes.append(made.episode(np.append(0, steps.cumsum()), steps, outcome))

    def walker(step):
        policy = made.policy(
            episodes, head="one_step", history=1, horizon=1, execute=1, actions="absolute"
        )
        policy.head.network.start_at(((step - policy.codec.mean) / policy.codec.scale).item())
        return policy

    experience = Experience(walker(0), episodes, Objective(sparse=True), DISCOUNT, lookahead=1)
    critics, model = (
        Critics(walker(0), CriticConfig(width=48), sparse=True),
        WorldModel(walker(0), CONFIG),
    )
    for step in range(CONFIG.model_updates):
        critics.update(experience.transitions(experience.pick(256)))
        model.update(experience, step)
    return walker, model, critics, experience


def test_fqe_finds_the_discounted_value(line):
    walker, *_, experience = line
    values = fitted_q([walker(0.3), walker(0.15)], experience, CONFIG).mean((1, 2))
    assert values.tolist() == pytest.approx([DISCOUNT**3, DISCOUNT**6], abs=0.06)


def test_am_q_is_the_mean_value_along_the_true_path(line):
    walker, model, critics, experience = line
    policy = walker(0.3)
    context, _ = policy.observe({"observation.state": np.array([0, 0.3, 0.6, 0.9])[:, None, None]})
    expected = (critics.value(context, policy.draw(context)).sum().item() + 8) / 12
    assert model.imagine(policy, critics, experience).am_q.mean().item() == pytest.approx(
        expected, abs=0.03
    )


@pytest.mark.parametrize(
    ("step", "verdict"), [(0.25, Verdict.ACCEPT), (0.075, Verdict.UNSURE), (0.0, Verdict.REJECT)]
)
def test_the_gate_tells_better_from_the_same_and_from_worse(line, step, verdict):
    walker, *estimators = line
    assert judge(walker(0.075), walker(step), *estimators, CONFIG).verdict is verdict


def test_it_can_be_told_to_wait_for_failures(line):
    walker, *estimators, experience = line
    ends = experience["discount"][:, 0] == 0
    failures = experience.episode_count - int(ends.sum())
    config = CONFIG.model_copy(update={"failures": failures + 1})
    assert experience.failure_count == failures
    judgement = judge(walker(0.075), walker(0.25), *estimators, experience, config)
    assert judgement.verdict is Verdict.UNSURE


@pytest.mark.parametrize(
    ("gains", "error", "verdict"),
    [
        ((0.2, 0.2, 0.0), 0.01, Verdict.ACCEPT),
        ((0.2, 0.2, 0.2), 0.3, Verdict.UNSURE),  # within the error
        ((0.005, 0.2, 0.2), 0.001, Verdict.UNSURE),  # within the margin
        ((0.2, 0.0, 0.2), 0.01, Verdict.UNSURE),  # only the critics are pleased
        ((0.2, 0.2, -0.1), 0.01, Verdict.REJECT),
        ((0.2, -0.2, 0.3), 0.01, Verdict.REJECT),
    ],
)
def test_only_a_clear_and_uncontradicted_gain_is_accepted(gains, error, verdict):
    estimates = [Estimate(incumbent=-1, candidate=gain - 1, error=error) for gain in gains]
    assert decide(*estimates, margin=0.02, doubt=1) is verdict


def test_the_margin_grows_as_a_candidate_strays_from_the_recorded_actions(line):
    walker, *estimators = line
    # Recorded steps are uniform from -0.15 to 0.35: 0.125 from their middle, and 0.375 from 0.475.
    margin = judge(walker(0.1), walker(0.475), *estimators, CONFIG).margin
    assert margin == pytest.approx(CONFIG.margin + CONFIG.caution * (3 - 1) ** 2, rel=0.15)
    assert judge(walker(0.475), walker(0.1), *estimators, CONFIG).margin == CONFIG.margin


@pytest.mark.parametrize(("episodes", "margin"), [(50, 0.395), (250, 0.095), (5000, 0.095)])
def test_a_long_step_needs_a_larger_gain_where_data_is_scarce(episodes, margin):
    assert margin_for(2.0, 3.0, episodes, GateConfig()) == pytest.approx(margin, abs=1e-4)
    assert margin_for(2.0, 1.5, episodes, GateConfig()) == 0.02
