"""What a relay is told when it starts."""

from collections.abc import Iterable
from typing import Any

from real_robot.robot_map import RobotMap
from real_robot.senses import VALUES

COMMAND_TYPES = {
    "positions": "std_msgs/msg/Float64MultiArray",
    "trajectory": "trajectory_msgs/msg/JointTrajectory",
    "pose": "geometry_msgs/msg/PoseStamped",
    "twist": "geometry_msgs/msg/TwistStamped",
}


def robot_plan(
    robot: RobotMap, vital: Iterable[str], others: Iterable[str], commands: bool
) -> dict[str, Any]:
    """Silence on a vital topic holds the arm. Without `commands`, the relay only listens."""
    vital = list(dict.fromkeys(vital))
    plan = _timing(robot) | {"topics": list(dict.fromkeys([*vital, *others])), "vital": vital}
    plan |= {"kind": robot.command.kind, "joints": robot.joints.names}
    if not robot.ros:
        return plan | {"driver": "lerobot", "device": robot.lerobot}

    calls = {f"reset {n}": call for n, call in enumerate(robot.reset.calls)}
    calls |= {f"recover {n}": call for n, call in enumerate(robot.recover)}
    for key in ("command", "opening", "closing"):
        if call := getattr(robot.gripper, key, None):
            calls[f"gripper {key}"] = call
    kind = COMMAND_TYPES[robot.command.kind]
    endpoints = {"command": {"kind": "topic", "name": robot.command.topic, "type": kind}}
    endpoints |= {key: call.endpoint() for key, call in calls.items()}
    return plan | {
        "driver": f"ros{robot.ros.version}",
        "ros": robot.ros.version,
        "endpoints": endpoints if commands else {},
        "frame": robot.command.frame,
        "sim_time": robot.ros.sim_time,
        "patience": robot.ros.patience,
    }


def teleoperator_plan(robot: RobotMap, device: dict[str, Any]) -> dict[str, Any]:
    return _timing(robot) | {
        "driver": "teleoperator",
        "device": device,
        "topics": [VALUES],
        "vital": [VALUES],
        "kind": "positions",
        "joints": robot.action_spec().names,
    }


def _timing(robot: RobotMap) -> dict[str, Any]:
    period, limits = 1 / robot.rate_hz, robot.limits
    lease = limits.lease if limits else 1.0
    return {
        "period": period,
        "beat": 1 / robot.command.stream_hz,
        "lease": lease,
        "lifetime": period + lease,  # of a command
        "stale": limits.stale if limits else 1.0,
    }
