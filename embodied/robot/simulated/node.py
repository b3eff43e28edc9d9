"""A ROS node of the simulated arm. Like the relay, it runs under the user's ROS Python.

It publishes what the simulator puts in its slots, a line of JSON and any bytes of `data`, and
passes commands back.
"""

from __future__ import annotations

import array
import json
import os
import sys
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any, Callable

del sys.path[0]
sys.path.append(str(Path(__file__).parents[3] / "real_robot"))

from relay.ros import fill, load
from relay.slots import Slot, sensor_slots


def _xyz(vector: Any) -> list[float]:
    return [vector.x, vector.y, vector.z]


def _pose(pose: Any) -> list[float]:
    return [*_xyz(pose.position), *_xyz(pose.orientation), pose.orientation.w]


def _waypoint(message: Any) -> list[Any]:
    point = message.points[-1]
    span = point.time_from_start
    seconds = span.to_sec() if hasattr(span, "to_sec") else span.sec + span.nanosec / 1e9
    return [dict(zip(message.joint_names, point.positions)), seconds]


READERS: dict[str, Callable[[Any], Any]] = {
    "std_msgs/msg/Float64MultiArray": lambda message: list(message.data),
    "trajectory_msgs/msg/JointTrajectory": _waypoint,
    "geometry_msgs/msg/PoseStamped": lambda message: _pose(message.pose),
    "geometry_msgs/msg/TwistStamped": lambda m: [*_xyz(m.twist.linear), *_xyz(m.twist.angular)],
}


class Ros2:
    def __init__(self, name: str) -> None:
        import rclpy

        rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
        self._node = rclpy.create_node(name, start_parameter_services=False)
        self.spin = partial(rclpy.spin, self._node)

    def publisher(self, topic: str, kind: Any) -> Any:
        return self._node.create_publisher(kind, topic, 2)

    def subscribe(self, topic: str, kind: Any, hear: Callable[[Any], None]) -> None:
        self._node.create_subscription(kind, topic, hear, 1)

    def offer(self, name: str, kind: Any, work: Callable[[], bool]) -> None:
        self._node.create_service(kind, name, lambda _, reply: fill(reply, {"success": work()}))

    def now(self) -> Any:
        return self._node.get_clock().now().to_msg()

    def blob(self, content: bytes) -> Any:
        return array.array("B", content)  # anything else is checked byte by byte


class Ros1:
    def __init__(self, name: str) -> None:
        import rospy

        rospy.init_node(name, argv=[], disable_signals=True)
        self._rospy, self.now, self.spin, self.blob = rospy, rospy.Time.now, rospy.spin, bytes

    def publisher(self, topic: str, kind: Any) -> Any:
        return self._rospy.Publisher(topic, kind, queue_size=2, tcp_nodelay=True)

    def subscribe(self, topic: str, kind: Any, hear: Callable[[Any], None]) -> None:
        self._rospy.Subscriber(topic, kind, hear, queue_size=1, tcp_nodelay=True)

    def offer(self, name: str, kind: Any, work: Callable[[], bool]) -> None:
        self._rospy.Service(name, kind, lambda _: {"success": work()})


def main(folder: Path, name: str) -> None:
    plans = json.loads((folder / "plan").read_bytes())
    ros = (Ros1 if plans["version"] == 1 else Ros2)(f"simulated_{name}")
    plan, slots = plans[name], sensor_slots(folder, plans["topics"])
    kinds = {topic: load(kind) for topic, kind in plan["out"].items()}
    publishers = {topic: ros.publisher(topic, kind) for topic, kind in kinds.items()}
    for topic, kind in plan["in"].items():
        ros.subscribe(topic, load(kind), partial(_pass_on, slots[topic], READERS[kind]))
    if "reset" in plan:
        reset = partial(_reset, slots[plan["reset"]], Slot(folder / "reset"))
        ros.offer(plan["reset"], load("std_srvs/srv/Trigger"), reset)
    threading.Thread(target=ros.spin, daemon=True).start()
    (folder / name).touch()

    sent = dict.fromkeys(kinds, 0)
    while os.read(0, 99):  # a byte for each step of the simulator
        for topic, kind in kinds.items():
            letter = slots[topic].read(sent[topic])
            if letter:
                fields, _, data = letter.content.partition(b"\n")
                sent[topic], message = letter.number, fill(kind(), json.loads(fields))
                message.header.stamp = ros.now()
                if data:
                    message.data = ros.blob(data)
                publishers[topic].publish(message)
    os._exit(0)  # neither library ends quietly while a thread spins


def _pass_on(slot: Slot, read: Callable[[Any], Any], message: Any) -> None:
    slot.write_json(read(message))


def _reset(request: Slot, done: Slot) -> bool:
    began = time.monotonic()
    request.write()
    while done.age() > time.monotonic() - began:
        time.sleep(0.005)
    return True


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
