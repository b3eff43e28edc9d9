"""An asymmetric actor-critic with a curriculum, on vehicles that fly on between updates."""

import math

import torch
from torch import Tensor, nn

from embodied.algorithms.actor_critic import ActorCritic, Rollout
from embodied.algorithms.optimiser import Learner
from embodied.algorithms.symmetry import keep_symmetric
from embodied.flight.config import FlightConfig
from embodied.seeds import derive
from embodied.spec import GRAVITY, SCALAR, STATE, Interface
from policies.flight import (
    EFFORTS,
    FEATURE_SIZE,
    PARITIES,
    FlightBlueprint,
    FlightPolicy,
    perceptron,
)
from sims.quadrotor import fields
from sims.quadrotor.airframe import Airframe
from sims.quadrotor.dynamics import RATE_HZ
from sims.quadrotor.env import ACTION_SPEC, OBSERVATION_SIZE, PRIVILEGED_SIZE, QuadrotorVectorEnv

# What one unit of effort asks of motors without lag: collective, roll, pitch and yaw.
CLIMB = 0.3  # of gravity
ANGULAR_ACCELERATION = (45.0, 45.0, 8.0)  # rad/s²
MAX_GAIN = 1.0


def untrained(airframe: Airframe, widths: tuple[int, ...]) -> FlightPolicy:
    urge = 1 + airframe.nominal().motor_lag / 0.05  # slow motors must be asked for more
    roll, pitch, yaw = [
        math.copysign(min(urge * wanted / abs(GRAVITY * lever), MAX_GAIN), lever)
        for wanted, lever in zip(ANGULAR_ACCELERATION, airframe.levers(), strict=True)
    ]
    blueprint = FlightBlueprint(
        interface=Interface(features={STATE: (OBSERVATION_SIZE,)}, action=ACTION_SPEC),
        widths=widths,
        hover_speed=airframe.hover_speed,
        idle_speed=airframe.idle_speed,
        gains=(CLIMB, roll, pitch, yaw),
    )
    return FlightPolicy(blueprint)


class _Flights(nn.Module):
    """Everything that runs on from one iteration to the next, so that a checkpoint holds it."""

    observation: Tensor
    privileged: Tensor
    memory: Tensor
    ended: Tensor

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)


class FlightSchool(Learner):
    def __init__(self, policy: FlightPolicy, airframe: Airframe, config: FlightConfig) -> None:
        self._policy, self._config = policy, config
        count = config.ppo.vehicles
        self._envs = envs = QuadrotorVectorEnv(
            count, config.task, airframe, config.episode_steps, config.cores or 1, config.device
        )
        self._set_difficulty(0)
        observation, info = envs.reset(seed=derive(config.seed, "training"))
        # First episodes of every length, or all would start and end together.
        envs.write(fields.STEP_LIMIT, 1 + torch.randint(config.episode_steps, (count, 1)))
        self.flights = _Flights(
            vehicles=torch.as_tensor(envs.fleet.memory),
            streams=torch.as_tensor(envs.fleet.streams),
            observation=torch.as_tensor(observation),
            privileged=torch.as_tensor(info["privileged"]),
            memory=policy.blank_memory(count),
            ended=torch.zeros(count, dtype=torch.bool, device=config.device),
        )
        critic = perceptron((FEATURE_SIZE + PRIVILEGED_SIZE, *config.ppo.critic, 1)).to(
            config.device
        )
        keep_symmetric(policy.network, PARITIES, EFFORTS)
        keep_symmetric(critic, PARITIES + fields.PRIVILEGED_PARITIES, SCALAR)
        self.learner = ActorCritic(policy.network, critic, config.ppo)

    def iterate(self, number: int) -> dict[str, float]:
        config = self._config.ppo
        progress = number / config.iterations
        self._set_difficulty(progress)
        std = config.noise[0] * (config.noise[1] / config.noise[0]) ** progress
        rollout = self._fly(std)
        metrics = self.learner.update(rollout, std, pace=min(1, 1.5 * (1 - progress)))
        return metrics | {
            "reward": rollout.rewards.mean().item(),
            "crashes_per_minute": 60 * RATE_HZ * rollout.terminated.float().mean().item(),
        }

    def _set_difficulty(self, progress: float) -> None:
        ramp = self._config.curriculum
        self._envs.set_difficulty(min(0.3 + 0.7 * progress / ramp, 1) if ramp else 1)

    @torch.no_grad()
    def _fly(self, std: float) -> Rollout:
        policy, flights, steps = self._policy, self.flights, self._config.ppo.horizon
        observation, privileged, memory = flights.observation, flights.privileged, flights.memory
        noise = torch.randn(steps, len(memory), 4, device=memory.device)
        states = memory.new_empty(steps + 1, len(memory), FEATURE_SIZE + PRIVILEGED_SIZE)
        actions, outcomes, ended = std * noise, [], [flights.ended]
        for step in range(steps + 1):
            features, sensed = policy.sense(observation, memory)
            states[step, :, :FEATURE_SIZE], states[step, :, FEATURE_SIZE:] = features, privileged
            if step == steps:
                break
            speeds, memory = policy.actuate(actions[step].add_(policy.network(features)), sensed)
            memory *= ~ended[-1][:, None]
            *returned, info = self._envs.step(speeds)
            observation, reward, terminated, truncated = map(torch.as_tensor, returned)
            privileged = torch.as_tensor(info["privileged"])
            outcomes.append((reward, terminated))
            ended.append(terminated | truncated)
        flights.observation, flights.privileged = observation, privileged
        flights.memory, flights.ended = memory, ended[-1]
        rewards, terminations = map(torch.stack, zip(*outcomes, strict=True))
        features = states[:-1, :, :FEATURE_SIZE]
        return Rollout(features, states, actions, noise, rewards, terminations, torch.stack(ended))
