"""From a robot map: which topic gives which quantity, and how those become an observation."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from embodied.spec import STATE, Observations
from embodied.spec.observations import DEPTHS, IMAGES, POINTS
from real_robot import messages
from real_robot.robot_map import RobotMap

POSE, WRENCH, VELOCITY = "observation.pose", "observation.wrench", "observation.velocity"
JOINTS, GRIP = "joints", "grip"
VALUES = "values"  # lerobot's one topic for all that is not a camera


class Sense(NamedTuple):
    topic: str
    read: Callable[[Any], np.ndarray]  # raises `messages.Unusable`


class Reading(NamedTuple):
    """The robot at one moment."""

    observation: Observations
    coordinates: np.ndarray  # the map's
    grip: float | None


def senses_of(robot: RobotMap) -> dict[str, Sense]:
    """By feature name, but for the joints and the grip, which make up the state."""
    names, gripper = robot.joints.names, robot.gripper
    if robot.lerobot:
        senses = {JOINTS: Sense(VALUES, partial(named_values, names=names))}
        if gripper:
            senses[GRIP] = Sense(VALUES, partial(named_values, names=[gripper.joint]))
        cameras = robot.lerobot.get("cameras") or ()
        return senses | {f"{IMAGES}{name}": Sense(name, np.asarray) for name in cameras}

    joints = robot.joints.topic
    senses = {JOINTS: Sense(joints, partial(messages.joints, names=names))}
    if gripper:
        senses[GRIP] = Sense(
            gripper.topic or joints, partial(messages.joints, names=[gripper.joint])
        )
    if robot.joints.velocities:
        senses[VELOCITY] = Sense(joints, partial(messages.joints, names=names, field="velocity"))
    if robot.pose:
        read = partial(messages.pose, matrix=robot.pose.matrix, home=orientation_of(robot))
        senses[POSE] = Sense(robot.pose.topic, read)
    if robot.wrench:
        senses[WRENCH] = Sense(robot.wrench, messages.wrench)
    senses |= {IMAGES + name: Sense(topic, messages.image) for name, topic in robot.cameras.items()}
    senses |= {DEPTHS + name: Sense(topic, messages.depth) for name, topic in robot.depths.items()}
    if robot.points:
        senses[POINTS] = Sense(
            robot.points.topic, partial(messages.points, count=robot.points.count)
        )
    return senses


def named_values(values: Mapping[str, float], names: Any) -> np.ndarray:
    return messages.by_name(list(values), list(values.values()), names, "position")


def orientation_of(robot: RobotMap) -> Rotation:
    return Rotation.from_quat(robot.command.orientation or (0, 0, 0, 1))


def grip_of(robot: RobotMap, position: Any) -> Any:
    """From the position of the gripper's joint."""
    assert robot.gripper is not None
    share = (position - robot.gripper.closed) / (robot.gripper.open - robot.gripper.closed)
    return share * robot.full_grip


def reading_of(robot: RobotMap, sensed: Mapping[str, np.ndarray]) -> Reading:
    rest = dict(sensed)
    joints = rest.pop(JOINTS)
    grip = [grip_of(robot, rest.pop(GRIP)[0])] if robot.gripper else []
    observation = {STATE: np.array([*joints, *grip], np.float32)} | {
        name: values if values.dtype == np.uint8 else values.astype(np.float32, copy=False)
        for name, values in rest.items()
    }
    coordinates = sensed[POSE] if robot.command.cartesian else joints
    return Reading(observation, coordinates, float(grip[0]) if grip else None)
