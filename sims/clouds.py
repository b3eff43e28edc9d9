"""From depth cameras' pixels to a point cloud of a fixed size."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

type Bounds = tuple[Sequence[float], Sequence[float]]  # a box's lowest and highest corner, in m


def thin_out(points: Tensor, bounds: Bounds, count: int) -> Tensor:
    """(n, 3, pixels) -> (n, count, 3): evenly picked among those in the box; NaN if none is."""
    low, high = points.new_tensor(bounds)[..., None]
    inside = (points > low) & (points < high)
    seen = (inside[:, 0] & inside[:, 1] & inside[:, 2]).cumsum(1, dtype=torch.int32)
    ranks = seen[:, -1:] * torch.arange(count, device=seen.device) // count
    picked = torch.searchsorted(seen, ranks.int(), right=True).clamp_max(seen.shape[1] - 1)
    cloud = points.gather(2, picked[:, None].expand(-1, 3, -1)).mT
    return cloud.masked_fill(seen[:, -1:, None] == 0, torch.nan).contiguous()


def from_depths(depths: Tensor, rays: Tensor, poses: Tensor, bounds: Bounds, count: int) -> Tensor:
    """(n, pixels) depths along (n, 3, pixels) rays, from cameras at (n, 3, 4) -> `thin_out`."""
    depths = depths.masked_fill(depths == 0, torch.inf)[:, None]
    return thin_out(torch.addcmul(poses[..., 3:], poses[..., :3] @ rays, depths), bounds, count)


@numba.njit(cache=True, nogil=True, parallel=True, fastmath={"contract"})
def from_depths_on_cpu(depths: Any, rays: Any, poses: Any, box: Any, count: int) -> Any:
    """The same in one pass, which is far faster there. Row i has the rays i % cameras."""
    size = depths.shape[1]
    clouds = np.empty((len(depths), count, 3), np.float32)
    for row in numba.prange(len(depths)):
        points, inside = np.empty((3, size), np.float32), np.empty(size, np.bool_)
        kept, depth, ray = np.empty(size, np.int32), depths[row], rays[row % len(rays)]
        for pixel in range(size):
            inside[pixel] = depth[pixel] > 0
        for axis in range(3):
            a, b, c, place = poses[row, axis]
            low, high = box[0, axis], box[1, axis]
            for pixel in range(size):
                along = a * ray[0, pixel] + b * ray[1, pixel] + c * ray[2, pixel]
                value = points[axis, pixel] = place + along * depth[pixel]
                inside[pixel] &= (value > low) & (value < high)
        seen = 0
        for pixel in range(size):
            kept[seen] = pixel
            seen += inside[pixel]
        for slot in range(count):
            pixel = kept[seen * slot // count]
            for axis in range(3):
                clouds[row, slot, axis] = points[axis, pixel] if seen else np.nan
    return clouds
