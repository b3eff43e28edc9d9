"""ManiSkill's nested observations, live or recorded, by our feature names. Needs no ManiSkill."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from embodied.spec.observations import DEPTHS, IMAGES
from sims.clouds import Bounds, thin_out

TABLE_TOP = ((-0.6, -0.6, 0.005), (0.6, 0.6, 0.6))  # of its table-top scenes, less the table
POINT_COUNT = 1024
CAMERA_PREFIXES = {"rgb": IMAGES, "depth": DEPTHS}


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, Mapping):
        for branch in tree.values():
            yield from leaves(branch)
    else:
        yield tree


def state_of(observation: Mapping[str, Any]) -> Tensor:
    """The same vector as `obs_mode="state"` makes of these parts."""
    parts = [*leaves(observation["agent"]), *leaves(observation.get("extra", {}))]
    return torch.cat([torch.as_tensor(part[:]).reshape(len(part), -1).float() for part in parts], 1)


def cloud_of(xyzw: Tensor, bounds: Bounds = TABLE_TOP, count: int = POINT_COUNT) -> Tensor:
    """From (n, pixels, 4), where w is zero for a pixel that shows nothing."""
    points = xyzw[..., :3].masked_fill(xyzw[..., 3:] == 0, torch.nan)
    return thin_out(points.mT, bounds, count).nan_to_num(0.0)
