"""An episode that is recorded step by step, with its frames compressed as they come."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from embodied.data.episode import Episode
from embodied.data.packing import Packed, codec_for, compress
from embodied.spec import Features, Observations
from embodied.spec.observations import SENSORS, dtype_of, kind_of


def pack(observation: Observations) -> dict[str, np.ndarray]:
    """With each frame as an array of bytes."""
    return {
        name: np.frombuffer(compress(values), np.uint8)
        if kind_of(name, values.shape) in SENSORS
        else np.array(values)
        for name, values in observation.items()
    }


def packed_episode(
    seen: Sequence[Observations], features: Features, actions: Any, **facts: Any
) -> Episode:
    """From what `pack` gave. It is to be stored, and its frames can only be read from there."""
    observations: Observations = {}
    for name, shape in features.items():
        column = [each[name] for each in seen]
        if kind_of(name, shape) in SENSORS:
            observations[name] = Packed(codec_for(shape, dtype_of(name, shape)), column)
        else:
            observations[name] = np.array(column)
    return Episode(observations, np.array(actions, np.float32), **facts)
