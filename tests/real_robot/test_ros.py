"""The relay against real rclpy and rospy. A probe node plays a robot that never moves."""

import io
import json
import signal
import sys
import time

import numpy as np
import pytest
from PIL import Image
from rig.lab import PYTHONS, Lab, edited, until

from embodied.data.episode import Outcome
from embodied.data.reading import read_dataset

FLOATS, JOINTS = "std_msgs/msg/Float64MultiArray", "sensor_msgs/msg/JointState"
PADDED_BGR = [3, 2, 1, 6, 5, 4, 0, 0] * 2
ROBOT = {
    "/joint_states": {
        "type": JOINTS,
        "fields": {"name": ["b", "finger", "a"], "position": [0.2, 0.04, 0.1]},
        "best_effort": True,
    },
    "/camera": {
        "type": "sensor_msgs/msg/Image",
        "fields": {"height": 2, "width": 2, "step": 8, "encoding": "bgr8"},
        "bytes": PADDED_BGR,
    },
    "/pose": {
        "type": "geometry_msgs/msg/PoseStamped",
        "fields": {"pose": {"position": {"x": 0.5}, "orientation": {"x": 1, "w": 0}}},
    },
    "/wrench": {"type": "geometry_msgs/msg/WrenchStamped", "fields": {}},
    "/joy": {"type": "sensor_msgs/msg/Joy", "fields": {"axes": [0, 0], "buttons": [0, 0]}},
    "/positions": {"type": FLOATS, "listen": True},
    "/trajectory": {"type": "trajectory_msgs/msg/JointTrajectory", "listen": True},
    "/twist": {"type": "geometry_msgs/msg/TwistStamped", "listen": True},
    "/target": {"type": "geometry_msgs/msg/PoseStamped", "listen": True},
    "/grip": {"type": FLOATS, "listen": True},
}
MAP = """
rate_hz: 10
joints: {names: [a, b]}
cameras: {front: /camera}
wrench: /wrench
gripper:
  joint: finger
  open: 0.04
  command: {topic: /grip, type: std_msgs/Float64MultiArray, fields: {data: [$position]}}
command: {topic: /positions}
limits: {low: [-1, -1], high: [1, 1], speed: 0.1, workspace: ranges, force: 10,
  lead: 1, lease: 0.5, stale: 1}
operators: {pad: {joy: /joy, axes: {x: 1}, buttons: {takeover: 0, close: 1, stop: 2}}}
"""
CARTESIAN = {
    "pose": {"topic": "/pose"},
    "limits": {"low": [-1] * 6, "high": [1] * 6, "workspace": None},
}
DOWN = {"orientation": [1, 0, 0, 0], "frame": "base"}
PUSH = {"/joy": {"fields": {"axes": [0, 1], "buttons": [1, 0]}}}


def open_lab(folder, version):
    with Lab(folder, version) as lab:
        if version == 1:
            lab.start("rosmaster", "--core")
        (folder / "base.yaml").write_text(MAP)
        lab.map = edited(
            folder / "base.yaml", "robot.yaml", ros={"version": version, "python": PYTHONS[version]}
        )
        yield lab


@pytest.fixture
def ros2(tmp_path):
    yield from open_lab(tmp_path, 2)


@pytest.fixture
def ros1(tmp_path):
    yield from open_lab(tmp_path, 1)


def driving(lab, robot, probe):
    """A demonstration has begun, and the pad pushes along the first coordinate."""
    person = lab.embodied(
        "collect",
        "--robot",
        robot,
        "--operator",
        "pad",
        "--out",
        lab.folder / robot.stem,
        "--port",
        0,
    )
    person.attend("Enter starts")
    assert not any(probe.heard(topic) for topic, settings in ROBOT.items() if "listen" in settings)
    person.press("\n")
    probe.tell(PUSH)
    return person


