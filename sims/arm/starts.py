"""Puts simulations at the start of an episode. Each draws from its own seed, on any engine."""

from collections.abc import Sequence

import numpy as np
import torch

from embodied.spec import InputError
from sims.arm.engines.base import Engine
from sims.arm.robot import MAX_OPENING, inverse_kinematics
from sims.arm.task import ArmTask, Start

HAND_HEIGHT = 0.15  # m
HAND_SPREAD = np.array([0.04, 0.04, 0.02, 0.1])  # about the middle of its workspace
COLOUR_SPREAD, CAMERA_SPREAD, FRICTION_SPREAD = 0.15, 0.008, 0.3  # of 1; m; of itself


class Starts:
    def __init__(
        self, engine: Engine, task: ArmTask, bases: np.ndarray, joints: np.ndarray, randomise: bool
    ) -> None:
        """`joints` holds each arm's addresses in qpos, the finger's last."""
        self._engine, self._task, self._joints, self._randomise = engine, task, joints, randomise
        middles = np.array(list(task.workspaces.values())).mean(1)
        self._homes = np.array([[x, y, HAND_HEIGHT, 0] for x, y, _ in middles]) - bases

    def draw(self, ids: np.ndarray, rngs: Sequence[np.random.Generator]) -> list[Start]:
        model = self._engine.model
        starts = [self._task.start(rng) for rng in rngs]
        hands = [self._homes + HAND_SPREAD * rng.uniform(-1, 1, self._homes.shape) for rng in rngs]
        qpos = np.tile(model.qpos0, (len(ids), 1))
        qpos[:, self._joints[:, :-1]] = inverse_kinematics(torch.tensor(np.array(hands))).numpy()
        qpos[:, self._joints[:, -1:] + [0, 1]] = MAX_OPENING / 2

        mocap = np.hstack([model.body_pos, model.body_quat])[model.body_mocapid >= 0]
        mocap = np.tile(mocap, (len(ids), 1, 1))
        for row, start in enumerate(starts):
            for name, (x, y, z, yaw) in start.poses.items():
                body, pose = model.body(name), (x, y, z, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2))
                if body.mocapid[0] >= 0:
                    mocap[row, body.mocapid[0]] = pose
                elif body.dofnum[0] == 6:
                    address = model.jnt_qposadr[body.jntadr[0]]
                    qpos[row, address : address + 7] = pose
                else:
                    raise InputError(f"To be placed, {name} needs a freejoint or mocap='true'.")

        state = {"qpos": qpos, "mocap_pos": mocap[..., :3], "mocap_quat": mocap[..., 3:]}
        self._engine.reset(ids, state, self._variations(rngs) if self._randomise else {})
        return starts

    def _variations(self, rngs: Sequence[np.random.Generator]) -> dict[str, np.ndarray]:
        model = self._engine.model

        def noise(*shape: int) -> np.ndarray:
            return np.array([rng.uniform(-1, 1, shape) for rng in rngs])

        tints = COLOUR_SPREAD * noise(model.ngeom, 4) * [1, 1, 1, 0]
        return {
            "geom_rgba": (model.geom_rgba + tints).clip(0, 1),
            "cam_pos": model.cam_pos + CAMERA_SPREAD * noise(model.ncam, 3),
            "geom_friction": model.geom_friction * (1 + FRICTION_SPREAD * noise(1, 1)),
        }
