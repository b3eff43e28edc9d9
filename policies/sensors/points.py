"""DP3's encoder: crop, farthest-point sampling, the same network on each point, and a maximum."""

from itertools import pairwise
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.config import PointConfig
from policies.network import hidden_autocast
from policies.sensors.base import SensorEncoder

EVERYWHERE = ((-1e6,) * 3, (1e6,) * 3)


class PointEncoder(SensorEncoder):
    mean: Tensor
    scale: Tensor

    def __init__(self, config: PointConfig) -> None:
        super().__init__()
        self._config, self.size, self.shape = config, config.features, (config.count, 3)
        widths = (3 + len(config.hand or ()), *config.widths)
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.mix = nn.Linear(widths[-1], self.size)
        self.register_buffer("mean", torch.zeros(3))
        self.register_buffer("scale", torch.ones(()))

    def recipe(self) -> object:
        return self._config.count, self._config.crop

    def prepare(self, frames: Tensor) -> Tensor:
        """A cloud with no point in the box becomes all zeros."""
        low, high = np.array(self._config.crop or EVERYWHERE, np.float32)
        clouds = frames[..., :3].float().contiguous()
        if clouds.is_cuda:
            return farthest_points_at_once(clouds, low, high, self._config.count)
        return torch.from_numpy(farthest_points(clouds.numpy(), low, high, self._config.count))

    def fit(self, frames: np.ndarray) -> None:
        points = torch.tensor(frames).flatten(0, 1)
        self.mean[:] = points.mean(0)
        self.scale.fill_(points.var(0).mean().sqrt().item() or 1)

    def typical(self, noise: Tensor) -> Tensor:
        return self.mean + self.scale * (2 * noise - 1)

    def forward(self, frames: Tensor, states: Tensor) -> Tensor:
        x = (frames - self.mean) / self.scale
        if hand := self._config.hand:
            # What lies within a few centimetres of the fingers decides a grasp or an insertion.
            close_up = (frames - states[:, None, hand]) * (2 / self.scale)
            x = torch.cat([x, close_up.tanh()], 2)
        first, *others = self.layers
        x = first(x)  # in float32, since bfloat16 would round positions to millimetres
        with hidden_autocast(x.device):
            for layer in others:
                x = layer(x.relu_())
        pooled = x.max(1).values.float()
        return F.layer_norm(self.mix(F.layer_norm(pooled, pooled.shape[1:])), (self.size,))


@numba.njit(cache=True, nogil=True)
def farthest_points(clouds: Any, low: Any, high: Any, count: int) -> Any:
    """From the first point in the box, keep adding the one farthest from those picked so far.

    Sensors write NaN or the origin for a missing point, so neither counts.
    """
    picked = np.zeros((len(clouds), count, 3), np.float32)
    for number, cloud in enumerate(clouds):
        xyz, kept = np.empty((3, len(cloud)), np.float32), 0
        for point in cloud:
            inside = True
            for axis in range(3):
                inside &= low[axis] <= point[axis] <= high[axis]
                xyz[axis, kept] = point[axis]
            kept += inside and (point[0] != 0 or point[1] != 0 or point[2] != 0)
        xs, ys, zs = xyz[0, :kept], xyz[1, :kept], xyz[2, :kept]
        distances, latest = np.full(kept, np.inf, np.float32), 0
        # Positive floats sort like their bits, so one integer maximum finds both the largest
        # distance and its index. Unlike argmax, that becomes vector instructions.
        bits = distances.view(np.int32)
        for slot in range(count if kept else 0):
            x, y, z = xs[latest], ys[latest], zs[latest]
            picked[number, slot, 0], picked[number, slot, 1], picked[number, slot, 2] = x, y, z
            for i in range(kept):
                dx, dy, dz = xs[i] - x, ys[i] - y, zs[i] - z
                distance = dx * dx + dy * dy + dz * dz
                distances[i] = distance if distance < distances[i] else distances[i]
            best: Any = 0
            for i in range(kept):
                best = max(best, np.int64(bits[i]) << 32 | kept - i)
            latest = kept - (best & 0xFFFFFFFF)
    return picked


def farthest_points_at_once(
    clouds: Tensor, low: np.ndarray, high: np.ndarray, count: int
) -> Tensor:
    """The same picks, for all clouds in step, which suits a GPU."""
    within = (clouds >= clouds.new_tensor(low)) & (clouds <= clouds.new_tensor(high))
    inside = within.all(2) & (clouds != 0).any(2)
    clouds, distances = clouds.where(inside[..., None], 0), torch.where(inside, torch.inf, -1)
    picked = []
    for _ in range(count):
        picked.append(clouds.take_along_dim(distances.argmax(1)[:, None, None], 1))
        distances = distances.minimum((clouds - picked[-1]).square().sum(2))
    return torch.cat(picked, 1)
