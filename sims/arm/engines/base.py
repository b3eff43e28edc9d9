"""What a task needs of an engine. Fields have the names of MuJoCo's `MjData` and `MjModel`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import mujoco
import numpy as np
import torch
from torch import Tensor

# As in MuJoCo, these describe the state before the last substep.
POSES = ("xpos", "xquat", "site_xpos", "cam_xpos", "cam_xmat")
VISIBLE_GROUPS = 3  # geom groups from 0 up


class Pictures(NamedTuple):
    colours: Tensor  # (n, cameras, side, side, 3) of uint8
    depths: Tensor  # (n, cameras, side, side), in m along the optical axis; 0 where nothing is


class Engine(ABC):
    model: mujoco.MjModel
    device: torch.device
    gives_tensors: bool  # as observations, in place of arrays
    changes = 0  # rises with each reset and step

    @abstractmethod
    def reset(
        self, ids: np.ndarray, state: Mapping[str, np.ndarray], variations: Mapping[str, np.ndarray]
    ) -> None:
        """To the defaults, but for these fields of the data and of the model."""

    @abstractmethod
    def step(self, ids: np.ndarray, controls: Tensor, substeps: int) -> np.ndarray:
        """Returns which of them have diverged."""

    @abstractmethod
    def read(self, field: str, ids: np.ndarray, columns: np.ndarray) -> Tensor:
        """Some joints of qpos, or bodies, sites or cameras of POSES, as a float32 copy.

        Matrices are flat, row by row.
        """

    @abstractmethod
    def look(self, ids: np.ndarray, cameras: tuple[int, ...], side: int) -> Pictures: ...


def pixel_rays(model: mujoco.MjModel, cameras: tuple[int, ...], side: int) -> np.ndarray:
    """(cameras, side): how far off the axis each column's centre is, per metre of depth."""
    half = np.tan(np.radians(model.cam_fovy[list(cameras)]) / 2)
    return np.outer(half, (2 * np.arange(side) + 1) / side - 1).astype(np.float32)
