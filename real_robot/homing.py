"""The way back to the start, through the guard. Each generator yields once per tick."""

from collections.abc import Iterator

import numpy as np

from real_robot.guard import Halt
from real_robot.robot import Robot

RELEASE_SECONDS = 0.5
PATIENCE = 2.0  # s without getting nearer
ARRIVED = 0.15  # of the lead


def go_home(robot: Robot, after_episode: bool) -> Iterator[None]:
    """After a hold, the gripper may hold anything anywhere, so only an episode's end releases."""
    reset, guard, rate = robot.map.reset, robot.guard, robot.map.rate_hz
    if reset.release and after_episode and guard.grip is not None:
        for _ in range(round(RELEASE_SECONDS * rate) + 1):
            robot.send(guard.action_towards(guard.target, robot.map.full_grip))
            yield
    if reset.home is not None:
        home, kinematics = np.array(reset.home), guard.kinematics
        if reset.lift and kinematics:
            top = min(kinematics.tip(guard.target)[2] + reset.lift, kinematics.tip(home)[2])

            def upwards() -> np.ndarray:
                rise = np.clip(top - kinematics.tip(guard.target)[2], 0, 0.02)
                return guard.target + kinematics.nudge(guard.target, np.eye(6)[2] * rise)

            for _ in range(round(PATIENCE * 2 * rate)):
                if kinematics.tip(guard.target)[2] > top - 0.002:
                    break
                robot.send(guard.action_towards(upwards(), guard.grip), reset.pace)
                yield
        yield from _approach(robot, home)
    for number in range(len(reset.calls)):
        yield from robot.call(f"reset {number}")
    robot.rest()


def _approach(robot: Robot, home: np.ndarray) -> Iterator[None]:
    guard, moving, rate = robot.guard, robot.map.moving, robot.map.rate_hz
    # A twist acts late, so it closes only part of the gap in each tick.
    share = min(3 / rate, 1) if robot.map.command.kind == "twist" else 1
    nearest, stuck = np.inf, 0
    while True:
        gaps = np.abs([robot.reading.coordinates - home, 10 * share * (guard.target - home)])
        gap = (gaps / guard.lead)[:, moving].max()
        if gap < ARRIVED:
            return
        nearest, stuck = (gap, 0) if gap < nearest - 0.01 else (nearest, stuck + 1)
        if stuck > PATIENCE * rate:
            raise Halt("The arm is not getting home. Is something in its way?")
        towards = guard.target + share * (home - guard.target)
        robot.send(guard.action_towards(towards, guard.grip), robot.map.reset.pace)
        yield
