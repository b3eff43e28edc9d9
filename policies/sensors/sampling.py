"""Cropping and farthest-point sampling on the CPU. Free of torch, for exported policies too."""

from typing import Any

import numba
import numpy as np

from policies.config import PointConfig

EVERYWHERE = ((-1e6,) * 3, (1e6,) * 3)


def crop_box(config: PointConfig) -> np.ndarray:
    return np.array(config.crop or EVERYWHERE, np.float32)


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
