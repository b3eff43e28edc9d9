"""A real ROS node that publishes and offers what it is told to, and prints all that it hears.

Its plan, and each later line on standard input, maps names to settings: `type`, and either
`fields` (null falls silent), `listen` or `action` (whether it succeeds; null never ends).
A message is stamped with the monotonic clock.
"""

import array
import json
import os
import sys
import threading
import time
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "real_robot"))

from relay.ros import fill, load

VERSION, PLAN = int(sys.argv[1]), json.loads(sys.argv[2])


def plain(value):
    if hasattr(value, "__slots__"):
        names = [name.lstrip("_") for name in value.__slots__ if name != "_check_fields"]
        return {name: plain(getattr(value, name)) for name in names}
    return value if isinstance(value, (str, int, float)) else [plain(entry) for entry in value]


def report(name, message):
    now = time.monotonic()
    if PLAN[name].get("delay"):
        stamp = message.header.stamp
        heard = now - stamp.sec - stamp.nanosec / 1e9
    else:
        heard = plain(message)
    os.write(1, json.dumps([name, now, heard]).encode() + b"\n")


def open_ros2():
    import rclpy
    from rclpy.action import ActionServer, CancelResponse
    from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

    rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
    node, publishers = rclpy.create_node(f"probe_{os.getpid()}", start_parameter_services=False), {}

    def begin(name, goal):
        if PLAN[name]["action"] is None:
            report(name, goal.request)
        else:
            goal.execute()

    for name, settings in PLAN.items():
        kind, qos = load(settings["type"]), QoSProfile(depth=10)
        if settings.get("best_effort"):
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        if settings.get("durable"):
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL

        def carry_out(goal, name=name, kind=kind):
            report(name, goal.request)
            (goal.succeed if PLAN[name]["action"] else goal.abort)()
            return kind.Result()

        if "action" in settings:
            ActionServer(
                node,
                kind,
                name,
                carry_out,
                handle_accepted_callback=partial(begin, name),
                cancel_callback=lambda _, name=name: (
                    report(name, "cancel") or CancelResponse.ACCEPT
                ),
            )
        elif "listen" in settings:
            node.create_subscription(kind, name, lambda m, name=name: report(name, m), qos)
        else:
            publishers[name] = kind, node.create_publisher(kind, name, qos)
    threading.Thread(target=rclpy.spin, args=[node], daemon=True).start()
    return publishers


def open_ros1():
    import actionlib
    import genpy.dynamic
    import rospy

    rospy.init_node("probe", anonymous=True, argv=[], disable_signals=True)
    publishers = {}
    for name, settings in PLAN.items():
        own, kind = settings.get("definition"), settings["type"]
        kind = genpy.dynamic.generate_dynamic(kind, own)[kind] if own else load(kind)

        def carry_out(goal, name=name):
            report(name, goal.get_goal())
            goal.set_accepted()
            if PLAN[name]["action"] is not None:
                (goal.set_succeeded if PLAN[name]["action"] else goal.set_aborted)()

        def cancel(_, name=name):
            report(name, "cancel")

        if "action" in settings:
            actionlib.ActionServer(name, kind, carry_out, cancel, auto_start=False).start()
        elif "listen" in settings:
            rospy.Subscriber(name, kind, lambda m, name=name: report(name, m), tcp_nodelay=True)
        else:
            publishers[name] = kind, rospy.Publisher(name, kind, queue_size=2, tcp_nodelay=True)
    return publishers


def publish(publishers):
    while True:
        for name, (kind, publisher) in publishers.items():
            if (fields := PLAN[name]["fields"]) is None:
                continue
            message = fill(kind(), fields)
            if blob := bytes(PLAN[name].get("bytes", b"")):
                message.data = array.array("B", blob) if VERSION == 2 else blob
            if layout := PLAN[name].get("layout"):
                message.fields = [load("sensor_msgs/msg/PointField")(**axis) for axis in layout]
            if PLAN[name].get("stamped"):
                message.header.stamp.sec, message.header.stamp.nanosec = divmod(
                    time.monotonic_ns(), 10**9
                )
            publisher.publish(message)
        time.sleep(1 / 30)


threading.Thread(
    target=publish, args=[open_ros1() if VERSION == 1 else open_ros2()], daemon=True
).start()
print("ready", flush=True)
for line in sys.stdin:
    for name, changes in json.loads(line).items():
        PLAN[name].update(changes)
os._exit(0)
