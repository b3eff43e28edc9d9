"""The control loop at 30 Hz through ROS 2: two 640 x 480 cameras, a policy driving, recording on.

The simulated arm and its cameras run on the same cores. A script resumes after any hold.
"""

import re
import shutil
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import typer
from common import RUNS, row
from rig.lab import Lab, edited

from embodied.data.reading import read_dataset

FOLDER = RUNS / "robot-loop"
RATE = 30


def main(minutes: float = 10, learner: bool = False) -> None:
    out, policy = FOLDER / "recorded", FOLDER / "imitation"
    for folder in (out, FOLDER / "online"):
        shutil.rmtree(folder, ignore_errors=True)
    with Lab(FOLDER.resolve(), 2) as lab:
        robot = lab.simulate("--size", "640x480", "--rate", RATE)
        collect = ["collect", "--robot", robot, "--operator", "scripted", "--port", 0]
        train = [
            "train",
            "--data",
            FOLDER / "demos",
            "cores=1",
            "policy.horizon=8",
            "policy.execute=8",
        ]
        if not policy.exists():
            patient = edited(robot, "patient.yaml", limits={"lease": 1.0, "stale": 1.0})
            lab.embodied(
                *collect, "--robot", patient, "--out", FOLDER / "demos", "--episodes", 4
            ).attend()
            lab.embodied(*train, "stages=[imitate]", "imitate.updates=200", "--out", policy).finish(
                seconds=900
            )
        source = ["--policy", policy]
        if learner:
            settings = [
                "stages=[online]",
                "evaluation.trial=0",
                "online.rounds=999",
                "online.episodes=4",
            ]
            training = lab.embodied(
                *train,
                *source,
                *settings,
                "--robot",
                robot,
                "online.dagger.updates=150",
                "--out",
                FOLDER / "online",
            )
            source = ["--learner", training.expect("--learner '(.*)'")[1]]
        station = lab.embodied(
            *collect, *source, "--out", out, *[] if learner else ["--episodes", 9999]
        )
        threading.Thread(target=station.attend, kwargs={"holds": 999}, daemon=True).start()
        while "Running" not in station.output:
            time.sleep(0.1)
        memory = []
        for _ in range(round(minutes * 60)):
            time.sleep(1)
            memory.append(resident_mb(station.process.pid))
        station.stop()
    report(out, station.output, np.array(memory))


def resident_mb(process: int) -> float:
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1e3


def report(folder: Path, output: str, memory: np.ndarray) -> None:
    episodes, health = read_dataset(folder).episodes, Counter()
    seams, within, frames = [], [], 0
    for episode in episodes:
        health.update(episode.health)
        strides = np.abs(np.diff(episode.asked[:, :6], axis=0)).max(1)
        alone = ~episode.by_operator[1:] & ~episode.by_operator[:-1]
        seams += list(strides[alone & episode.decisions[1:]])
        within += list(strides[alone & ~episode.decisions[1:]])
        frames += sum(map(len, episode.observations["observation.images.front"].blocks())) - 1
    steps = health["steps"]
    row("Episodes, steps, frames stored", len(episodes), steps, frames)
    row("The policy's steps", sum((~episode.by_operator).sum() for episode in episodes))
    for name, count in sorted(health.items()):
        row(name, count, f"{count / steps:.2%}")
    row("Holds", dict(Counter(re.findall(r"HELD\. (.*?)[.\d]", output)[1:])))
    for name, strides in (("between chunks", seams), ("within chunks", within)):
        row(
            f"Step {name}, rad: median, 99th percentile", *np.percentile(strides, [50, 99]).round(4)
        )
    row(
        "Median memory by fifth of the time, MB",
        *(f"{np.median(p):.0f}" for p in np.array_split(memory, 5)),
    )


if __name__ == "__main__":
    typer.run(main)
