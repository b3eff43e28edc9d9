"""`embodied robot simulate`: the body, its ROS node, a scripted operator, and their robot map."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
import torch
from PIL import Image

from embodied.robot.simulated.body import STEP_HZ, Body
from embodied.robot.simulated.description import COMMANDS, GRIPPER, RESET, write_map
from embodied.spec import InputError
from real_robot.link import MEMORY
from real_robot.pacing import Pacer
from real_robot.plans import COMMAND_TYPES
from real_robot.relay.slots import Slot, sensor_slots
from sims.arm.robot import JOINTS, MAX_OPENING, RATE_HZ
from sims.supervision import Supervisor

CAMERA_HZ, DRAWN_SIDE = 33, 64
TYPICAL_STEP = np.array([0.03] * len(JOINTS) + [0.16])  # of the scripted operator
REACTION = 0.3  # s
_JOINT_STATE = "sensor_msgs/msg/JointState"


class Scene(NamedTuple):
    env: str
    version: int
    python: str
    command: str
    rate_hz: float
    size: tuple[int, int]  # of the images: width, height
    seed: int


def simulate(scene: Scene, out: Path) -> None:
    """Until Ctrl-C."""
    torch.set_num_threads(1)
    body = Body(scene.env, scene.seed)
    body.pictures(DRAWN_SIDE)  # compiles the ray caster
    published = {
        "/joint_states": _JOINT_STATE,
        "/pose": "geometry_msgs/msg/PoseStamped",
        "/wrench": "geometry_msgs/msg/WrenchStamped",
        "/scripted/leader": _JOINT_STATE,
        "/scripted/joy": "sensor_msgs/msg/Joy",
    }
    heard = {topic: COMMAND_TYPES[kind] for kind, topic in COMMANDS.items()}
    heard[GRIPPER] = COMMAND_TYPES["positions"]
    # As on a real robot, cameras have their own processes: in Fast DDS's shared memory, a large
    # image overwrites the small messages that its process has just sent.
    nodes: dict[str, Any] = {"arm": {"out": published, "in": heard, "reset": RESET}}
    for name in body.cameras:
        nodes[f"{name}_camera"] = {"out": {f"/{name}/image_raw": "sensor_msgs/msg/Image"}, "in": {}}
    topics = [RESET, *heard, *(topic for node in nodes.values() for topic in node["out"])]

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=MEMORY)))
        (folder / "plan").write_text(
            json.dumps({"version": scene.version, "topics": topics} | nodes)
        )
        if scene.version == 1 and not _master_answers():
            stack.enter_context(_child(["roscore"], signal.SIGINT))
        program = [scene.python, str(Path(__file__).with_name("node.py")), str(folder)]
        running = {name: stack.enter_context(_child([*program, name])) for name in nodes}
        arm = _Arm(body, sensor_slots(folder, topics), Slot(folder / "reset"), scene)
        pacer, announced = Pacer(STEP_HZ), False
        for step in count():
            for _ in range(1 + min(pacer.wait(), 10)):
                arm.step()
            with_images = arm.publish(step)
            for name, node in running.items():
                if node.poll() is not None:
                    raise InputError(
                        f"{scene.python} cannot run ROS {scene.version}. Set --python."
                    )
                if node.stdin and (with_images or name == "arm"):
                    with suppress(BrokenPipeError):
                        node.stdin.write(b"!")
            if not announced and all((folder / name).exists() for name in nodes):
                print(
                    f"The simulated arm is up. Its map is {write_map(body, scene, out)}", flush=True
                )
                announced = True


class _Arm:
    def __init__(self, body: Body, slots: dict[str, Slot], done: Slot, scene: Scene) -> None:
        self._body, self._slots, self._done, self._size = body, slots, done, scene.size
        self._numbers = dict.fromkeys(slots, 0)
        self._rng = np.random.default_rng(scene.seed)
        # Enlarged pictures would compress far better than a camera's.
        self._grain = self._rng.integers(0, 8, (*scene.size[::-1], 3), np.uint8)
        self._new_operator()

    def step(self) -> None:
        for kind, topic in COMMANDS.items():
            if content := self._news(topic):
                self._body.obey(kind, json.loads(content))
        if content := self._news(GRIPPER):
            self._body.finger = json.loads(content)[0]
        if self._news(RESET) is not None:
            self._body.new_scene()
            self._new_operator()
            self._done.write()
        self._body.step()

    def publish(self, step: int) -> bool:
        """Returns whether there are new images."""
        body = self._body
        if step % 2 == 0:  # in another order than the controller's, as real drivers do
            joints = dict(sorted(zip([*JOINTS, "finger"], body.joints.tolist(), strict=True)))
            self._put("/joint_states", name=[*joints], position=[*joints.values()])
        if step % 2 == 1:
            (position, turn), wrench = body.pose(), body.wrench()
            pose = {"position": _named(position), "orientation": _named(turn)}
            self._put("/pose", header={"frame_id": "world"}, pose=pose)
            self._put("/wrench", wrench={"force": _named(wrench[:3]), "torque": _named(wrench[3:])})
        if with_images := step % (STEP_HZ // CAMERA_HZ) == 0:
            for name, pixels in zip(body.cameras, body.pictures(DRAWN_SIDE), strict=True):
                self._put_image(f"/{name}/image_raw", pixels)
        if step % (STEP_HZ // RATE_HZ) == 0:
            self._operate()
        return with_images

    def _new_operator(self) -> None:
        self._operator = self._body.simulation.operator(1, self._rng)
        self._supervisor = Supervisor(1, TYPICAL_STEP, RATE_HZ, REACTION)
        self._wanted: np.ndarray | None = None

    def _operate(self) -> None:
        body, only = self._body, np.array([0])
        seen, status = body.truth()
        if self._wanted is not None:
            done = np.array([[*body.target, 2 * body.finger / MAX_OPENING]])
            self._supervisor.watch(only, done, self._wanted, status.stage)
        self._wanted = self._operator.act(only, seen)
        self._put("/scripted/leader", name=[*JOINTS, "grip"], position=self._wanted[0].tolist())
        buttons = self._supervisor.in_control, status.success, status.failed
        self._put("/scripted/joy", buttons=[int(pressed[0]) for pressed in buttons])

    def _put_image(self, topic: str, pixels: np.ndarray) -> None:
        width, height = self._size
        if self._size != pixels.shape[:2]:
            larger = Image.fromarray(pixels.clip(max=248)).resize(
                self._size, Image.Resampling.NEAREST
            )
            pixels = np.asarray(larger) + self._grain
        self._put(
            topic, pixels.tobytes(), width=width, height=height, step=3 * width, encoding="rgb8"
        )

    def _put(self, topic: str, data: bytes = b"", **fields: Any) -> None:
        self._slots[topic].write(json.dumps(fields).encode() + b"\n" + data)

    def _news(self, topic: str) -> bytes | None:
        if letter := self._slots[topic].read(self._numbers[topic]):
            self._numbers[topic] = letter.number
        return letter and letter.content


def _named(vector: np.ndarray) -> dict[str, float]:
    return dict(zip("xyzw", vector.tolist(), strict=False))


def _master_answers() -> bool:
    address = urlsplit(os.environ.get("ROS_MASTER_URI", "http://localhost:11311"))
    with suppress(OSError), socket.create_connection((address.hostname, address.port or 11311), 1):
        return True
    return False


@contextmanager
def _child(command: list[str], ending: int = signal.SIGKILL) -> Iterator[subprocess.Popen[bytes]]:
    if not shutil.which(command[0]):
        raise InputError(f"There is no program {command[0]}. Is ROS installed and sourced?")
    options: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "bufsize": 0}
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            assert process.stdin is not None
            os.set_blocking(process.stdin.fileno(), False)
            yield process
        finally:
            process.send_signal(ending)