@pytest.mark.needs("ros2")
def test_all_that_is_wrong_is_named_before_anything_moves(ros2):
    odd = {
        "/silent": ROBOT["/camera"] | {"fields": None},
        "/bayer": ROBOT["/camera"]
        | {"fields": ROBOT["/camera"]["fields"] | {"encoding": "bayer_rggb8"}},
        "/latched": ROBOT["/positions"] | {"durable": True},
    }
    probe = ros2.probe(ROBOT | odd)
    hasty = {"patience": 2.0}
    cases = {
        "a": {
            "ros": hasty,
            "cameras": {"x": "/silent", "y": "/camra"},
            "command": {"topic": "/latched"},
        },
        "b": {"joints": {"names": ["a", "elbow"]}},
        "c": {"cameras": {"front": "/bayer"}},
        "d": {"ros": {"python": PYTHONS[1]}},
    }
    programs = [
        ros2.embodied(
            "collect",
            "--robot",
            edited(ros2.map, f"{name}.yaml", **changes),
            "--out",
            ros2.folder / name,
            "--port",
            0,
        )
        for name, changes in cases.items()
    ]
    several, joint, encoding, python = (program.finish(status=2) for program in programs)
    assert "/silent (sensor_msgs/msg/Image) is silent" in several
    assert "Nobody publishes /camra. Found instead: /camera (sensor_msgs/msg/Image)" in several
    assert "The QoS of probe" in several
    assert "lacks the joint elbow. Found instead: b, finger, a" in joint
    assert "/bayer has the encoding bayer_rggb8, not one of rgb8" in encoding
    assert "No module named 'rclpy'. Source ROS, or set ros.python" in python
    assert "Traceback" not in several + joint + encoding + python
    assert not probe.heard("/positions")


@pytest.mark.needs("ros2")
def test_compressed_images_depth_and_clouds_arrive_whole(ros2):
    Image.new("RGB", (2, 1), (9, 8, 7)).save(png := io.BytesIO(), "PNG")
    cloud = [[0.5, 0.25, 1.0], [np.nan] * 3, [1.0, 2.0, 3.0]]
    axes = [{"name": name, "offset": 4 * n, "datatype": 7} for n, name in enumerate("xyz")]
    sensors = {
        "/compressed": ("CompressedImage", {"format": "png"}, png.getvalue()),
        "/depth": (
            "Image",
            {"height": 1, "width": 2, "step": 4, "encoding": "16UC1"},
            np.array([1500, 0], "<u2").tobytes(),
        ),
        "/cloud": (
            "PointCloud2",
            {"height": 1, "width": 3, "point_step": 12, "row_step": 36},
            np.array(cloud, "<f4").tobytes(),
        ),
    }
    plan = {
        topic: {"type": f"sensor_msgs/msg/{kind}", "fields": fields, "bytes": list(content)}
        for topic, (kind, fields, content) in sensors.items()
    }
    plan["/cloud"]["layout"] = axes
    ros2.probe(ROBOT | plan)
    robot = edited(
        ros2.map,
        "own.yaml",
        cameras={"front": "/compressed"},
        depths={"front": "/depth"},
        points={"topic": "/cloud", "count": 2},
    )
    program = f"""
import gymnasium, json, real_robot
env = gymnasium.make("embodied/Robot-v0", robot={str(robot)!r}, confirm=print)
print(json.dumps({{name: values.tolist() for name, values in env.reset()[0].items()}}))
env.close()
"""
    seen = json.loads(ros2.start(sys.executable, "-c", program).expect(r"^\{.*")[0])
    assert seen["observation.images.front"] == [[[9, 8, 7]] * 2]
    assert seen["observation.depth.front"] == [[pytest.approx(1.5), 0]]
    assert seen["observation.points"] == cloud[::2]


