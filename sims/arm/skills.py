"""Parts for scripts and stages. Poses are (n, 4); targets are (n, 5), with the grip last."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from sims.arm.robot import MAX_OPENING, wrap
from sims.arm.task import SQUARE, View

HOVER = 0.07  # m above a grasp or a goal, while far from it
FUNNEL = 2.0  # m of height kept per m of sideways error
YAW_LEVER = 0.03  # m of sideways error per rad


def error(pose: Tensor, goal: Tensor, symmetry: float = SQUARE) -> Tensor:
    difference = goal - pose
    difference[:, 3] = wrap(difference[:, 3], symmetry)
    return difference


def shifted(pose: Tensor, y: float = 0.0, z: float = 0.0) -> Tensor:
    """Along the pose's own y axis, and up."""
    moved = pose + pose.new_tensor([0, 0, z, 0])
    if y:
        moved[:, :2] += y * torch.stack([-pose[:, 3].sin(), pose[:, 3].cos()], 1)
    return moved


def resting(pose: Tensor, goal: Tensor, radius: float) -> Tensor:
    gap = goal - pose
    return (gap[:, :2].norm(dim=1) < radius) & (gap[:, 2].abs() < 0.004)


def choose(condition: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    return torch.where(condition[:, None], then, otherwise)


@dataclass(frozen=True)
class Grasp:
    """One hand, and the place where it should take hold of a thing."""

    hand: Tensor
    opening: Tensor
    handle: Tensor
    width: float
    symmetry: float

    @classmethod
    def of(
        cls, view: View, handle: Tensor, width: float, symmetry: float = SQUARE, arm: int = 0
    ) -> Grasp:
        return cls(view.hands[:, arm], view.openings[:, arm], handle, width, symmetry)

    @cached_property
    def distance(self) -> Tensor:
        return (self.handle - self.hand)[:, :3].norm(dim=1)

    @cached_property
    def reached(self) -> Tensor:
        return self.distance < 0.03

    @cached_property
    def holding(self) -> Tensor:
        return self.reached & ((self.opening - self.width).abs() < 0.006)

    @property
    def clear(self) -> Tensor:
        """The fingers are open or away, so they do not support the thing."""
        return (self.distance > 0.06) | (self.opening > (self.width + MAX_OPENING) / 2)

    def take(self) -> Tensor:
        """Come down on the handle with open fingers, and close them there."""
        gap = error(self.hand, self.handle, self.symmetry)
        around = (_sideways(gap) < 0.014) & (gap[:, 2] > -0.012) & (self.opening > self.width / 2)
        too_narrow = ~around & (self.opening < self.width + 0.02)
        height = (FUNNEL * (_sideways(gap) - 0.008)).clamp(0, HOVER)
        return self._move(gap, height.maximum(0.05 * too_narrow), 0.035, ~around)

    def bring(self, pose: Tensor, goal: Tensor, rim: float, tolerance: float) -> Tensor:
        """Move the held thing from `pose` down to `goal`, over a rim that is that high."""
        gap = error(pose, goal, self.symmetry)
        inside = (gap[:, 2] > 0.002 - rim) & (gap[:, :2].norm(dim=1) < 2 * tolerance)
        beyond = _sideways(gap) - tolerance
        height = (rim + 0.006 + FUNNEL * beyond).clamp_max(HOVER) * ((beyond > 0) & ~inside)
        return self._move(gap, height, rim + 0.002, torch.zeros_like(inside))

    def let_go(self) -> Tensor:
        target = F.pad(self.hand, (0, 1), value=1.0)
        target[:, 2] += 0.03 * (self.opening > self.width + 0.015)
        return target

    def place(self, pose: Tensor, goal: Tensor, rim: float, tolerance: float) -> Tensor:
        """The whole of a pick and place."""
        carrying = choose(self.holding, self.bring(pose, goal, rim, tolerance), self.take())
        return choose(resting(pose, goal, 2 * tolerance), self.let_go(), carrying)

    def _move(self, gap: Tensor, height: Tensor, safe: float, opened: Tensor) -> Tensor:
        """To `height` above the gap's far end; straight up at first, if it is below `safe`."""
        too_low = -gap[:, 2] < height.clamp_max(safe) - 0.004
        move = gap * ~(too_low & (height >= safe))[:, None]
        move[:, 2] = gap[:, 2] + height
        return torch.cat([self.hand + move, opened[:, None].float()], 1)


def _sideways(gap: Tensor) -> Tensor:
    return gap[:, :2].norm(dim=1) + YAW_LEVER * gap[:, 3].abs()
