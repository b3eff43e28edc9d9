"""An airframe file: what is known of a vehicle, checked, with estimates of what is not."""

import math
from itertools import pairwise
from os import PathLike, fspath
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from embodied.spec import GRAVITY, Settings, settings_files

ROTORS = ("front_right", "rear_right", "rear_left", "front_left")  # the order of every command
THRUST_TO_WEIGHT = (1.3, 20)
THRUST_DOUBT = 1.5  # a factor; a battery's charge alone takes much of it
# These matter to an export, and not to training.
WIRING = {"board", "motor_order", "battery_compensation", "throttle_curve", "max_rpm"}

type Rotor = Literal["front_right", "rear_right", "rear_left", "front_left"]
Number = Annotated[float, Field(strict=True)]
Positive = Annotated[float, Field(gt=0, strict=True)]
Drag = Annotated[float, Field(ge=0, lt=2, strict=True)]
Factor = Annotated[float, Field(ge=1, le=10, strict=True)]


class Uncertainty(Settings):
    """Training draws each true value from within this factor of the nominal one."""

    thrust: Annotated[float, Field(ge=1, le=2, strict=True)] | None = None  # per unit of mass
    inertia: Factor | None = None
    motor_lag: Factor | None = None
    yaw_torque: Factor | None = None


class Nominal(NamedTuple):
    """Every value that the dynamics need, given or estimated, and the factor of its doubt."""

    inertia: tuple[float, float, float]
    motor_lag: float
    yaw_torque: float
    drag: tuple[float, float]
    thrust_doubt: float
    inertia_doubt: float
    motor_lag_doubt: float
    yaw_torque_doubt: float


