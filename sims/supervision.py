"""A scripted operator who watches a policy, and takes over when it looks like failing."""

import numpy as np

ALARM = 3.0  # typical steps between the policy's action and its own, in the worst entry
MEMORY = 0.5  # of that distance, from one step to the next
PATIENCE = 3.0  # s in which no new stage is reached
SHORTEST, LONGEST = 0.5, 3.0  # s per takeover


class Supervisor:
    """It keeps control until the next stage is reached. `ids` picks among `size` episodes."""

    def __init__(
        self, size: int, typical_step: np.ndarray, rate_hz: float, reaction: float
    ) -> None:
        """`typical_step` is each action entry's usual change, in the operator's own hands."""
        self._scale = np.where(typical_step > 1e-4, typical_step, np.inf)
        self._rate, self._reaction = rate_hz, max(round(reaction * rate_hz), 1)
        self.in_control = np.zeros(size, bool)
        self._worry = np.zeros(size)
        self._best_stage, self._idle, self._alarmed, self._driven = np.zeros((4, size), int)
        self._advanced = np.zeros(size, bool)

    def watch(
        self, ids: np.ndarray, done: np.ndarray, wanted: np.ndarray, stage: np.ndarray
    ) -> None:
        """After each step: what was done, what it would have done, and the stage reached."""
        advanced = stage > self._best_stage[ids]
        self._best_stage[ids] = np.maximum(stage, self._best_stage[ids])
        self._idle[ids] = (self._idle[ids] + 1) * ~advanced
        distance = (np.abs(done - wanted) / self._scale).max(1).clip(max=1.5 * ALARM)
        self._worry[ids] = MEMORY * self._worry[ids] + (1 - MEMORY) * distance

        driving = self.in_control[ids]
        uneasy = (self._worry[ids] > ALARM) | (self._idle[ids] > PATIENCE * self._rate)
        self._alarmed[ids] = (self._alarmed[ids] + (uneasy | (self._alarmed[ids] > 0))) * ~driving
        self._driven[ids] = (self._driven[ids] + 1) * driving
        self._advanced[ids] = (self._advanced[ids] | advanced) & driving
        seconds = self._driven[ids] / self._rate
        finished = (self._advanced[ids] & (seconds >= SHORTEST)) | (seconds >= LONGEST)
        self.in_control[ids] = (driving & ~finished) | (self._alarmed[ids] > self._reaction)
        self._idle[ids[finished]] = 0
