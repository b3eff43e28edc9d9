"""`mujoco.batch`, on CPU threads."""

from collections.abc import Mapping
from functools import cached_property

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch
from torch import Tensor

from sims.arm.engines import ray_casting
from sims.arm.engines.base import POSES, Engine, Pictures
from sims.arm.engines.opengl import OpenGl
from sims.divergence import has_diverged

_STAGE = mujoco.mjtStage
_DRAWN = ("geom_xpos", "geom_xmat")  # a field is kept up to date only once it is bound


class BatchEngine(Engine):
    device, gives_tensors = torch.device("cpu"), False

    def __init__(self, model: mujoco.MjModel, size: int, threads: int) -> None:
        self.model, self.batch = model, Batch(model, size, threads)
        self._fields = {name: self.batch.bind(name) for name in ("qpos", "ctrl", *POSES, *_DRAWN)}
        self._painted = ray_casting.can_draw(model)

    def reset(
        self, ids: np.ndarray, state: Mapping[str, np.ndarray], variations: Mapping[str, np.ndarray]
    ) -> None:
        self.changes += 1
        self.batch.reset(ids, stage=_STAGE.mjSTAGE_NONE.value)
        for name, values in state.items():
            self.batch.bind(name)[ids] = values
        for name, values in variations.items():
            self.batch.expand(name)[ids] = values
        self.batch.forward(ids, _STAGE.mjSTAGE_POS.value)

    def step(self, ids: np.ndarray, controls: Tensor, substeps: int) -> np.ndarray:
        self.changes += 1
        self._fields["ctrl"][ids] = controls.numpy()
        self.batch.step(ids, substeps)
        return has_diverged(self.batch, ids)

    def read(self, field: str, ids: np.ndarray, columns: np.ndarray) -> Tensor:
        # Indexing in torch would wake its threads, which then spin against the physics.
        return torch.from_numpy(self._fields[field].take(columns, 1)[ids].astype(np.float32))

    def look(self, ids: np.ndarray, cameras: tuple[int, ...], side: int) -> Pictures:
        if self._painted:
            pictures = ray_casting.draw(self.batch, ids, cameras, side)
        else:
            pictures = self._opengl.draw(ids, cameras, side)
        return Pictures(*map(torch.from_numpy, pictures))

    @cached_property
    def _opengl(self) -> OpenGl:
        return OpenGl(self.batch)
