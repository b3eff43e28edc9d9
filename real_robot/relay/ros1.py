"""ROS 1, through rospy."""

from __future__ import annotations

import threading
from functools import partial
from typing import Any

import actionlib
import rosgraph
import rospy

from .driver import Refusal
from .ros import Ros, check_reply, instead, load
from .slots import Slot

SUCCEEDED = 3  # of actionlib_msgs/GoalStatus


class Ros1(Ros):
    """rospy takes simulated time from the master's own /use_sim_time."""

    def __init__(self, plan: dict[str, Any], sensors: dict[str, Slot]) -> None:
        super().__init__(plan, sensors)
        self._master = rosgraph.Master("/embodied_relay")
        if not self._master.is_online():  # rospy would wait for ever
            raise Refusal(f"No ROS master answers at {rosgraph.get_master_uri()}.")
        rospy.init_node("embodied_relay", argv=[], anonymous=True, disable_signals=True)
        self._subscribers: dict[str, Any] = {}
        self._clients: dict[str, Any] = {}
        self._classes: dict[str, Any] = {}
        self._writing = threading.Lock()  # each publisher of a topic has its own thread

    def close(self) -> None:
        rospy.signal_shutdown("The toolkit has ended.")

    def _listen(self, topic: str) -> None:
        if topic not in self._subscribers:
            self._subscribers[topic] = rospy.Subscriber(
                topic,
                rospy.AnyMsg,
                partial(self._hear, topic),
                queue_size=1,
                buff_size=2**24,  # with less than one image, old ones queue up in the socket
                tcp_nodelay=True,
            )

    def _hear(self, topic: str, message: Any) -> None:
        header = message._connection_header
        with self._writing:
            self._types.setdefault(topic, [header["type"], header.get("message_definition")])
            self._sensors[topic].write(message._buff)

    def _topics(self) -> dict[str, str]:
        return dict(self._master.getPublishedTopics(""))

    def _open(self, key: str) -> None:
        kind, name = self._endpoints[key]["kind"], self._endpoints[key]["name"]
        parts = self._endpoints[key]["type"].split("/")
        interface = load(f"{parts[0]}/{'srv' if kind == 'service' else 'msg'}/{parts[-1]}")
        if kind == "topic":
            self._classes[key] = interface
            self._clients[key] = rospy.Publisher(name, interface, queue_size=1, tcp_nodelay=True)
        elif kind == "service":
            self._classes[key] = interface._request_class
            self._clients[key] = rospy.ServiceProxy(name, interface)
        else:
            self._classes[key] = type(interface().action_goal.goal)
            self._clients[key] = actionlib.ActionClient(name, interface)

    def _complaint(self, key: str) -> str | None:
        kind, name = self._endpoints[key]["kind"], self._endpoints[key]["name"]
        client, types = self._clients[key], dict(self._master.getTopicTypes())
        _, readers, services = self._master.getSystemState()
        if kind == "service":
            found = {service: "service" for service, _ in services}
            return None if name in found else f"Nobody offers {name}. {instead(name, found)}"
        if client.get_num_connections() if kind == "topic" else _serves(client):
            return None
        read = {topic: types.get(topic, "*") for topic, _ in readers if topic not in self._sensors}
        wanted = f"{name} as {self._endpoints[key]['type']}"
        return f"Nobody listens on {wanted}. Is its controller running? {instead(name, read)}"

    def _blank(self, key: str) -> Any:
        return self._classes[key]()

    def _send(self, key: str, message: Any, unwanted: threading.Event | None = None) -> None:
        endpoint, client = self._endpoints[key], self._clients[key]
        if endpoint["kind"] == "topic":
            client.publish(message)
            return
        done, replies = threading.Event(), []

        def ask() -> None:
            try:
                replies.append(client(message))
            finally:
                done.set()

        def follow(goal: Any) -> None:
            if goal.get_comm_state() == actionlib.CommState.DONE:
                if goal.get_goal_status() == SUCCEEDED:
                    replies.append(goal.get_result())
                done.set()

        goal = None
        if endpoint["kind"] == "service":
            threading.Thread(target=ask, daemon=True).start()
        else:
            goal = client.send_goal(message, follow)
        if not unwanted:
            return
        try:
            self._await(key, done.is_set, unwanted)
        except Refusal:
            if goal:
                goal.cancel()
            raise
        if not replies:
            raise Refusal(f"{endpoint['name']} failed.")
        check_reply(endpoint["name"], replies[0])

    def _now(self) -> Any:
        return rospy.Time.now()

    def _duration(self, seconds: float) -> Any:
        return rospy.Duration.from_sec(seconds)


def _serves(client: Any) -> bool:
    """actionlib's own wait never ends while simulated time stands still."""
    return bool(client.last_status_msg and client.pub_goal.get_num_connections())
