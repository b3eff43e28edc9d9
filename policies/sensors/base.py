from abc import ABC, abstractmethod

import numpy as np
from torch import Tensor, nn


class SensorEncoder(nn.Module, ABC):
    """Reads one feature."""

    size: int  # of its output
    shape: tuple[int, ...]  # of one prepared frame

    def recipe(self) -> object:
        """Whatever decides the result of `prepare`, as a key for caches."""
        return self.shape

    def prepare(self, frames: Tensor) -> Tensor:
        """The work that has no weights, and is done once per frame. Doing it twice is harmless."""
        return frames

    def fit(self, frames: np.ndarray) -> None:
        """Take statistics from a sample of the demonstrations' prepared frames."""

    def typical(self, noise: Tensor) -> Tensor:
        """Prepared frames, from numbers between 0 and 1."""
        return (255 * noise).byte()

    def augment(self, frames: Tensor) -> Tensor:
        return frames

    @abstractmethod
    def forward(self, frames: Tensor, states: Tensor) -> Tensor:
        """Prepared frames, and the raw state at each -> (n, size)."""
