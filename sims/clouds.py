"""From depth cameras' pixels to a point cloud of a fixed size."""

from collections.abc import Sequence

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
