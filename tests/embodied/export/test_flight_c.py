import subprocess

import numpy as np
import pytest
from commands import embodied
from rig import flights
from rig.controllers import OnHost, on_board
from rotorpy.vehicles.crazyflie_params import quad_params as STOCK
from scipy.spatial.transform import Rotation

pytestmark = pytest.mark.needs("cc")
LEVEL, ORIGIN = np.array([0.02, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0.1, 0]), np.zeros(10)


@pytest.fixture(scope="module")
def source(crazyflie_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "c"
    report = embodied("export", crazyflie_run, "--target", "c", "--out", folder).stdout
    assert "agrees with torch" in report
    return folder


@pytest.fixture(scope="module")
def controller(source):
    return OnHost(source)


@pytest.mark.parametrize(("period", "limit"), [(None, 0.03), (5.5, 0.08), (3.5, 0.18)])
def test_it_tracks_in_rotorpy(controller, period, limit):
    assert flights.eight_rmse(controller.reset(), STOCK, period) <= limit


@pytest.mark.parametrize(
    "parameters",
    [
        flights.parameters_of(0.027, 0.0396, 0.149, (3.85e-6, 3.85e-6, 5.97e-6), 0.15, 0.006),
        flights.parameters_of(0.034, 0.046, 0.12, (2.4e-5, 2.4e-5, 3.2e-5), 0.02, 0.007),
    ],
    ids=["the paper's", "heavy, with quick motors"],
)
def test_it_tracks_with_other_numbers_for_a_crazyflie(controller, parameters):
    assert flights.eight_rmse(controller.reset(), parameters, 5.5) <= 0.1


def test_it_takes_off_turns_and_settles_with_a_load(controller):
    target = np.array([0.5, -0.3, 1, 0, 0, 0, 0, 0, 0, 2.5])
    loaded = STOCK | {"mass": 0.04}
    rows = flights.fly(controller.reset(), loaded, lambda _: target, 8, rotors=0, ground=True)
    assert np.linalg.norm(rows[-1, :3] - target[:3]) < 0.01
    turn = Rotation.from_quat(rows[-1, 3:7], scalar_first=True).as_rotvec()
    assert turn == pytest.approx([0, 0, 2.5], abs=0.03)


def test_a_far_target_is_approached_calmly_and_straight(controller, monkeypatch):
    monkeypatch.setattr(flights, "LOST", np.inf)
    target = np.array([300.0, 100, *[0] * 8])
    rows = flights.fly(controller.reset(), STOCK, lambda _: target, 8)
    assert np.linalg.norm(rows[:, 7:10], axis=1).max() < 4
    assert rows[-1, 0] > 4
    assert rows[-1, 1] / rows[-1, 0] == pytest.approx(1 / 3, abs=0.15)
    assert np.abs(rows[:, 2]).max() < 0.3


def test_a_jump_of_the_target_is_barely_overshot(controller):
    rows = flights.fly(controller.reset(), STOCK, lambda _: np.array([1.5, 0, 1, *[0] * 7]), 6)
    assert rows[:, [0, 2]].max(0) == pytest.approx([1.5, 1], abs=0.1)


@pytest.mark.needs("arm-none-eabi-gcc")
@pytest.mark.needs("qemu-system-arm")
def test_it_flies_on_an_emulated_stm32f405_within_its_budget(source, controller):
    with on_board(source) as board:
        error = flights.eight_rmse(board, STOCK, 3.5)
    assert board.self_test == 0
    assert error == pytest.approx(flights.eight_rmse(controller.reset(), STOCK, 3.5), abs=1e-3)
    assert 3296 < board.instructions <= 13_000  # at least one per weight
    assert 0 < board.stack <= 512
    assert board.flash <= 20_000


def test_either_sign_of_the_quaternion_gives_the_same_command(controller):
    vehicle = np.array([0, 0, 0, 0.9, 0.1, -0.2, 0.37, 0, 0, 0, 0, 0, 0])
    flipped = np.concatenate([vehicle[:3], -vehicle[3:7], vehicle[7:]])
    assert (controller.reset()(vehicle, ORIGIN) == controller.reset()(flipped, ORIGIN)).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_an_input_that_is_not_finite_leaves_no_trace(controller, bad):
    controller.reset()
    first, second = controller(LEVEL, ORIGIN), controller(LEVEL, ORIGIN)
    for index in range(23):
        inputs = np.concatenate([LEVEL, ORIGIN])
        inputs[index] = bad
        controller.reset()(LEVEL, ORIGIN)
        assert (controller(inputs[:13], inputs[13:]) == first).all()
        assert (controller(LEVEL, ORIGIN) == second).all()


def test_a_lost_attitude_stops_the_motors_after_a_tenth_of_a_second(controller):
    controller.reset()(LEVEL, ORIGIN)
    running = [controller(np.zeros(13), ORIGIN).any() for _ in range(15)]
    assert running == [True] * 10 + [False] * 5


def test_wild_inputs_give_commands_in_range_and_are_forgotten(controller):
    rng, wild = np.random.default_rng(0), [0, 1e-44, 1e-20, 30, 1e6, 1e19, 3.4e38]
    controller.reset()
    for _ in range(3000):
        inputs = np.concatenate([LEVEL, ORIGIN])
        inputs[rng.integers(23, size=6)] = rng.choice(wild, 6) * rng.choice([-1, 1], 6)
        motors = controller(inputs[:13], inputs[13:])
        assert ((motors >= 0) & (motors <= 1)).all()
    rows = flights.fly(controller, STOCK, lambda _: ORIGIN, 8)
    assert np.linalg.norm(rows[-1, :3]) < 0.02


def test_the_self_test_notices_a_changed_weight(source, tmp_path):
    text = (source / "policy.c").read_text()
    last_bias = text.index("{", text.rindex("static const float constants_")) + 1
    end = text.index(",", last_bias)
    (tmp_path / "policy.c").write_text(f"{text[:last_bias]}9.0f{text[end:]}")
    (tmp_path / "policy.h").write_text((source / "policy.h").read_text())
    assert OnHost(tmp_path).library.policy_self_test() == 1


def test_it_needs_nothing_but_sqrtf_and_memory_functions(source, tmp_path):
    subprocess.run(
        ["cc", "-c", "-fno-stack-protector", source / "policy.c"], cwd=tmp_path, check=True
    )
    needed = subprocess.check_output(["nm", "-uj", "policy.o"], cwd=tmp_path, text=True)
    assert set(needed.split()) <= {"sqrtf", "memset", "memcpy"}
