"""The one evaluator, and the test of whether one policy is worse than another."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import torch

from embodied.data.episode import Episode, sound, success_is_reported
from embodied.data.frames import blocks
from embodied.rollout.collector import Batch, Source
from embodied.rollout.drivers import Deployed
from embodied.seeds import Purpose
from embodied.spec import Kind, Settings
from policies.network import hidden_precision
from policies.policy import Policy

WARM_UP, MAX_TIMING_MS = 20, 5000
_TWO_SIDED = NormalDist().inv_cdf(0.975)
_ONE_SIDED = NormalDist().inv_cdf(0.95)


class TaskScore(Settings):
    episodes: int
    success_rate: float


class Score(Settings):
    """Success is without help, and `None` where it is not reported. Intervals are 95%."""

    episodes: int
    success_rate: float | None
    interval: tuple[float, float] | None
    mean_steps: float
    mean_return: float
    return_error: float  # standard
    diverged: int = 0  # simulations that broke down; they count as failures
    with_help: float = 0.0  # the share that succeeded, with an operator's help or without
    operator_share: float = 0.0  # of the steps, in takeovers
    tasks: dict[str, TaskScore] = {}  # by instruction, if there are several

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> Score:
        count, successes = len(episodes), sum(e.succeeded and not e.helped for e in episodes)
        returns = np.array(
            [e.succeeded if e.rewards is None else e.rewards.sum() for e in episodes], float
        )
        steps = sum(map(len, episodes))
        judged = success_is_reported(episodes)
        return cls(
            episodes=count,
            success_rate=successes / count if judged else None,
            interval=wilson_interval(successes, count) if judged else None,
            mean_steps=steps / count,
            mean_return=returns.mean(),
            return_error=returns.std() / math.sqrt(max(count - 1, 1)),
            diverged=count - len(sound(episodes)),
            with_help=sum(episode.succeeded for episode in episodes) / count,
            operator_share=sum(e.by_operator.sum() for e in episodes if e.helped) / steps,
            tasks=_by_task(episodes) if judged else {},
        )

    def is_worse_than(self, other: Score) -> bool:
        """A one-sided test at 5%, on success or, where there is none, on the return."""
        if self.success_rate is None and other.success_rate is None:
            error = math.hypot(self.return_error, other.return_error)
            return other.mean_return - self.mean_return > _ONE_SIDED * error
        # Fisher's exact test. Near 100%, a normal approximation cries wolf at three failures.
        ours, theirs = (round((s.success_rate or 0) * s.episodes) for s in (self, other))
        ways = sum(
            math.comb(self.episodes, count) * math.comb(other.episodes, ours + theirs - count)
            for count in range(ours + 1)
        )
        return 20 * ways < math.comb(self.episodes + other.episodes, ours + theirs)


class Latency(Settings):
    """Of one decision, in milliseconds."""

    median: float
    p99: float


def _by_task(episodes: Sequence[Episode]) -> dict[str, TaskScore]:
    outcomes = defaultdict(list)
    for episode in episodes:
        outcomes[episode.task or ""].append(episode.succeeded and not episode.helped)
    scores = {
        task: TaskScore(episodes=len(won), success_rate=sum(won) / len(won))
        for task, won in sorted(outcomes.items())
    }
    return scores if len(scores) > 1 else {}


def wilson_interval(successes: int, count: int) -> tuple[float, float]:
    z = _TWO_SIDED
    centre = (successes + z**2 / 2) / (count + z**2)
    half = z * math.sqrt(successes * (count - successes) / count + z**2 / 4) / (count + z**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def evaluate(collector: Source, policy: Policy, count: int, name: str = "test") -> Score:
    return Score.of(collector.order(Batch(name, Deployed(policy), count, Purpose.TEST))())


def measure_latency(policy: Policy, episode: Episode, calls: int = 500) -> Latency:
    """Times `policy.act` on calls that run the network. The others only pop a queue."""
    times, shapes = list[float](), policy.interface.features
    seen = {name: next(blocks(episode.observations[name])) for name in shapes}
    for name in policy.interface.of_kind(Kind.IMAGE):  # they may have been shrunk already
        seen[name] = np.resize(seen[name], (1, *shapes[name]))
    with hidden_precision(torch.float32):
        for call in range(-WARM_UP, calls):
            if sum(times) > MAX_TIMING_MS and len(times) > 2:
                break
            observation = {name: values[call % len(values)] for name, values in seen.items()}
            policy.reset(episode.task)
            began = time.perf_counter()
            policy.act(observation)
            times.append(1e3 * (time.perf_counter() - began))
    policy.reset()
    median, p99 = np.percentile(times[min(WARM_UP, len(times) // 2) :], [50, 99])
    return Latency(median=median, p99=p99)
