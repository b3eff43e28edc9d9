"""What the relay needs of ROS, or of a driver without it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from threading import Event
from typing import Any


class Refusal(Exception):
    """The robot is not as its map says. The message is for the user."""


class Driver(ABC):
    """Writes each sensor's messages to its slot as they come, undecoded."""

    @abstractmethod
    def connect(self) -> dict[str, Any]:
        """Moves nothing. Returns each sensor's message type, and its definition if known."""

    @abstractmethod
    def move(self, setpoint: list[float], seconds: float) -> None:
        """`seconds` is for a controller that plans its own way there."""

    @abstractmethod
    def grip(self, name: str, position: float) -> None:
        """Returns at once."""

    def call(self, name: str, unwanted: Event) -> None:
        """Returns when the named call of the plan is done. An action is cancelled if unwanted."""
        raise Refusal("Only ROS has services and actions.")

    def poll(self) -> None:  # noqa: B027
        """Called at each beat, for devices that must be asked."""

    def rest(self) -> None:  # noqa: B027
        """No motion is wanted for now."""

    @abstractmethod
    def close(self) -> None: ...
