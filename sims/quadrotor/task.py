"""A step of the task around the dynamics: the target, the sensors, the reward and the end."""

import math

import numpy as np

from embodied.spec import GRAVITY
from sims.quadrotor import fields
from sims.quadrotor.dynamics import (
    DT,
    drive,
    integrate,
    meet_floor,
    motion_of,
    pass_command_on,
    slope,
)
from sims.quadrotor.vectors import (
    HALF,
    ONE,
    TWO,
    ZERO,
    Block,
    Scalar,
    Vector,
    dot,
    dot4,
    f32,
    get,
    get3,
    get4,
    inlined,
    plus,
    plus4,
    product,
    put,
    put3,
    put4,
    times,
    to_body,
    turned,
)

u32 = np.uint32
PI = f32(math.pi)


@inlined
def give_command(block: Block, lane: int, commands: np.ndarray, row: int) -> None:
    for rotor in range(4):
        put(block, fields.COMMAND + rotor, lane, min(max(commands[row, rotor], ZERO), ONE))


@inlined
def advance(block: Block, lane: int) -> None:
    """Carry out the command just given. Leaves the reward's share for smoothness, and any crash."""
    change = plus4(get4(block, fields.COMMAND, lane), -ONE, get4(block, fields.QUEUE, lane))
    put(block, fields.REWARD, lane, -get(block, fields.JITTER_COST, lane) * dot4(change, change))
    pass_command_on(block, lane)
    integrate(block, lane)
    put(block, fields.TERMINATED, lane, ONE if meet_floor(block, lane) else ZERO)
    put(block, fields.AGE, lane, get(block, fields.AGE, lane) + ONE)

    _swing(block, lane, fields.SWINGS)
    _swing(block, lane, fields.SWINGS + 9)
    turn = DT * get(block, fields.YAW_RATE, lane)
    yaw = get(block, fields.TARGET + 9, lane) + turn
    put(
        block, fields.TARGET + 9, lane, yaw - math.copysign(TWO * PI, yaw) if abs(yaw) > PI else yaw
    )
    cos, sin = get(block, fields.HEADING, lane), get(block, fields.HEADING + 1, lane)
    kept = ONE - HALF * turn * turn
    put(block, fields.HEADING, lane, kept * cos - turn * sin)
    put(block, fields.HEADING + 1, lane, kept * sin + turn * cos)


@inlined
def _swing(block: Block, lane: int, field: int) -> None:
    """Leapfrog, which keeps the amplitude."""
    offset, velocity = get3(block, field, lane), get3(block, field + 3, lane)
    stiffness = get3(block, field + 6, lane)
    velocity = plus(velocity, -HALF * DT, product(stiffness, offset))
    offset = plus(offset, DT, velocity)
    put3(block, field, lane, offset)
    put3(block, field + 3, lane, plus(velocity, -HALF * DT, product(stiffness, offset)))


@inlined
def place_target(block: Block, lane: int) -> None:
    first, second = fields.SWINGS, fields.SWINGS + 9
    a, b = get3(block, first, lane), get3(block, second, lane)
    velocity = plus(get3(block, first + 3, lane), ONE, get3(block, second + 3, lane))
    pull = plus(
        product(a, get3(block, first + 6, lane)), ONE, product(b, get3(block, second + 6, lane))
    )
    put3(block, fields.TARGET, lane, plus(a, ONE, b))
    put3(block, fields.TARGET + 3, lane, velocity)
    put3(block, fields.TARGET + 6, lane, times(-ONE, pull))


@inlined
def _noise(counter: Scalar) -> Scalar:
    """Near a standard normal: the sum of the four bytes of a hash."""
    x = u32(counter)
    x = u32(u32(x ^ (x >> u32(16))) * u32(0x21F0AAAD))
    x = u32(u32(x ^ (x >> u32(15))) * u32(0x735A2D97))
    x = u32(x ^ (x >> u32(15)))
    x = u32(u32(x & u32(0xFF00FF)) + u32((x >> u32(8)) & u32(0xFF00FF)))
    total = np.int32(u32(x + (x >> u32(16))) & u32(0xFFFF))
    return (f32(total) - f32(510)) * f32(1 / 147.8)


