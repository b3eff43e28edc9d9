"""All the input devices as one operator."""

from collections.abc import Sequence

import numpy as np

from embodied.spec import InputError
from real_robot.link import Link
from real_robot.operators.base import Input, Intent
from real_robot.operators.keys import Keys
from real_robot.operators.leader import Leader
from real_robot.operators.pads import Joy, LerobotPad
from real_robot.plans import teleoperator_plan
from real_robot.robot import Robot
from real_robot.robot_map import Device, RobotMap

JOG_SPEED = np.repeat([0.1, 0.5], 3)  # m/s and rad/s at a full push
JOINT_JOG = 0.5  # of the speed limit; without a URDF, the six axes move the first six joints


def device_named(robot: RobotMap, name: str) -> Device | None:
    if name != "keyboard" and name not in robot.operators:
        known = ", ".join(["keyboard", *robot.operators])
        raise InputError(f"The robot map has no operator {name}. Choose from: {known}.")
    return robot.operators.get(name)


class Operator:
    def __init__(self, robot: Robot, keyboards: Sequence[Keys], device: Device | None) -> None:
        self._robot, self._inputs = robot, list[Input](keyboards)
        self.leader: Leader | None = None
        self._intents: list[Intent] = []
        self._latched: Input | None = None  # the keyboard that took over, until it hands back
        self._steering: Input | None = None
        self._jogging = False  # by keys, which then come before a leader
        self.events: list[str] = []
        self.persons_events: list[str] = []
        if device and device.joy:
            self._inputs.append(Joy(device, robot.link))
        if device and device.leader:
            self.leader = Leader(robot, device)
        if device and device.lerobot:
            link = Link(teleoperator_plan(robot.map, device.lerobot), robot.map.lerobot_python)
            try:
                if "leader" in device.lerobot.get("type", ""):
                    self.leader = Leader(robot, device, link)
                else:
                    self._inputs.append(LerobotPad(link))
            except BaseException:
                link.close()
                raise

    @property
    def engaged(self) -> bool:
        return self._steering is not None

    @property
    def by_hand(self) -> bool:
        return self.engaged and not self.scripted

    @property
    def scripted(self) -> bool:
        return bool(
            self._steering.scripted if self._steering else self.leader and self.leader.scripted
        )

    def poll(self) -> str | None:
        """Once per tick. Returns any reason to hold: the stop button, or a device that is lost."""
        self._intents = [source.poll() for source in self._inputs]
        self.events, self.persons_events = [], []
        steering, lost = None, None
        for source, intent in zip(self._inputs, self._intents, strict=True):
            self.events += intent.events
            self.persons_events += [] if source.scripted else intent.events
            if "toggle" in intent.events:
                self._latched = None if self._latched else source
                self._jogging = False
            elif isinstance(source, Keys) and (intent.push.any() or "grip" in intent.events):
                self._latched, self._jogging = source, True
            steering = steering or (source if intent.takeover else None)
            lost = lost or (intent.lost if source is self._steering or source.has_stop else None)
        self._steering = self._latched or steering
        return "The stop button was pressed." if "stop" in self.events else lost

    def hand_back(self) -> None:
        self._latched = self._steering = None
        self._jogging = False
        for source in self._inputs:
            source.let_go()

    def action(self, invited: bool = False) -> np.ndarray | None:
        """`None` while a leader waits, or is being aligned.

        A person's leader goes limp only on a takeover, or if `invited` by their own start.
        """
        if self.leader and not self._jogging and (self.scripted or not self.leader.scripted):
            if self.engaged or invited or self.scripted:
                return self.leader.lead()
            self.leader.follow()
            self.leader.misaligned = "Take hold of the leader, and press t."
            return None
        if self.leader:
            self.leader.follow()
        guard, robot = self._robot.guard, self._robot.map
        push = np.sum([intent.push for intent in self._intents], 0).clip(-1, 1)
        if guard.kinematics:
            step = guard.kinematics.nudge(guard.target, push * JOG_SPEED / robot.rate_hz)
        else:
            step = np.pad(push, (0, len(guard.speed)))[: len(guard.speed)]
            step = step * JOINT_JOG * guard.speed / robot.rate_hz
        grip, full = guard.grip, robot.full_grip
        for event in self.events if grip is not None else ():
            toggled = full * ((grip or 0) < full / 2)
            grip = {"open": full, "close": 0.0, "grip": toggled}.get(event, grip)
        return guard.action_towards(guard.target + step, grip)

    def close(self) -> None:
        for part in (*self._inputs, self.leader):
            if part:
                part.close()
