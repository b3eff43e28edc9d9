"""ROS bags (.bag, .db3, .mcap) as episodes, through a robot map and with no ROS installed."""

from collections.abc import Callable, Iterator, Sequence
from compression.zstd import ZstdError
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import apsw
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import MessageDefinitionFormat
from rosbags.serde import SerdeError

from embodied import files
from embodied.data import store
from embodied.data.drafts import pack, packed_episode
from embodied.data.episode import Episode
from embodied.spec import InputError, Interface
from real_robot import messages
from real_robot.guard import OPEN
from real_robot.robot_map import RobotMap
from real_robot.senses import JOINTS, Reading, Sense, grip_of, orientation_of, reading_of, senses_of

SUFFIXES = (".bag", ".db3", ".mcap")
MAX_GAP = 0.5  # s without a sensor's message, at which an episode is cut
MAX_CLOCK_GAP = 5.0  # s between two topics' clocks
TWIST_TIMEOUT = 0.1  # s
GRIP_NOISE = 0.005  # of its range, per step
_COMMAND, _GRIP_COMMAND = "command", "grip command"
_ERRORS = (
    *(rosbag1.ReaderError, rosbag2.ReaderError, apsw.Error, SerdeError, AssertionError),
    *(OSError, EOFError, RuntimeError, ZstdError),  # of bz2, lz4 and zstd
)


def recognises(path: Path) -> bool:
    return path.suffix in SUFFIXES or (path / "metadata.yaml").is_file()


class Bag:
    def __init__(self, path: Path) -> None:
        if not path.exists() or not recognises(path):
            raise InputError(f"{path} is no bag: neither {', '.join(SUFFIXES)} nor a bag's folder.")
        self.path, self._version = path, 1 if path.suffix == ".bag" else 2
        with self._reader() as reader:
            self.topics = {_topic(c): c.msgtype for c in reader.connections if c.msgcount}

    def messages(self, topic: str) -> Iterator[tuple[float, Any]]:
        """With the time at which each was recorded."""
        with self._reader() as reader:
            connections = [c for c in reader.connections if _topic(c) == topic]
            decoders = {c.id: self._decoder(c) for c in connections}
            for connection, nanoseconds, content in reader.messages(connections):
                yield nanoseconds / 1e9, decoders[connection.id](content)

    def _decoder(self, connection: Any) -> Callable[[bytes], Any]:
        known = connection.msgdef.format is MessageDefinitionFormat.MSG
        text = connection.msgdef.data.replace("roslib/Header", "std_msgs/Header") if known else None
        return messages.deserialiser(self._version, connection.msgtype, text)

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        try:
            with (rosbag1 if self._version == 1 else rosbag2).Reader(self.path) as reader:
                yield reader
        except _ERRORS as error:
            raise InputError(f"{self.path} is cut off or damaged: {error}") from error


class _Track:
    """One sense through a bag. Only its times are kept, since the values may be images."""

    def __init__(self, bag: Bag, sense: Sense) -> None:
        self._bag, self._sense, self.problem = bag, sense, "is not in the bag"
        usable = [(stamp, recorded) for stamp, recorded, _ in self._usable()]
        self.times, recorded = np.array(usable).reshape(-1, 2).T
        self.clock = float(np.median(self.times - recorded)) if usable else 0.0
        if usable and (np.diff(self.times) < -MAX_GAP).any():
            raise InputError(f"In {bag.path}, the stamps on {sense.topic} jump backwards.")
        self.times = np.maximum.accumulate(self.times)

    def ages(self, ticks: np.ndarray) -> np.ndarray:
        return ticks - self.times[self.times.searchsorted(ticks, "right") - 1]

    def at(self, ticks: np.ndarray) -> Iterator[np.ndarray | None]:
        """The latest value at each tick, as a live robot would have had it."""
        values, reached, value = self._usable(), -1, None
        for index in self.times.searchsorted(ticks, "right") - 1:
            for _ in range(index - reached):
                value = next(values)[2]
            reached = index
            yield value

    def _usable(self) -> Iterator[tuple[float, float, np.ndarray]]:
        """Others may publish on the topic too."""
        try:
            for recorded, message in self._bag.messages(self._sense.topic):
                try:
                    yield messages.stamp(message) or recorded, recorded, self._sense.read(message)
                except ValueError as error:
                    self.problem = str(error)
        except messages.Unusable as error:
            self.problem = str(error)


