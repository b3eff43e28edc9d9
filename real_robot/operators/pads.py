"""Gamepads and SpaceMice, through a Joy topic or through lerobot."""

import time
from typing import Any

import numpy as np

from embodied.spec import InputError
from real_robot import messages
from real_robot.link import Feed, Link
from real_robot.operators.base import Edges, Input, Intent
from real_robot.robot_map import AXES, Device
from real_robot.senses import VALUES, Sense

DEAD_ZONE = 0.1
SILENCE = 0.5  # s; an unplugged pad sends no last message
LINGER = 0.5  # s for which a takeover outlasts a push, since a stick passes through its centre
_LEROBOT_EVENTS = {"success": "success", "rerecord_episode": "discard"}


class _Pad(Input):
    _until = 0.0

    def let_go(self) -> None:
        self._until = 0.0

    def _touched(self, push: np.ndarray, events: list[str]) -> bool:
        if push.any() or {"open", "close"} & {*events}:
            self._until = time.monotonic() + LINGER
        return time.monotonic() < self._until


class Joy(_Pad):
    def __init__(self, device: Device, link: Link) -> None:
        assert device.joy is not None
        self._device, self.scripted, self._edges = device, device.scripted, Edges()
        self._feed = Feed(link, Sense(device.joy, self._read))
        self._feed.require(0)
        self._edges(self._down(self._feed.message))
        self.has_stop = "stop" in device.buttons

    def poll(self) -> Intent:
        # A tap may begin and end between two ticks.
        events = [event for sent in self._feed.news() for event in self._edges(self._down(sent))]
        if self._feed.age > SILENCE:
            return Intent(lost=self._feed.problem or f"Nothing comes on {self._feed.topic}.")
        push, down = self._feed.value, self._down(self._feed.message)
        has_button = "takeover" in self._device.buttons
        takeover = "takeover" in down if has_button else self._touched(push, events)
        return Intent(takeover, push * takeover, events)

    def _down(self, message: Any) -> set[str]:
        # A SpaceMouse lists a button only once it has been used.
        pressed = message.buttons.tolist()
        return {
            name for name, index in self._device.buttons.items() if any(pressed[index : index + 1])
        }

    def _read(self, message: Any) -> np.ndarray:
        messages.require(message, "Joy")
        push, device = np.zeros(len(AXES)), self._device
        for axis, index in device.axes.items():
            if index >= len(message.axes):
                raise messages.Unusable(f"has {len(message.axes)} axes, so no axis {index}")
            push[AXES.index(axis)] = message.axes[index] * (-1 if axis in device.inverted else 1)
        return _shaped(push)


class LerobotPad(_Pad):
    def __init__(self, link: Link) -> None:
        self._link, self._edges = link, Edges()
        self._feed = Feed(link, Sense(VALUES, dict))  # type: ignore[arg-type]
        self._feed.require(SILENCE)
        if "delta_x" not in self._feed.value:
            raise InputError(f"The teleoperator gives {', '.join(self._feed.value)}: no motion.")

    def poll(self) -> Intent:
        events = [event for sent in self._feed.news() for event in self._edges(self._down(sent))]
        if self._feed.age > SILENCE:
            return Intent(lost="The gamepad does not answer.")
        values = self._feed.value
        push = _shaped(np.array([values.get(f"delta_{axis}", 0) for axis in AXES], float))
        takeover = self._touched(push, events) or bool(values.get("is_intervention"))
        return Intent(takeover, push, events)

    def _down(self, values: dict[str, float]) -> set[str]:
        down = {ours for theirs, ours in _LEROBOT_EVENTS.items() if values.get(theirs)}
        if values.get("terminate_episode") and not down:
            down.add("failure")
        return down | {0.0: {"close"}, 2.0: {"open"}}.get(values.get("gripper", 1.0), set())

    def close(self) -> None:
        self._link.close()


def _shaped(push: np.ndarray) -> np.ndarray:
    return np.sign(push) * ((np.abs(push) - DEAD_ZONE) / (1 - DEAD_ZONE)).clip(0, 1)
