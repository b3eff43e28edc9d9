"""A rigid body on four rotors: one step of RK4."""

import math

from sims.quadrotor import fields
from sims.quadrotor.vectors import (
    HALF,
    ONE,
    TWO,
    ZERO,
    Block,
    Quad,
    Scalar,
    Vector,
    body_z,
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
    turned,
)

RATE_HZ = 100
DT = f32(1 / RATE_HZ)

type Motion = tuple[Quad, Vector, Vector]  # attitude, velocity and rates, or their derivatives
type Drive = tuple[Scalar, Vector, Scalar]  # thrust, torque, and the sum of the rotors' speeds


@inlined
def drive(block: Block, lane: int, speeds: Quad) -> Drive:
    constant, linear, square = get3(block, fields.THRUST_CURVE, lane)
    lift = get4(block, fields.LIFT, lane)
    a = lift[0] * (constant + speeds[0] * (linear + speeds[0] * square))
    b = lift[1] * (constant + speeds[1] * (linear + speeds[1] * square))
    c = lift[2] * (constant + speeds[2] * (linear + speeds[2] * square))
    d = lift[3] * (constant + speeds[3] * (linear + speeds[3] * square))
    uneven = (c + d) - (a + b), (b - a) - (d - c), (b - a) + (d - c)
    torque = product(get3(block, fields.LEVERS, lane), uneven)
    torque = plus(torque, ONE, get3(block, fields.TWIST, lane))
    return (a + b) + (c + d), torque, speeds[0] + speeds[1] + speeds[2] + speeds[3]


@inlined
def slope(block: Block, lane: int, motion: Motion, driven: Drive) -> Motion:
    attitude, velocity, rates = motion
    thrust, torque, speed = driven
    across = speed * get(block, fields.DRAG, lane)
    along = speed * get(block, fields.DRAG + 1, lane)
    # Drag is the same in every direction across the body, so only its z axis is needed.
    up = body_z(attitude)
    acceleration = plus(get3(block, fields.PUSH, lane), -across, velocity)
    acceleration = plus(acceleration, thrust + (across - along) * dot(up, velocity), up)
    p, q, r = rates
    gyroscopic = product(get3(block, fields.COUPLING, lane), (q * r, r * p, p * q))
    return turned(attitude, times(HALF, rates)), acceleration, plus(torque, ONE, gyroscopic)


@inlined
def _moved(motion: Motion, time: Scalar, change: Motion) -> Motion:
    return (
        plus4(motion[0], time, change[0]),
        plus(motion[1], time, change[1]),
        plus(motion[2], time, change[2]),
    )


@inlined
def motion_of(block: Block, lane: int) -> Motion:
    return (
        get4(block, fields.ATTITUDE, lane),
        get3(block, fields.VELOCITY, lane),
        get3(block, fields.RATES, lane),
    )


@inlined
def integrate(block: Block, lane: int) -> None:
    """Advance by DT in free flight, under the command that has reached the motors."""
    # The motors' lag is solved exactly: RK4 would be unstable for the quickest.
    command, speeds = get4(block, fields.COMMAND, lane), get4(block, fields.ROTORS, lane)
    decay, gap = get(block, fields.MOTOR_DECAY, lane), plus4(speeds, -ONE, command)
    final_speeds = plus4(command, decay * decay, gap)
    midway = drive(block, lane, plus4(command, decay, gap))

    start, sixth = motion_of(block, lane), DT / f32(6)
    k1 = slope(block, lane, start, drive(block, lane, speeds))
    k2 = slope(block, lane, _moved(start, HALF * DT, k1), midway)
    k3 = slope(block, lane, _moved(start, HALF * DT, k2), midway)
    k4 = slope(block, lane, _moved(start, DT, k3), drive(block, lane, final_speeds))
    total = _moved(_moved(_moved(k1, TWO, k2), TWO, k3), ONE, k4)
    attitude, velocity, rates = _moved(start, sixth, total)
    mean_velocity = plus(start[1], sixth, plus(plus(k1[1], ONE, k2[1]), ONE, k3[1]))

    put3(block, fields.POSITION, lane, plus(get3(block, fields.POSITION, lane), DT, mean_velocity))
    length = math.sqrt(dot4(attitude, attitude))
    put4(block, fields.ATTITUDE, lane, plus4((ZERO, ZERO, ZERO, ZERO), ONE / length, attitude))
    put3(block, fields.VELOCITY, lane, velocity)
    put3(block, fields.RATES, lane, rates)
    put4(block, fields.ROTORS, lane, final_speeds)


@inlined
def pass_command_on(block: Block, lane: int) -> None:
    """Move the queue along. A delay between two steps blends their commands."""
    delay = get(block, fields.DELAY, lane)
    command = (ZERO, ZERO, ZERO, ZERO)
    newer = get4(block, fields.COMMAND, lane)
    for age in range(fields.QUEUE_LENGTH):
        command = plus4(command, max(ONE - abs(delay - f32(age)), ZERO), newer)
        older = get4(block, fields.QUEUE + 4 * age, lane)
        put4(block, fields.QUEUE + 4 * age, lane, newer)
        newer = older
    put4(block, fields.COMMAND, lane, command)


@inlined
def meet_floor(block: Block, lane: int) -> bool:
    """A vehicle on the floor stands still and tips back level. Returns whether it crashed."""
    floor, height = get(block, fields.FLOOR, lane), get(block, fields.POSITION + 2, lane)
    attitude, velocity, rates = motion_of(block, lane)
    landed = height < floor
    free = ZERO if landed else ONE
    righting = ZERO if not landed else f32(0.2)
    w, x, y, z = attitude
    put(block, fields.POSITION + 2, lane, max(height, floor))
    put4(block, fields.ATTITUDE, lane, (w, x - righting * x, y - righting * y, z))
    put3(block, fields.VELOCITY, lane, times(free, velocity))
    put3(block, fields.RATES, lane, times(free, rates))
    return landed & ((body_z(attitude)[2] < f32(0.7)) | (dot(velocity, velocity) > f32(4)))
