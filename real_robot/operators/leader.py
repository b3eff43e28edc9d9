"""A leader arm, whose joints the robot copies, but only once the two are aligned."""

from functools import partial

import numpy as np

from embodied.spec import InputError
from real_robot import messages
from real_robot.guard import Halt
from real_robot.link import Feed, Link
from real_robot.robot import Robot
from real_robot.robot_map import Device
from real_robot.senses import VALUES, Sense, named_values

SILENCE = 0.3  # s
ALIGNED = 0.5  # of the guard's lead
GRIP_ALIGNED = 0.15  # of its range


class Leader:
    """With a `link` of its own, it has motors, and follows the robot whenever it does not lead."""

    def __init__(self, robot: Robot, device: Device, link: Link | None = None) -> None:
        if robot.map.command.cartesian:
            raise InputError("A leader arm gives joints, but this robot takes poses or twists.")
        self._robot, self._link, self.scripted = robot, link, device.scripted
        self._names = robot.interface.action.names or ()
        read = partial(named_values if link else messages.joints, names=self._names)
        self._feed = Feed(link or robot.link, Sense(device.leader or VALUES, read))
        self._feed.require(SILENCE)
        grips, full = len(self._names) - len(robot.guard.lead), robot.map.full_grip
        self._tolerance = np.append(ALIGNED * robot.guard.lead, [GRIP_ALIGNED * full] * grips)
        self._stride = np.append(robot.guard.speed, [full] * grips) / robot.map.rate_hz
        self._goal: np.ndarray | None = None
        self._token, self._leading = 0, False
        self.misaligned: str | None = None

    def lead(self) -> np.ndarray | None:
        """Its action, or `None` while it is not aligned yet."""
        self._feed.update()
        if self._feed.age > SILENCE:
            raise Halt(self._feed.problem or "The leader arm does not answer.")
        gaps = self._feed.value - self._robot.guard.still()
        if self._leading or self.scripted or (np.abs(gaps) <= self._tolerance).all():
            self.release()
            self._leading = True
            return np.array(self._feed.value)
        self.follow()
        worst = (np.abs(gaps) / self._tolerance).argmax()
        self.misaligned = f"Aligning the leader: {self._names[worst]} is off by {gaps[worst]:+.2f}."
        return None

    def follow(self) -> None:
        self._leading, self.misaligned = False, None
        if self._link:
            self._feed.update()
            if self._goal is None or self._link.status()["held"]:
                self._token += 1
                self._goal = self._feed.value
            start = self._goal
            self._goal = start + (self._robot.guard.still() - start).clip(
                -self._stride, self._stride
            )
            self._link.order({"token": self._token, "move": [start.tolist(), self._goal.tolist()]})

    def release(self) -> None:
        """It goes limp."""
        self._leading, self.misaligned = False, None
        if self._link and self._goal is not None:
            self._goal = None
            self._link.order({"token": self._token})

    def close(self) -> None:
        if self._link:
            self._link.close()
