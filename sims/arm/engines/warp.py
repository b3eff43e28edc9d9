"""MuJoCo Warp and its batch renderer. Torch shares their memory, so nothing leaves the device."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import mujoco
import mujoco_warp as mjw
import numpy as np
import torch
import warp as wp
from torch import Tensor

from embodied.spec import InputError
from sims.arm.engines.base import POSES, Engine, Pictures

_VARIED = ("geom_rgba", "cam_pos", "geom_friction")
# Of a world that stands still.
_KEPT = (
    "qpos",
    "qvel",
    "qacc_warmstart",
    "ctrl",
    "time",
    "overflow",
    "geom_xpos",
    "geom_xquat",
    *POSES,
)
CONTACTS, CONSTRAINTS = 96, 400  # room per world; the contacts' is pooled
MAX_SPEED = 1e4  # m/s or rad/s; Warp goes on after it has blown up
_FLAGS = mjw.OverflowType
_BROKEN = int(_FLAGS.NEFC | _FLAGS.BROADPHASE | _FLAGS.NARROWPHASE | _FLAGS.BADQACC)


class WarpEngine(Engine):
    gives_tensors = True

    def __init__(self, model: mujoco.MjModel, size: int, device: str | None, varied: bool) -> None:
        wp.config.log_level = wp.LOG_WARNING
        self.model, self._size = model, size
        try:
            self._device = wp.get_device(device)
        except ValueError as error:
            raise InputError(f"Warp has no device {device}: {error}") from error
        self.device = torch.device(wp.device_to_torch(self._device))
        with self._scope():
            self._model = mjw.put_model(model, dict.fromkeys(_VARIED, size) if varied else None)
            self._data = mjw.make_data(model, size, nconmax=CONTACTS, njmax=CONSTRAINTS)
        names = (*_KEPT, "mocap_pos", "mocap_quat")
        self._fields = {name: wp.to_torch(getattr(self._data, name)) for name in names}
        self._renderers: dict[tuple[tuple[int, ...], int], Any] = {}
        self._graph: Any = None

    def reset(
        self, ids: np.ndarray, state: Mapping[str, np.ndarray], variations: Mapping[str, np.ndarray]
    ) -> None:
        self.changes += 1
        resting = self._hold_others(ids)
        for name in ("qvel", "qacc_warmstart", "ctrl", "time", "overflow"):
            self._fields[name][ids] = 0
        fields = self._fields | {n: wp.to_torch(getattr(self._model, n)) for n in variations}
        for name, values in {**state, **variations}.items():
            fields[name][ids] = torch.tensor(values, dtype=torch.float32, device=self.device)
        with self._scope():
            mjw.kinematics(self._model, self._data)
            mjw.com_pos(self._model, self._data)
            mjw.camlight(self._model, self._data)
        self._restore(*resting)

    def step(self, ids: np.ndarray, controls: Tensor, substeps: int) -> np.ndarray:
        self.changes += 1
        resting = self._hold_others(ids)
        self._fields["ctrl"][ids] = controls
        with self._scope():
            for _ in range(substeps):
                self._substep()
        self._restore(*resting)
        sound = (self._fields["qvel"][ids].abs() < MAX_SPEED).all(1)
        flagged = (self._fields["overflow"][ids] & _BROKEN) != 0
        return (~sound | flagged).cpu().numpy()

    def read(self, field: str, ids: np.ndarray, columns: np.ndarray) -> Tensor:
        values = self._fields[field][ids][:, columns]
        return values.flatten(2) if values.ndim > 3 else values

    def look(self, ids: np.ndarray, cameras: tuple[int, ...], side: int) -> Pictures:
        active = sorted(cameras)
        with self._scope():
            if (cameras, side) not in self._renderers:
                self._renderers[cameras, side] = mjw.create_render_context(
                    self.model, self._size, (side, side), True, True, cam_active=active
                )
            renderer = self._renderers[cameras, side]
            mjw.refit_bvh(self._model, self._data, renderer)
            mjw.render(self._model, self._data, renderer)
        order, shape = [active.index(camera) for camera in cameras], (len(ids), -1, side, side)
        packed = wp.to_torch(renderer.rgb_data).view(torch.int32)[ids].view(torch.uint8)
        colours = packed.view(*shape, 4)[:, order, :, :, :3].flip(4)  # stored as blue, green, red
        return Pictures(colours, wp.to_torch(renderer.depth_data)[ids].view(shape)[:, order])

    def _substep(self) -> None:
        if not self._device.is_cuda:
            mjw.step(self._model, self._data)
            return
        if self._graph is None:  # launching a step's hundreds of kernels one by one is slow
            with wp.ScopedCapture() as capture:
                mjw.step(self._model, self._data)
            self._graph = capture.graph
        wp.capture_launch(self._graph)

    def _scope(self) -> AbstractContextManager[Any]:
        """Warp's own stream is a blocking one, so it takes turns with torch's default stream."""
        return wp.ScopedDevice(self._device)

    def _hold_others(self, ids: np.ndarray) -> tuple[np.ndarray, dict[str, Tensor]]:
        """Warp works on every world, so those that are not in `ids` are put back afterwards."""
        others = np.setdiff1d(np.arange(self._size), ids, assume_unique=True)
        return others, {name: self._fields[name][others] for name in _KEPT if len(others)}

    def _restore(self, others: np.ndarray, held: dict[str, Tensor]) -> None:
        for name, values in held.items():
            self._fields[name][others] = values
