"""What ROS 1 and ROS 2 have in common: the messages, and the checks before anything moves."""

from __future__ import annotations

import difflib
import importlib
import math
import time
from abc import abstractmethod
from threading import Event
from typing import Any, Callable

from .driver import Driver, Refusal
from .slots import Slot

COMMAND = "command"
POSITION = "$position"  # in a gripper's fields


class Ros(Driver):
    """An endpoint of the plan has a `kind` (topic, service or action), `name` and `type`."""

    def __init__(self, plan: dict[str, Any], sensors: dict[str, Slot]) -> None:
        self._plan, self._sensors = plan, sensors
        self._endpoints: dict[str, dict[str, Any]] = plan["endpoints"]
        self._types: dict[str, Any] = {}

    @abstractmethod
    def _listen(self, topic: str) -> None:
        """Subscribe, if that has not been done and can be. Fills in `_types`."""

    @abstractmethod
    def _topics(self) -> dict[str, str]:
        """Each topic's type."""

    @abstractmethod
    def _open(self, key: str) -> None: ...

    @abstractmethod
    def _complaint(self, key: str) -> str | None:
        """Why the endpoint cannot be used, so far."""

    @abstractmethod
    def _blank(self, key: str) -> Any:
        """A message, request or goal for the endpoint."""

    @abstractmethod
    def _send(self, key: str, message: Any, unwanted: Event | None = None) -> None:
        """With `unwanted`, it waits for the end."""

    @abstractmethod
    def _now(self) -> Any: ...

    @abstractmethod
    def _duration(self, seconds: float) -> Any: ...

    def connect(self) -> dict[str, Any]:
        for key, endpoint in self._endpoints.items():
            self._open(key)
            if key != COMMAND:
                try:
                    fill(self._blank(key), endpoint["fields"], 0.0)
                except (AttributeError, AssertionError, TypeError, ValueError) as error:
                    raise Refusal(
                        f"The fields for {endpoint['name']} are wrong: {error}"
                    ) from error
        best, deadline = -math.inf, 0.0
        while True:
            began = time.monotonic()
            found = [*map(self._silence, self._sensors), *map(self._complaint, self._endpoints)]
            if not any(found):
                return self._types
            # Discovery is slow on a busy machine, so patience runs from the last thing found.
            progress = len(self._types) + found.count(None)
            if progress > best:
                best, deadline = progress, time.monotonic() + self._plan["patience"]
            elif began > deadline:
                raise Refusal("\n".join(dict.fromkeys(filter(None, found))))
            time.sleep(0.05)

    def move(self, setpoint: list[float], seconds: float) -> None:
        plan, message = self._plan, self._blank(COMMAND)
        if plan["kind"] == "positions":
            message.data = setpoint
        elif plan["kind"] == "trajectory":  # its stamp stays zero, which means now
            point = load("trajectory_msgs/msg/JointTrajectoryPoint")()
            point.positions, point.time_from_start = setpoint, self._duration(seconds)
            message.joint_names, message.points = plan["joints"], [point]
        else:
            message.header.stamp, message.header.frame_id = self._now(), plan["frame"]
            first, second = dict(zip("xyz", setpoint)), setpoint[3:]
            if plan["kind"] == "pose":
                length = math.hypot(*second)
                turn = {axis: value / length for axis, value in zip("xyzw", second)}
                fill(message.pose, {"position": first, "orientation": turn})
            else:
                fill(message.twist, {"linear": first, "angular": dict(zip("xyz", second))})
        self._send(COMMAND, message)

    def grip(self, name: str, position: float) -> None:
        self._send(name, fill(self._blank(name), self._endpoints[name]["fields"], position))

    def call(self, name: str, unwanted: Event) -> None:
        self._send(name, fill(self._blank(name), self._endpoints[name]["fields"]), unwanted)

    def _await(self, key: str, done: Callable[[], bool], unwanted: Event | None = None) -> None:
        endpoint, began = self._endpoints[key], time.monotonic()
        while not done():
            if unwanted and unwanted.is_set():
                raise Refusal(f"{endpoint['name']} was cancelled.")
            if time.monotonic() - began > endpoint["timeout"]:
                raise Refusal(f"{endpoint['name']} did not end within {endpoint['timeout']:g} s.")
            time.sleep(0.005)

    def _silence(self, topic: str) -> str | None:
        self._listen(topic)
        if topic in self._types and self._sensors[topic].age() < math.inf:
            return None
        topics = self._topics()
        if topic in topics:
            return f"The topic {topic} ({topics[topic]}) is silent: no message came."
        return f"Nobody publishes {topic}. {instead(topic, topics)}"


def instead(name: str, found: dict[str, str]) -> str:
    others = {other: kind for other, kind in found.items() if other not in _EVERYWHERE}
    nearest = difflib.get_close_matches(name, others, n=8, cutoff=0)
    listed = ", ".join(f"{other} ({others[other]})" for other in nearest)
    return f"Found instead: {listed or 'nothing'}."


_EVERYWHERE = ("/rosout", "/rosout_agg", "/parameter_events")


def load(name: str) -> Any:
    """The class of `package/folder/Name`."""
    package, folder, short = name.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.{folder}"), short)
    except (ImportError, AttributeError) as error:
        raise Refusal(f"ROS does not know the type {name}. Is its workspace sourced?") from error


def fill(message: Any, fields: dict[str, Any], position: float | None = None) -> Any:
    for name, value in fields.items():
        old = getattr(message, name)
        if isinstance(value, dict):
            fill(old, value, position)
            continue
        # YAML does not tell 20 from 20.0, and ROS 2 does.
        real = isinstance(old, float) or getattr(old, "typecode", "") in ("d", "f")
        convert: Callable[[Any], Any] = float if real else lambda entry: entry
        entries = value if isinstance(value, list) else [value]
        entries = [convert(position if entry == POSITION else entry) for entry in entries]
        setattr(message, name, entries if isinstance(value, list) else entries[0])
    return message


def check_reply(name: str, reply: Any) -> None:
    if not getattr(reply, "success", True):
        raise Refusal(f"{name} failed. {getattr(reply, 'message', '')}".strip())
