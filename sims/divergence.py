"""MuJoCo answers a simulation that blows up by putting it back to its defaults, and goes on."""

import mujoco
import numpy as np
from mujoco.batch import Batch

_WARNING = mujoco.mjtWarning
_BAD = [int(_WARNING.mjWARN_BADQPOS), int(_WARNING.mjWARN_BADQVEL), int(_WARNING.mjWARN_BADQACC)]


def has_diverged(batch: Batch, ids: np.ndarray) -> np.ndarray:
    """Since each one's last reset."""
    return np.asarray(batch.warning[ids[:, None], _BAD, 1].any(1))
