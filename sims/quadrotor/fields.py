"""The fields of one vehicle: where each begins. SI units; the world's z is up."""

from embodied.spec import DIRECTION, ROTATION, SCALAR

COUNT = 0


def _field(size: int = 1) -> int:
    global COUNT
    COUNT += size
    return COUNT - size


# The true state.
POSITION = _field(3)
ATTITUDE = _field(4)
VELOCITY = _field(3)  # in the world's frame
RATES = _field(3)  # in the body's
ROTORS = _field(4)  # speeds, from 0 to 1

# The vehicle. Forces are per unit of mass, and torques per unit of inertia.
LIFT = _field(4)  # of each rotor, at full speed
THRUST_CURVE = _field(3)
LEVERS = _field(3)
COUPLING = _field(3)  # of Euler's equations: (Iyy - Izz) / Ixx, and so on round
MOTOR_DECAY = _field()  # what is left of a change of speed after half a step
DRAG = _field(2)  # across the body's z and along it, per unit of summed rotor speed
PUSH = _field(3)  # gravity and the disturbing force, in the world's frame
TWIST = _field(3)  # the disturbing torque, in the body's

QUEUE_LENGTH = 5
COMMAND = _field(4)  # the one that has reached the motors
QUEUE = _field(4 * QUEUE_LENGTH)  # the newest first
DELAY = _field()  # in steps

# The target swings about the origin, as the sum of two oscillators per axis.
SWINGS = _field(2 * 9)  # of each: offset, velocity, and the square of its frequency
YAW_RATE = _field()
HEADING = _field(2)  # the cosine and sine of the target's yaw

FLOOR = _field()  # its height
BOX = _field()  # the error, along any axis, that ends the episode
NOISE = _field(4)  # standard deviations: position, attitude, velocity and rates
NOISE_KEY = _field()
AGE = _field()  # in steps
STEP_LIMIT = _field()
JITTER_COST = _field()  # of the square of a change of command

# What a step returns.
OUTPUTS = COUNT
ESTIMATE = _field(13)  # the true state's first 13, with noise
TARGET = _field(10)  # position, velocity, acceleration and yaw
PRIVILEGED = _field(22)  # see `task.describe`
TRAITS = _field(7)  # the rest of that, which lasts the episode; see `starts.vary_vehicle`
PRIVILEGED_PARITIES = DIRECTION * 3 + ROTATION * 2 + DIRECTION + ROTATION[2:] + SCALAR * 10
ERROR = _field()  # the true distance from the target
REWARD = _field()
TERMINATED = _field()
TRUNCATED = _field()
ENDED = _field()  # either of those: the next step restarts it
OUTPUT_COUNT = COUNT - OUTPUTS
