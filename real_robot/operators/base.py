"""What every input device gives, once per tick."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from real_robot.robot_map import AXES


@dataclass
class Intent:
    takeover: bool = False  # for as long as it is set
    push: np.ndarray = field(default_factory=lambda: np.zeros(len(AXES)))  # each from -1 to 1
    events: list[str] = field(default_factory=list)
    lost: str | None = None  # why the device cannot be heard


class Input(ABC):
    scripted = False
    has_stop = False  # then nothing moves while it is lost

    @abstractmethod
    def poll(self) -> Intent: ...

    def let_go(self) -> None:  # noqa: B027
        """A takeover that only lingers ends."""

    def close(self) -> None:  # noqa: B027
        pass


class Edges:
    """Turns buttons that are down into events, once per press."""

    def __init__(self) -> None:
        self._down: set[str] | None = None

    def __call__(self, down: set[str]) -> list[str]:
        before, self._down = self._down, down
        return [] if before is None else sorted(down - before)  # one that is stuck is no press
