"""The test of a quadrotor's policy: five seconds from starts that training never sees."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from embodied.evaluation import wilson_interval
from embodied.flight.record import FlightRecord, FlightScore
from embodied.seeds import derive
from embodied.spec import InputError
from policies.flight import FlightPolicy
from policies.folders import policy_folder
from sims import QUADROTOR_IDS, FlightTask
from sims.quadrotor import fields
from sims.quadrotor.airframe import Airframe
from sims.quadrotor.dynamics import RATE_HZ
from sims.quadrotor.env import QuadrotorVectorEnv

ENVS = {env_id: task for task, env_id in QUADROTOR_IDS.items()}
STEPS = 5 * RATE_HZ
MAX_EPISODES = 65_536
SHOWN = 3  # flights whose paths are kept
PASS_SURVIVAL = 0.95
PASS_ERROR = {"hover": 0.08, "track": 0.15}  # m


class Flights(NamedTuple):
    score: FlightScore
    errors: Tensor  # (steps, episodes), in metres; NaN after a crash
    paths: Tensor  # (steps, SHOWN, 6): the estimated position, then the target's


@torch.no_grad()
def fly(
    policy: FlightPolicy, airframe: Airframe, task: FlightTask, episodes: int, seed: int
) -> Flights:
    errors, crashes, paths = [], [], []
    with closing(QuadrotorVectorEnv(episodes, task, airframe, STEPS)) as envs:
        observation, _ = envs.reset(seed=derive(seed, "test"))
        memory = policy.blank_memory(episodes)
        target = fields.TARGET - fields.ESTIMATE
        for _ in range(STEPS):
            speeds, memory = policy(torch.from_numpy(observation), memory)
            observation, _, terminated, _, info = envs.step(speeds)
            errors.append(torch.tensor(info["error"]))
            crashes.append(torch.from_numpy(terminated))
            paths.append(
                torch.from_numpy(observation[:SHOWN, [0, 1, 2, *range(target, target + 3)]])
            )
    down = torch.stack(crashes).cumsum(0) > 0
    error, survived = torch.stack(errors).masked_fill(down, torch.nan), ~down[-1]
    survivors = int(survived.sum())
    settled = error[-RATE_HZ:, survived].mean().item() if survivors else None
    score = FlightScore(
        episodes=episodes,
        success_rate=survivors / episodes,
        interval=wilson_interval(survivors, episodes),
        mean_steps=((~down).sum(0) + down[-1]).float().mean().item(),
        error_m=settled,
        passed=survivors >= PASS_SURVIVAL * episodes and (settled or 0) <= PASS_ERROR[task],
    )
    return Flights(score, error, torch.stack(paths).masked_fill(down[:, :SHOWN, None], torch.nan))


def test_saved(
    policy: FlightPolicy, path: Path, env_id: str | None, episodes: int, seed: int
) -> FlightScore:
    """On the airframe that it was trained for. `env_id` may name the other task."""
    record = FlightRecord.read(policy_folder(path))
    if env_id and env_id not in ENVS:
        raise InputError(f"A quadrotor's policy flies in {' or '.join(ENVS)}, not in {env_id}.")
    if episodes > MAX_EPISODES:
        raise InputError(f"A quadrotor's test has at most {MAX_EPISODES:,} episodes.")
    torch.set_num_threads(1)
    return fly(policy, record.airframe, ENVS.get(env_id or "", record.task), episodes, seed).score
