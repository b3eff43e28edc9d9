"""Steps and seconds to 95% on `push_t`, from one imitation policy: our default against PPO alone.

Each method trains in a real run, which is paused after a round to test its policy as it would be
deployed. Pauses are not timed, and test steps are not counted. A method has arrived at the first
test that reaches 95%.
"""

import json
import shutil
import time
from contextlib import suppress

import torch
import typer
from common import RUNS, imitation, row

from embodied import pipeline
from embodied.config_files import load_config
from embodied.evaluation import evaluate
from embodied.inputs import gather
from embodied.rollout.collector import Collector
from embodied.simulators import environments
from embodied.stages.online import METHODS

GOAL = 0.95
EPISODES = 500
SETTINGS = {
    "off-policy": ["stages=[online]", "online.rounds=40"],
    "PPO": ["stages=[online]", "online.method=ppo", "online.rounds=400", "online.episodes=256"],
}


class Arrived(Exception):
    pass


def main(seed: list[int] | None = None, cores: int = 2) -> None:
    row("Seed", "Method", "Success", "Environment steps", "Seconds")
    for number in seed or (0, 1, 2):
        for method in SETTINGS:
            path = RUNS / f"race-{method}-{number}.json"
            if not path.exists():
                path.write_text(json.dumps(race(method, number, cores)))
            success, steps, seconds = json.loads(path.read_text())[-1]
            row(number, method, f"{success:.1%}", f"{steps:,}", f"{seconds:.0f}")


def race(method: str, seed: int, cores: int) -> list[tuple[float, int, float]]:
    start, folder = imitation(seed) / "policy", RUNS / f"race-{method}-{seed}"
    shutil.rmtree(folder, ignore_errors=True)  # a resumed run could not be timed
    config = load_config("push_t", {"start": str(start), "seed": seed}, SETTINGS[method])
    tests = []

    def online_with_tests(session, given):
        began = time.perf_counter()
        for policy in METHODS[config.online.method](session, given):
            # Testing costs more than a round, so it waits until rollouts look close.
            if session.journal.curves["success"][-1][1] > 0.7:
                paused = time.perf_counter()
                with torch.random.fork_rng():
                    score = evaluate(Collector(envs, seed), policy, EPISODES)
                tests.append(
                    (score.success_rate, session.earlier_steps + session.env_steps, paused - began)
                )
                began += time.perf_counter() - paused
                if score.success_rate >= GOAL:
                    raise Arrived
        raise Arrived

    pipeline.STAGES["online"] = online_with_tests
    with environments(config.env, cores) as envs, suppress(Arrived):
        pipeline.train(config, gather(config, envs), envs, folder, cores)
    return tests


if __name__ == "__main__":
    typer.run(main)
