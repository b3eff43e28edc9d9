"""A ManiSkill task as a user would register it."""

import torch
from mani_skill.envs.tasks.tabletop.pick_cube import PickCubeEnv
from mani_skill.utils.registration import register_env


@register_env("Hover-v1", max_episode_steps=12)
class Hover(PickCubeEnv):
    def evaluate(self):
        distance = torch.linalg.norm(self.cube.pose.p - self.agent.tcp_pose.p, axis=1)
        return super().evaluate() | {"success": distance < 0.1}