@pytest.mark.needs("ros2")
def test_each_fault_holds_the_arm_and_keeps_the_episode(ros2):
    probe, echo = ros2.probe(ROBOT), ros2.probe({"/joy": ROBOT["/joy"] | {"listen": True}})
    person = driving(ros2, ros2.map, probe)
    probe.tell({"/joy": {"fields": {"axes": [0, 1], "buttons": [1, 1]}}})
    until(lambda: probe.heard("/grip") and probe.heard("/positions")[-1][1]["data"][0] > 0.12)

    def tap_stop():
        for buttons in ([1, 0, 1], [1, 0, 0]):
            probe.tell({"/joy": {"fields": {"axes": [0, 1], "buttons": buttons}}})
            until(lambda buttons=buttons: echo.heard("/joy")[-1][1]["buttons"] == buttons)

    faults = {
        "The stop button": tap_stop,
        "The force is 12.0": lambda: probe.tell(
            {"/wrench": {"fields": {"wrench": {"force": {"z": -12}}}}}
        ),
        "Nothing has come on /camera": lambda: probe.tell({"/camera": {"fields": None}}),
        "Nothing comes on /joy": lambda: probe.tell({"/joy": {"fields": None}}),
    }
    for reason, cause in faults.items():
        cause()
        person.expect(f"HELD. {reason}")
        probe.tell({name: ROBOT[name] for name in ("/wrench", "/camera")} | PUSH)
        if "camera" not in reason:  # it lets go of any contact
            until(lambda: probe.heard("/positions")[-1][1]["data"] == pytest.approx([0.1, 0.2]))
        time.sleep(0.5)
        before = len(probe.heard("/positions"))
        person.press("\nw")  # only resuming ends a hold
        time.sleep(0.3)
        assert len(probe.heard("/positions")) == before
        person.press("u")
        person.attend("Enter starts", holds=0)
        person.press("\n")
        person.expect("Running")
        until(lambda: probe.heard("/positions")[-1][1]["data"][0] > 0.11)
    person.process.send_signal(signal.SIGINT)
    person.finish()
    assert [message["data"] for _, message in probe.heard("/grip")] == [[0.0]]

    episodes = read_dataset(ros2.folder / "robot").episodes
    assert [episode.outcome for episode in episodes] == [Outcome.FAULT] * 5
    seen = episodes[0].observations
    assert seen["observation.state"][0] == pytest.approx([0.1, 0.2, 1])
    assert (
        next(seen["observation.images.front"].blocks())[0].tolist() == [[[1, 2, 3], [4, 5, 6]]] * 2
    )
    sent = np.array([message["data"] for _, message in probe.heard("/positions")])
    assert np.abs(sent[:, None, 0] - episodes[0].actions[:, 0]).min(0).max() < 0.0051


@pytest.mark.needs("ros2")
@pytest.mark.parametrize(
    ("kind", "number"), [("twist", signal.SIGSTOP), ("trajectory", signal.SIGKILL)]
)
def test_the_relay_holds_when_the_toolkit_freezes_or_dies(ros2, kind, number):
    probe, twist = ros2.probe(ROBOT), kind == "twist"
    command = {"kind": kind, "topic": f"/{kind}"} | (DOWN if twist else {})
    person = driving(
        ros2, edited(ros2.map, "own.yaml", command=command, **CARTESIAN if twist else {}), probe
    )

    def last():
        _, message = probe.heard(f"/{kind}")[-1]
        return (
            message["twist"]["linear"]["x"]
            if twist
            else message["points"][0]["time_from_start"]["nanosec"]
        )

    until(
        lambda: len(probe.heard(f"/{kind}")) > 3 and last() == pytest.approx(0.1 if twist else 1e8)
    )
    person.process.send_signal(number)
    until(lambda: last() == (0 if twist else 5e7))
    if twist:
        person.process.send_signal(signal.SIGCONT)
        person.expect("HELD. The toolkit stopped responding")
        assert last() == 0


@pytest.mark.needs("ros2")
def test_recovery_calls_an_action_and_tells_of_its_failure(ros2):
    probe = ros2.probe(
        ROBOT | {"/recover": {"type": "test_msgs/action/Fibonacci", "action": False}}
    )
    call = {"action": "/recover", "type": "test_msgs/Fibonacci", "fields": {"order": 3}}
    recovers(ros2, edited(ros2.map, "own.yaml", recover=[call]), probe)
    assert [goal for _, goal in probe.heard("/recover")] == [{"order": 3}] * 3 + ["cancel"]


