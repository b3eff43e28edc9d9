"""Diffusion Policy's replay buffer: `data/<column>` and `meta/episode_ends`, in a folder or zip."""

import re
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from embodied.data.episode import Dataset
from embodied.data.frames import EncodedFrames, feature_shape, slices
from embodied.data.recordings import REWARD, SUCCESS, TERMINATED, require_length, split, to_episodes
from embodied.spec import ACTION, ActionSpec, InputError, Interface, Kind
from embodied.spec.observations import feature_names

_SIGNALS = {
    "action": ACTION,
    "actions": ACTION,
    "reward": REWARD,
    "rewards": REWARD,
    "success": SUCCESS,
    "is_success": SUCCESS,
    "terminated": TERMINATED,
}
_BOOKKEEPING = re.compile(r"dones?|truncated|timestamps?|index|\w+_index|next[._].*")


def recognises(path: Path) -> bool:
    return path.suffix == ".zip" or any((path / name).exists() for name in (".zgroup", "zarr.json"))


def read(path: Path) -> Dataset:
    import zarr

    try:
        store = zarr.storage.ZipStore(path, mode="r") if path.is_file() else path
        members = zarr.open_group(store, mode="r").members(max_depth=None)
        arrays = {name: array for name, array in members if isinstance(array, zarr.Array)}
        columns = {
            name.removeprefix("data/").replace("/", "."): array
            for name, array in sorted(arrays.items())
            if name.startswith("data/") and array.dtype.kind in "biuf"
        }
        signals = {_SIGNALS[key]: columns.pop(key) for key in _SIGNALS if key in columns}
        if ACTION not in signals or "meta/episode_ends" not in arrays:
            raise InputError(
                f"{path} needs data/action and meta/episode_ends, but it has "
                f"{', '.join(sorted(arrays)) or 'no arrays'}."
            )
        columns = {key: a for key, a in columns.items() if not _BOOKKEEPING.fullmatch(key)}
        features = dict(zip(feature_names(tuple(columns)), columns.values(), strict=True))
        shapes = {name: feature_shape(name, a.shape[1:], path) for name, a in features.items()}
        interface = Interface(features=shapes, action=ActionSpec(shape=signals[ACTION].shape[1:]))
        ends = np.asarray(arrays["meta/episode_ends"][:], int)
        recordings = split(
            {n: _whole(features[n], path) for n in interface.of_kind(Kind.STATE, Kind.PRIVILEGED)},
            {
                name: _whole(a, path) if name == ACTION else np.asarray(a[:])
                for name, a in signals.items()
            },
            ends,
            str(path),
        )
        for name in interface.of_kind(Kind.IMAGE, Kind.POINTS) if recordings else ():
            for recording, frames in zip(
                recordings, _frames(name, features[name], ends, path), strict=True
            ):
                recording.observations[name] = frames
    except (OSError, ValueError, RuntimeError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is cut off or damaged: {error}") from error
    return Dataset(interface, to_episodes(recordings, str(path)))


def _frames(name: str, array: Any, ends: np.ndarray, path: Path) -> Iterator[EncodedFrames]:
    require_length(name, array.shape[0], ends[-1], str(path))
    stored = [path] if path.is_file() else (path / array.path).rglob("*")
    stamps = [file.stat().st_mtime_ns for file in stored]
    complete = array.nchunks_initialized == array.nchunks

    def decode(start: int, end: int) -> Iterator[np.ndarray]:
        for block in slices(array, start, end):
            blank = (block == (array.fill_value or 0)).reshape(len(block), -1).all(1)
            if not complete and blank.any():
                raise ValueError("some of its chunks are missing")
            yield block

    for index, (start, end) in enumerate(pairwise([0, *ends.tolist()])):
        identity = repr((str(path.resolve()), array.path, len(stamps), sum(stamps), start, end))
        place = f"{name} in episode {index} of {path}"
        yield EncodedFrames(name, end - start, partial(decode, start, end), identity, place)


def _whole(array: Any, path: Path) -> np.ndarray:
    """Zarr reads a lost chunk as zeros, and leaves out a chunk that is all zeros.

    So a chunk may be absent only from a column that often rests at zero elsewhere too.
    """
    values: np.ndarray = array[:]
    if array.nchunks_initialized < array.nchunks:
        starts = np.arange(0, len(values), array.chunks[0])
        blank = (values == (array.fill_value or 0)).reshape(len(values), -1).all(1)
        stored = ~np.logical_and.reduceat(blank, starts)
        resting = blank[np.repeat(stored, np.diff(starts, append=len(values)))]
        essential = array.basename in ("action", "actions", "state")
        if not stored.all() and resting.sum() <= len(resting) / 10 and (stored.any() or essential):
            raise InputError(
                f"{path} is cut off: {array.path} has {array.nchunks_initialized} of its "
                f"{array.nchunks} chunks, and nothing from step {starts[stored.argmin()]}."
            )
    return values
