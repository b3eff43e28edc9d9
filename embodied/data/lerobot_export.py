"""Writes LeRobot v3, through lerobot itself."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from embodied import files
from embodied.data.episode import Dataset, Episode
from embodied.data.frames import blocks
from embodied.spec import ACTION, InputError, Kind
from embodied.spec.errors import needs_extra
from embodied.spec.observations import SENSORS, TASK


def write(dataset: Dataset, path: Path, rate_hz: int, task: str | None, default_task: str) -> None:
    """Images become videos. `task` replaces each episode's own instruction."""
    with needs_extra("lerobot", "Exporting"):
        from lerobot.datasets.lerobot_dataset import LeRobotDataset

    interface, first = dataset.interface, dataset.episodes[0]
    sensors = {n: s for n, s in interface.of_kind(*SENSORS).items() if n in first.observations}
    tables = [_columns(episode, sensors) for episode in dataset.episodes]
    for index, table in enumerate(tables):
        if differing := table.keys() ^ tables[0].keys():
            raise InputError(
                f"Only one of episodes 0 and {index} has {', '.join(sorted(differing))}, and "
                "LeRobot cannot mark a value as unknown. Export them as two data sets."
            )
    features: dict[str, dict[str, Any]] = {
        name: {"dtype": values.dtype.name, "shape": values.shape[1:], "names": None}
        for name, values in tables[0].items()
    }
    features[ACTION]["names"] = interface.action.names
    features |= {n: {"dtype": "float32", "shape": s, "names": None} for n, s in sensors.items()}
    for name in interface.of_kind(Kind.IMAGE):
        features[name] |= {"dtype": "video", "names": ["height", "width", "channels"]}

    with files.new_folder(path) as draft:
        target = LeRobotDataset.create(f"local/{path.name}", rate_hz, features=features, root=draft)
        for episode, table in zip(dataset.episodes, tables, strict=True):
            streams: dict[str, Iterator[Any]] = {n: iter(values) for n, values in table.items()}
            streams |= {n: chain.from_iterable(blocks(episode.observations[n])) for n in sensors}
            for _ in range(len(episode)):
                frame = {name: next(stream) for name, stream in streams.items()}
                target.add_frame(frame | {TASK: task or episode.task or default_task})
            target.save_episode(parallel_encoding=False)
        target.finalize()


def _columns(episode: Episode, sensors: dict[str, Any]) -> dict[str, np.ndarray]:
    last = np.arange(len(episode)) == len(episode) - 1
    columns = {n: values[:-1] for n, values in episode.observations.items() if n not in sensors}
    columns |= {
        ACTION: episode.actions,
        "next.done": last,
        "next.terminated": last & episode.terminal,
    }
    if episode.rewards is not None:
        columns["next.reward"] = episode.rewards
    if episode.judged:
        first = len(episode) - 1 if episode.success_step is None else episode.success_step
        columns["next.success"] = (np.arange(len(episode)) >= first) & episode.succeeded
    return {
        name: values[:, None] if values.ndim == 1 else values for name, values in columns.items()
    }
