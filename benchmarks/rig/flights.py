"""Flights in rotorpy, an independent simulator. A controller maps (vehicle, target) to speeds."""

from collections import deque

import numpy as np
from rotorpy.vehicles.multirotor import Multirotor
from scipy.spatial.transform import Rotation

DT = 0.01
RAMP = 2.0  # seconds in which a figure eight gathers speed; they are not scored
LOST = 2.0  # m from the target
TO_ROTORPY = [3, 0, 1, 2]  # its rotors begin at the front left


def figure_eight(period, time):
    """That of "Learning to Fly in Seconds", 2 m by 1 m. A period of None stays at the origin."""
    top = 2 * np.pi / period if period else 0.0
    ramping = time < RAMP
    phase = top * (time**2 / (2 * RAMP) if ramping else time - RAMP / 2)
    rate, gain = (top * time / RAMP, top / RAMP) if ramping else (top, 0.0)
    laps = np.array([1.0, 2.0, 0.0])
    sin, cos = np.sin(laps * phase), np.cos(laps * phase) * (laps > 0)
    acceleration = laps * rate**2 * sin - gain * cos
    return np.concatenate([-sin / np.maximum(laps, 1), -rate * cos, acceleration, [0.0]])


def at_rest(speeds):
    zero = np.zeros(3)
    attitude = np.array([0.0, 0, 0, 1])
    return {"x": zero, "v": zero, "q": attitude, "w": zero, "wind": zero, "rotor_speeds": speeds}


def as_vehicle(state):
    return np.concatenate([state["x"], np.roll(state["q"], 1), state["v"], state["w"]])


def fly(controller, parameters, path, seconds, *, rotors=2 / 3, delay=0, noise=None, ground=False):
    """Rows of the true vehicle and the target, until the end or until it is lost.

    `delay` is in steps, and `noise` is a random generator.
    """
    top = parameters["rotor_speed_max"]
    model = Multirotor(parameters, enable_ground=ground)
    state = at_rest(np.full(4, rotors * top))
    commands, rows = deque([np.full(4, rotors)] * delay), []
    for step in range(round(seconds / DT)):
        vehicle, target = as_vehicle(state), path(step * DT)
        rows.append(np.concatenate([vehicle, target]))
        if np.linalg.norm(vehicle[:3] - target[:3]) > LOST:
            break
        commands.append(controller(_sensed(vehicle, noise) if noise else vehicle, target))
        speeds = top * commands.popleft().astype(float)[TO_ROTORPY]
        state = model.step(state, {"cmd_motor_speeds": speeds}, DT)
    return np.array(rows)


def eight_rmse(controller, parameters, period, **conditions):
    """Over the two laps that follow the ramp, or 5 s of hovering. Infinite if it is lost."""
    seconds = RAMP + (2 * period if period else 5)
    rows = fly(controller, parameters, lambda t: figure_eight(period, t), seconds, **conditions)
    errors = (rows[:, :3] - rows[:, 13:16])[round(RAMP / DT) :]
    lost = len(rows) < round(seconds / DT)
    return np.inf if lost else float(np.sqrt(np.square(errors).sum(1).mean()))


def _sensed(vehicle, rng):
    """Noise of 5 mm, 0.3°, 3 cm/s and 0.03 rad/s."""
    turn = Rotation.from_rotvec(rng.normal(0, 0.005, 3))
    noisy = vehicle + rng.normal(0, [0.005] * 3 + [0] * 4 + [0.03] * 6)
    noisy[3:7] = (Rotation.from_quat(vehicle[3:7], scalar_first=True) * turn).as_quat(
        scalar_first=True
    )
    return noisy


def parameters_of(mass, arm, max_thrust, inertia, lag, yaw_torque, drag=(0, 0), top=2000.0):
    """rotorpy's description of an X frame. `drag` is per second, in a hover."""
    k_eta = max_thrust / top**2
    summed_speed = 4 * np.sqrt(mass * 9.81 / 4 / k_eta)
    corners = np.array([[1, 1, 0], [1, -1, 0], [-1, -1, 0], [-1, 1, 0]]) * arm / np.sqrt(2)
    return {
        "mass": mass,
        **dict(zip(("Ixx", "Iyy", "Izz"), inertia, strict=True)),
        **dict.fromkeys(("Ixy", "Iyz", "Ixz", "rotor_speed_min"), 0.0),
        "num_rotors": 4,
        "rotor_pos": {f"r{index}": corner for index, corner in enumerate(corners, 1)},
        "rotor_directions": np.array([1, -1, 1, -1]),
        "k_eta": k_eta,
        "k_m": yaw_torque * k_eta,
        "k_d": drag[0] * mass / summed_speed,
        "k_z": drag[1] * mass / summed_speed,
        "tau_m": lag,
        "rotor_speed_max": top,
    }
