import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from embodied.robot.simulated.body import URDF
from embodied.spec import InputError
from real_robot.guard import Guard, Halt
from real_robot.kinematics import Chain
from real_robot.robot_map import RobotMap
from real_robot.senses import WRENCH, Reading
from sims.arm.robot import JOINTS, build_model
from sims.arm.tasks.pick_place import PickPlace

BOX = np.array([[-0.2, -0.25, 0.014], [0.2, 0.25, 0.25]])
HOME = np.array([0, -1.06, 1.86, -0.8, 0, 0])
LIMITS = {"low": [-2] * 6, "high": [2] * 6, "speed": 1, "workspace": BOX.tolist()}
ARM = {
    "ros": {"version": 2},
    "rate_hz": 20,
    "joints": {"names": JOINTS},
    "command": {"topic": "/arm"},
    "urdf": URDF,
    "limits": LIMITS,
}


def guard_at(place, grip=None, **changes):
    guard = Guard(RobotMap.model_validate(ARM | changes))
    guard.restart(Reading({}, np.array(place, float), grip))
    return guard


def follow(guard, action):
    """With an arm that has reached its target."""
    return guard.clear(action, Reading({}, guard.target, guard.grip))


@pytest.fixture(scope="module")
def hand():
    """The position and the rotation of the same arm's tip, by MuJoCo."""
    model = build_model(PickPlace.scene, ["arm"])
    data = mujoco.MjData(model)

    def at(angles):
        for name, angle in zip(JOINTS, angles, strict=True):
            data.joint(f"arm_{name}").qpos = angle
        mujoco.mj_kinematics(model, data)
        return data.site("arm_grip").xpos.copy(), data.site("arm_grip").xmat.reshape(3, 3).copy()

    return at


def test_the_urdfs_kinematics_are_mujocos_in_any_order_of_joints(hand):
    chain, rng = Chain(URDF, JOINTS[::-1], np.pi / 180), np.random.default_rng(0)
    for angles in rng.uniform(-3, 3, (20, 6)):
        frame = chain.frame(np.degrees(angles[::-1]))
        assert np.allclose(frame[:3], np.column_stack(hand(angles)[::-1]))
    motion = np.array([1, -2, 3, 0, 0, 20]) * 1e-3
    (start, before), (end, after) = (
        hand(HOME),
        hand(HOME + np.radians(chain.nudge(np.degrees(HOME[::-1]), motion))[::-1]),
    )
    assert end - start == pytest.approx(motion[:3], abs=2e-4)
    assert Rotation.from_matrix(after @ before.T).as_rotvec() == pytest.approx(motion[3:], abs=2e-3)


def test_a_rotated_origin_and_a_slide(tmp_path):
    (file := tmp_path / "rail.urdf").write_text("""<robot><link name="a"/><link name="b"/>
        <joint name="rail" type="prismatic"><parent link="a"/><child link="b"/>
        <origin xyz="1 0 0" rpy="1.5707963 0 1.5707963"/><axis xyz="0 0 2"/></joint></robot>""")
    urdf = URDF.model_copy(update={"file": str(file), "base": "a", "tip": "b"})
    assert Chain(urdf, ["rail"], 1).tip(np.array([0.5])) == pytest.approx([1.5, 0, 0], abs=1e-6)
    with pytest.raises(InputError, match="its joint rail moves the tip, but is not among"):
        Chain(urdf, ["other"], 1)


@pytest.mark.parametrize("seed", range(3))
def test_no_wild_command_leaves_the_limits(hand, seed):
    guard, rng, reached = guard_at(HOME), np.random.default_rng(seed), []
    for _ in range(12):
        wild = guard.target + rng.standard_cauchy(6)
        for _ in range(25):
            cleared = follow(guard, wild)
            assert np.abs(cleared.end - cleared.start).max() <= 1 / 20 + 1e-9
            assert np.abs(cleared.action).max() <= 2
            reached.append(hand(cleared.action)[0])
    margins = np.minimum(reached - BOX[0], BOX[1] - reached).min(1)
    assert margins.min() > -1e-6
    assert (margins < 1e-3).sum() > 20  # it was at the walls


