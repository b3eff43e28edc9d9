"""A live robot as a Gymnasium environment, paced and behind the guard."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from embodied.spec import Observations
from real_robot.guard import Halt
from real_robot.homing import go_home
from real_robot.pacing import Pacer
from real_robot.robot import Robot
from real_robot.robot_map import load_map


class RobotEnv(gymnasium.Env[Observations, np.ndarray]):
    """The reward is always zero. A hold truncates the episode, with its reason in `info`.

    `confirm` must return only once a person has agreed to what its text says.
    """

    def __init__(self, robot: str, confirm: Callable[[str], object] = input) -> None:
        self._robot, self._confirm = Robot(load_map(robot)), confirm
        self._pacer, self._steps, self._ended = Pacer(self._robot.map.rate_hz), 0, False
        self.action_space = Box(-np.inf, np.inf, self._robot.interface.action.shape)
        self.observation_space = Dict(
            {
                name: Box(0, 255, seen.shape, np.uint8)
                if seen.dtype == np.uint8
                else Box(-np.inf, np.inf, seen.shape)
                for name, seen in self._robot.reading.observation.items()
            }
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        """Raises `Halt` if the arm cannot get home."""
        super().reset(seed=seed)
        robot = self._robot
        with suppress(Halt):  # the relay may have held since the last step
            robot.sense()
        robot.rest()
        if was_held := robot.held:
            self._confirm(f"{was_held} Enter resumes, and sends the arm home. ")
            robot.resume()
        try:
            robot.sense()
            self._pacer = Pacer(robot.map.rate_hz)
            for _ in go_home(robot, after_episode=not was_held):
                self._pacer.wait()
                robot.sense()
        except Halt as halt:
            robot.hold(str(halt))
            raise
        self._confirm("Reset the scene. Enter starts. ")
        self._pacer, self._steps = Pacer(robot.map.rate_hz), 0
        return robot.sense().observation, {}

    def step(self, action: np.ndarray) -> tuple[Observations, float, bool, bool, dict[str, Any]]:
        robot, info = self._robot, dict[str, Any]()
        try:
            robot.sense()  # the caller may have taken long
            info["sent_action"] = robot.send(action).action
            info["missed_deadlines"] = self._pacer.wait()
            robot.sense()
        except Halt as halt:
            info["held"] = str(halt)
        self._steps += 1
        out_of_time = self._steps >= robot.map.episode_seconds * robot.map.rate_hz
        if out_of_time:
            robot.rest()
        return robot.reading.observation, 0.0, False, out_of_time or "held" in info, info

    def close(self) -> None:
        if not self._ended:
            self._ended = True
            self._robot.close()
