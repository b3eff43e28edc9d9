"""Our own format: a folder of safetensors files, each holding whole episodes and never changed."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from embodied import files
from embodied.data.episode import Dataset, Episode, Outcome
from embodied.spec import InputError, Interface, check_version

FORMAT_VERSION = 1
SUFFIX = ".episodes.safetensors"
_PER_STEP = ("actions", "rewards", "actors", "decisions")
_PER_EPISODE = (
    "outcome",
    "judged",
    "has_last_observation",
    "success_step",
    "seed",
    "policy_version",
)


def write_shard(path: Path, interface: Interface, episodes: Sequence[Episode]) -> None:
    tensors = {}
    for index, episode in enumerate(episodes):
        columns = episode.observations | {name: getattr(episode, name) for name in _PER_STEP}
        for name, values in columns.items():
            if values is not None:
                tensors[f"{index}/{name}"] = np.ascontiguousarray(values)
    header = {
        "format_version": FORMAT_VERSION,
        "interface": interface.model_dump(mode="json"),
        "episodes": [{name: getattr(e, name) for name in _PER_EPISODE} for e in episodes],
    }
    files.write_bytes(path, save(tensors, {"embodied": json.dumps(header)}))


def read_shard(path: Path) -> Dataset:
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["embodied"])
            check_version(header["format_version"], FORMAT_VERSION, str(path))
            interface, stored = Interface.model_validate(header["interface"]), set(file.keys())
            episodes = []
            for index, facts in enumerate(header["episodes"]):
                names = [name for name in _PER_STEP if f"{index}/{name}" in stored]
                steps = {name: file.get_tensor(f"{index}/{name}") for name in names}
                seen = {name: file.get_tensor(f"{index}/{name}") for name in interface.states}
                facts["outcome"] = Outcome(facts["outcome"])
                episodes.append(Episode(seen, **steps, **facts))
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is cut off or damaged: {error}") from error
    return Dataset(interface, episodes)


def shards(path: Path) -> list[Path]:
    """Of one file, a folder of episodes, or a run."""
    if path.is_file():
        return [path] if path.name.endswith(SUFFIX) else []
    return sorted([*path.glob(f"*{SUFFIX}"), *path.glob(f"episodes/*{SUFFIX}")])


def read(path: Path) -> Dataset:
    first, *others = shards(path)
    dataset = read_shard(first)
    for shard in others:
        part = read_shard(shard)
        dataset.interface.require(part.interface, str(first), str(shard))
        dataset.episodes.extend(part.episodes)
    return dataset
