"""Scripted operators for PickCube and StackCube, with the skills and flaws of our own arm's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from embodied.spec import InputError, Observations
from sims.arm.operator import Unsteadiness
from sims.arm.robot import wrap, yaw_of, z_axis_of
from sims.arm.skills import Grasp, choose, shifted
from sims.arm.task import SQUARE

WIDTH = 0.04  # m, of the cubes
MODES = ("pd_ee_delta_pose", "pd_ee_delta_pos")
# The change that an action of one asks for, in m and rad. ManiSkill turns against its sign.
REACH, TURN = 0.1, -0.1
LAG = 2.0  # the arm covers about half of what is asked in one step

type Parts = dict[str, Tensor]
type Script = Callable[[Parts, Callable[[Tensor], Grasp]], Tensor]


def _pick_cube(parts: Parts, grasp_of: Callable[[Tensor], Grasp]) -> Tensor:
    cube = _pose(parts["obj_pose"])
    grasp = grasp_of(cube)
    carried = grasp.hand + F.pad(parts["goal_pos"] - cube[:, :3], (0, 1))
    return choose(grasp.holding, F.pad(carried, (0, 1)), grasp.take())


def _stack_cube(parts: Parts, grasp_of: Callable[[Tensor], Grasp]) -> Tensor:
    cube, goal = _pose(parts["cubeA_pose"]), shifted(_pose(parts["cubeB_pose"]), z=WIDTH)
    goal[:, 3] = cube[:, 3]
    return grasp_of(cube).place(cube, goal, rim=0.008, tolerance=0.007)


SCRIPTS: dict[str, Script] = {"PickCube-v1": _pick_cube, "StackCube-v1": _stack_cube}


class _Operator:
    def __init__(
        self, script: Script, scene: Any, feature: str, size: int, rng: np.random.Generator
    ) -> None:
        self._script, self._feature, self._turns = script, feature, scene.control_mode == MODES[0]
        self._unsteadiness = Unsteadiness(size, 1, rng)
        layout = scene._get_obs_state_dict(scene.get_info())
        self._sizes = {k: v[0].numel() for part in layout.values() for k, v in part.items()}

    def act(self, ids: np.ndarray, observations: Observations) -> np.ndarray:
        state = torch.tensor(observations[self._feature])
        parts = dict(zip(self._sizes, state.split([*self._sizes.values()], 1), strict=True))
        hand, opening = _pose(parts["tcp_pose"]), parts["qpos"][:, -2:].sum(1)

        def grasp_of(cube: Tensor) -> Grasp:
            handle = cube if self._turns else torch.cat([cube[:, :3], hand[:, 3:]], 1)
            return Grasp(hand, opening, handle, WIDTH, SQUARE)

        target = self._script(parts, grasp_of).numpy()
        move = self._unsteadiness.step(ids, (target[:, :4] - hand.numpy())[:, None])[:, 0] * LAG
        # The fingers' axis should point straight down, and sags unless it is corrected.
        down = z_axis_of(parts["tcp_pose"][:, 3:]).numpy()
        turn = np.column_stack([-down[:, 1], down[:, 0], move[:, 3]]) / TURN
        action = [move[:, :3] / REACH, *([turn] if self._turns else []), 2 * target[:, 4:] - 1]
        return np.hstack(action).clip(-1, 1)


def scripted_operator(
    task: str, scene: Any, feature: str, size: int, rng: np.random.Generator
) -> _Operator:
    """`scene` must be in the mode `state`, whose layout the operator learns."""
    if task not in SCRIPTS:
        raise InputError(
            f"Only {' and '.join(SCRIPTS)} have a scripted operator. Give demonstrations with "
            "--data, or get some from a teacher: embodied collect --teacher-steps N"
        )
    if scene.control_mode not in MODES or not str(scene.robot_uids).startswith("panda"):
        raise InputError(
            f"The scripted operator needs a Panda and env.options.control_mode={MODES[0]}."
        )
    return _Operator(SCRIPTS[task], scene, feature, size, rng)


def _pose(pose: Tensor) -> Tensor:
    """From a position and a quaternion."""
    return torch.cat([pose[:, :3], wrap(yaw_of(pose[:, 3:]), SQUARE)[:, None]], 1)
