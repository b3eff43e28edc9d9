"""A camera's encoder: a feature map from a small CNN or a pretrained backbone, then keypoints."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.config import ImageConfig
from policies.network import hidden_autocast
from policies.sensors.base import SensorEncoder


class SmallCnn(nn.Module):
    """Its map has a quarter of the image's side."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.layers = nn.Sequential(
            nn.Conv2d(3, channels, 4, stride=4),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 3, padding=1),
            nn.ReLU(inplace=True),
        )
        for weight in list(self.parameters())[::2]:
            nn.init.kaiming_normal_(weight)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.layers(pixels.sub(0.5).mul_(4))


def prepared_shape(shape: tuple[int, ...], config: ImageConfig) -> tuple[int, ...]:
    scale = min(1, (config.size or (224 if config.backbone else 96)) / max(shape[:2]))
    return max(round(scale * shape[0]), 4), max(round(scale * shape[1]), 4), 3


class ImageEncoder(SensorEncoder):
    def __init__(
        self, shape: tuple[int, ...], config: ImageConfig, trunk: nn.Module, channels: int
    ) -> None:
        """`trunk` maps pixels from 0 to 1 to a feature map with that many channels."""
        super().__init__()
        self.shape = shape
        self.size, self._shift = 2 * config.keypoints, round(config.shift * max(self.shape[:2]))
        self.trunk = trunk
        self.heat = nn.Conv2d(channels, config.keypoints, 1)
        self.mix = nn.Linear(self.size, self.size)

    def prepare(self, frames: Tensor) -> Tensor:
        if frames.shape[1:] == self.shape:
            return frames
        pixels = frames.permute(0, 3, 1, 2)
        if pixels.is_cuda:  # only the CPU resizes bytes
            pixels = pixels.float()
        small = F.interpolate(pixels, self.shape[:2], mode="bilinear", antialias=True)
        return (small.round().byte() if small.is_cuda else small).permute(0, 2, 3, 1)

    def augment(self, frames: Tensor) -> Tensor:
        """Shift each frame by a few pixels, repeating its edge."""
        count, height, width, _ = frames.shape
        shifts = torch.randint(-self._shift, self._shift + 1, (2, count, 1), device=frames.device)
        rows = (torch.arange(height, device=frames.device) + shifts[0]).clamp(0, height - 1)
        columns = (torch.arange(width, device=frames.device) + shifts[1]).clamp(0, width - 1)
        rows = rows + height * torch.arange(count, device=frames.device)[:, None]
        moved = (
            frames.reshape(-1, 3 * width).index_select(0, rows.flatten()).view(count, height, -1)
        )
        entries = (3 * columns[:, :, None] + torch.arange(3, device=frames.device)).flatten(1)
        return moved.gather(2, entries[:, None].expand_as(moved)).view_as(frames)

    def forward(self, frames: Tensor, states: Tensor) -> Tensor:
        with hidden_autocast(frames.device):
            heat = self.heat(self.trunk(frames.permute(0, 3, 1, 2) / 255))
        ys, xs = (torch.linspace(-1, 1, side, device=heat.device) for side in heat.shape[2:])
        grid = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), 2).flatten(0, 1)
        keypoints = heat.flatten(2).float().softmax(2) @ grid
        return F.layer_norm(self.mix(keypoints.flatten(1)), (self.size,))