class Imported(NamedTuple):
    interface: Interface
    episode: Episode
    notes: list[str]


def import_bags(paths: Sequence[Path], robot: RobotMap, out: Path) -> list[str]:
    """The folder appears only once all are read. Returns what to tell the user."""
    lines, notes, first = list[str](), dict[str, None](), None
    with files.new_folder(out) as draft:
        for path in paths:
            for interface, episode, said in episodes_of(path, robot):
                first = first or interface
                first.require(interface, str(paths[0]), str(path))
                store.write_shard(
                    draft / f"episode-{len(lines):06}{store.SUFFIX}", interface, [episode]
                )
                lines.append(f"Episode {len(lines)}: {len(episode)} steps of {path}.")
                notes |= dict.fromkeys(said)
    return [*lines, *notes, f"Outcomes are unknown. Set them with: embodied data label {out}"]


def episodes_of(path: Path, robot: RobotMap) -> Iterator[Imported]:
    """One, or several if a sensor fell silent in between."""
    if not robot.ros:
        raise InputError("A bag needs a robot map with ros.")
    bag, senses = Bag(path), senses_of(robot)
    if missing := [sense.topic for sense in senses.values() if sense.topic not in bag.topics]:
        found = ", ".join(f"{topic} ({kind})" for topic, kind in bag.topics.items()) or "nothing"
        raise InputError(
            f"{path} lacks {', '.join(dict.fromkeys(missing))}. Found instead: {found}."
        )
    senses |= {name: s for name, s in _command_senses(robot).items() if s.topic in bag.topics}
    tracks = {name: _Track(bag, sense) for name, sense in senses.items()}
    for name, track in tracks.items():
        if not len(track.times):
            raise InputError(f"In {path}, the topic {senses[name].topic} {track.problem}.")
    commands = {name: tracks.pop(name) for name in (_COMMAND, _GRIP_COMMAND) if name in tracks}
    early, late = (pick(tracks, key=lambda name: tracks[name].clock) for pick in (min, max))
    apart = tracks[late].clock - tracks[early].clock
    topics = f"{senses[late].topic} and {senses[early].topic}"
    skew = f"In {path}, the clocks of {topics} are {apart:.1f} s apart."
    if apart > MAX_CLOCK_GAP:
        raise InputError(skew)
    for track in commands.values():  # most have no stamp
        track.times += tracks[JOINTS].clock - track.clock

    period, parts = 1 / robot.rate_hz, tracks.values()
    ticks = np.arange(max(t.times[0] for t in parts), min(t.times[-1] for t in parts), period)
    ages = np.max([track.ages(ticks) for track in parts], 0)
    # An action is the last command before the next observation.
    columns = [t.at(ticks) for t in parts] + [t.at(ticks + period) for t in commands.values()]
    if robot.command.kind == "twist" and _COMMAND in commands:  # its controller times out
        expired = commands[_COMMAND].ages(ticks + period) > period + TWIST_TIMEOUT
        twists = zip(columns[len(tracks)], expired, strict=True)
        columns[len(tracks)] = (np.zeros(6) if old else twist for twist, old in twists)
    rows = zip(ages, zip(*columns, strict=True), strict=True)
    notes, found_any = _notes(robot, [*commands]) + [skew] * (apart > MAX_GAP), False
    for fresh, run in groupby(rows, lambda row: row[0] <= MAX_GAP):
        steps = ((age, dict(zip([*tracks, *commands], values, strict=True))) for age, values in run)
        if fresh and (made := _episode(robot, steps, path)):
            found_any = True
            yield Imported(*made, notes)
    if not found_any:
        raise InputError(f"In {path}, the topics are never all there for two steps in a row.")