@pytest.mark.needs("ros2")
def test_actions_grip_and_a_stop_cancels_the_reset(ros2):
    action = {"type": "test_msgs/action/Fibonacci", "action": None}
    probe = ros2.probe(ROBOT | {"/hand": dict(action), "/reset": dict(action)})
    opening, closing, reset = (
        {"action": name, "type": "test_msgs/Fibonacci", "fields": {"order": order}}
        for order, name in enumerate(["/hand", "/hand", "/reset"])
    )
    gripper = {"command": None, "opening": opening, "closing": closing}
    robot = edited(ros2.map, "own.yaml", gripper=gripper, reset={"calls": [reset]})
    report = ros2.embodied("robot", "check", robot).finish()
    assert "The arm is at [0.1, 0.2], in a, b.\nThe limits are complete" in report
    assert not probe.heard("/positions")

    person = ros2.embodied("collect", "--robot", robot, "--out", ros2.folder / "none", "--port", 0)
    person.attend("Enter sends")
    for count in (1, 2):
        person.press("g")
        until(lambda count=count: len(probe.heard("/hand")) == count)
    assert [goal["order"] for _, goal in probe.heard("/hand")] == [1, 0]
    person.press("\n")
    until(lambda: probe.heard("/reset"))
    person.press(" ")
    until(lambda: probe.heard("/reset")[-1][1] == "cancel")


@pytest.mark.needs("rosmaster")
def test_a_pose_controller_with_frankas_state_and_actions_on_ros_1(ros1):
    turned = [0, 1, 0, 0, 1, 0, 0, 0, 0, 0, -1, 0, 0.5, 0.1, 0.3, 1]  # down, and a quarter turn
    state = {"type": "franka_msgs/FrankaState", "definition": "float64[7] q\nfloat64[16] O_T_EE"}
    action = {"type": "actionlib/msg/TwoIntsAction", "action": False}
    probe = ros1.probe(
        ROBOT | {"/state": state | {"fields": {"O_T_EE": turned}}, "/recover": action}
    )
    robot = edited(
        ros1.map,
        "own.yaml",
        pose={"topic": "/state", "matrix": "O_T_EE"},
        limits=CARTESIAN["limits"] | {"low": [-1.7] * 6, "high": [1.7] * 6},
        command={"kind": "pose", "topic": "/target"} | DOWN,
        recover=[{"action": "/recover", "type": "actionlib/TwoIntsAction", "fields": {"a": 1}}],
    )
    recovers(ros1, robot, probe).stop()
    driving(ros1, robot, probe)
    until(
        lambda: (
            probe.heard("/target") and probe.heard("/target")[-1][1]["pose"]["position"]["x"] > 0.53
        )
    )
    poses = [message["pose"] for _, message in probe.heard("/target")]
    places = np.array([[*pose["position"].values()] for pose in poses])
    assert places[0] == pytest.approx([0.5, 0.1, 0.3], abs=0.011)
    assert len(np.unique(places[:, 0])) > 8  # the relay fills in between the toolkit's steps
    assert np.abs([*poses[-1]["orientation"].values()]) == pytest.approx([0.5**0.5, 0.5**0.5, 0, 0])


def recovers(lab, robot, probe):
    person = lab.embodied("collect", "--robot", robot, "--out", lab.folder / "none", "--port", 0)
    person.expect("HELD")
    person.press("c")
    person.expect("HELD. /recover failed")
    probe.tell({"/recover": {"action": True}})
    person.press("c")
    person.expect("HELD. The recovery is done")
    probe.tell({"/recover": {"action": None}})
    person.press("c")
    until(lambda: len(probe.heard("/recover")) == 3)
    person.press(" ")
    until(lambda: probe.heard("/recover")[-1][1] == "cancel")
    return person
