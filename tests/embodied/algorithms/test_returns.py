import made
import numpy as np
import pytest
import torch

from embodied.algorithms.returns import decision_returns, gae, window_returns
from embodied.data.contexts import observe
from embodied.data.episode import Outcome
from embodied.data.experience import Experience
from embodied.data.objective import Objective


@pytest.mark.parametrize(
    ("terminal", "weights"), [(True, [0.125, 0, 0, 0]), (False, [0.125, 0.125, 0.25, 0.5])]
)
def test_an_episode_may_end_inside_a_chunk(terminal, weights):
    gathered, weight, later = window_returns(np.array([1.0, 2, 4, 8]), terminal, 3, 0.5)
    assert gathered.tolist() == [1 + 1 + 1, 2 + 2 + 2, 4 + 4, 8]
    assert weight.tolist() == weights
    assert later.tolist() == [3, 4, 4, 4]


@pytest.mark.parametrize(("terminal", "last"), [(True, 0), (False, 0.25)])
def test_a_decision_lasts_until_the_next_through_a_takeover(terminal, last):
    rewards, kept = np.array([9.0, 1, 2, 8, 4, 2]), np.array([1, 1, 1, 0.5, 0.5, 0.5, 0.5])
    gathered, weight = decision_returns(rewards, terminal, np.array([1, 4]), 0.5, kept)
    assert gathered.tolist() == [1 + 1 + 1, 4 + 1]
    assert weight.tolist() == [0.125 * 0.5, last]


def test_gae_bootstraps_at_a_time_limit_and_never_crosses_episodes():
    # Two decisions cut off by a time limit, then a one-decision episode that terminates.
    advantages = gae(
        rewards=torch.tensor([1.0, 2, 3]),
        discounts=torch.tensor([0.5, 0.25, 0]),
        values=torch.tensor([1.0, 2, 1]),
        next_values=torch.tensor([2.0, 8, 100]),
        last=torch.tensor([False, True, True]),
        trace=0.5,
    )
    assert advantages.tolist() == [1 + 0.25 * 2, 2, 2]


def test_success_is_the_only_reward_and_unknown_outcomes_are_left_out():
    dense = np.full(3, 9, np.float32)
    episodes = [
        made.episode([0, 1, 2, 3], [5, 6, 7], rewards=dense),
        made.episode([0, 1, 2, 3], [5, 6, 7], Outcome.SUCCESS, rewards=dense),
        made.episode([4, 5, 6, 7], [1, 2, 3], Outcome.TIME_LIMIT, rewards=dense),
        made.episode([4, 5, 6, 6], [1, 2, 3], Outcome.TIME_LIMIT, has_last_observation=False),
    ]
    policy = made.policy(episodes, horizon=2, execute=2)
    experience = Experience(policy, episodes, Objective(sparse=True), discount=0.5, lookahead=2)
    rows = torch.arange(len(experience))
    near, far = experience.transitions(rows), experience.transitions(rows, look_ahead=True)
    assert near.reward.tolist() == [0, 0.5, 1, 0, 0, 0, 0, 0]
    assert near.discount.tolist() == [0.25, 0, 0, 0.25, 0.25, 0.5, 0.25, 0.5]
    assert far.reward.tolist() == [0.25, 0.5, 1, 0, 0, 0, 0, 0]
    assert far.discount.tolist() == [0, 0, 0, 0.125, 0.25, 0.5, 0.25, 0.5]
    torch.testing.assert_close(
        near.next_context[3:6], next(observe(policy, episodes[2:]))[0][[2, 3, 3]]
    )
