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
FEELER_SPREAD, SOFTNESS = 0.9, 0.06  # of the clouds' spread


class PointEncoder(SensorEncoder):
    feelers: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, config: PointConfig) -> None:
        super().__init__()
        self._config, self.shape = config, (config.count, 3)
        self.size = config.features + config.feelers
        widths = (3 + len(config.hand or ()), *config.widths)
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.mix = nn.Linear(widths[-1], config.features)
        self.register_buffer("feelers", FEELER_SPREAD * torch.randn(config.feelers, 3))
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

    def augment(self, frames: Tensor) -> Tensor:
        count = frames.shape[1]
        kept = torch.randperm(count, device=frames.device)[int(self._config.dropout * count) :]
        frames = frames[:, kept.sort().values]
        return frames + self._config.jitter * self.scale * torch.randn_like(frames)

    def forward(self, frames: Tensor, states: Tensor) -> Tensor:
        x = places = (frames - self.mean) / self.scale
        if hand := self._config.hand:
            # What lies within a few centimetres of the fingers decides a grasp or an insertion.
            places = (frames - states[:, None, hand]) / self.scale
            x = torch.cat([x, (2 * places).tanh()], 2)
        first, *others = self.layers
        x = first(x)  # in float32, since bfloat16 would round positions to millimetres
        with hidden_autocast(x.device):
            for layer in others:
                x = layer(x.relu_())
        pooled = self.mix(F.layer_norm(x.max(1).values.float(), x.shape[2:]))
        learned = F.layer_norm(pooled, pooled.shape[1:])
        return torch.cat([learned, self._feel(places)], 1) if self._config.feelers else learned

    def _feel(self, places: Tensor) -> Tensor:
        """How far the cloud is from fixed places around the hand: a basis point set.

        Features that are learned from a few demonstrations keep only what told those apart. These
        keep the fine geometry, which RL needs later.
        """
        squares = places.square().sum(2, keepdim=True) + self.feelers.square().sum(1)
        distances = (squares - 2 * places @ self.feelers.T).clamp_min(0).sqrt()
        nearest = -SOFTNESS * (distances / -SOFTNESS).logsumexp(1)
        return 4 * nearest - 2 * self.feelers.norm(dim=1)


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
