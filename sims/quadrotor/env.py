"""The quadrotor as Gymnasium environments."""

import os
from os import PathLike
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from embodied.spec import ActionSpec, InputError
from sims import FlightTask
from sims.quadrotor import fields
from sims.quadrotor.airframe import ROTORS, Airframe, load_airframe
from sims.quadrotor.cpu import CpuFleet
from sims.quadrotor.dynamics import RATE_HZ
from sims.quadrotor.setups import make_setup
from sims.quadrotor.vectors import LANES

OBSERVATION_SIZE = fields.PRIVILEGED - fields.ESTIMATE
PRIVILEGED_SIZE = fields.ERROR - fields.PRIVILEGED
MAX_STEPS = 2**24  # a float32 counts them
ACTION_SPEC = ActionSpec(
    shape=(4,),
    low=(0,) * 4,
    high=(1,) * 4,
    names=ROTORS,
    units="share of the maximum rotor speed",
    mode="absolute",
    rate_hz=RATE_HZ,
)


class QuadrotorVectorEnv(VectorEnv[Any, Any, Any]):
    """Takes and returns numpy arrays, or torch tensors if `device` is "cuda".

    An observation is the noisy position, attitude, velocity and body rates, then the target's
    position, velocity, acceleration and yaw. `info` has the true `error` in metres, and the
    `privileged` state for a critic. The step after an episode's end starts the next.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}

    def __init__(
        self,
        num_envs: int,
        task: FlightTask,
        airframe: Airframe | str | PathLike[str],
        max_episode_steps: int,
        threads: int = 0,
        device: str = "cpu",
    ) -> None:
        if num_envs < 1 or not 1 <= max_episode_steps <= MAX_STEPS:
            raise InputError(
                f"num_envs must be at least 1, and max_episode_steps from 1 to {MAX_STEPS:,}."
            )
        self.num_envs, self.task, self.max_episode_steps = num_envs, task, max_episode_steps
        self.airframe = airframe if isinstance(airframe, Airframe) else load_airframe(airframe)
        self.single_observation_space = Box(-np.inf, np.inf, (OBSERVATION_SIZE,), np.float32)
        self.single_action_space = Box(0, 1, (4,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        if device == "cpu":
            self.fleet: Any = CpuFleet(num_envs, threads or os.cpu_count() or 1)
        else:
            from sims.quadrotor.cuda import CudaFleet

            self.fleet = CudaFleet(num_envs, device)
        self._everyone = self.fleet.array(np.ones(num_envs), "bool")
        self._started = False
        self.set_difficulty(1)

    def set_difficulty(self, difficulty: float) -> None:
        """For a curriculum: from 0 to 1, the task itself. It applies to episodes yet to start."""
        if not 0 <= difficulty <= 1:
            raise InputError(f"The difficulty must be from 0 to 1, not {difficulty}.")
        self._setup = make_setup(self.task, self.airframe, self.max_episode_steps, difficulty)

    def read(self, field: int, size: int = 1) -> Any:
        """A copy of some of `fields`: (vehicles, size)."""
        values = self._blocks[:, field : field + size].swapaxes(1, 2).reshape(-1, size)
        return values[: self.num_envs] + 0

    def write(self, field: int, values: Any) -> None:
        """Set some of `fields` to (vehicles, size) values."""
        values, vehicles = self.fleet.array(values), self.fleet.array(range(self.num_envs), "int64")
        self._blocks[vehicles // LANES, field : field + values.shape[1], vehicles % LANES] = values

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Vehicle i's episodes follow from `seed` + i alone."""
        if options:
            raise InputError(f"This environment's reset takes no options, but got {list(options)}.")
        super().reset(seed=seed)
        if seed is not None or not self._started:
            first = (self.np_random_seed or 0) % 2**62
            # Any odd multiplier but the streams' own stride keeps neighbours' streams far apart.
            streams = (first + np.arange(self.num_envs)[:, None]) * 0x2545F4914F6CDD1D
            self.fleet.streams[:] = self.fleet.array(streams, "int64")
        self._started = True
        self._blocks[:, fields.ENDED] = 1
        observation, *_, info = self.step(np.zeros((self.num_envs, 4)))
        return observation, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if not self._started:
            raise InputError("Call reset before step.")
        commands = self.fleet.array(actions)
        if commands.shape != (self.num_envs, 4):
            raise InputError(f"Actions must have shape {(self.num_envs, 4)}, not {commands.shape}.")
        if not self.fleet.arrays.isfinite(commands).all():
            raise InputError("Actions must be finite, but these hold a NaN or an infinity.")
        outputs = self.fleet.step(self._setup, commands)[:, : self.num_envs]
        error, reward, terminated, truncated, _ = outputs[fields.ERROR - fields.OUTPUTS :]
        info = {
            "error": error,
            "_error": self._everyone,
            "privileged": outputs[OBSERVATION_SIZE : OBSERVATION_SIZE + PRIVILEGED_SIZE].T,
            "_privileged": self._everyone,
        }
        return outputs[:OBSERVATION_SIZE].T, reward, terminated > 0, truncated > 0, info

    def close_extras(self, **_: Any) -> None:
        self.fleet.close()

    @property
    def _blocks(self) -> Any:
        return self.fleet.memory.reshape(-1, fields.COUNT, LANES)


class QuadrotorEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """One vehicle. Gymnasium's wrapper gives it a time limit."""

    def __init__(self, task: FlightTask, airframe: Airframe | str | PathLike[str]) -> None:
        self.vector = QuadrotorVectorEnv(1, task, airframe, MAX_STEPS)
        self.observation_space = self.vector.single_observation_space
        self.action_space = self.vector.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        observation, info = self.vector.reset(seed=seed, options=options)
        return observation[0].copy(), {"error": float(info["error"][0])}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, _, info = self.vector.step(np.asarray(action)[None])
        facts = {"error": float(info["error"][0])}
        return observation[0].copy(), float(reward[0]), bool(terminated[0]), False, facts
