"""The shape of the T, in metres, in its own frame: origin at the centroid, the bar along x."""

import numpy as np

PUSHER_RADIUS = 0.01

# A 12 x 3 cm bar on a 3 x 9 cm stem.
BOX_HALVES = np.array([[0.06, 0.015], [0.015, 0.045]])
_SHARES = BOX_HALVES.prod(1) / BOX_HALVES.prod(1).sum()
_FROM_BAR = np.array([[0.0, 0.0], [0.0, -0.06]])
BOX_CENTRES = _FROM_BAR - _SHARES @ _FROM_BAR
GYRATION_RADIUS = float(np.sqrt(_SHARES @ (BOX_HALVES**2 / 3 + BOX_CENTRES**2).sum(1)))

OUTLINE = BOX_CENTRES[0] + 0.015 * np.array(  # counter-clockwise
    [[4, 1], [-4, 1], [-4, -1], [-1, -1], [-1, -7], [1, -7], [1, -1], [4, -1]]
)


def rotate(points: np.ndarray, angle: np.ndarray | float) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    x, y = points[..., 0], points[..., 1]
    return np.stack([cos * x - sin * y, sin * x + cos * y], -1)


def wrap(angle: np.ndarray) -> np.ndarray:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def clearance(points: np.ndarray) -> np.ndarray:
    """The gap between the T and a pusher at `points` (..., 2); negative where they overlap."""
    outside = np.maximum(np.abs(points[..., None, :] - BOX_CENTRES) - BOX_HALVES, 0)
    return np.linalg.norm(outside, axis=-1).min(-1) - PUSHER_RADIUS
