"""One arm task in real time, with the four kinds of controller that real arms have.

Like theirs, none has a timeout: a twist goes on until the next one.
"""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import gymnasium
import numpy as np
import torch
from scipy.spatial.transform import Rotation

import sims.arm
from embodied.spec import InputError, Observations
from real_robot.kinematics import Chain
from real_robot.robot_map import Urdf
from sims.arm.engines.batch import BatchEngine
from sims.arm.options import ArmOptions
from sims.arm.robot import JOINTS, MAX_OPENING, RATE_HZ, SUBSTEPS
from sims.arm.simulation import ArmSimulation
from sims.task import Status

STEP_HZ = RATE_HZ * SUBSTEPS
URDF = Urdf(file=str(Path(sims.arm.__file__).with_name("arm.urdf")), base="world", tip="grip")
_ONLY = np.array([0])


class Body:
    def __init__(self, env_id: str, seed: int) -> None:
        task = getattr(gymnasium.registry.get(env_id), "kwargs", {}).get("task", "")
        if ":" not in task or len((made := resolve_name(task)()).workspaces) != 1:
            raise InputError(f"{env_id} is not one of the arm tasks with a single arm.")
        self.simulation = ArmSimulation(made, 1, 1, ArmOptions(control="joints"))
        assert isinstance(self.simulation.engine, BatchEngine)
        self._engine, self._rng = self.simulation.engine, np.random.default_rng(seed)
        model = self._engine.model
        self.cameras = [model.camera(index).name for index in range(model.ncam)]
        self._chain, self._addresses = Chain(URDF, JOINTS, 1), self.simulation.joints[0].tolist()
        self._dofs = [model.jnt_dofadr[model.jnt_qposadr == a][0] for a in self._addresses[:-1]]
        self._contacts = self._engine.batch.bind("qfrc_constraint")
        self._qpos = self._engine.batch.bind("qpos")
        self.simulation.reset(_ONLY, [self._rng])
        self.target, self.finger = self.joints[:-1], MAX_OPENING / 2
        self._goal, self._steps_left, self._twist = self.target, 0, np.zeros(6)

    @property
    def joints(self) -> np.ndarray:
        """With the finger last."""
        return np.array(self._qpos[0, self._addresses])

    def new_scene(self) -> None:
        """As a person would make it: the things move, and the arm does not."""
        arm = [*self._addresses, self._addresses[-1] + 1]
        kept = self._qpos[0, arm]
        self.simulation.reset(_ONLY, [self._rng])
        self._qpos[0, arm] = kept

    def obey(self, kind: str, command: Any) -> None:
        self._steps_left, self._twist = 0, np.zeros(6)
        if kind == "positions":
            self.target = np.array(command)
        elif kind == "trajectory":
            self._goal = np.array([command[0][name] for name in JOINTS])
            self._steps_left = max(round(command[1] * STEP_HZ), 1)
        elif kind == "twist":
            self._twist = np.array(command)
        else:
            for _ in range(3):
                now = self._chain.frame(self.target)
                turn = Rotation.from_quat(command[3:]) * Rotation.from_matrix(now[:3, :3].T)
                gap = np.concatenate([command[:3] - now[:3, 3], turn.as_rotvec()])
                self.target = self.target + self._chain.nudge(self.target, gap)

    def step(self) -> None:
        if self._steps_left:
            self.target = self.target + (self._goal - self.target) / self._steps_left
            self._steps_left -= 1
        if self._twist.any():
            self.target = self.target + self._chain.nudge(self.target, self._twist / STEP_HZ)
        if self._engine.step(_ONLY, torch.tensor([[*self.target, self.finger]]), 1)[0]:
            self.new_scene()

    def pose(self) -> tuple[np.ndarray, np.ndarray]:
        frame = self._chain.frame(self.joints)
        return frame[:3, 3], Rotation.from_matrix(frame[:3, :3]).as_quat()

    def wrench(self) -> np.ndarray:
        """Estimated from the joints' torques."""
        jacobian = self._chain.jacobian(self.joints[:-1])
        return np.linalg.lstsq(jacobian.T, self._contacts[0, self._dofs])[0]

    def pictures(self, side: int) -> np.ndarray:
        return self._engine.look(_ONLY, tuple(range(len(self.cameras))), side).colours[0].numpy()

    def truth(self) -> tuple[Observations, Status]:
        seen = self.simulation.observe(_ONLY)
        return seen, self.simulation.status(_ONLY, np.zeros(1, bool))
