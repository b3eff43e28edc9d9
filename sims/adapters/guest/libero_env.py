"""`libero/<suite>/<number>`, with the names and layout of LeRobot's LIBERO data sets."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from libero.libero.benchmark import get_benchmark_dict

CAMERAS = {"image": "agentview_image", "image2": "robot0_eye_in_hand_image"}
SETTLING_STEPS = 10  # objects start above the table
REST = np.array([0, 0, 0, 0, 0, 0, -1.0])  # no motion, with the gripper open
MAX_STEPS = 600


class Env(gymnasium.Env[Any, Any]):
    """Each seed draws a new placement. `benchmark_starts` picks among the 50 published ones."""

    metadata = {"render_modes": ["rgb_array"]}

    def __init__(
        self,
        task: str,
        resolution: int = 256,
        benchmark_starts: bool = False,
        render_mode: str | None = None,
    ) -> None:
        suites = get_benchmark_dict()
        name, _, number = task.partition("/")
        suite = suites[name]() if name in suites else None
        if suite is None or not number.isdecimal() or int(number) >= suite.get_num_tasks():
            raise ValueError(
                f"Give libero/SUITE/NUMBER, from 0 up. The suites: {', '.join(suites)}"
            )
        from libero.libero.envs import OffScreenRenderEnv

        index = int(number)
        self._instruction = suite.get_task(index).language
        self._starts = suite.get_task_init_states(index) if benchmark_starts else None
        self._env = OffScreenRenderEnv(
            bddl_file_name=suite.get_task_bddl_file_path(index),
            camera_heights=resolution,
            camera_widths=resolution,
            ignore_done=True,
        )
        image = Box(0, 255, (resolution, resolution, 3), np.uint8)
        images = Dict(dict.fromkeys(CAMERAS, image))
        self.observation_space = Dict({"state": Box(-np.inf, np.inf, (8,)), "images": images})
        self.action_space = Box(-1, 1, (len(REST),))

    def limit(self, wanted: int | None) -> int:
        return wanted or MAX_STEPS

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._env.seed(int(self.np_random.integers(2**31)))
        self._env.reset()
        self.data = self._env.sim.data._data  # each reset builds a new simulation
        if self._starts is not None:
            self._env.set_init_state(self._starts[self.np_random.integers(len(self._starts))])
        for _ in range(SETTLING_STEPS):
            raw = self._env.step(REST)[0]
        return self._observe(raw), {}

    def step(self, action: np.ndarray) -> Any:
        raw, reward, success, _ = self._env.step(action)
        return self._observe(raw), reward, success, False, {"is_success": success}

    def render(self) -> Any:
        return self._images["image"]

    def _observe(self, raw: dict[str, np.ndarray]) -> dict[str, Any]:
        from robosuite.utils.transform_utils import quat2axisangle

        # The data sets' images are turned by half a circle from the simulator's.
        self._images = {ours: raw[theirs][::-1, ::-1] for ours, theirs in CAMERAS.items()}
        turn = quat2axisangle(raw["robot0_eef_quat"].copy())
        state = np.concatenate([raw["robot0_eef_pos"], turn, raw["robot0_gripper_qpos"]])
        return {"state": state, "images": self._images, "task": self._instruction}
