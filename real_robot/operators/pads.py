"""Gamepads and SpaceMice, through a Joy topic or through lerobot."""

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
_LEROBOT_EVENTS = {"success": "success", "rerecord_episode": "discard"}


class Joy(Input):
    def __init__(self, device: Device, link: Link) -> None:
        assert device.joy is not None
        self._device, self.scripted, self._edges = device, device.scripted, Edges()
        self._feed = Feed(link, Sense(device.joy, self._read))
        self._feed.require(0)

    def poll(self) -> Intent:
        self._feed.update()
        if self._feed.age > SILENCE:
            return Intent(lost=self._feed.problem or f"Nothing comes on {self._feed.topic}.")
        buttons, pressed = self._device.buttons, self._feed.message.buttons
        # A SpaceMouse lists a button only once it has been used.
        down = {name for name, index in buttons.items() if pressed[index : index + 1].any()}
        push = self._feed.value
        takeover = "takeover" in down if "takeover" in buttons else bool(push.any())
        return Intent(takeover, push * takeover, self._edges(down - {"takeover"}))

    def _read(self, message: Any) -> np.ndarray:
        messages.require(message, "Joy")
        push, device = np.zeros(len(AXES)), self._device
        for axis, index in device.axes.items():
            if index >= len(message.axes):
                raise messages.Unusable(f"has {len(message.axes)} axes, so no axis {index}")
            push[AXES.index(axis)] = message.axes[index] * (-1 if axis in device.inverted else 1)
        return _shaped(push)


class LerobotPad(Input):
    def __init__(self, link: Link) -> None:
        self._link, self._edges = link, Edges()
        self._feed = Feed(link, Sense(VALUES, dict))  # type: ignore[arg-type]
        self._feed.require(SILENCE)
        if "delta_x" not in self._feed.value:
            raise InputError(f"The teleoperator gives {', '.join(self._feed.value)}: no motion.")

    def poll(self) -> Intent:
        self._feed.update()
        if self._feed.age > SILENCE:
            return Intent(lost="The gamepad does not answer.")
        values = self._feed.value
        down = {ours for theirs, ours in _LEROBOT_EVENTS.items() if values.get(theirs)}
        if values.get("terminate_episode") and not down:
            down.add("failure")
        down |= {0: {"close"}, 2: {"open"}}.get(values.get("gripper"), set())
        push = _shaped(np.array([values.get(f"delta_{axis}", 0) for axis in AXES], float))
        return Intent(bool(values.get("is_intervention") or push.any()), push, self._edges(down))

    def close(self) -> None:
        self._link.close()


def _shaped(push: np.ndarray) -> np.ndarray:
    return np.sign(push) * ((np.abs(push) - DEAD_ZONE) / (1 - DEAD_ZONE)).clip(0, 1)
