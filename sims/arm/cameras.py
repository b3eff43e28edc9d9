"""What an arm task's cameras give: images, depth in metres, and one cloud in the world's frame."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from embodied.spec import InputError
from embodied.spec.observations import DEPTHS, IMAGES, POINTS
from sims.arm.engines.base import Engine, pixel_rays
from sims.arm.options import ArmOptions
from sims.clouds import Bounds, from_depths, from_depths_on_cpu

ABOVE_TABLE = 0.004  # m; lower points are left out of the cloud


class Cameras:
    def __init__(self, engine: Engine, options: ArmOptions, bounds: Bounds) -> None:
        self._engine, self._options = engine, options
        model, side = engine.model, options.resolution
        known = [model.camera(index).name for index in range(model.ncam)]
        self._names = tuple(dict.fromkeys(options.cameras or known))
        if unknown := [name for name in self._names if name not in known]:
            raise InputError(f"The scene has the cameras {known}, but not {unknown}.")
        self._ids = tuple(map(known.index, self._names))
        self._bounds = ((*bounds[0][:2], ABOVE_TABLE), tuple(bounds[1]))

        across = torch.tensor(pixel_rays(model, self._ids, side), device=engine.device)
        x, y = torch.broadcast_tensors(across[:, None, :], -across[:, :, None])
        self._rays = torch.stack([x, y, -torch.ones_like(x)], 1).flatten(2)  # (cameras, 3, pixels)

        self.spaces: dict[str, Box[Any]] = {}
        for name in self._names:
            if "rgb" in options.sensors:
                self.spaces[IMAGES + name] = Box(0, 255, (side, side, 3), np.uint8)
            if "depth" in options.sensors:
                self.spaces[DEPTHS + name] = Box(0, np.inf, (side, side))
        if "points" in options.sensors:
            self.spaces[POINTS] = Box(-10, 10, (options.points * len(self._ids), 3))

    def observe(self, ids: np.ndarray) -> dict[str, Tensor]:
        if not self.spaces:
            return {}
        colours, depths = self._engine.look(ids, self._ids, self._options.resolution)
        features = {POINTS: self._cloud(ids, depths)} if POINTS in self.spaces else {}
        for index, name in enumerate(self._names):
            features |= {IMAGES + name: colours[:, index], DEPTHS + name: depths[:, index]}
        return {name: features[name] for name in self.spaces}

    def _cloud(self, ids: np.ndarray, depths: Tensor) -> Tensor:
        places = self._engine.read("cam_xpos", ids, np.array(self._ids))[..., None]
        axes = self._engine.read("cam_xmat", ids, np.array(self._ids)).unflatten(2, (3, 3))
        poses, depths = torch.cat([axes, places], 3).flatten(0, 1), depths.flatten(2).flatten(0, 1)
        if self._engine.gives_tensors:
            rays = self._rays.repeat(len(ids), 1, 1)
            clouds = from_depths(depths, rays, poses, self._bounds, self._options.points)
        else:
            box, count = np.array(self._bounds, np.float32), self._options.points
            found = from_depths_on_cpu(
                depths.numpy(), self._rays.numpy(), poses.numpy(), box, count
            )
            clouds = torch.from_numpy(found)
        clouds = clouds.unflatten(0, (len(ids), -1))
        if not (sees := clouds[:, :, :1, :1].isfinite()).all():  # it repeats another's points
            spare = clouds.take_along_dim(sees.int().argmax(1, keepdim=True), 1).nan_to_num(0.0)
            clouds = torch.where(sees, clouds, spare)
        return clouds.flatten(1, 2)
