import ctypes
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from commands import SUPPORT, embodied, refusal
from rig import flights
from rig.controllers import STRICT
from rotorpy.vehicles.crazyflie_params import quad_params as STOCK
from scipy.spatial.transform import Rotation

from embodied.export.crazyflie import misfit
from embodied.export.targets import export
from embodied.spec import InputError
from sims.quadrotor.airframe import load_airframe

pytestmark = pytest.mark.needs("cc")
OFF, ABSOLUTE, VELOCITY = range(3)
LEVEL, ABOVE = np.eye(13)[3], 0.1 * np.eye(10)[2]
BOLT = {
    "board": "bolt",
    "battery_compensation": None,
    "motor_order": ["rear_right", "front_right", "rear_left", "front_left"],
    "throttle_curve": [[0, 0], [0.3, 0.015], [0.6, 0.06], [1, 0.12]],
}


class Firmware:
    """The exported controller in a 1 kHz loop, given what the firmware would give it."""

    def __init__(self, folder, build, flying=False):
        options = re.findall(r"^(CONFIG_\w+)=y", (folder / "oot-config").read_text(), re.MULTILINE)
        for name in ("commander", "estimator", "platform_defaults", "supervisor"):
            (build / f"{name}.h").touch()
        (build / "autoconf.h").write_text("".join(f"#define {name} 1\n" for name in options))
        shutil.copy(SUPPORT / "firmware.h", build / "controller.h")
        sources = [*folder.glob("src/*.c"), "-lm", "-o", build / "firmware.so"]
        subprocess.run(["cc", *STRICT, "-shared", "-fPIC", "-I", build, *sources], check=True)
        self._library, self._step = ctypes.CDLL(str(build / "firmware.so")), 0
        self.set(armed=1, can_fly=1, estimator=2, flying=flying)
        self._library.controllerOutOfTreeInit()
        assert self._library.controllerOutOfTreeTest() & 1

    def set(self, **flags):
        for name, value in flags.items():
            ctypes.c_int.in_dll(self._library, name).value = value

    def commands(self, vehicle, target, modes=(ABSOLUTE,) * 4 + (OFF,), body=False, yaw_rate=0):
        """After a hundredth of a second. Only the yaw's form that `modes` names is filled in."""
        turn = Rotation.from_euler("z", target[9] * (modes[4] == ABSOLUTE)).as_quat()
        yaws = np.degrees([target[9] * (modes[3] == ABSOLUTE), yaw_rate])
        setpoint = np.concatenate([target[:9], turn, yaws], dtype="f4").tobytes()
        setpoint += np.array([*modes, body], "i4").tobytes()
        gyro = np.degrees(vehicle[10:], dtype="f4")
        state = np.concatenate([vehicle[:3], vehicle[7:10], np.roll(vehicle[3:7], -1)], dtype="f4")
        control = np.full(5, np.nan, "f4")
        for _ in range(10):
            arguments = (control.ctypes, setpoint, gyro.ctypes, state.ctypes, self._step)
            self._library.controllerOutOfTree(*arguments)
            self._step += 1
        assert control.view("i4")[4] == 2  # controlModeForce
        return control[:4]

    def __call__(self, *arguments, **options):
        """Speeds in rotorpy, as battery compensation sets them."""
        newtons = 0.12 * self.commands(*arguments, **options)
        return np.sqrt(newtons * (newtons >= 0.012818) / STOCK["k_eta"]) / STOCK["rotor_speed_max"]


def altered(run, folder, section, changes):
    policy = shutil.copytree(run / "policy", folder / "altered")
    record = json.loads((policy / "flight.json").read_text())
    record[section] |= changes
    (policy / "flight.json").write_text(json.dumps(record))
    return policy


