"""What an episode is drawn from: a task and an airframe, as one record that kernels can read."""

import math
from typing import Any

import numpy as np

from embodied.spec import GRAVITY
from sims import FlightTask
from sims.quadrotor.airframe import Airframe
from sims.quadrotor.dynamics import RATE_HZ


def make_setup(task: FlightTask, airframe: Airframe, steps: int, difficulty: float) -> np.ndarray:
    """A `difficulty` of 1 is the task itself. Less narrows its starts, paths and vehicles."""
    nominal, hover = airframe.nominal(), airframe.hover_speed
    x, y, z = nominal.inertia
    values: dict[str, Any] = {
        "steps": steps,
        "lift": airframe.max_thrust_n / airframe.mass_kg,
        "hover_speed": hover,
        "thrust_curve": airframe.thrust_curve,
        "levers": airframe.levers(),
        "coupling": ((y - z) / x, (z - x) / y, (x - y) / z),
        "motor_lag": nominal.motor_lag,
        "drag": nominal.drag,
        "start_angle": difficulty * math.pi / 2,
        "start_offset": 0.2,  # m, along each axis
        "start_speed": difficulty,  # m/s and rad/s, along each axis
        "box": 0.6,
        "push": GRAVITY / 20,
        "twist": tuple(airframe.mass_kg * GRAVITY * 1e-4 / inertia for inertia in (x, y, z)),
        "noise": (0.001, 0.001, 0.002, 0.002),
        "jitter_cost": 0,
        # The rest is zero for hovering. Doubts are logarithms of factors.
        "tracking": 0,
        "doubts": (0, 0, 0, 0),
        "variety": 0,
        "max_delay": 0,  # steps
    }
    if task == "track":
        values |= {
            "start_angle": difficulty * math.pi / 3,
            "noise": (0.005, 0.006, 0.03, 0.05),
            "jitter_cost": 0.15 / hover**2,
            "tracking": 1,
            "doubts": tuple(difficulty * math.log(factor) for factor in nominal[-4:]),
            "variety": difficulty,
            "max_delay": difficulty * airframe.max_delay_s * RATE_HZ,
        }
    layout = np.dtype([(name, "f4", np.shape(value)) for name, value in values.items()], align=True)
    return np.array([tuple(values.values())], layout)
