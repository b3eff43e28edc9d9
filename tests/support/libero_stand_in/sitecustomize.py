"""Stands in for the few calls into hf-libero and robosuite, whose scenes need a hub data set."""

import sys
from types import SimpleNamespace as Module

import numpy as np


class Scene:
    """The hand rises with the action's third entry. Each image has one bright pixel, its first."""

    sim = Module(data=Module(_data=None))

    def __init__(self, bddl_file_name, camera_heights, camera_widths, ignore_done):
        self.image = np.zeros((camera_heights, camera_widths, 3), np.uint8)
        self.image[0, 0] = 255

    def seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def reset(self):
        self.hand = np.array([self.rng.uniform(), 0, 0])

    def step(self, action):
        self.hand = self.hand + np.array([0, 0, action[2]])
        raw = {"robot0_eef_pos": self.hand, "robot0_eef_quat": np.eye(4)[3]}
        raw |= {"robot0_gripper_qpos": np.array([0.04, -0.04]), "agentview_image": self.image}
        success = self.hand[2] >= 2
        return raw | {"robot0_eye_in_hand_image": self.image // 2}, float(success), success, {}


suite = Module(
    get_num_tasks=lambda: 2,
    get_task=lambda number: Module(language=f"open drawer {number}"),
    get_task_bddl_file_path=str,
)
sys.modules |= {
    "libero.libero.benchmark": Module(get_benchmark_dict=lambda: {"libero_10": lambda: suite}),
    "libero.libero.envs": Module(OffScreenRenderEnv=Scene),
    "robosuite.utils.transform_utils": Module(quat2axisangle=lambda turn: turn[:3]),
}
