"""Statistics that are fitted once, stored in the policy, and frozen for the whole run."""

import numpy as np


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and spread over the first axis. The spread of a constant is exactly zero."""
    mean, spread = values.mean(0, dtype=np.float64), values.std(0, dtype=np.float64)
    # Below this, the spread is float32 rounding, or a sensor's last bit.
    return mean, np.where(spread > 1e-6 * np.maximum(np.abs(mean), 1), spread, 0)


def divisor(spread: np.ndarray) -> np.ndarray:
    """Constants get unit scale: an epsilon would turn any later change into a huge input."""
    return np.where(spread > 0, spread, 1)


def windows(steps: np.ndarray, length: int, offset: int) -> np.ndarray:
    """For each step t, steps t + offset onwards: (T, length, ...). The ends are repeated."""
    index = np.arange(len(steps))[:, None] + np.arange(offset, offset + length)
    return steps[index.clip(0, len(steps) - 1)]
