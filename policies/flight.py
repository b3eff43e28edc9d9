"""A quadrotor's policy: from the board's estimates and a target to the four rotors' speeds.

Inside, the batch is the last axis, so that every operation runs along contiguous rows.
"""

from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from embodied.spec import DIRECTION, GRAVITY, ROTATION, SCALAR, InputError, Interface, Settings

OBSERVATION_SIZE = 23  # position, attitude, velocity, rates; the target's p, v, a and yaw
EFFORTS = SCALAR + ROTATION  # collective thrust, roll, pitch and yaw
# What `sense` gives, in order: a scale that makes it about one, and its parities.
FEATURES = (
    (0.3, DIRECTION),  # the thrust that the target's acceleration needs, less that of a hover
    (4.0, DIRECTION),  # the error of position
    (1.2, DIRECTION),  # of velocity
    (0.3, DIRECTION),  # velocity, for drag
    (1.5, DIRECTION),  # the change of the target's acceleration
    (4.0, DIRECTION),  # of velocity
    (1.0, SCALAR + ROTATION[2:]),  # the error of yaw: one less its cosine, and its sine
    (1.5, ROTATION),  # the change of the body's rates
    (0.4, ROTATION),  # those rates
    (1.0, EFFORTS * 2),  # past efforts, smoothed a little and a lot
)
PARITIES = tuple(parity for _, parities in FEATURES for parity in parities)
FEATURE_SIZE = len(PARITIES)
MEMORY = (1, 9, 4, 8)  # started; smoothed readings; integrals; smoothed efforts

REACH = 0.7  # m; a farther target is approached as if it were this far
INTEGRAL_REACH = 0.15  # m or rad: the most error that it takes in
INTEGRAL_LIMITS = (0.2, 0.2, 0.4, 0.4)  # and holds: along x, y and z, and of yaw
INTEGRAL_RATE = 0.6  # per second
READING_KEPT = (0.5,) * 3 + (0.8,) * 3 + (0.7,) * 3  # per step: rates, velocity, target's a
EFFORT_TAKEN = (0.4,) * 4 + (0.1,) * 4  # per step; these stand in for the rotors' true speeds
# No reading beyond these can be true, and none may linger in the memory.
LIMITS = (1e6,) * 3 + (10,) * 4 + (50,) * 6 + (1e6,) * 3 + (50,) * 6 + (1e4,)
ATTITUDE_RANGE = (0.05, 10)  # of a usable quaternion's largest entry
# Efforts -> front right, rear right, rear left, front left.
MIXER = ((1, -1, -1, -1), (1, -1, 1, 1), (1, 1, 1, -1), (1, 1, -1, 1))


class FlightBlueprint(Settings):
    kind: Literal["flight"] = "flight"
    interface: Interface
    widths: tuple[int, ...]
    hover_speed: float
    idle_speed: float
    gains: tuple[float, float, float, float]  # change of thrust, over that in hover, per effort


