import pytest
from commands import embodied, refusal
from rig.lab import edited

from embodied.spec import InputError, settings_files
from real_robot.guard import Guard
from real_robot.robot_map import load_map

CLEAN = """ros: {version: 2}
rate_hz: 10
joints: {topic: joint_states, names: [a, b]}
command: {topic: /arm}
limits: {low: [-1, -1], high: [1, 1], speed: 5e-1, workspace: ranges}
"""


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "clean.yaml").write_text(CLEAN)
    return tmp_path / "clean.yaml"


@pytest.mark.parametrize("name", settings_files.shipped("robot"))
def test_a_shipped_map_loads_but_does_not_start_without_its_cells_limits(name):
    with pytest.raises(InputError, match=r"no limits|workspace is missing"):
        Guard(load_map(name))


def test_a_shipped_map_is_listed_and_printed(tmp_path):
    assert "franka_serl" in embodied("robot", "maps").stdout
    (copy := tmp_path / "robot.yaml").write_text(embodied("robot", "maps", "so101").stdout)
    assert load_map(str(copy)) == load_map("so101")


def test_a_map_from_windows_is_the_same(clean):
    (saved := clean.with_name("bras d'été.yaml")).write_text(CLEAN, "utf-8-sig", newline="\r\n")
    assert load_map(str(saved)) == load_map(str(clean))
    assert load_map(str(saved)).joints.topic == "/joint_states"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"limits": {"low": [-1]}}, "limits.low has 1 entries, not one for each of a, b"),
        ({"limits": {"low": [2, 0]}}, "not below limits.high for a"),
        ({"limits": {"sped": 1}}, "Unknown key limits.sped. Did you mean speed"),
        ({"limits": {"speed": "0,5"}}, "limits.speed: .* decimal point"),
        ({"limits": {"workspace": [[0, 0, 0], [1, 1, 1]]}}, "workspace needs urdf"),
        ({"wrench": "/wrench"}, "limits.force is missing"),
        ({"reset": {"home": [0, 3]}}, "home is out of bounds: b is 3.000"),
        ({"reset": {"calls": [{"servise": "/x"}]}}, "Did you mean service"),
        ({"command": {"kind": "pose"}}, "needs pose and command.orientation"),
        ({"cameras": {"front": "/camera 1"}}, "cameras.front: .*not a ROS name"),
        ({"operators": {"pad": {"joy": "/joy", "buttons": {"halt": 1}}}}, "halt is not among"),
    ],
)
def test_a_mistake_is_named(clean, changes, message):
    with pytest.raises(InputError, match=message):
        Guard(load_map(str(edited(clean, "wrong.yaml", **changes))))


def test_a_folder_of_other_things_is_not_recorded_into(clean):
    assert "not an earlier recording" in refusal("collect", "--robot", clean, "--out", clean.parent)
