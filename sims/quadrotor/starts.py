"""The start of an episode: a vehicle, a path and a state, from the vehicle's own random stream."""

import math
from typing import Any

import numpy as np
from numba import njit

from embodied.spec import GRAVITY
from sims.quadrotor import fields
from sims.quadrotor.dynamics import DT
from sims.quadrotor.task import place_target
from sims.quadrotor.vectors import (
    OPTIONS,
    Block,
    Quad,
    Vector,
    get,
    get3,
    inlined,
    plus,
    put,
    put3,
    put4,
)

type Setup = Any  # the record of `setups.make_setup`
type Stream = np.ndarray  # one int64, since torch does little with unsigned ones

u64 = np.uint64
called = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)
NO_FLOOR = -1e6
LEAST_THRUST_TO_WEIGHT = 1.25


@called
def _uniform(stream: Stream, low: float, high: float) -> float:
    """SplitMix64."""
    x = u64(stream[0]) + u64(0x9E3779B97F4A7C15)
    stream[0] = np.int64(x)
    x = (x ^ (x >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> u64(27))) * u64(0x94D049BB133111EB)
    return low + (high - low) * np.int64((x ^ (x >> u64(31))) >> u64(11)) * 2.0**-53


@called
def _within(stream: Stream, size: float) -> Vector:
    return (
        _uniform(stream, -size, size),
        _uniform(stream, -size, size),
        _uniform(stream, -size, size),
    )


@called
def _normals(stream: Stream) -> tuple[float, float]:
    """Marsaglia's polar method."""
    while True:
        x, y = _uniform(stream, -1.0, 1.0), _uniform(stream, -1.0, 1.0)
        square = x * x + y * y
        if 0 < square < 1:
            scale = math.sqrt(-2 * math.log(square) / square)
            return scale * x, scale * y


@called
def _doubted(stream: Stream, doubt: float) -> float:
    """The logarithm of a factor. Its density is a trapezoid, so several extremes rarely meet."""
    return doubt * (_uniform(stream, -0.75, 0.75) + _uniform(stream, -0.25, 0.25))


@called
def _attitude(stream: Stream, max_angle: float) -> Quad:
    """Uniform among rotations by at most that angle: in a ball, a density of 1 / w."""
    radius = math.sin(max_angle / 2)
    while True:
        x, y, z = _within(stream, radius)
        square = x * x + y * y + z * z
        if square <= radius**2:
            w = math.sqrt(1 - square)
            if _uniform(stream, 0.0, w) ** 2 <= 1 - radius**2:
                return w, x, y, z


@called
def draw_vehicle(block: Block, lane: int, setup: Setup, stream: Stream) -> None:
    """The nominal vehicle, in a steady disturbance."""
    for index in range(4):
        put(block, fields.LIFT + index, lane, setup.lift)
        put(block, fields.NOISE + index, lane, setup.noise[index])
    for axis in range(3):
        push, twist = _normals(stream)
        put(block, fields.THRUST_CURVE + axis, lane, setup.thrust_curve[axis])
        put(block, fields.LEVERS + axis, lane, setup.levers[axis])
        put(block, fields.COUPLING + axis, lane, setup.coupling[axis])
        put(block, fields.PUSH + axis, lane, setup.push * push - GRAVITY * (axis == 2))
        put(block, fields.TWIST + axis, lane, setup.twist[axis] * twist)
    for axis in range(2):
        put(block, fields.DRAG + axis, lane, setup.drag[axis] / (4 * setup.hover_speed))
    put(block, fields.MOTOR_DECAY, lane, math.exp(-DT / 2 / setup.motor_lag))
    put(block, fields.JITTER_COST, lane, setup.jitter_cost)


@inlined
def _scale(block: Block, field: int, lane: int, factor: float) -> None:
    put(block, field, lane, factor * get(block, field, lane))


@called
def vary_vehicle(block: Block, lane: int, setup: Setup, stream: Stream) -> float:
    """Returns its ratio of thrust to weight."""
    nominal = 4 * setup.lift / GRAVITY
    thrust = max(_doubted(stream, setup.doubts[0]), math.log(LEAST_THRUST_TO_WEIGHT / nominal))
    agility, lag = _doubted(stream, setup.doubts[1]), _doubted(stream, setup.doubts[2])
    yaw = _doubted(stream, setup.doubts[3])
    delay, noise = _uniform(stream, 0.0, setup.max_delay), _uniform(stream, 0.0, 1.0)
    drag = _uniform(stream, -1.0, 1.0)
    for index in range(4):
        own = 1 + setup.variety * _uniform(stream, -0.06, 0.06)
        _scale(block, fields.LIFT + index, lane, math.exp(thrust) * own)
        _scale(block, fields.NOISE + index, lane, noise)
    for axis in range(3):
        own = setup.variety * _uniform(stream, -0.15, 0.15)
        _scale(block, fields.LEVERS + axis, lane, math.exp(own + (yaw if axis == 2 else agility)))
    _scale(block, fields.DRAG, lane, 1 + drag)
    _scale(block, fields.DRAG + 1, lane, _uniform(stream, 0.0, 2.0))
    put(block, fields.MOTOR_DECAY, lane, math.exp(-DT / 2 / (setup.motor_lag * math.exp(lag))))
    put(block, fields.DELAY, lane, delay)
    put4(block, fields.TRAITS, lane, (4 * thrust, agility, lag, yaw))
    put3(block, fields.TRAITS + 4, lane, (delay / 2, noise, drag))
    return nominal * math.exp(thrust)