def perceptron(sizes: tuple[int, ...]) -> nn.Sequential:
    """Starts near zero everywhere."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [last := nn.Linear(inputs, outputs), nn.ReLU()]
    with torch.no_grad():
        last.weight.mul_(0.1)
        last.bias.zero_()
    return nn.Sequential(*layers[:-1])


class FlightPolicy(nn.Module):
    """The network gives four *efforts*, scaled so that every airframe answers them alike."""

    limits: Tensor
    integral_limits: Tensor
    rotation: Tensor
    up: Tensor
    scale: Tensor
    reading_kept: Tensor
    effort_taken: Tensor
    mixer: Tensor
    unmixer: Tensor

    def __init__(self, blueprint: FlightBlueprint) -> None:
        super().__init__()
        self.blueprint, self.interface = blueprint, blueprint.interface
        self.network = perceptron((FEATURE_SIZE, *blueprint.widths, 4))
        self._integral_step = INTEGRAL_RATE / (self.interface.action.rate_hz or 1)
        mixer = torch.tensor(MIXER) * torch.tensor(blueprint.gains) * blueprint.hover_speed / 2
        scale = torch.tensor([scale for scale, parities in FEATURES for _ in parities])
        constants = {
            "limits": torch.tensor(LIMITS)[:, None],
            "integral_limits": torch.tensor(INTEGRAL_LIMITS)[:, None],
            "rotation": _rotation_table(),
            "up": torch.tensor([[0], [0], [GRAVITY]]),
            "scale": scale[:, None],
            "reading_kept": torch.tensor(READING_KEPT)[:, None],
            "effort_taken": torch.tensor(EFFORT_TAKEN)[:, None],
            "mixer": mixer,
            "unmixer": mixer.inverse().repeat(2, 1),
        }
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)
        self.reset()

    def blank_memory(self, count: int) -> Tensor:
        return self.mixer.new_zeros(sum(MEMORY), count).T

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, size) each -> the rotors' speeds, and the next memory."""
        features, memory = self.sense(observation, memory)
        return self.actuate(self.network(features), memory)

    def sense(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Features in the body's frame, so that place and heading do not matter."""
        parts = observation.T.clamp(-self.limits, self.limits).split([3, 4, 3, 3, 3, 3, 3, 1])
        position, attitude, velocity, rates, goal, goal_velocity, goal_acceleration, yaw = parts
        started, smoothed, integral, efforts = memory.T.split(MEMORY)

        readings = torch.cat([rates, velocity, goal_acceleration])
        changes = (readings - smoothed) * started
        spin, acceleration, jerk = changes.split(3)
        across, above = (position - goal).split(2)
        shrink = (across.square().sum(0) + 1e-12).rsqrt().clamp_max(1 / REACH) * REACH
        error = torch.cat([across * shrink, above.clamp(-REACH, REACH)])
        heading = torch.cat([yaw.cos(), yaw.sin(), torch.zeros_like(yaw)])

        # Adding the integral to the error removes steady offsets, whatever the network learns.
        aim, lift = error + integral[:3], goal_acceleration + self.up
        world = torch.stack(
            [lift, aim, velocity - goal_velocity, velocity, jerk, acceleration, heading]
        )
        products = (attitude[:, None] * attitude).flatten(0, 1)
        axes = (self.rotation @ products / attitude.square().sum(0)).unflatten(0, (3, 3))
        body = (world[:, :, None] * axes).sum(1).flatten(0, 1)
        lift, vectors, ahead, aside, _ = body.split([3, 15, 1, 1, 1])
        features = torch.cat(
            [lift - self.up, vectors, 1 - ahead, aside + integral[3:], spin, rates, efforts]
        )

        # The integral rests on the way to a far target, or the vehicle would overshoot it.
        nearness = (1 - error.square().sum(0) / REACH**2).relu()
        offset = torch.cat([error, aside]).clamp(-INTEGRAL_REACH, INTEGRAL_REACH) * nearness
        integral = integral + self._integral_step * offset
        integral = integral.clamp(-self.integral_limits, self.integral_limits)
        smoothed = readings - self.reading_kept * changes
        memory = torch.cat([torch.ones_like(started), smoothed, integral, efforts])
        return (features * self.scale).clamp(-5, 5).T, memory.T

    def actuate(self, efforts: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The rotors' speeds. The memory gets the efforts that their limits let through."""
        hover = self.blueprint.hover_speed
        speeds = (self.mixer @ efforts.T + hover).clamp(self.blueprint.idle_speed, 1.0)
        rest, past = memory.T.split(sum(MEMORY[:-1]))
        past = past + self.effort_taken * (self.unmixer @ (speeds - hover) - past)
        return speeds.T, torch.cat([rest, past]).T

    def reset(self) -> None:
        """Forget the last flight. Call this at the start of each one."""
        self._memory = self.blank_memory(1)

    @torch.inference_mode()
    def act(self, observation: Any) -> np.ndarray:
        """One observation, as the environment gives it -> the rotors' speeds, from 0 to 1."""
        values = np.array(observation, np.float32)
        if values.shape != (OBSERVATION_SIZE,):
            raise InputError(f"The policy takes {OBSERVATION_SIZE} numbers, not {values.shape}.")
        least, most = ATTITUDE_RANGE
        if not (np.isfinite(values).all() and least < np.abs(values[3:7]).max() < most):
            raise InputError(f"The observation is not finite, or has no attitude: {values}.")
        tensor = torch.from_numpy(values).to(self.mixer.device)
        speeds, self._memory = self(tensor[None], self._memory.to(tensor.device))
        return speeds[0].cpu().numpy()


def _rotation_table() -> Tensor:
    """Times a quaternion's 16 products, it gives the rotation matrix, row by row."""
    w, x, y, z = torch.eye(4)
    o = torch.outer
    entries = [
        *(o(w, w) + o(x, x) - o(y, y) - o(z, z), 2 * (o(x, y) - o(w, z)), 2 * (o(x, z) + o(w, y))),
        *(2 * (o(x, y) + o(w, z)), o(w, w) - o(x, x) + o(y, y) - o(z, z), 2 * (o(y, z) - o(w, x))),
        *(2 * (o(x, z) - o(w, y)), 2 * (o(y, z) + o(w, x)), o(w, w) - o(x, x) - o(y, y) + o(z, z)),
    ]
    return torch.stack(entries).flatten(1)
