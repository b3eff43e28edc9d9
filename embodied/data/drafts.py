"""An episode that is still being recorded, step by step."""

from typing import Any

import numpy as np

from embodied.data.episode import Episode
from embodied.data.packing import Packed
from embodied.spec import Observations
from embodied.spec.observations import SENSORS, kind_of


class Draft:
    def __init__(self) -> None:
        self._states: dict[str, list[np.ndarray]] = {}
        self._frames: dict[str, Packed] = {}

    def see(self, observation: Observations) -> None:
        for name, values in observation.items():
            if kind_of(name, values.shape) in SENSORS:
                self._frames.setdefault(name, Packed.like(values)).add(values)
            else:
                self._states.setdefault(name, []).append(values)

    def episode(self, actions: Any, **facts: Any) -> Episode:
        """To be stored; its frames can only be read from there."""
        states = {name: np.array(values) for name, values in self._states.items()}
        return Episode(states | self._frames, np.array(actions, np.float32), **facts)
