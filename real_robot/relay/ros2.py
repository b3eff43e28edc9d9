"""ROS 2, through rclpy."""

from __future__ import annotations

import os
import threading
from typing import Any

import rclpy
from rclpy.action import ActionClient, get_action_names_and_types
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSCompatibility, QoSProfile, ReliabilityPolicy, qos_check_compatible
from rclpy.signals import SignalHandlerOptions

from .driver import Refusal
from .ros import Ros, check_reply, instead, load
from .slots import Slot

SUCCEEDED = 4  # of action_msgs/GoalStatus
_LARGE = ("Image", "PointCloud2")
_FOLDERS = {"topic": "msg", "service": "srv", "action": "action"}


class Ros2(Ros):
    def __init__(self, plan: dict[str, Any], sensors: dict[str, Slot]) -> None:
        super().__init__(plan, sensors)
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)  # a hold must still go out
        self._node = rclpy.create_node(
            f"embodied_relay_{os.getpid()}",
            parameter_overrides=[Parameter("use_sim_time", value=plan["sim_time"])],
            start_parameter_services=False,  # each one slows every turn of the executor
        )
        self._clients: dict[str, Any] = {}
        self._classes: dict[str, Any] = {}
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._node)
        self._spinner = threading.Thread(target=self._executor.spin, daemon=True)
        self._spinner.start()

    def close(self) -> None:
        self._executor.shutdown()
        self._spinner.join(1)
        rclpy.shutdown()

    def _listen(self, topic: str) -> None:
        writers = self._node.get_publishers_info_by_topic(topic)
        if writers and topic not in self._types:
            # A reliable reader never hears a best-effort writer, and waits for each lost message
            # while newer ones are there. But a best-effort one loses many large messages.
            name, policy = writers[0].topic_type, ReliabilityPolicy
            offered = all(writer.qos_profile.reliability == policy.RELIABLE for writer in writers)
            reliable = offered and name.endswith(_LARGE)
            qos = QoSProfile(
                depth=1, reliability=policy.RELIABLE if reliable else policy.BEST_EFFORT
            )
            self._node.create_subscription(
                load(name), topic, self._sensors[topic].write, qos, raw=True
            )
            self._types[topic] = [name, None]

    def _topics(self) -> dict[str, str]:
        topics = self._node.get_topic_names_and_types()
        return {name: types[0] for name, types in topics if self._node.count_publishers(name)}

    def _open(self, key: str) -> None:
        kind, name = self._endpoints[key]["kind"], self._endpoints[key]["name"]
        interface = load(self._type(key))
        if kind == "topic":
            self._classes[key] = interface
            self._clients[key] = self._node.create_publisher(interface, name, 1)
        elif kind == "service":
            self._classes[key] = interface.Request
            self._clients[key] = self._node.create_client(interface, name)
        else:
            self._classes[key] = interface.Goal
            self._clients[key] = ActionClient(self._node, interface, name)

    def _complaint(self, key: str) -> str | None:
        kind, name = self._endpoints[key]["kind"], self._endpoints[key]["name"]
        client, node = self._clients[key], self._node
        if kind == "topic":
            return None if client.get_subscription_count() else self._why_unheard(key)
        if client.service_is_ready() if kind == "service" else client.server_is_ready():
            return None
        services = kind == "service"
        found = node.get_service_names_and_types() if services else get_action_names_and_types(node)
        others = {other: types[0] for other, types in found if other != name or len(types) > 1}
        return f"Nobody offers the {kind} {name} as {self._type(key)}. {instead(name, others)}"

    def _why_unheard(self, key: str) -> str:
        name, node = self._endpoints[key]["name"], self._node
        for reader in node.get_subscriptions_info_by_topic(name):
            if reader.topic_type != self._type(key):
                return f"{name} is read as {reader.topic_type}, not as {self._type(key)}."
            verdict, why = qos_check_compatible(self._clients[key].qos_profile, reader.qos_profile)
            if verdict == QoSCompatibility.ERROR:
                return f"The QoS of {reader.node_name} on {name} does not match the relay's: {why}"
        topics = node.get_topic_names_and_types()
        read = {other: types[0] for other, types in topics if node.count_subscribers(other)}
        read = {other: kind for other, kind in read.items() if other not in self._sensors}
        return f"Nobody listens on {name}. Is its controller active? {instead(name, read)}"

    def _type(self, key: str) -> str:
        parts = self._endpoints[key]["type"].split("/")
        return f"{parts[0]}/{_FOLDERS[self._endpoints[key]['kind']]}/{parts[-1]}"

    def _blank(self, key: str) -> Any:
        return self._classes[key]()

    def _send(self, key: str, message: Any, unwanted: threading.Event | None = None) -> None:
        kind, name = self._endpoints[key]["kind"], self._endpoints[key]["name"]
        client = self._clients[key]
        if kind == "topic":
            client.publish(message)
            return
        # On the executor's own thread: from another, rclpy may drop a reply that comes quickly.
        ask = self._executor.create_task
        task = ask(client.call_async if kind == "service" else client.send_goal_async, message)
        if not unwanted:
            return
        reply = self._result(key, self._result(key, task))
        if kind == "action":
            if not reply.accepted:
                raise Refusal(f"{name} was rejected.")
            try:
                ending = self._result(key, self._result(key, ask(reply.get_result_async)), unwanted)
            except Refusal:
                ask(reply.cancel_goal_async)
                raise
            if ending.status != SUCCEEDED:
                raise Refusal(f"{name} failed.")
            reply = ending.result
        check_reply(name, reply)

    def _result(self, key: str, future: Any, unwanted: threading.Event | None = None) -> Any:
        self._await(key, future.done, unwanted)
        return future.result()

    def _now(self) -> Any:
        return self._node.get_clock().now().to_msg()

    def _duration(self, seconds: float) -> Any:
        return Duration(seconds=seconds).to_msg()