@inlined
def _noise3(counter: Scalar) -> Vector:
    return _noise(counter), _noise(counter + u32(1)), _noise(counter + u32(2))


@inlined
def sense(block: Block, lane: int) -> None:
    key = u32(np.int32(get(block, fields.NOISE_KEY, lane)))
    step = u32(np.int32(get(block, fields.AGE, lane)))
    counter = u32(u32(key * u32(0x9E3779B1)) + u32(step * u32(12)))
    attitude, velocity, rates = motion_of(block, lane)
    position, sizes = get3(block, fields.POSITION, lane), get4(block, fields.NOISE, lane)
    attitude = plus4(attitude, HALF * sizes[1], turned(attitude, _noise3(counter + u32(3))))
    put3(block, fields.ESTIMATE, lane, plus(position, sizes[0], _noise3(counter)))
    put4(block, fields.ESTIMATE + 3, lane, attitude)
    put3(block, fields.ESTIMATE + 7, lane, plus(velocity, sizes[2], _noise3(counter + u32(6))))
    put3(block, fields.ESTIMATE + 10, lane, plus(rates, sizes[3], _noise3(counter + u32(9))))


@inlined
def describe(block: Block, lane: int) -> None:
    """The true state for a critic, at a scale of about one; the reward; and the end."""
    motion = motion_of(block, lane)
    attitude, velocity, rates = motion
    _, acceleration, spin = slope(
        block, lane, motion, drive(block, lane, get4(block, fields.ROTORS, lane))
    )
    position = get3(block, fields.POSITION, lane)
    error = plus(position, -ONE, get3(block, fields.TARGET, lane))
    drift = plus(velocity, -ONE, get3(block, fields.TARGET + 3, lane))
    excess = plus(acceleration, -ONE, get3(block, fields.TARGET + 6, lane))
    distance, speed = math.sqrt(dot(error, error)), math.sqrt(dot(drift, drift))
    heading = (get(block, fields.HEADING, lane), get(block, fields.HEADING + 1, lane), ZERO)
    ahead, aside, _ = to_body(attitude, heading)
    yaw_error = abs(aside) if ahead > ZERO else TWO - abs(aside)  # near the angle, in radians
    clearance = position[2] - get(block, fields.FLOOR, lane)

    out = fields.PRIVILEGED
    put3(block, out, lane, times(TWO / (f32(0.2) + distance), to_body(attitude, error)))
    put3(block, out + 3, lane, times(f32(3) / (ONE + speed), to_body(attitude, drift)))
    put3(block, out + 6, lane, times(f32(2 / GRAVITY), to_body(attitude, excess)))
    put3(block, out + 9, lane, times(f32(0.25), rates))
    put3(block, out + 12, lane, times(f32(0.02), spin))
    put3(block, out + 15, lane, to_body(attitude, (ZERO, ZERO, ONE)))
    put4(block, out + 18, lane, (aside, distance, yaw_error, max(ONE - TWO * clearance, ZERO)))

    # One term pulls from afar, and one pays for the last centimetres.
    cost = f32(0.45) * distance / (distance + ONE) + f32(0.4) * distance / (distance + f32(0.12))
    cost += f32(0.04) * speed + f32(0.007) * math.sqrt(dot(excess, excess))
    cost += f32(0.06) * yaw_error + f32(0.001) * min(dot(rates, rates), f32(100))
    outside = max(abs(error[0]), abs(error[1]), abs(error[2])) > get(block, fields.BOX, lane)
    ended = outside | (get(block, fields.TERMINATED, lane) > ZERO)
    # Flying on must always beat a crash, and doing less badly must always pay.
    cost -= get(block, fields.REWARD, lane)
    reward = ONE - cost if cost < HALF else f32(0.25) / cost
    age = get(block, fields.AGE, lane)
    expired = age >= get(block, fields.STEP_LIMIT, lane)
    put(block, fields.ERROR, lane, distance)
    put(block, fields.REWARD, lane, ZERO if ended | (age == ZERO) else reward)
    put(block, fields.TERMINATED, lane, ONE if ended else ZERO)
    put(block, fields.TRUNCATED, lane, ONE if expired else ZERO)
    put(block, fields.ENDED, lane, ONE if ended | expired else ZERO)