@pytest.fixture(scope="module")
def project(crazyflie_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "firmware"
    embodied("export", crazyflie_run, "--target", "crazyflie", "--out", folder)
    return folder


@pytest.fixture
def firmware(project, tmp_path):
    return Firmware(project, tmp_path)


def yaw_of(row):
    return Rotation.from_quat(row[3:7], scalar_first=True).as_euler("zyx")[0]


@pytest.fixture
def airborne(project, tmp_path):
    return Firmware(project, tmp_path, flying=True)


def test_it_flies_a_figure_eight_in_the_firmwares_units(airborne):
    assert flights.eight_rmse(airborne, STOCK, 5.5) <= 0.08


@pytest.mark.parametrize("yaw_modes", [(ABSOLUTE, OFF), (OFF, ABSOLUTE)])
def test_it_takes_off_and_turns_to_an_angle_or_a_quaternion(firmware, yaw_modes):
    target, modes = np.array([0, 0, 0.5, *[0] * 6, -1.2]), (ABSOLUTE,) * 3 + yaw_modes
    rows = flights.fly(
        lambda *inputs: firmware(*inputs, modes), STOCK, lambda _: target, 6, rotors=0, ground=True
    )
    assert [*rows[-1, :3], yaw_of(rows[-1])] == pytest.approx([0, 0, 0.5, -1.2], abs=0.03)


def test_a_hover_setpoint_flies_a_circle_nose_first(airborne):
    target, modes = np.eye(10)[3] * 0.4, (VELOCITY, VELOCITY, ABSOLUTE, VELOCITY, OFF)
    rows = flights.fly(
        lambda *inputs: airborne(*inputs, modes, True, np.pi / 8), STOCK, lambda _: target, 4
    )
    radius = 0.4 / (np.pi / 8)
    assert [*rows[-1, :3], yaw_of(rows[-1])] == pytest.approx(
        [radius, radius, 0, np.pi / 2], abs=0.15
    )


@pytest.mark.parametrize("flags", [{"armed": 0}, {"can_fly": 0}, {"estimator": 1}], ids=str)
def test_the_motors_stop_at_once_and_start_afresh(firmware, flags):
    first = firmware.commands(LEVEL, ABOVE)
    assert first.min() > 0.1
    firmware.set(**flags)
    assert not firmware.commands(LEVEL, ABOVE).any()
    firmware.set(armed=1, can_fly=1, silence_ms=0, estimator=2)
    assert (firmware.commands(LEVEL, ABOVE) == first).all()


def test_silence_cuts_the_motors_until_a_stop(firmware):
    assert firmware.commands(LEVEL, ABOVE).all()
    for silence in (501, 0):
        firmware.set(silence_ms=silence)
        assert not firmware.commands(LEVEL, ABOVE).any()
    firmware.commands(LEVEL, ABOVE, modes=(OFF,) * 5)
    assert firmware.commands(LEVEL, ABOVE).all()


def test_it_idles_on_the_ground_until_asked_to_climb_or_it_falls(firmware):
    for _ in range(100):
        assert firmware.commands(LEVEL, np.eye(10)[0]) == pytest.approx(0.33**2)
    assert firmware.commands(LEVEL - 0.5 * np.eye(13)[9], np.zeros(10)).mean() > 0.5


def test_it_lands_waits_and_takes_off_again_at_once(firmware):
    modes, climbs = (VELOCITY,) * 4 + (OFF,), [0.2] * 2 + [-0.2] * 7 + [0.2] * 2
    rows = flights.fly(
        lambda *inputs: firmware(*inputs, modes),
        STOCK,
        lambda time: climbs[int(time)] * np.eye(10)[5],
        len(climbs),
        rotors=0,
        ground=True,
    )
    assert rows[[199, 899, -1], 2] == pytest.approx([0.4, 0, 0.4], abs=0.06)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("mode", [ABSOLUTE, VELOCITY])
def test_a_setpoint_that_is_not_finite_does_not_move_it(airborne, mode, bad):
    def controller(vehicle, target):
        wrong = np.where(np.arange(10) < 9, bad, 0) if target[9] else np.zeros(10)
        return airborne(vehicle, wrong, (mode,) * 4 + (OFF,), yaw_rate=wrong[0])

    rows = flights.fly(controller, STOCK, lambda time: (2 < time < 2.3) * np.eye(10)[9], 4)
    assert np.abs(rows[200:, :3]).max() < 0.04


def test_one_broken_estimate_at_a_handover_is_outlived(airborne):
    modes = (VELOCITY,) * 4 + (OFF,)
    airborne.commands(LEVEL * np.nan, np.zeros(10), modes)
    rows = flights.fly(lambda *inputs: airborne(*inputs, modes), STOCK, lambda _: np.zeros(10), 2)
    assert np.abs(rows[-1, :3]).max() < 0.1


def test_a_lasting_broken_estimate_stops_the_idle_too(firmware):
    commands = [firmware.commands(LEVEL * np.nan, ABOVE).any() for _ in range(15)]
    assert (commands[0], commands[-1]) == (True, False)


def test_a_cut_ends_when_the_controller_is_chosen_anew(airborne):
    airborne.commands(LEVEL, ABOVE)
    airborne.set(silence_ms=501)
    assert not airborne.commands(LEVEL, ABOVE).any()
    airborne.set(silence_ms=0)
    airborne._library.controllerOutOfTreeInit()
    assert airborne.commands(LEVEL, ABOVE).all()


def test_altitude_hold_gives_up_a_far_target(airborne):
    airborne.commands(LEVEL, 5 * np.eye(10)[0])
    modes = (OFF, OFF, ABSOLUTE, OFF, OFF)
    rows = flights.fly(lambda *inputs: airborne(*inputs, modes), STOCK, lambda _: np.zeros(10), 3)
    assert abs(rows[-1, 0]) < 0.4


def test_the_speed_of_a_landed_vehicle_follows_its_thrust_curve():
    airframe = load_airframe("bolt_500g").model_copy(update={"thrust_curve": (0, 0.5, 0.5)})
    lifted = 4 * airframe.thrust_n(airframe.speed_to_lift(0.6)) / 9.81
    assert lifted == pytest.approx(0.6 * airframe.mass_kg)


def test_corrected_wiring_is_never_ignored(tmp_path):
    frame, run = tmp_path / "frame.yaml", tmp_path / "run"
    frame.write_text(sizes := "mass_kg: 0.25\narm_length_m: 0.09\nmax_thrust_n: 0.9\n")
    embodied("train", "crazyflie", f"airframe={frame}", "ppo.iterations=1", "--out", run)
    wiring = BOLT | {"throttle_curve": [[0, 0], [1, 0.9]]}
    frame.write_text(sizes + "".join(f"{k}: {json.dumps(v)}\n" for k, v in wiring.items()))
    with pytest.raises(InputError, match="has changed since training"):
        export(run, "crazyflie", tmp_path / "out", force=True)
    with pytest.raises(InputError, match="differs in mass_kg"):
        export(run, "crazyflie", tmp_path / "out", force=True, airframe="bolt_500g")
    export(run, "crazyflie", tmp_path / "out", force=True, airframe=str(frame))
    assert "{ 1, 0, 2, 3 }" in (tmp_path / "out/src/controller.c").read_text()
    frame.unlink()
    with pytest.raises(InputError, match="is not here"):
        export(run, "crazyflie", tmp_path / "other", force=True)


def test_a_stop_setpoint_stops_the_motors(firmware):
    assert firmware.commands(LEVEL, ABOVE).all()
    assert not firmware.commands(LEVEL, ABOVE, modes=(OFF,) * 5).any()


def test_a_bolt_flies_with_its_own_wiring_and_throttle_curve(crazyflie_run, tmp_path):
    export(altered(crazyflie_run, tmp_path, "airframe", BOLT), "crazyflie", tmp_path / "out", False)
    firmware = Firmware(tmp_path / "out", tmp_path)

    def speeds(vehicle, target):
        newtons = np.interp(
            firmware.commands(vehicle, target), *np.transpose(BOLT["throttle_curve"])
        )
        return np.sqrt(newtons[[1, 0, 2, 3]] / STOCK["k_eta"]) / STOCK["rotor_speed_max"]

    rows = flights.fly(speeds, STOCK, lambda _: 5 * ABOVE, 6, rotors=0, ground=True)
    assert not rows[:29, 2].any()  # while the motors start
    assert rows[-1, :3] == pytest.approx([0, 0, 0.5], abs=0.02)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("bolt_500g", {"board": "crazyflie"}, "use the board bolt"),
        ("bolt_500g", {"board": None}, "no board"),
        ("bolt_500g", {"motor_order": None}, "motor_order"),
        ("bolt_500g", {"throttle_curve": None}, "throttle_curve"),
        ("crazyflie_21", {"board": "bolt"}, "no battery_compensation"),
        ("crazyflie_21", {"motor_order": tuple(BOLT["motor_order"])}, "motor_order"),
        ("crazyflie_21", {"front_right_spin": "clockwise"}, "front_right_spin"),
        ("crazyflie_21", {"max_thrust_n": 0.15}, "max_thrust_n"),
        ("crazyflie_21", {"idle_speed": 0.1}, "idle_speed"),
    ],
)
def test_a_board_must_fit_its_airframe(name, changes, message):
    airframe = load_airframe(name)
    assert misfit(airframe) is None
    assert message in misfit(airframe.model_copy(update=changes))


def test_a_policy_that_is_unfit_to_fly_needs_force(tmp_path, hover_run):
    run, out = tmp_path / "run", tmp_path / "out"
    assert "FAIL" in embodied("train", "crazyflie", "ppo.iterations=2", "--out", run).stdout
    options = ["--target", "crazyflie", "--out", out]
    assert "failed its test" in refusal("export", run, *options)
    assert "no take-off" in refusal("export", hover_run, *options)
    assert not out.exists()
    embodied("export", run, *options, "--force")
    assert "exported by force" in (out / "README.md").read_text()


@pytest.mark.skipif("CRAZYFLIE_BASE" not in os.environ, reason="needs the firmware's source")
@pytest.mark.parametrize(("changes", "binary"), [({}, "cf2.bin"), (BOLT, "bolt.bin")])
def test_it_builds_against_the_firmware(crazyflie_run, tmp_path, changes, binary):
    out = tmp_path / "out"
    export(altered(crazyflie_run, tmp_path, "airframe", changes), "crazyflie", out, False)
    subprocess.run(["make", "-j2"], cwd=out, check=True)
    assert "policy_step" in (out / "build" / binary).with_suffix(".map").read_text()
