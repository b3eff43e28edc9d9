import made
import numpy as np
import pytest
from scipy import stats

from embodied.data.episode import Outcome
from embodied.evaluation import Score, wilson_interval
from embodied.seeds import Purpose, episode_seeds


def score(successes, count):
    outcomes = [Outcome.SUCCESS] * successes + [Outcome.TIME_LIMIT] * (count - successes)
    return Score.of([made.episode([0, 0], [0], o, rewards=np.zeros(1)) for o in outcomes])


@pytest.mark.parametrize(("successes", "count"), [(0, 10), (7, 10), (990, 1000), (1000, 1000)])
def test_the_interval_equals_scipys(successes, count):
    expected = stats.binomtest(successes, count).proportion_ci(method="wilson")
    assert wilson_interval(successes, count) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("before", [160, 200])
def test_worse_agrees_with_scipys_exact_test(before):
    earlier = score(before, 200)
    for now in range(100, 151):
        p = stats.fisher_exact([[now, 150 - now], [before, 200 - before]], "less").pvalue
        assert score(now, 150).is_worse_than(earlier) == (p < 0.05)


def test_training_trials_and_tests_never_share_a_seed():
    drawn = [seed for purpose in Purpose for seed in episode_seeds(purpose, 1000, "one name")]
    assert len(set(drawn)) == 3000
