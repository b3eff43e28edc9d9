"""LeRobot's v3 data sets. Reading needs only their Parquet files; lerobot itself writes them."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from embodied import files
from embodied.data.columns import REWARD, SUCCESS, TERMINATED, split_episodes
from embodied.data.episode import Dataset, Episode
from embodied.spec import ACTION, ActionSpec, InputError, Interface, is_image

# `next.done` is left alone: it is also set at a time limit.
_SIGNALS = {
    ACTION: ACTION,
    "next.reward": REWARD,
    "next.success": SUCCESS,
    "next.terminated": TERMINATED,
}


def recognises(path: Path) -> bool:
    return (path / "meta" / "info.json").is_file()


def read(path: Path) -> Dataset:
    import pyarrow as pa

    try:
        info = json.loads((path / "meta" / "info.json").read_bytes())
        if not str(info["codebase_version"]).startswith("v3."):
            raise InputError(f"{path} is LeRobot {info['codebase_version']}; only v3 can be read.")
        shapes = {
            name: tuple(feature["shape"])
            for name, feature in info["features"].items()
            if name in _SIGNALS
            or (name.startswith("observation.") and feature["dtype"] != "string")
        }
        if ACTION not in shapes:
            raise InputError(f"{path} has no action, only {', '.join(info['features'])}.")
        action = ActionSpec(shape=shapes[ACTION], rate_hz=info["fps"])
        features = {name: shape for name, shape in shapes.items() if name not in _SIGNALS}
        episodes = _read_episodes(path, info, {n: s for n, s in shapes.items() if not is_image(s)})
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        raise InputError(f"{path} is cut off or damaged: {error}") from error
    return Dataset(Interface(features=features, action=action), episodes)


def _read_episodes(path: Path, info: Any, shapes: dict[str, tuple[int, ...]]) -> list[Episode]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if not info["total_frames"]:
        return []
    order = ["episode_index", "frame_index"]
    tables = [
        pq.read_table(file, columns=[*order, *shapes]) for file in path.glob("data/*/*.parquet")
    ]
    if (frames := sum(map(len, tables))) != info["total_frames"]:
        raise InputError(
            f"{path} is cut off: it has {frames} of its {info['total_frames']} frames."
        )
    table = pa.concat_tables(tables).sort_by([(name, "ascending") for name in order])

    def column(name: str) -> np.ndarray:
        values = table[name].combine_chunks()
        values = getattr(values, "storage", values)  # matrices are an extension type
        while pa.types.is_nested(values.type):
            values = values.flatten()
        return values.to_numpy(zero_copy_only=False).reshape(frames, *shapes[name])

    _, lengths = np.unique(table["episode_index"].to_numpy(), return_counts=True)
    observations = {name: column(name) for name in shapes if name not in _SIGNALS}
    signals = {ours: column(theirs) for theirs, ours in _SIGNALS.items() if theirs in shapes}
    return split_episodes(observations, signals, lengths.cumsum(), str(path))


def write(dataset: Dataset, path: Path, rate_hz: int, task: str) -> None:
    try:
        from lerobot.datasets.lerobot_dataset import LeRobotDataset
    except ImportError as error:
        raise InputError(
            "Exporting needs lerobot. In embodied's checkout, run: pip install '.[lerobot]'"
        ) from error

    tables = [_columns(episode) for episode in dataset.episodes]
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
    features[ACTION]["names"] = dataset.interface.action.names
    with files.new_folder(path) as draft:
        target = LeRobotDataset.create(
            f"local/{path.name}", rate_hz, features=features, root=draft, use_videos=False
        )
        for table in tables:
            for step in range(len(table[ACTION])):
                target.add_frame(
                    {name: values[step] for name, values in table.items()} | {"task": task}
                )
            target.save_episode()
        target.finalize()


def _columns(episode: Episode) -> dict[str, np.ndarray]:
    last = np.arange(len(episode)) == len(episode) - 1
    columns = {name: values[:-1] for name, values in episode.observations.items()}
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
