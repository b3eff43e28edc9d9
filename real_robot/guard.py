"""Every command passes here: the policy's, the operator's and the reset's."""

from typing import NamedTuple

import numpy as np

from embodied.spec import InputError
from real_robot.kinematics import Cartesian, kinematics_of
from real_robot.robot_map import RobotMap
from real_robot.senses import WRENCH, Reading

GRIP_STEP = 0.02  # of its range; a smaller change is not worth a new goal
GRIP_SWITCH = 0.6  # of its range, for a gripper that only opens and closes
OPEN = 0.9  # of its range, beyond which such a gripper holds nothing
MARGIN = 1e-4  # m inside the workspace, at which a motion along its wall aims
BRAKING = 0.2  # s for which a twist is taken to go on, when the limits are checked


class Halt(Exception):
    """The arm must hold, until a person resumes. The message says why."""


class Overload(Halt):
    """It pushes too hard."""


class Cleared(NamedTuple):
    action: np.ndarray  # as it is really sent
    start: np.ndarray  # the coordinates that the controller follows over one period,
    end: np.ndarray  # or twice their velocity
    grip: float | None  # if the gripper is to be told anything
    limited: bool  # whether the arm's part was changed


class Guard:
    def __init__(self, robot: RobotMap) -> None:
        self._robot, self._limits = robot, robot.live_limits()
        self._low, self._high = np.array(self._limits.low), np.array(self._limits.high)
        self.speed = np.broadcast_to(np.array(self._limits.speed), self._low.shape)
        self.lead = self.speed * max(self._limits.lead, 2 / robot.rate_hz)
        self.kinematics = kinematics_of(robot)
        workspace = self._limits.workspace
        self._box = np.array(workspace) if isinstance(workspace, tuple) else None
        self._twist, self._size = robot.command.kind == "twist", robot.action_spec().size
        self.target = self._low  # the last one that was cleared
        self.grip: float | None = None
        if self._box is not None and (self._box[0] >= self._box[1]).any():
            raise InputError("limits.workspace must be [[lowest x, y, z], [highest x, y, z]].")
        if robot.reset.home and (fault := self.trespass(np.array(robot.reset.home))):
            raise InputError(f"reset.home is out of bounds: {fault}.")

    def restart(self, reading: Reading) -> None:
        """After a hold or a call. The gripper is told nothing until another grip is asked for."""
        self.target = reading.coordinates
        self.grip = None if reading.grip is None else self._settled(reading.grip)

    def notice(self, reading: Reading) -> None:
        """At rest: an arm that has been moved by hand must not snap back."""
        if (np.abs(self.target - reading.coordinates) > self.speed / self._robot.rate_hz).any():
            self.target = reading.coordinates

    def _settled(self, measured: float) -> float:
        full = self._robot.full_grip
        on_or_off = self._robot.gripper and self._robot.gripper.opening
        return full * (measured > OPEN * full) if on_or_off else min(max(measured, 0), full)

    def still(self) -> np.ndarray:
        """The action that changes nothing."""
        return self.action_towards(self.target, self.grip)

    def action_towards(self, target: np.ndarray, grip: float | None) -> np.ndarray:
        arm = Cartesian.motion(self.target, target) * self._robot.rate_hz if self._twist else target
        return np.array([*arm[self._robot.moving], *([] if grip is None else [grip])])

    def trespass(self, coordinates: np.ndarray) -> str | None:
        """How a place is out of bounds, if it is."""
        for index in np.flatnonzero((coordinates < self._low) | (coordinates > self._high)):
            return (
                f"{self._robot.coordinates[index]} is {coordinates[index]:.3f}, outside "
                f"{self._low[index]:g} to {self._high[index]:g}"
            )
        if self._overshoot(coordinates).any() and self.kinematics:
            tip = self.kinematics.tip(coordinates).round(3).tolist()
            return f"the tip is at {tip}, outside limits.workspace"
        return None

    def check(self, reading: Reading, easing: bool = False) -> None:
        """While a person is `easing` the arm out of a contact, somewhat more force is let pass."""
        for name, values in reading.observation.items():
            if values.ndim == 1 and not np.isfinite(values).all():
                raise Halt(f"{name} holds a NaN or an infinity.")
        if WRENCH in reading.observation:
            sizes = np.linalg.norm(reading.observation[WRENCH].reshape(2, 3), axis=1)
            limits = {"force": self._limits.force, "torque": self._limits.torque}
            for size, (name, limit) in zip(sizes, limits.items(), strict=True):
                if limit and size > limit * (1.5 if easing else 1):
                    raise Overload(f"The {name} is {size:.1f}, above its limit of {limit:g}.")

    def clear(self, action: np.ndarray, reading: Reading, pace: float = 1.0) -> Cleared:
        """The nearest command that is allowed. `pace` lowers the speed limit."""
        action, moving, rate = np.asarray(action, float), self._robot.moving, self._robot.rate_hz
        if action.shape != (self._size,) or not np.isfinite(action).all():
            raise Halt(f"An action must be {self._size} finite numbers, but it is {action}.")
        measured, asked = reading.coordinates, action[: len(moving)]
        if self._twist:
            span, velocity = max(BRAKING, 2 / rate), np.zeros(len(measured))
            velocity[moving] = asked
            assert self.kinematics is not None
            wanted = measured + self.kinematics.nudge(
                measured, _within(velocity, self.speed) * span
            )
            step = self._step(measured, wanted, pace * self.speed * span)
            velocity[moving] = Cartesian.motion(measured, measured + step)[moving] / span
            start = end = _within(velocity, pace * self.speed)
            self.target = measured
        else:
            if (np.abs(self.target - measured) > 2 * self.lead).any():
                worst = self._robot.coordinates[(abs(self.target - measured) / self.lead).argmax()]
                raise Halt(f"The arm is far from its target in {worst}. Was it moved, or stopped?")
            start, wanted = self.target, self.target.copy()
            wanted[moving] = asked
            # A blocked arm must not wind up: its target stays near it.
            wanted = wanted.clip(
                np.minimum(measured - self.lead, start), np.maximum(measured + self.lead, start)
            )
            end = self.target = start + self._step(start, wanted, pace * self.speed / rate)
        grip = self._grip(action[-1]) if self.grip is not None else None
        sent = np.array([*end[moving], *([] if self.grip is None else [self.grip])], np.float32)
        return Cleared(sent, start, end, grip, not np.allclose(end[moving], asked, atol=1e-6))

    def _step(self, start: np.ndarray, wanted: np.ndarray, most: np.ndarray) -> np.ndarray:
        """An arm that is out of bounds may come back, and is never pulled back by itself."""
        low, high = np.minimum(self._low, start), np.maximum(self._high, start)
        step = _within(wanted.clip(low, high) - start, most)
        if self._box is None or not self.kinematics:
            return step
        allowed = self._overshoot(start)
        for _ in range(3):  # slide along the wall
            overshoot = self._overshoot(start + step)
            excess = overshoot - overshoot.clip(np.minimum(allowed, 0), np.maximum(allowed, 0))
            if not excess.any():
                return step
            back = np.concatenate([-excess - MARGIN * np.sign(excess), np.zeros(3)])
            wanted = start + step + self.kinematics.nudge(start + step, back)
            step = _within(wanted.clip(low, high) - start, most)
        return 0 * step

    def _overshoot(self, coordinates: np.ndarray) -> np.ndarray:
        if self._box is None or not self.kinematics:
            return np.zeros(3)
        tip = self.kinematics.tip(coordinates)
        return tip - tip.clip(*self._box)

    def _grip(self, asked: float) -> float | None:
        assert self.grip is not None
        assert self._robot.gripper is not None
        full = self._robot.full_grip
        asked = min(max(float(asked), 0.0), full)
        change = abs(asked - self.grip) / full
        if self._robot.gripper.opening:
            asked, change = full - self.grip, float(change > GRIP_SWITCH)
        if change < GRIP_STEP:
            return None
        self.grip = asked
        return asked


def _within(step: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Shortened as a whole, so that it keeps its direction."""
    return step / max((np.abs(step) / most).max(), 1)
