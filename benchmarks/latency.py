"""How long users wait: for an action, for the simulator, and for the command line."""

import statistics
import time
from pathlib import Path

import gymnasium
import numpy as np
import typer
from common import embodied, row

import policies
import sims  # noqa: F401
from embodied.data.reading import read_dataset
from embodied.evaluation import measure_latency


def main(run: Path) -> None:
    episode = read_dataset(run / "tests").episodes[0]
    row("policy.act", "Median", "99th percentile")
    stages = {s: policies.load(run / "stages" / s) for s in ("imitate", "online", "distill")}
    # In turns, since a machine's speed drifts.
    turns = [{s: measure_latency(p, episode) for s, p in stages.items()} for _ in range(10)]
    for stage in stages:
        median, p99 = np.median([(turn[stage].median, turn[stage].p99) for turn in turns], 0)
        row(stage, f"{median:.3f} ms", f"{p99:.3f} ms")

    row("Push-T environments", "Steps/s, ours", "Gymnasium's sync wrapper")
    for count in (1, 256, 4096):
        modes = ["vector_entry_point", "sync"][: 1 + (count <= 256)]
        row(count, *(f"{steps_per_second(count, mode):,.0f}" for mode in modes))

    for arguments, status in ((["--help"], 0), (["train", "push_t", "online.round=3"], 2)):
        times = [embodied(*arguments, status=status)[1].seconds for _ in range(5)]
        row(" ".join(arguments), f"{statistics.median(times):.2f} s")


def steps_per_second(count: int, mode: str) -> float:
    envs = gymnasium.make_vec("embodied/PushT-v0", count, vectorization_mode=mode)
    envs.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-0.1, 0.1, (max(30_000 // count, 30), count, 2))
    began = time.perf_counter()
    for action in actions:
        envs.step(action)
    return len(actions) * count / (time.perf_counter() - began)


if __name__ == "__main__":
    typer.run(main)
