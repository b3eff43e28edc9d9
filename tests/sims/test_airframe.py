import math

import pytest

from embodied.spec import InputError, settings_files
from sims.quadrotor.airframe import load_airframe

LEAST = {"mass_kg": 0.25, "arm_length_m": 0.09, "max_thrust_n": 2.2}


def load(folder, **changes):
    lines = [f"{key}: {value}\n" for key, value in (LEAST | changes).items() if value is not None]
    (folder / "frame.yaml").write_text("".join(lines))
    return load_airframe(folder / "frame.yaml")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mass_kg": 250}, "mass_kg is 250.*grams"),
        ({"mass_kg": 8}, "max_thrust_n.*mass_kg.*too little to hover"),
        ({"max_thrust_n": 220}, "max_thrust_n.*newtons"),
        ({"arm_length_m": 90}, "arm_length_m.*metres"),
        ({"mass_kg": None}, "mass_kg is missing"),
        ({"mass_kg": None, "mass": 0.25}, "Unknown key mass. Did you mean mass_kg"),
        ({"mass_kg": "0,25"}, "mass_kg.*decimal point"),
        ({"mass_kg": ".nan"}, "mass_kg.*finite"),
        ({"inertia_kg_m2": [4e-4, 4e-4, 1e-3]}, "inertia_kg_m2 is impossible"),
        ({"inertia_kg_m2": [5.5, 5.5, 9]}, "inertia_kg_m2 is impossible"),
        ({"inertia_kg_m2": [-5e-4, 5e-4, 9e-4]}, "inertia_kg_m2.0"),
        ({"motor_lag_s": 30}, "motor_lag_s"),
        ({"idle_speed": 0.6}, "idle_speed"),
        ({"thrust_curve": [0, 1, 1]}, "thrust_curve"),
        ({"motor_order": ["front_right"] * 4}, "motor_order"),
        ({"throttle_curve": [[0, 0], [50, 0.7], [100, 2.2]]}, "throttle_curve"),
        ({"throttle_curve": [[0, 0], [1, 220]]}, "throttle_curve ends at 220 N"),
        ({"board": "pixhawk"}, "board"),
    ],
)
def test_a_bad_airframe_is_refused_with_its_field(tmp_path, changes, message):
    with pytest.raises(InputError, match=f"frame.yaml: .*{message}"):
        load(tmp_path, **changes)


def test_what_is_missing_is_estimated_and_doubted_more(tmp_path):
    from rotorpy.vehicles.hummingbird_params import quad_params as measured

    sizes = {"mass_kg": measured["mass"], "arm_length_m": 0.17, "max_thrust_n": 12.5}
    inertia = [measured[name] for name in ("Ixx", "Iyy", "Izz")]
    guessed = load(tmp_path, **sizes).nominal()
    known = load(tmp_path, **sizes, inertia_kg_m2=inertia, motor_lag_s=0.02).nominal()
    assert guessed.inertia == pytest.approx(inertia, rel=0.1)
    assert guessed.inertia_doubt > known.inertia_doubt
    assert guessed.motor_lag_doubt > known.motor_lag_doubt


def test_four_rotors_at_the_hover_speed_lift_the_weight(tmp_path):
    airframe = load(tmp_path, thrust_curve=[0.02, 0.18, 0.8])
    assert 4 * airframe.thrust_n(airframe.hover_speed) == pytest.approx(0.25 * 9.81)


def test_the_shipped_airframes_load_and_one_is_the_papers():
    airframes = {name: load_airframe(name) for name in settings_files.shipped("airframe")}
    paper = airframes["crazyflie_paper"]
    assert 2 * paper.hover_speed - 1 == pytest.approx(0.334, abs=0.001)
    assert paper.arm_length_m == pytest.approx(0.028 * math.sqrt(2))
    assert len(airframes) == 3
