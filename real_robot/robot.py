"""A live robot behind its guard."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from embodied.spec import InputError, Interface
from real_robot.guard import Cleared, Guard, Halt, Overload
from real_robot.link import Feed, Link
from real_robot.plans import robot_plan
from real_robot.robot_map import RobotMap
from real_robot.senses import POSE, Reading, orientation_of, reading_of, senses_of

FIRST_MESSAGE = 1.5  # s, for a usable one on a topic that others publish on too


class Sensors:
    """A robot that is only listened to, unless `commands` is set."""

    def __init__(self, robot: RobotMap, others: Iterable[str] = (), commands: bool = False) -> None:
        self.map, senses = robot, senses_of(robot)
        plan = robot_plan(robot, (sense.topic for sense in senses.values()), others, commands)
        self.link = Link(plan, robot.ros.python if robot.ros else robot.lerobot_python)
        self.feeds = {name: Feed(self.link, sense) for name, sense in senses.items()}
        try:
            for feed in self.feeds.values():
                feed.require(FIRST_MESSAGE)
            self._require_frame()
        except BaseException:
            self.link.close()
            raise
        self.repeated: list[str] = []  # the features for which nothing new had come
        self.reading = self.read()
        shapes = {name: values.shape for name, values in self.reading.observation.items()}
        self.interface = Interface(features=shapes, action=robot.action_spec())

    def read(self) -> Reading:
        self.repeated = [name for name, feed in self.feeds.items() if not feed.update()]
        self.reading = reading_of(self.map, {name: feed.value for name, feed in self.feeds.items()})
        return self.reading

    def close(self) -> None:
        self.link.close()

    def _require_frame(self) -> None:
        if self.map.command.cartesian:
            header, ours = getattr(self.feeds[POSE].message, "header", None), self.map.command.frame
            found = header and header.frame_id
            if found and found != ours:
                raise InputError(
                    f"The pose is in the frame {found}, but command.frame is {ours!r}."
                )


class Robot(Sensors):
    """It begins held. `sense`, `send` and `call` raise `Halt`, and then it is held again."""

    def __init__(self, robot: RobotMap, others: Iterable[str] = ()) -> None:
        self.guard, self._stale = Guard(robot), robot.live_limits().stale
        super().__init__(robot, others, commands=True)
        self.held: str | None = "Every start begins held."
        self._order: dict[str, Any] = {"token": 0}
        self._orientation = orientation_of(robot)
        self._calls, self._moving = 0, False

    def resume(self) -> None:
        """Only a person's own act may lead here."""
        self.held, self._order = None, {"token": self._order["token"] + 1}
        self.link.order(self._order)
        self.guard.restart(self.read())

    def hold(self, reason: str, ease: bool = False) -> None:
        """With `ease`, the target goes back to where the arm is, which lets go of a contact."""
        if self.held:
            return
        self.held, self._moving, order = reason, False, self._order | {"hold": reason}
        gaps = np.abs(self.reading.coordinates - self.guard.target)
        if ease and (gaps <= 2 * self.guard.lead).all():
            seconds = (gaps / self.guard.speed).max() + 1 / self.map.rate_hz
            order["ease"] = [self._setpoint(self.reading.coordinates), seconds]
        self._order = order
        self.link.order(order)

    def rest(self) -> None:
        """Stop sending. Unlike a hold, this needs nobody to resume."""
        if self._moving:
            self._moving = False
            self.link.order(self._order)

    def sense(self, easing: bool = False) -> Reading:
        reading, status = self.read(), self.link.status()
        if not self.link.alive:
            raise OSError(
                "The relay has ended. Check that the arm's own controller has stopped it."
            )
        try:
            if status["held"] and status["token"] == self._order["token"]:
                raise Halt(status["held"])
            for feed in self.feeds.values():
                if feed.age > self._stale:
                    silence = f"Nothing has come on {feed.topic} for {feed.age:.2f} s."
                    raise Halt(feed.problem or silence)
            for name, shape in self.interface.features.items():
                if reading.observation[name].shape != shape:
                    raise Halt(f"{name} was {shape}, and is now {reading.observation[name].shape}.")
            self.guard.check(reading, easing)
        except Halt as halt:
            self.hold(str(halt), ease=isinstance(halt, Overload))
            raise
        if not self._moving:
            self.guard.notice(reading)
        return reading

    def send(self, action: np.ndarray, pace: float = 1.0) -> Cleared:
        if self.held:
            raise Halt(self.held)
        try:
            cleared = self.guard.clear(action, self.reading, pace)
        except Halt as halt:
            self.hold(str(halt))
            raise
        if cleared.grip is not None:
            self._order["grip"] = self._grip(cleared.grip)
        self._moving = True
        self.link.order(self._order | {"move": list(map(self._setpoint, cleared[1:3]))})
        return cleared

    def call(self, name: str) -> Iterator[None]:
        """Yields until that call of the plan has ended."""
        self.rest()
        self._calls += 1
        self._order["recover" if self.held else "call"] = [self._calls, name]
        self.link.order(self._order)
        while self.link.status()["answer"][0] != self._calls:
            yield
        if error := self.link.status()["answer"][1]:
            self.hold(error)
            raise Halt(error)
        self.guard.restart(self.read())  # the call may have moved the arm

    def cancel(self) -> None:
        """The action that was called last. A hold does this too."""
        self._order["cancel"] = self._calls
        self.link.order(self._order)

    def close(self) -> None:
        self.hold("The toolkit has ended.")
        super().close()

    def _setpoint(self, coordinates: np.ndarray) -> list[float]:
        if self.map.command.kind != "pose":
            return list(map(float, coordinates))
        # Quaternions made this way change smoothly, so the relay can interpolate them.
        turn = Rotation.from_rotvec(coordinates[3:]) * self._orientation
        return [*map(float, coordinates[:3]), *map(float, turn.as_quat())]

    def _grip(self, grip: float) -> list[Any]:
        gripper = self.map.gripper
        assert gripper is not None
        position = gripper.closed + (gripper.open - gripper.closed) * grip / self.map.full_grip
        way = "command" if gripper.command else "opening" if grip else "closing"
        return [f"gripper {way}" if self.map.ros else gripper.joint, position]
