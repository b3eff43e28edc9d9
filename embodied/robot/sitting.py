"""One sitting beside a robot: `embodied collect --robot` and `embodied deploy`."""

import gc
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from embodied import files
from embodied.data import store
from embodied.data.catalogue import Catalogue
from embodied.data.hub import locate
from embodied.robot.onnx_pilot import MODEL, OnnxPilot
from embodied.robot.recorder import Recorder, Wishes
from embodied.robot.takes import recover
from embodied.robot.wishes import Learner, Quota
from embodied.serving.client import RemotePilot
from embodied.serving.wire import SCHEMES
from embodied.spec import InputError, Interface, describe
from real_robot.chunks import lead_of
from real_robot.compatibility import for_robot
from real_robot.console.server import Console
from real_robot.guard import Guard
from real_robot.operators.keys import HELP, TerminalKeys
from real_robot.operators.operator import Operator, device_named
from real_robot.records import Assignment
from real_robot.robot import Robot
from real_robot.robot_map import RobotMap, load_map
from real_robot.station import Station


class Sitting(NamedTuple):
    robot: str  # its map
    out: Path | None
    policy: str | None  # where it is saved, or served
    learner: str | None
    operator: str | None
    episodes: int | None
    rac: bool
    port: int
    device: str


def sit(sitting: Sitting) -> Catalogue:
    """All that can be checked is checked before a person is asked to resume."""
    robot_map, folder = load_map(sitting.robot), sitting.out
    Guard(robot_map)
    device = device_named(robot_map, sitting.operator or "keyboard")
    pilot = _open_pilot(sitting.policy, robot_map, sitting.device) if sitting.policy else None

    def assign(pilot: Any, **terms: Any) -> Assignment:
        for_robot(pilot.interface, robot_map, "the policy")
        pilot.interface.require(robot.interface, "the policy", "the robot")
        return Assignment(
            pilot, lead_of(pilot, robot.reading.observation, robot_map.rate_hz), **terms
        )

    wishes: Wishes | None = None
    if sitting.learner:
        unpack = _with_torch(sitting.device).unpack

        def open_weights(content: bytes) -> Assignment:
            fresh, classifier = unpack(content, sitting.device, robot_map.task)
            return assign(fresh, classifier=classifier)

        wishes = Learner(sitting.learner, open_weights)

    with ExitStack() as stack:
        if isinstance(pilot, RemotePilot):
            stack.callback(pilot.close)
        say = stack.enter_context(_voice())
        catalogue = stack.enter_context(_claimed(folder, say))
        title = f"{sitting.robot}{f' → {folder}' if folder else ''}"
        console = stack.enter_context(
            closing(Console(sitting.port, catalogue, title, robot_map.rate_hz))
        )
        topics = [topic for topic in (device.joy, device.leader) if topic] if device else []
        robot = Robot(robot_map, topics)
        try:
            _require_same(folder, robot.interface)
            if wishes is None:
                terms = {"version": str(sitting.policy), "rac": sitting.rac}
                wishes = Quota(assign(pilot, **terms) if pilot else Assignment(), sitting.episodes)
            keys = stack.enter_context(closing(TerminalKeys()))
            operator = stack.enter_context(closing(Operator(robot, [console.keys, keys], device)))
            recorder = Recorder(catalogue, folder, robot.interface, robot_map.task, wishes, say)
            stack.callback(recorder.close)
            console.station = Station(robot, operator, recorder, say)
            say(f"The console is at {console.address}\n{HELP}")
            with _in_real_time(), suppress(KeyboardInterrupt):
                console.station.run()
        finally:
            console.station = None
            robot.close()
    return catalogue


def _open_pilot(source: str, robot: RobotMap, device: str) -> Any:
    pilot: Any
    if source.startswith(SCHEMES):
        pilot = RemotePilot(source, robot.task)
    elif ((path := locate(source, "model")) / MODEL).exists() or path.name == MODEL:
        pilot = OnnxPilot(path if path.is_dir() else path.parent)
    else:
        pilots = _with_torch(device)
        from policies.saving import load_policy

        pilot = pilots.TorchPilot(pilots.Deployed(load_policy(path).to(device)), robot.task)
    for_robot(pilot.interface, robot, f"the policy {source}")
    return pilot


def _with_torch(device: str) -> Any:
    try:
        from embodied import machine
        from embodied.robot import pilots
    except ImportError as error:
        raise InputError(
            f"This needs {error.name}. Without torch, deploy an ONNX export."
        ) from error
    machine.use(device, 1)  # the control loop and the relay need the other cores
    return pilots


@contextmanager
def _claimed(folder: Path | None, say: Callable[[str], None]) -> Iterator[Catalogue]:
    if folder is None:
        yield Catalogue(None)
        return
    if not (files.is_free(folder) or any(folder.glob(f"episode-*{store.SUFFIX}"))):
        raise InputError(f"{folder} exists, and is not an earlier recording. Choose another --out.")
    with files.locked(folder, "recording"):
        for shard in recover(folder):
            say(f"{shard.name} is recovered from a crash. `embodied data label` shows its outcome.")
        yield Catalogue(folder)


def _require_same(folder: Path | None, robot: Interface) -> None:
    for shard in store.shards(folder)[:1] if folder else ():
        if (earlier := store.read_shard(shard).interface) != robot:
            earlier.require(robot, f"the recording {folder}", "the robot")
            raise InputError(
                f"{folder} was recorded with {describe(earlier.features)} and the actions "
                f"{earlier.action.names}, but the robot has {describe(robot.features)} and "
                f"{robot.action.names}. Choose another --out."
            )


@contextmanager
def _voice() -> Iterator[Callable[[str], None]]:
    """Prints from a thread, since a paused terminal would stop the control loop."""
    lines: SimpleQueue[str | None] = SimpleQueue()

    def speak() -> None:
        for line in iter(lines.get, None):
            with suppress(OSError):
                print(line, file=sys.stderr, flush=True)

    speaker = threading.Thread(target=speak, daemon=True)
    speaker.start()
    try:
        yield lines.put
    finally:
        lines.put(None)
        speaker.join()


@contextmanager
def _in_real_time() -> Iterator[None]:
    gc.collect()
    gc.freeze()  # a full collection of torch's objects takes several ticks
    interval = sys.getswitchinterval()
    sys.setswitchinterval(0.0005)  # the loop waits that long for each other thread
    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = [signal.signal(number, signal.default_int_handler) for number in endings]
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        for number, handler in zip(endings, handlers, strict=True):
            signal.signal(number, handler)
