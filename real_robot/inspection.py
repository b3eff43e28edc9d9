"""`embodied robot check`. It sends no command."""

import time
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from real_robot.kinematics import kinematics_of
from real_robot.robot import Robot, Sensors
from real_robot.robot_map import RobotMap

LISTENING = 1.0  # s


def inspect(robot: RobotMap) -> Iterator[str]:
    """The sensors come first, so that limits and a home can be read off a map that lacks them."""
    with closing(Sensors(robot)) as sensors:
        before = {name: feed.number for name, feed in sensors.feeds.items()}
        time.sleep(LISTENING)
        reading = sensors.read()
        for name, feed in sensors.feeds.items():
            rate = (feed.number - before[name]) / LISTENING
            values = _rounded(feed.value) if feed.value.ndim == 1 else feed.value.shape
            slow = " (slower than rate_hz, so values will repeat)" * (rate < 0.9 * robot.rate_hz)
            yield f"{name}: {values}, from {feed.topic} at {rate:.0f} Hz{slow}"
    yield f"The arm is at {_rounded(reading.coordinates)}, in {', '.join(robot.coordinates)}."
    if kinematics := kinematics_of(robot):
        yield f"Its tip is at {_rounded(kinematics.tip(reading.coordinates))}."
    with closing(Robot(robot)) as live:
        if fault := live.guard.trespass(reading.coordinates):
            yield f"It is out of bounds, and will only move back: {fault}."
    yield "The limits are complete, and the controller listens."


def _rounded(values: np.ndarray) -> list[float]:
    return [round(float(value), 3) + 0 for value in values]
