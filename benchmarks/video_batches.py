"""Training batches from a LeRobot video data set, beside lerobot's own reader; and peak memory.

The data is scripted PickPlace, from two cameras, as lerobot itself encodes it. A sample is two
frames of each camera, their states, and 16 actions.
"""

import tempfile
import time
from pathlib import Path

import torch
import typer
from common import RUNS, calls_per_second, embodied, row

from embodied.data.demonstrations import Demonstrations
from embodied.data.prepared import prepare
from embodied.data.reading import fitted, read_dataset
from embodied.spec import Interface, Kind
from policies.config import PolicyConfig
from policies.fitting import untrained

BATCH, HISTORY, HORIZON = 64, 2, 16


def main(side: int = 96, episodes: int = 20, memory: bool = True) -> None:
    torch.set_num_threads(1)
    row("Frames", "Side", "Preparation", "Cache", "Ours, samples/s", "lerobot's", "Ratio")
    videos = RUNS / f"videos-{side}-{episodes}"
    if not videos.exists():
        embodied("data", "export", recorded(side, episodes), "--out", videos)
    with tempfile.TemporaryDirectory() as cache:
        began, dataset = time.perf_counter(), read_dataset(videos)
        read = dataset.interface.of_kind(Kind.STATE, Kind.IMAGE)
        interface = Interface(features=read, action=dataset.interface.action)
        found = fitted(dataset, interface, "the policy", "the data")
        config = PolicyConfig(head="flow", history=HISTORY, horizon=HORIZON, images={"size": side})
        policy = untrained(
            config, interface, *zip(*((e.observations, e.actions) for e in found), strict=True)
        )
        batches = Demonstrations(policy, prepare(found, policy.sensors, Path(cache), cores=1))
        seconds = time.perf_counter() - began
        size = sum(path.stat().st_size for path in Path(cache).glob("*/*"))
        ours = BATCH * calls_per_second(lambda: batches.draw(BATCH))
    theirs = max(lerobot_rate(videos, read, backend) for backend in ("torchcodec", "pyav"))
    cost = f"{seconds:.1f} s", f"{size / 1e6:.0f} MB"
    row(sum(map(len, found)), side, *cost, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.0f}")

    if memory:
        row("Episodes", "On disk", "Peak memory of imitation")
    for count in (50, 500) if memory else ():
        data = recorded(side, count)
        with tempfile.TemporaryDirectory() as out:
            _, cost = embodied(
                "train", "--data", data, "--out", out, "stages=[imitate]", "imitate.updates=200"
            )
        size = sum(path.stat().st_size for path in data.iterdir())
        row(count, f"{size / 1e9:.2f} GB", f"{cost.peak_gb:.2f} GB")


def recorded(side: int, episodes: int) -> Path:
    folder = RUNS / f"episodes-{side}-{episodes}"
    if not folder.exists():
        options = f"env.options={{sensors: [rgb], resolution: {side}}}"
        embodied(
            "collect",
            "--env",
            "embodied/PickPlace-v0",
            options,
            "--episodes",
            episodes,
            "--out",
            folder,
        )
    return folder


def lerobot_rate(root: Path, features: dict, backend: str) -> float:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    windows = {name: [step / 10 for step in range(1 - HISTORY, 1)] for name in features}
    windows["action"] = [step / 10 for step in range(HORIZON)]
    dataset = LeRobotDataset(
        "local/set", root, delta_timestamps=windows, video_backend=backend, return_uint8=True
    )
    sampler = torch.utils.data.RandomSampler(dataset, replacement=True, num_samples=10**6)
    batches = iter(torch.utils.data.DataLoader(dataset, BATCH, sampler=sampler))
    return BATCH * calls_per_second(lambda: next(batches), spell=0.5)


if __name__ == "__main__":
    typer.run(main)
