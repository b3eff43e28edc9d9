"""MuJoCo's own renderer, for scenes with meshes, textures or lights."""

import mujoco
import numpy as np
from mujoco.batch import Batch

from embodied.spec import InputError
from embodied.spec.native import load_triton
from sims.graphics import GL_HINT


class OpenGl:
    def __init__(self, batch: Batch) -> None:
        self._batch, self._data = batch, mujoco.MjData(batch.model)
        self._renderers: dict[int, mujoco.Renderer] = {}

    def draw(
        self, ids: np.ndarray, cameras: tuple[int, ...], side: int
    ) -> tuple[np.ndarray, np.ndarray]:
        model, renderer = self._batch.model, self._renderer(side)
        colours = np.empty((len(ids), len(cameras), side, side, 3), np.uint8)
        depths = np.empty(colours.shape[:-1], np.float32)
        tints, plain = self._batch.expanded("geom_rgba"), model.geom_rgba.copy()
        mujoco.mj_forward(model, self._data)  # places the lights
        for row, index in enumerate(ids):
            for name in ("geom_xpos", "geom_xmat", "cam_xpos", "cam_xmat"):
                getattr(self._data, name)[:] = self._batch.bind(name)[index]
            model.geom_rgba[:] = plain if tints is None else tints[index]
            for column, camera in enumerate(cameras):
                renderer.update_scene(self._data, camera)
                renderer.render(out=colours[row, column])
                renderer.enable_depth_rendering()
                depths[row, column] = renderer.render()
                renderer.disable_depth_rendering()
        model.geom_rgba[:] = plain
        depths[depths > 0.99 * model.vis.map.zfar * model.stat.extent] = 0
        return colours, depths

    def _renderer(self, side: int) -> mujoco.Renderer:
        if side not in self._renderers:
            load_triton()
            view = self._batch.model.vis
            view.global_.offwidth = view.global_.offheight = side
            view.quality.offsamples = 0  # it would blur depth across edges
            try:
                self._renderers[side] = mujoco.Renderer(self._batch.model, side, side)
            except (mujoco.FatalError, RuntimeError) as error:
                raise InputError(f"This scene needs OpenGL ({error}). {GL_HINT}") from error
        return self._renderers[side]
