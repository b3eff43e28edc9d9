"""RL-100's regulariser: a sensor's features must pass through noise, and still tell the scene."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.network import ContextSpec, Network
from policies.sensors.base import SensorEncoder

THUMBNAIL, SKETCH = 16, 64  # pixels along a side, and points, that are reconstructed
DIVERGENCE_WEIGHT = 2e-3


class Reconstruction(nn.Module):
    def __init__(self, encoder: SensorEncoder, pose_size: int) -> None:
        super().__init__()
        self._is_cloud = len(encoder.shape) == 2
        self._sizes = [3 * (SKETCH if self._is_cloud else THUMBNAIL**2), pose_size]
        self.decoder = Network(ContextSpec(encoder.size, 0), 0, sum(self._sizes), 256, 2)
        self.log_std = nn.Parameter(torch.full((encoder.size,), -2.0))

    def forward(self, features: Tensor, frames: Tensor, poses: Tensor) -> Tensor:
        std = self.log_std.exp()
        scene, pose = self.decoder(features + std * torch.randn_like(features)).split(
            self._sizes, 1
        )
        if self._is_cloud:
            points = frames[
                :, :SKETCH
            ]  # the first picks of farthest-point sampling cover the cloud
            points = (points - points.mean((0, 1))) / (points.std() + 1e-9)
            error = chamfer(scene.unflatten(1, (SKETCH, 3)), points)
        else:
            thumbnail = F.adaptive_avg_pool2d(frames.permute(0, 3, 1, 2) / 64, THUMBNAIL)
            error = F.mse_loss(scene, thumbnail.flatten(1))
        divergence = ((features.square() + std.square() - 1) / 2 - self.log_std).mean()
        pose_error = (pose - poses).square().sum(1).mean() / max(poses.shape[1], 1)
        return error + pose_error + DIVERGENCE_WEIGHT * divergence


def chamfer(ours: Tensor, theirs: Tensor) -> Tensor:
    """The mean squared distance to the nearest point of the other cloud, both ways."""
    distances = (ours[:, :, None] - theirs[:, None]).square().sum(3)
    return distances.amin(1).mean() + distances.amin(2).mean()