def test_the_tip_slides_along_the_floor(hand):
    guard = guard_at(HOME)
    for _ in range(60):
        follow(
            guard,
            guard.target
            + guard.kinematics.nudge(guard.target, np.array([0.002, 0, -0.01, 0, 0, 0])),
        )
    x, _, z = hand(guard.target)[0]
    assert x > 0.1  # of 0.12; it met the floor at 0.03
    assert z == pytest.approx(0.014, abs=5e-4)


def test_an_arm_that_is_out_of_bounds_stays_or_comes_back():
    guard = guard_at([0, 0, 0, 0, 0, 2.5], limits=LIMITS | {"workspace": "ranges"})
    assert follow(guard, guard.still()).end[5] == 2.5
    assert follow(guard, [0, 0, 0, 0, 0, 3]).end[5] == 2.5
    assert follow(guard, np.zeros(6)).end[5] == pytest.approx(2.45)


def test_a_blocked_arms_target_stays_near_it_and_a_dragged_arm_halts():
    guard = guard_at(HOME)
    for _ in range(50):
        cleared = guard.clear(HOME + np.eye(6)[5], Reading({}, HOME, None))
    assert cleared.end[5] == pytest.approx(0.3)
    with pytest.raises(Halt, match="far from its target in yaw"):
        guard.clear(HOME, Reading({}, HOME - np.eye(6)[5], None))


def test_a_twist_slows_before_the_wall():
    command = {"kind": "twist", "topic": "/t", "axes": ["x", "rz"], "orientation": [0, 0, 0, 1]}
    limits = {"low": [-1] * 6, "high": [0.1] * 6, "speed": 0.2}
    guard, place = (
        guard_at(np.zeros(6), command=command, limits=limits, pose={"topic": "/p"}),
        np.zeros(6),
    )
    speeds = []
    for _ in range(60):
        speeds.append(guard.clear([5, 0], Reading({}, place, None)).action[0])
        place = place + np.eye(6)[0] * speeds[-1] / 20
    assert speeds[0] == pytest.approx(0.2)
    assert 0.099 < place[0] <= 0.1


def test_a_twist_keeps_its_direction_far_from_the_usual_orientation():
    command = {"kind": "twist", "topic": "/t", "orientation": [0, 0, 0, 1]}
    limits = {"low": [-1.7] * 6, "high": [1.7] * 6, "speed": 1}
    guard = guard_at([0, 0, 0, 0, 0, 1.5], command=command, limits=limits, pose={"topic": "/p"})
    twist = [0.1, 0, 0, 0.3, 1e-6, 0]
    assert follow(guard, twist).action == pytest.approx(twist, abs=1e-6)


def test_an_arm_that_was_guided_by_hand_does_not_snap_back():
    guard = guard_at(HOME)
    guard.notice(Reading({}, HOME + 0.1, None))
    assert guard.still() == pytest.approx(HOME + 0.1)


def test_what_is_not_finite_or_pushes_too_hard_halts():
    guard = guard_at(HOME, wrench="/w", limits=LIMITS | {"force": 10, "torque": 1})
    for action in (HOME * np.nan, HOME + np.inf, HOME[:5]):
        with pytest.raises(Halt, match="6 finite numbers"):
            follow(guard, action)
    pushing = Reading({WRENCH: np.array([8, 8, 0, 0, 0, 0])}, HOME, None)
    guard.check(pushing, easing=True)
    for wrench, text in (
        ([8, 8, 0, 0, 0, 0], "force is 11.3"),
        ([0] * 5 + [2], "torque"),
        ([np.nan] * 6, "NaN"),
    ):
        with pytest.raises(Halt, match=text):
            guard.check(Reading({WRENCH: np.array(wrench)}, HOME, None))


def test_a_gripper_that_only_opens_and_closes_does_not_chatter():
    calls = {way: {"service": f"/{way}"} for way in ("opening", "closing")}
    guard = guard_at(HOME, grip=0.97, gripper={"joint": "finger", "open": 0.04} | calls)
    cleared = [follow(guard, [*HOME, grip]) for grip in (0.8, 0.45, 0.3, 0.55, 0.45, 7)]
    assert [each.grip for each in cleared] == [None, None, 0, None, None, 1]
    assert [each.action[-1] for each in cleared] == [1, 1, 0, 0, 0, 1]
