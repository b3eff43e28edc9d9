"""The state encoder: a window of state vectors becomes the context of heads and critics."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from policies.config import PolicyConfig
from policies.network import ContextSpec
from policies.normalisation import divisor, moments

MAX_GATING_ANGLES = 2  # each one adds two copies of the networks' first and last layers


def find_angles(states: Sequence[np.ndarray]) -> tuple[int, ...]:
    """The entries that span at most one turn, move smoothly, and sometimes jump by a turn."""
    jumps = np.abs(np.concatenate([np.diff(state, axis=0) for state in states]))
    wraps = jumps > 2 * np.pi - 1
    within_a_turn = np.ptp(np.concatenate(states), axis=0) <= 2 * np.pi + 1e-3
    smooth = (wraps | (jumps < 1)).all(0)
    return tuple(np.flatnonzero(wraps.any(0) & smooth & within_a_turn).tolist())


class StateEncoder(nn.Module):
    """Has no trained weights. Its context holds, in order:

    - the pose: cosines and sines of the angles, the other entries, standardised, and what the
      sensors gave;
    - the motion: the pose's change between the steps of the window;
    - a close-up: where demonstrations all end alike, the pose's magnified offset from that end.
      Success is often decided within a few percent of an entry's range.
    """

    angles: Tensor
    plain: Tensor
    mean: Tensor
    scale: Tensor
    motion_scale: Tensor
    end: Tensor
    magnification: Tensor

    def __init__(
        self, size: int, config: PolicyConfig, angles: Sequence[int], sensed: int = 0
    ) -> None:
        super().__init__()
        history, self._clip = config.history, config.clip
        plain = [index for index in range(size) if index not in angles]
        self.register_buffer("angles", torch.tensor(angles, dtype=torch.long), persistent=False)
        self.register_buffer("plain", torch.tensor(plain, dtype=torch.long), persistent=False)
        self._size, self._own_size, self._sensed = size, size + len(angles), sensed
        self.pose_size = self._own_size + sensed
        self.core_size = history * self.pose_size  # the pose and the motion
        harmonics = 2 * len(angles) if len(angles) <= MAX_GATING_ANGLES else 0
        self.spec = ContextSpec(self.core_size + self._own_size, harmonics)
        for name in ("mean", "scale"):
            self.register_buffer(name, torch.ones(len(plain)))
        self.register_buffer("motion_scale", torch.ones(self.pose_size))
        for name in ("end", "magnification"):
            self.register_buffer(name, torch.ones(self._own_size))

    def fit(self, states: Sequence[np.ndarray]) -> None:
        """`states` holds one (steps, size) array per demonstration."""
        mean, spread = moments(np.concatenate(states)[:, self.plain.tolist()])
        self.mean[:], self.scale[:] = torch.tensor(mean), torch.tensor(divisor(spread))

        poses = [self.pose(torch.tensor(state)).numpy() for state in states]
        _, motion = moments(np.concatenate([np.diff(pose, axis=0) for pose in poses]))
        self.motion_scale[: self._own_size] = torch.tensor(divisor(2 * motion))

        _, spread = moments(np.concatenate(poses))
        end, end_spread = moments(np.stack([pose[-1] for pose in poses]))
        reach = divisor(np.maximum(3 * end_spread, 0.1 * spread))
        self.end[:] = torch.tensor(end)
        self.magnification[:] = torch.tensor((end_spread < spread / 3) / reach)

    def forward(self, states: Tensor) -> Tensor:
        """(batch, history, size) -> (batch, spec.size)"""
        if states.shape[1] == 1:  # there is no motion, and each tensor operation shows in latency
            return self._context(self._pose(states.select(1, 0)))
        poses = self._pose(states)
        return self._context(poses[:, -1], (poses.diff(dim=1) / self.motion_scale).flatten(1))

    def complete(self, core: Tensor) -> Tensor:
        """The nearest true context to a predicted pose and motion."""
        count = len(self.angles)
        cos, sin, plain, motion = core.tensor_split([count, 2 * count, self.pose_size], 1)
        length = cos.hypot(sin).clamp_min(1e-6)
        return self._context(torch.cat([cos / length, sin / length, plain], 1), motion)

    def pose(self, states: Tensor) -> Tensor:
        """Without the sensors' part."""
        angles, plain = states.index_select(-1, self.angles), states.index_select(-1, self.plain)
        plain = (plain - self.mean) / self.scale
        if self._clip:
            plain = plain.clamp(-self._clip, self._clip)
        return torch.cat([angles.cos(), angles.sin(), plain], -1)

    def close_up(self, pose: Tensor) -> Tensor:
        return ((pose - self.end) * self.magnification).tanh()

    def _pose(self, percepts: Tensor) -> Tensor:
        pose = self.pose(percepts)
        return torch.cat([pose, percepts[..., self._size :]], -1) if self._sensed else pose

    def _context(self, pose: Tensor, *motion: Tensor) -> Tensor:
        own = pose[:, : self._own_size] if self._sensed else pose
        return torch.cat([pose, *motion, self.close_up(own)], 1)
