import json

import numpy as np
import pytest
from commands import HUMAN_DATA, embodied, refusal
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from embodied.data.bags import Bag, episodes_of
from embodied.data.reading import read_dataset
from embodied.spec import InputError
from real_robot import messages
from real_robot.robot_map import RobotMap

REAL = HUMAN_DATA.with_name("bags")
STORE = get_typestore(Stores.LATEST)
ROBOT = {
    "ros": {"version": 2},
    "rate_hz": 10,
    "joints": {"names": ["a", "b"]},
    "cameras": {"front": "/camera"},
    "command": {"topic": "/commands"},
}
needs_real = pytest.mark.skipif(not REAL.exists(), reason="needs other people's bags")


def make(kind, *values):
    return STORE.types[kind.replace("/", "/msg/")](*values)


def write_bag(path, plugin=StoragePlugin.MCAP, silent=(0, 0), camera_clock=0):
    """Each value tells its own time. Images reach the recorder 0.3 s after their stamps."""
    rows = []
    for step in range(400):
        time = step / 100

        def header(at):
            return make(
                "std_msgs/Header",
                make("builtin_interfaces/Time", *divmod(round((1000 + at) * 1e9), 10**9)),
                "",
            )

        none = np.zeros(0)
        rows.append(
            (
                time,
                "/joint_states",
                make(
                    "sensor_msgs/JointState",
                    header(time),
                    ["b", "a"],
                    np.array([-time, time]),
                    none,
                    none,
                ),
            )
        )
        rows.append(
            (
                time,
                "/joint_states",
                make("sensor_msgs/JointState", header(time), ["wheel"], np.ones(1), none, none),
            )
        )
        layout = make("std_msgs/MultiArrayLayout", [], 0)
        rows.append(
            (time, "/commands", make("std_msgs/Float64MultiArray", layout, np.array([time, 7.0])))
        )
        if step % 4 == 0 and not silent[0] <= time < silent[1]:
            pixel = np.uint8([step // 4])
            rows.append(
                (
                    time + 0.3,
                    "/camera",
                    make(
                        "sensor_msgs/Image", header(time + camera_clock), 1, 1, "mono8", 0, 1, pixel
                    ),
                )
            )
    with Writer(path, version=9, storage_plugin=plugin) as bag:
        kinds = {topic: message.__msgtype__ for _, topic, message in rows}
        connections = {t: bag.add_connection(t, kind, typestore=STORE) for t, kind in kinds.items()}
        for time, topic, message in sorted(rows, key=lambda row: row[0]):
            bag.write(
                connections[topic],
                round((1000 + time) * 1e9),
                STORE.serialize_cdr(message, kinds[topic]),
            )
    return path


@pytest.mark.parametrize("plugin", list(StoragePlugin))
def test_topics_are_aligned_by_their_stamps_and_labelled_afterwards(tmp_path, plugin):
    (robot := tmp_path / "robot.yaml").write_text(json.dumps(ROBOT))
    bag, out = write_bag(tmp_path / "bag", plugin, silent=(1, 2)), tmp_path / "episodes"
    embodied("data", "import", bag, "--robot", robot, "--out", out)
    first, second = read_dataset(out).episodes
    times = second.observations["observation.state"][:, 0]
    assert np.diff(times) == pytest.approx(0.1, abs=0.011)
    assert times[0] == pytest.approx(2, abs=0.11)
    shot = (
        np.concatenate([*second.observations["observation.images.front"].blocks()])[:, 0, 0, 0]
        * 0.04
    )
    assert ((times - shot > -1e-6) & (times - shot < 0.041)).all()
    assert second.actions[:, 0] == pytest.approx(times[1:], abs=0.011)
    assert not first.judged

    before = {path: path.read_bytes() for path in out.iterdir()}
    assert "episodes are 0 to 1" in refusal("data", "label", out, "0=success", "2=failure")
    assert not read_dataset(out).episodes[0].judged
    embodied("data", "label", out, "all=success", "0=discard")
    assert [(len(e), e.succeeded) for e in read_dataset(out).episodes] == [(len(second), True)]
    assert all(path.read_bytes() == content for path, content in before.items())


def test_clocks_that_disagree_and_a_cut_file_are_refused(tmp_path):
    robot = RobotMap.model_validate(ROBOT)
    with pytest.raises(InputError, match=r"clocks of /camera and /joint_states are 60\.0 s"):
        list(episodes_of(write_bag(tmp_path / "bag", camera_clock=60.3), robot))
    (cut := tmp_path / "cut.mcap").write_bytes(
        next(tmp_path.glob("bag/*.mcap")).read_bytes()[:5000]
    )
    with pytest.raises(InputError, match="cut off or damaged"):
        list(episodes_of(cut, robot))


def test_a_cameras_clock_does_not_shift_the_commands(tmp_path):
    bag = write_bag(tmp_path / "bag", camera_clock=1.3)
    ((_, episode, notes),) = episodes_of(bag, RobotMap.model_validate(ROBOT))
    times = episode.observations["observation.state"][1:, 0]
    assert episode.actions[:, 0] == pytest.approx(times, abs=0.011)
    assert "are 1.0 s apart" in notes[0]


@pytest.mark.parametrize(("closed", "opened", "grip"), [(0, 4, 1), (4, 0, 0), (-99, 99, 0)])
def test_a_gripper_that_only_opens_and_closes_is_told_one_or_the_other(
    tmp_path, closed, opened, grip
):
    """It widens, narrows, or rests half open."""
    calls = {name: {"service": f"/{name}"} for name in ("opening", "closing")}
    gripper = {"joint": "a", "closed": closed, "open": opened} | calls
    robot = RobotMap.model_validate(ROBOT | {"gripper": gripper})
    ((_, episode, _),) = episodes_of(write_bag(tmp_path / "bag"), robot)
    assert set(episode.actions[:, -1]) == {grip}


@needs_real
def test_real_bags_of_each_format():
    arm = {"joints": {"names": ["r_elbow_flex_joint", "torso_lift_joint"]}, "cameras": {}}
    ((_, episode, notes),) = episodes_of(
        REAL / "pr2_joint_states.bag", RobotMap.model_validate(ROBOT | arm)
    )
    assert (episode.actions == episode.observations["observation.state"][1:]).all()
    assert "no commands" in notes[0]
    for name, kind, shapes in (
        ("aruco_images.bag", "CompressedImage", 1),
        ("images.db3", "/Image", 3),
    ):
        bag = Bag(REAL / name)
        (topic,) = (topic for topic, found in bag.topics.items() if found.endswith(kind))
        assert [messages.image(sent).shape[2] for _, sent in bag.messages(topic)] == [3] * shapes
    with pytest.raises(
        InputError, match=r"lacks /joint_states.*Found instead: .*std_msgs/msg/String"
    ):
        list(episodes_of(REAL / "talker.mcap", RobotMap.model_validate(ROBOT)))
    assert "embodied data import" in refusal("data", "info", REAL / "talker.mcap")
