"""Open a data set of any supported format, check it, and fit it to an environment or policy."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from embodied.data import lerobot_v3, store, zarr_buffer
from embodied.data.episode import Dataset, Episode
from embodied.spec import STATE, STATE_ALIASES, Features, InputError, Interface, describe


def read_dataset(path: Path) -> Dataset:
    if not path.exists():
        raise InputError(f"The data set {path} does not exist.")
    if lerobot_v3.recognises(path):
        dataset = lerobot_v3.read(path)
    elif zarr_buffer.recognises(path):
        dataset = zarr_buffer.read(path)
    elif store.shards(path):
        dataset = store.read(path)
    else:
        raise InputError(
            f"{path} holds no data set: no LeRobot v3 (meta/info.json), no zarr replay buffer "
            f"(.zgroup or zarr.json) and no episodes of embodied's own (*{store.SUFFIX})."
        )
    if not dataset.episodes:
        raise InputError(f"The data set {path} is empty.")
    for index, episode in enumerate(dataset.episodes):
        episode.check(f"Episode {index} of {path}")
    return dataset


def renamed(dataset: Dataset, names: Mapping[str, str]) -> Dataset:
    """`names` maps a feature's name in the data to the name that it should have."""

    def rename[T](by_name: Mapping[str, T]) -> dict[str, T]:
        kept = {name: value for name, value in by_name.items() if name not in names}
        return kept | {new: by_name[old] for old, new in names.items() if old in by_name}

    interface = Interface(
        features=rename(dataset.interface.features), action=dataset.interface.action
    )
    episodes = [replace(e, observations=rename(e.observations)) for e in dataset.episodes]
    return Dataset(interface, episodes)


def fitted(dataset: Dataset, wanted: Interface, ours: str, theirs: str) -> list[Episode]:
    """The episodes with only the wanted features. `ours` and `theirs` name the two sides."""
    shapes: Features = dict(dataset.interface.features)
    for name, shape in wanted.features.items():
        if name in shapes and {shape, shapes[name]} == {(), (1,)}:  # LeRobot has no scalars
            shapes[name] = shape
    if missing := {name: shape for name, shape in wanted.features.items() if name not in shapes}:
        raise InputError(
            f"A feature is missing: {theirs} has {describe(shapes)}, but {ours} needs "
            f"{describe(missing)}. If only the name differs, map it: "
            f"'rename={{NAME_IN_THE_DATA: {next(iter(missing))}}}'"
        )
    for name in {f"observation.{alias}" for alias in STATE_ALIASES[2:]} - wanted.features.keys():
        if name in shapes and shapes[name] == wanted.features.get(STATE):
            raise InputError(
                f"Either {STATE} or {name} of {theirs} could be the state of {ours}. Choose with "
                f"'rename={{{name}: {STATE}}}' or 'rename={{{name}: observation.unused}}'."
            )
    wanted.require(Interface(features=shapes, action=dataset.interface.action), ours, theirs)
    _check_range(dataset, wanted, ours, theirs)
    return [
        replace(
            episode,
            observations={
                name: episode.observations[name].reshape(-1, *shape)
                for name, shape in wanted.features.items()
            },
        )
        for episode in dataset.episodes
    ]


def _check_range(dataset: Dataset, wanted: Interface, ours: str, theirs: str) -> None:
    """Actions in other units have the right shape. A little overshoot is only clipping."""
    low, high = wanted.action.bounds()
    actions = np.concatenate([episode.actions for episode in dataset.episodes])
    slack = (high - low) / 2
    outside = ((actions < low - slack) | (actions > high + slack)).mean(0)
    # Data that is scaled to ±1 lies in a corner of a large range, and partly outside it.
    cornered = np.ptp(actions, axis=0) < np.nan_to_num(high - low, posinf=0) / 20
    outside = np.where(cornered, ((actions < low) | (actions > high)).mean(0), outside)
    if outside.max() > 0.2:
        entry = outside.argmax()
        raise InputError(
            f"The actions differ in range: entry {entry} of {ours} is within {low[entry]:g} to "
            f"{high[entry]:g}, but in {theirs} it runs from {actions[:, entry].min():g} to "
            f"{actions[:, entry].max():g}. Are they in other units?"
        )
