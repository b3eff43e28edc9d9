"""A user's MuJoCo environment."""

from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv
from gymnasium.spaces import Box


class Ball(MujocoEnv):
    """A sliding ball, seen through MuJoCo's own renderer if `camera` is set."""

    def __init__(self, camera=False):
        space = Box(0, 255, (16, 16, 3), np.uint8) if camera else Box(-np.inf, np.inf, (1,))
        scene = str(Path(__file__).with_name("ball.xml"))
        super().__init__(scene, 2, space, "rgb_array" if camera else None, 16, 16)

    def reset_model(self):
        return self.render() if self.render_mode else self.data.qpos.copy()

    def step(self, action):
        self.do_simulation(action, 2)
        return self.reset_model(), 0, False, False, {}


gymnasium.register("Ball-v0", "ball:Ball", max_episode_steps=4)
