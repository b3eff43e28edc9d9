"""Decode and shrink each frame once, into a cache from which batches are read at random."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from embodied import files
from embodied.data.episode import Episode
from embodied.data.frames import Frames, RawFrames
from embodied.progress import OnProgress
from embodied.spec import InputError, Kind
from embodied.spec.observations import dtype_of, kind_of
from policies.sensors.base import SensorEncoder
from policies.sensors.fusion import Sensors

LAYOUT = 1  # raise it when preparation changes, so that old files are not used
_PREPARED = "prepared "


class Whole(SensorEncoder):
    """For a VLA, which resizes images in its own way: they are only decoded."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, frames: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        return frames


def user_cache() -> Path:
    """It may be deleted whenever no run is training."""
    return Path(os.environ.get("EMBODIED_CACHE") or "~/.cache/embodied").expanduser() / "frames"


def prepare(
    episodes: Sequence[Episode],
    sensors: Sensors | Mapping[str, SensorEncoder],
    cache: Path,
    cores: int,
    on_progress: OnProgress = lambda *_: None,
    allow_empty: bool = False,
) -> list[Episode]:
    """The same episodes, with their frames as the sensors' encoders take them."""

    def one(episode: Episode) -> Episode:
        seen = episode.observations
        ready = {
            name: _prepared(name, seen[name], encoder, cache, allow_empty)
            for name, encoder in sensors.items()
        }
        return replace(episode, observations=seen | ready)

    done: list[Episode] = []
    with ThreadPoolExecutor(cores) as pool:
        for episode in pool.map(one, episodes):
            done.append(episode)
            on_progress("preparing frames", len(done), len(episodes))
    return done


def _prepared(
    name: str, frames: Frames, encoder: SensorEncoder, cache: Path, allow_empty: bool
) -> RawFrames:
    is_cloud = kind_of(name, encoder.shape) is Kind.POINTS
    ready_made = not is_cloud or frames.identity.startswith(_PREPARED)  # a cloud may need its crop
    if isinstance(frames, RawFrames) and frames.shape[1:] == encoder.shape and ready_made:
        return frames
    key = hashlib.sha256(repr((LAYOUT, frames.identity, encoder.recipe())).encode()).hexdigest()
    path, dtype = cache / key[:2] / key[2:32], np.dtype(dtype_of(name, encoder.shape))
    if not path.exists():
        with files.new_file(path, shared=True) as draft, draft.open("wb") as file:
            step = 0
            for block in frames.blocks():
                ready = encoder.prepare(torch.from_numpy(np.array(block))).contiguous().numpy()
                if ready.shape[1:] != encoder.shape:
                    raise InputError(f"{frames.place} has frames of shape {block.shape[1:]}.")
                if is_cloud and not allow_empty and not (filled := ready.any((1, 2))).all():
                    raise InputError(
                        f"{frames.place} is an empty point cloud at step {step + filled.argmin()}"
                        ", or has no point within policy.points.crop."
                    )
                file.write(ready)
                step += len(ready)
    count = path.stat().st_size // (int(np.prod(encoder.shape)) * dtype.itemsize)
    return RawFrames(path, 0, (count, *encoder.shape), dtype, _PREPARED + key, frames.place)