@called
def draw_path(
    block: Block, lane: int, stream: Stream, vigour: float, lift: float, rest: bool
) -> None:
    """`lift` is thrust over weight. From `rest`, the path begins at its lowest, standing still."""
    spare = max(0.85 * lift, 1.05)
    sideways, upward = min(math.sqrt(spare**2 - 1), 0.9), min(spare - 1, 0.6) / 2
    for axis in range(3):
        share = _uniform(stream, 0.0, 1.0)
        for field in (fields.SWINGS + axis, fields.SWINGS + 9 + axis):
            peak = vigour * share * GRAVITY * (upward if axis == 2 else sideways)  # m/s²
            frequency = _uniform(stream, 0.5, 4.0)  # rad/s
            speed = min(peak / frequency, 2 * vigour)
            phase = math.pi if rest else _uniform(stream, 0.0, 2 * math.pi)
            put(block, field, lane, speed / frequency * math.cos(phase))
            put(block, field + 3, lane, -speed * math.sin(phase))
            put(block, field + 6, lane, frequency**2)
            share = 1 - share
    yaw = _uniform(stream, -math.pi, math.pi)
    put(block, fields.TARGET + 9, lane, yaw)
    put(block, fields.HEADING, lane, math.cos(yaw))
    put(block, fields.HEADING + 1, lane, math.sin(yaw))
    put(block, fields.YAW_RATE, lane, vigour * _uniform(stream, -1.0, 1.0) ** 3)
    place_target(block, lane)


@called
def draw_state(block: Block, lane: int, setup: Setup, stream: Stream, rotors: float) -> None:
    """Thrown near the origin. One in ten is level and on it."""
    put(block, fields.ATTITUDE, lane, 1.0)
    if _uniform(stream, 0.0, 1.0) >= 0.1:
        put3(block, fields.POSITION, lane, _within(stream, np.float64(setup.start_offset)))
        put4(block, fields.ATTITUDE, lane, _attitude(stream, setup.start_angle))
    put3(block, fields.VELOCITY, lane, _within(stream, np.float64(setup.start_speed)))
    put3(block, fields.RATES, lane, _within(stream, np.float64(setup.start_speed)))
    _spin_rotors(block, lane, rotors)


@called
def _spin_rotors(block: Block, lane: int, speed: float) -> None:
    for index in range(4):
        put(block, fields.ROTORS + index, lane, speed)
    for index in range(4 * fields.QUEUE_LENGTH):
        put(block, fields.QUEUE + index, lane, speed)


@called
def _start_tracking(block: Block, lane: int, setup: Setup, stream: Stream) -> None:
    lift = vary_vehicle(block, lane, setup, stream)
    grounded = _uniform(stream, 0.0, 1.0) < 0.2
    vigour = setup.variety * max(_uniform(stream, -0.3, 1.0), 0.0) * (0.4 if grounded else 1.0)
    draw_path(block, lane, stream, vigour, lift, grounded)

    # Some targets are far, or face another way, as after a jump of the setpoint.
    far = setup.variety * max(_uniform(stream, -3.0, 1.5), 0.0)
    offset = _within(stream, far)
    if grounded:
        offset = (offset[0], offset[1], -far - _uniform(stream, 0.0, 0.3))
        put(block, fields.ATTITUDE, lane, 1.0)
    else:
        rotors = setup.hover_speed * _uniform(stream, 0.7, 1.1)
        draw_state(block, lane, setup, stream, min(rotors, 1.0))
        velocity = plus(
            get3(block, fields.VELOCITY, lane), 1.0, get3(block, fields.TARGET + 3, lane)
        )
        put3(block, fields.VELOCITY, lane, velocity)
    position = plus(get3(block, fields.POSITION, lane), 1.0, get3(block, fields.TARGET, lane))
    put3(block, fields.POSITION, lane, plus(position, 1.0, offset))
    if grounded:
        put(block, fields.FLOOR, lane, get(block, fields.POSITION + 2, lane))
    put(block, fields.BOX, lane, setup.box + setup.variety + far)

    turn = setup.variety * math.pi * _uniform(stream, -1.0, 1.0) ** 5
    half = (get(block, fields.TARGET + 9, lane) + turn) / 2
    cos, sin = math.cos(half), math.sin(half)
    w, (x, y, z) = get(block, fields.ATTITUDE, lane), get3(block, fields.ATTITUDE + 1, lane)
    attitude = cos * w - sin * z, cos * x - sin * y, cos * y + sin * x, cos * z + sin * w
    put4(block, fields.ATTITUDE, lane, attitude)


@called
def restart(block: Block, lane: int, setup: Setup, stream: Stream) -> None:
    for field in range(fields.COUNT):
        put(block, field, lane, 0.0)
    put(block, fields.STEP_LIMIT, lane, setup.steps)
    put(block, fields.NOISE_KEY, lane, math.floor(_uniform(stream, 0.0, 2.0**24)))
    put(block, fields.HEADING, lane, 1.0)
    put(block, fields.FLOOR, lane, NO_FLOOR)
    put(block, fields.BOX, lane, setup.box)
    draw_vehicle(block, lane, setup, stream)
    if setup.tracking:
        _start_tracking(block, lane, setup, stream)
    else:
        draw_state(block, lane, setup, stream, 0.5)
