"""Where an arm's tip is, and how to move it, from a URDF or from Cartesian coordinates."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from embodied.spec import InputError
from real_robot.robot_map import RobotMap, Urdf

MAX_URDF_BYTES = 10**7
DAMPING = 0.02  # keeps steps small near a singularity
TURN_WEIGHT = 0.1  # m per rad: an arm with five joints gives up the orientation first


class Kinematics(Protocol):
    def tip(self, coordinates: np.ndarray) -> np.ndarray:
        """Its position, in the base's frame."""

    def nudge(self, coordinates: np.ndarray, motion: np.ndarray) -> np.ndarray:
        """The change of coordinates that gives the tip a small motion: x, y, z, rx, ry, rz."""


def kinematics_of(robot: RobotMap) -> Kinematics | None:
    if robot.command.cartesian:
        return Cartesian()
    scale = math.pi / 180 if robot.degrees else 1
    names = [name.removesuffix(".pos") for name in robot.joints.names]  # as lerobot calls them
    return Chain(robot.urdf, names, scale) if robot.urdf else None


class Cartesian:
    def tip(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates[:3]

    def nudge(self, coordinates: np.ndarray, motion: np.ndarray) -> np.ndarray:
        turned = Rotation.from_rotvec(motion[3:]) * Rotation.from_rotvec(coordinates[3:])
        return np.concatenate([motion[:3], turned.as_rotvec() - coordinates[3:]])

    @staticmethod
    def motion(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The inverse of `nudge`."""
        turn = Rotation.from_rotvec(end[3:]) * Rotation.from_rotvec(start[3:]).inv()
        return np.concatenate([end[:3] - start[:3], turn.as_rotvec()])


class _Joint(NamedTuple):
    origin: np.ndarray  # 4 x 4, from the parent link
    axis: np.ndarray
    cross: np.ndarray  # the axis, as the matrix of its cross product
    place: int | None  # among the map's joints; None if it is fixed
    slides: bool


class Chain:
    def __init__(self, urdf: Urdf, names: Sequence[str], radians_per_unit: float) -> None:
        self._scale, path = radians_per_unit, Path(urdf.file)
        try:
            if path.stat().st_size > MAX_URDF_BYTES:
                raise ValueError(f"it is larger than {MAX_URDF_BYTES:,} bytes")
            self._joints = _joints(ElementTree.parse(path).getroot(), urdf, names)
        except (OSError, ElementTree.ParseError, ValueError) as error:
            raise InputError(f"The URDF {path} cannot be used: {error}") from error

    def tip(self, coordinates: np.ndarray) -> np.ndarray:
        return self.frame(coordinates)[:3, 3]

    def frame(self, coordinates: np.ndarray) -> np.ndarray:
        """The tip's, as a 4 x 4 matrix."""
        return self._frames(coordinates)[-1]

    def nudge(self, coordinates: np.ndarray, motion: np.ndarray) -> np.ndarray:
        weights = np.repeat([1, TURN_WEIGHT], 3)
        jacobian = weights[:, None] * self.jacobian(coordinates)
        damped = jacobian @ jacobian.T + DAMPING**2 * np.eye(6)
        return jacobian.T @ np.linalg.solve(damped, weights * motion) / self._scale

    def jacobian(self, coordinates: np.ndarray) -> np.ndarray:
        """The tip's motion per radian, or metre, of each joint."""
        frames, jacobian = self._frames(coordinates), np.zeros((6, len(coordinates)))
        for joint, frame in zip(self._joints, frames, strict=True):
            if joint.place is not None:
                axis, lever = frame[:3, :3] @ joint.axis, frames[-1][:3, 3] - frame[:3, 3]
                turning = [*np.cross(axis, lever), *axis]
                jacobian[:, joint.place] = [*axis, 0, 0, 0] if joint.slides else turning
        return jacobian

    def _frames(self, coordinates: np.ndarray) -> list[np.ndarray]:
        frame, frames = np.eye(4), []
        for joint in self._joints:
            frame = frame @ joint.origin
            if joint.place is not None:
                amount, motion = coordinates[joint.place] * self._scale, np.eye(4)
                if joint.slides:
                    motion[:3, 3] = amount * joint.axis
                else:  # Rodrigues' formula
                    bend = (1 - math.cos(amount)) * joint.cross @ joint.cross
                    motion[:3, :3] += math.sin(amount) * joint.cross + bend
                frame = frame @ motion
            frames.append(frame)
        return frames


def _joints(root: ElementTree.Element, urdf: Urdf, names: Sequence[str]) -> list[_Joint]:
    if any("xacro" in element.tag for element in root.iter()):
        raise ValueError("it is a xacro file. Expand it with xacro first")
    above = {_attribute(joint, "child", "link", ""): joint for joint in root.findall("joint")}
    links = [link.get("name") for link in root.findall("link")]
    for link in (urdf.base, urdf.tip):
        if link not in links:
            raise ValueError(f"it has no link {link}. Its links are {links}")
    chain, link = list[_Joint](), urdf.tip
    while link != urdf.base:
        if link not in above:
            raise ValueError(f"{urdf.tip} does not hang from {urdf.base}")
        element = above.pop(link)
        chain.insert(0, _joint(element, names))
        link = _attribute(element, "parent", "link", "")
    if all(joint.place is None for joint in chain):
        raise ValueError(f"no joint moves {urdf.tip} against {urdf.base}")
    return chain


def _joint(element: ElementTree.Element, names: Sequence[str]) -> _Joint:
    def vector(tag: str, key: str, default: str) -> np.ndarray:
        return np.array(_attribute(element, tag, key, default).split(), float).reshape(3)

    name, kind, origin = element.get("name", ""), element.get("type"), np.eye(4)
    if kind not in ("fixed", "revolute", "continuous", "prismatic"):
        raise ValueError(f"the joint {name} is {kind}")
    if kind != "fixed" and name not in names:
        raise ValueError(f"its joint {name} moves the tip, but is not among {list(names)}")
    origin[:3, :3] = Rotation.from_euler("xyz", vector("origin", "rpy", "0 0 0")).as_matrix()
    origin[:3, 3], axis = vector("origin", "xyz", "0 0 0"), vector("axis", "xyz", "1 0 0")
    if not (np.isfinite([*origin.flat, *axis]).all() and (kind == "fixed" or axis.any())):
        raise ValueError(f"the joint {name} has no usable origin or axis")
    axis = axis / (np.linalg.norm(axis) or 1)
    index = None if kind == "fixed" else names.index(name)
    return _Joint(origin, axis, np.cross(np.eye(3), axis), index, kind == "prismatic")


def _attribute(element: ElementTree.Element, tag: str, key: str, default: str) -> str:
    child = element.find(tag)
    return default if child is None else child.get(key, default)