class Airframe(Settings):
    """An X frame. The body's x is forward, y left and z up. Speeds are shares of the maximum."""

    mass_kg: Positive  # ready to fly
    arm_length_m: Positive  # from the centre to a rotor's axis
    max_thrust_n: Positive  # of one rotor
    max_rpm: Positive | None = None
    arm_angle_deg: Annotated[float, Field(ge=20, le=70, strict=True)] = 45.0  # from x
    front_right_spin: Literal["counterclockwise", "clockwise"] = "counterclockwise"  # from above
    inertia_kg_m2: tuple[Positive, Positive, Positive] | None = None
    motor_lag_s: Annotated[float, Field(ge=0.001, le=0.3, strict=True)] | None = None
    yaw_torque_m: Positive | None = None  # a rotor's torque over its thrust
    drag_per_s: tuple[Drag, Drag] | None = None  # deceleration over speed: across z, and along it
    thrust_curve: tuple[Number, Number, Number] = (0.0, 0.0, 1.0)  # weights of 1, speed and speed²
    idle_speed: Annotated[float, Field(ge=0, lt=1, strict=True)] = 0.1  # the least in flight
    max_delay_s: Annotated[float, Field(ge=0, le=0.04, strict=True)] = 0.03  # sensor to motor
    uncertainty: Uncertainty = Uncertainty()

    board: Literal["crazyflie", "bolt"] | None = None
    motor_order: tuple[Rotor, Rotor, Rotor, Rotor] | None = None  # of the board's M1 to M4
    battery_compensation: (
        Literal["propellers_21_plus", "legacy_propellers", "thrust_upgrade_kit"] | None
    ) = None
    # Points of one motor: the board's command from 0 to 1, and newtons.
    throttle_curve: tuple[tuple[Number, Number], ...] | None = Field(None, max_length=101)

    @property
    def thrust_to_weight(self) -> float:
        return 4 * self.max_thrust_n / (self.mass_kg * GRAVITY)

    @property
    def hover_speed(self) -> float:
        return self.speed_to_lift(1)

    def speed_to_lift(self, share_of_weight: float) -> float:
        constant, linear, square = self.thrust_curve
        needed = max(share_of_weight / self.thrust_to_weight - constant, 1e-9)
        return 2 * needed / (linear + math.sqrt(linear**2 + 4 * square * needed))

    def thrust_n(self, speed: float) -> float:
        return self.max_thrust_n * float(np.polyval(self.thrust_curve[::-1], speed))

    def nominal(self) -> Nominal:
        """The estimates are typical of frames from 30 g to 1 kg."""
        tilting = 0.26 * self.mass_kg * self.arm_length_m**2
        doubt = self.uncertainty
        return Nominal(
            self.inertia_kg_m2 or (tilting, tilting, 1.8 * tilting),
            self.motor_lag_s or 0.035,
            self.yaw_torque_m or 0.14 * self.arm_length_m,
            self.drag_per_s or (0.3, 0.3),
            doubt.thrust or THRUST_DOUBT,
            doubt.inertia or (1.8 if self.inertia_kg_m2 else 2.5),
            doubt.motor_lag or (1.8 if self.motor_lag_s else 4),
            doubt.yaw_torque or (1.8 if self.yaw_torque_m else 3),
        )

    def levers(self) -> tuple[float, float, float]:
        """Angular acceleration about each body axis, per m/s² of unevenly shared thrust."""
        angle, nominal = math.radians(self.arm_angle_deg), self.nominal()
        spin = 1 if self.front_right_spin == "counterclockwise" else -1
        x, y, z = (self.mass_kg / inertia for inertia in nominal.inertia)
        arm = self.arm_length_m
        return x * arm * math.sin(angle), y * arm * math.cos(angle), z * spin * nominal.yaw_torque

    @model_validator(mode="after")
    def _can_fly(self) -> Self:
        if not 0.005 <= self.mass_kg <= 10:
            raise ValueError(f"mass_kg is {self.mass_kg:g}, outside 0.005 to 10. Is it in grams?")
        if not 0.015 <= self.arm_length_m <= 1:
            raise ValueError(
                f"arm_length_m is {self.arm_length_m:g}, outside 0.015 to 1. It is in metres"
            )
        least, most = THRUST_TO_WEIGHT
        if not least <= self.thrust_to_weight <= most:
            verdict = "too little to hover and steer" if self.thrust_to_weight < least else "unreal"
            raise ValueError(
                f"four times max_thrust_n is {self.thrust_to_weight:.3g} times the weight of "
                f"mass_kg, which is {verdict}. It must be {least} to {most} times. max_thrust_n "
                "is for one rotor, in newtons: 100 g of thrust is 0.98"
            )
        if min(self.thrust_curve) < 0 or abs(sum(self.thrust_curve) - 1) > 0.001:
            raise ValueError("thrust_curve must hold three shares that add up to 1")
        if self.thrust_n(self.idle_speed) > 0.6 * self.mass_kg * GRAVITY / 4:
            raise ValueError(
                "at idle_speed, thrust_curve lifts over 60% of the weight, so it cannot descend"
            )
        if self.yaw_torque_m and not 0.01 <= self.yaw_torque_m / self.arm_length_m <= 1:
            raise ValueError("yaw_torque_m must be between 1% and 100% of arm_length_m")
        return self

    @model_validator(mode="after")
    def _has_a_possible_inertia(self) -> Self:
        if inertia := self.inertia_kg_m2:
            # Rounding may put a flat body a little past the limit.
            if 2 * max(inertia) > 1.02 * sum(inertia):
                raise ValueError("inertia_kg_m2 is impossible: one entry exceeds the other two")
            ring = self.mass_kg * self.arm_length_m**2
            if not ring / 30 <= min(inertia) <= max(inertia) <= 2 * ring:
                raise ValueError(
                    "inertia_kg_m2 is impossible for this mass and arm length, which allow "
                    f"{ring / 30:.2g} to {2 * ring:.2g}"
                )
        return self

    @model_validator(mode="after")
    def _is_wired(self) -> Self:
        if self.motor_order and set(self.motor_order) != set(ROTORS):
            raise ValueError("motor_order must name each rotor once")
        if (points := self.throttle_curve) is not None:
            rises = all(a[0] < b[0] and a[1] < b[1] for a, b in pairwise(points))
            if not (points and rises and points[0] == (0, 0) and points[-1][0] <= 1):
                raise ValueError(
                    "throttle_curve must be [command, newtons] points that start at [0, 0] and "
                    "rise in both, with commands up to 1"
                )
            if not 0.98 <= points[-1][1] / self.max_thrust_n <= 2:
                raise ValueError(
                    f"throttle_curve ends at {points[-1][1]:g} N, "
                    f"but max_thrust_n is {self.max_thrust_n:g}"
                )
        return self


def load_airframe(source: str | PathLike[str]) -> Airframe:
    """`source` is a YAML file, or the name of a shipped airframe."""
    source = fspath(source)
    return settings_files.validate(Airframe, settings_files.read(source, "airframe"), source)
