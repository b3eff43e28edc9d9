"""The simulated arm's robot map."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from ruamel.yaml import YAML

from embodied.robot.simulated.body import URDF, Body
from embodied.spec import InputError
from real_robot.robot_map import load_map
from sims.arm.robot import JOINT_LIMIT, JOINTS, MAX_OPENING, inverse_kinematics
from sims.arm.starts import HAND_HEIGHT

if TYPE_CHECKING:
    from embodied.robot.simulated.serving import Scene

COMMANDS = {
    "positions": "/arm/commands",
    "trajectory": "/arm/joint_trajectory",
    "pose": "/arm/target_pose",
    "twist": "/arm/twist",
}
GRIPPER, RESET = "/gripper/commands", "/scene/reset"


def write_map(body: Body, scene: Scene, folder: Path) -> Path:
    """A map that is there already is kept, since its user may have edited it."""
    if not (path := folder / "robot.yaml").exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(URDF.file, folder)
        writer = YAML(typ="safe", pure=True)
        writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
        writer.representer.ignore_aliases = lambda _: True
        writer.dump(_map(body, scene), path)
    kept = load_map(str(path))
    found = kept.ros and kept.ros.version, kept.command.kind, kept.rate_hz
    if found != (scene.version, scene.command, scene.rate_hz):
        options = "--ros {} --command {} --rate {:g}".format(*found)
        raise InputError(f"{path} is for {options}. Choose another --out.")
    return path


def _map(body: Body, scene: Scene) -> dict[str, Any]:
    low, high = np.array([*body.simulation.task.workspaces.values()])[0].tolist()
    home = [(low[0] + high[0]) / 2, (low[1] + high[1]) / 2, HAND_HEIGHT]
    command: dict[str, Any] = {"kind": scene.command, "topic": COMMANDS[scene.command]}
    ways: dict[str, Any]
    if scene.command in ("pose", "twist"):
        command |= {"frame": "world", "axes": ["x", "y", "z", "rz"], "orientation": [0, 0, 0, 1]}
        limits = {"low": [*low, -0.2, -0.2, -1.6], "high": [*high, 0.2, 0.2, 1.6]}
        limits["speed"], home = [0.3] * 3 + [1.5] * 3, [*home, 0, 0, 0]
        ways = {"pose": {"topic": "/pose"}}
    else:
        most = [JOINT_LIMIT] * len(JOINTS)
        limits = {"low": np.negative(most).tolist(), "high": most, "speed": [1.5] * len(JOINTS)}
        limits["workspace"] = [low, high]
        joints = inverse_kinematics(torch.tensor([*home, 0]) - body.simulation.bases[0])
        home = [round(angle, 4) for angle in joints.tolist()]
        buttons = {"takeover": 0, "success": 1, "failure": 2}
        scripted = {"leader": "/scripted/leader", "joy": "/scripted/joy", "buttons": buttons}
        ways = {
            "urdf": URDF.model_dump() | {"file": Path(URDF.file).name},
            "operators": {"scripted": scripted | {"scripted": True}},
        }
    grip = {
        "topic": GRIPPER,
        "type": "std_msgs/Float64MultiArray",
        "fields": {"data": ["$position"]},
    }
    return {
        "ros": {"version": scene.version, "python": scene.python},
        "rate_hz": scene.rate_hz,
        "episode_seconds": 20,
        "task": body.simulation.instructions(np.array([0]))[0],
        "joints": {"topic": "/joint_states", "names": list(JOINTS)},
        "wrench": "/wrench",
        "cameras": {name: f"/{name}/image_raw" for name in body.cameras},
        "gripper": {"joint": "finger", "closed": 0.0, "open": MAX_OPENING / 2, "command": grip},
        "command": command,
        "limits": limits | {"force": 150},
        "reset": {
            "home": home,
            "release": True,
            "lift": 0.08,
            "calls": [{"service": RESET}],
            "seconds": 0.3,
        },
    } | ways