def _episode(
    robot: RobotMap, steps: Iterator[tuple[float, dict[str, Any]]], path: Path
) -> tuple[Interface, Episode] | None:
    seen, actions, ages = [], list[np.ndarray](), []
    before: tuple[Reading, Any, Any] | None = None
    shapes: dict[str, Any] = {}
    for age, sensed in steps:
        command, grip = sensed.pop(_COMMAND, None), sensed.pop(_GRIP_COMMAND, None)
        reading = reading_of(robot, sensed)
        for name, values in reading.observation.items():
            if shapes.setdefault(name, values.shape) != values.shape:
                raise InputError(
                    f"In {path}, {name} changes from {shapes[name]} to {values.shape}."
                )
        seen.append(pack(reading.observation))
        ages.append(age)
        if before:
            actions.append(_action(robot, *before, reading, actions[-1] if actions else None))
        before = reading, command, grip
    if not actions:
        return None
    times = np.arange(len(actions)) / robot.rate_hz
    episode = packed_episode(
        seen, shapes, actions, task=robot.task, times=times, ages=np.array(ages[:-1], np.float32)
    )
    episode.check(f"An episode of {path}")
    return Interface(features=shapes, action=robot.action_spec()), episode


def _action(
    robot: RobotMap, now: Reading, command: Any, grip: Any, then: Reading, last: np.ndarray | None
) -> np.ndarray:
    """Where nothing was commanded, what the arm did next."""
    if command is None:
        change = (then.coordinates - now.coordinates) * robot.rate_hz
        command = change if robot.command.kind == "twist" else then.coordinates
    if robot.gripper and robot.gripper.opening:  # fingers that rest on a wide object are shut
        assert now.grip is not None
        assert then.grip is not None
        widening, so_far = then.grip - now.grip, now.grip > OPEN if last is None else last[-1]
        grip = float(widening > 0 if abs(widening) > GRIP_NOISE else so_far)
    grips = [then.grip if grip is None else grip] if robot.gripper else []
    return np.array([*command[robot.moving], *grips])


def _command_senses(robot: RobotMap) -> dict[str, Sense]:
    names, gripper = robot.joints.names, robot.gripper and robot.gripper.command

    def array(message: Any, size: int) -> np.ndarray:
        messages.require(message, "Float64MultiArray", "Float64", "Float32")
        if np.size(message.data) != size:
            raise messages.Unusable(f"has {np.size(message.data)} values, not {size}")
        return np.array(message.data, float).reshape(size)

    def trajectory(message: Any) -> np.ndarray:
        messages.require(message, "JointTrajectory")
        if len(message.points) != 1:
            raise messages.Unusable("has whole trajectories. Leave command.topic out of the map")
        return messages.by_name(message.joint_names, message.points[0].positions, names, "position")

    readers = {
        "positions": lambda message: array(message, len(names)),
        "trajectory": trajectory,
        "pose": lambda message: messages.pose(message, None, orientation_of(robot)),
        "twist": messages.twist,
    }
    senses = {_COMMAND: Sense(robot.command.topic or "", readers[robot.command.kind])}
    if gripper and gripper.topic and gripper.type.startswith("std_msgs/"):
        senses[_GRIP_COMMAND] = Sense(gripper.topic, lambda m: grip_of(robot, array(m, 1)[0]))
    return senses


def _notes(robot: RobotMap, commands: Sequence[str]) -> list[str]:
    notes = ["The bag has no commands, so each action is the next state."] * (
        _COMMAND not in commands
    )
    if robot.gripper and not robot.gripper.opening and _GRIP_COMMAND not in commands:
        notes.append(
            "Each grip is the next measured opening, which does not squeeze what it holds."
        )
    return notes


def _topic(connection: Any) -> str:
    return "/" + str(connection.topic).lstrip("/")
