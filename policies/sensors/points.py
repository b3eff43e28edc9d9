"""DP3's encoder: crop, farthest-point sampling, the same network on each point, and a maximum."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.config import PointConfig
from policies.network import hidden_autocast
from policies.sensors.base import SensorEncoder
from policies.sensors.sampling import crop_box, farthest_points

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
        low, high = crop_box(self._config)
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
