"""Plays a policy's chunks on time: the next is computed, on a thread, during the current one."""

import math
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor, Future, wait
from typing import Protocol

import numpy as np

from embodied.spec import InputError, Observations
from real_robot.guard import Halt

GRACE = 0.5  # of a period, for which a tick with no action waits for one
MAX_LATE = 0.2  # s without an action, beyond the usual wait
HEADROOM = 1.5  # over the measured time of a decision


class Pilot(Protocol):
    history: int  # observations that it reads
    steps: int  # actions that it gives

    def plan(self, window: Sequence[Observations]) -> np.ndarray:
        """Oldest first -> (steps, action size). The first action is for the last observation."""


def lead_of(pilot: Pilot, observation: Observations, rate_hz: float) -> int:
    """Warms the pilot up. Returns how many ticks ahead it must be asked."""
    times = []
    for _ in range(6):
        began = time.perf_counter()
        pilot.plan([observation] * pilot.history)
        times.append(time.perf_counter() - began)
    seconds = float(np.median(times[1:]))
    lead = math.ceil(HEADROOM * seconds * rate_hz)
    if 2 * lead <= pilot.steps:
        return lead
    if seconds * rate_hz < GRACE:
        return 0
    raise InputError(
        f"The policy takes {1e3 * seconds:.0f} ms per decision here, too long for chunks of "
        f"{pilot.steps} at {rate_hz:g} Hz. Distil it, or train it with policy.execute={2 * lead}."
    )


class Chunks:
    """For one episode. Actions are indexed by tick, so those whose time has passed are dropped."""

    def __init__(
        self, pilot: Pilot, lead: int, rate_hz: float, arm_size: int, worker: Executor
    ) -> None:
        self._pilot, self._lead, self._period, self._worker = pilot, lead, 1 / rate_hz, worker
        self._arm = slice(arm_size)
        self._window: deque[Observations] = deque(maxlen=pilot.history)
        self._actions: dict[int, np.ndarray] = {}
        self._pending: tuple[int, Future[np.ndarray]] | None = None
        self._starved = 0
        self.fresh = False  # whether the last action was the first of its chunk
        self.late = False

    def see(self, observation: Observations) -> None:
        self._window.extend([observation] * (1 if self._window else self._pilot.history))

    def drop(self) -> None:
        """On a takeover: what was planned before it is never carried out."""
        self._actions, self._pending, self._starved = {}, None, -self._lead

    def act(self, tick: int) -> np.ndarray | None:
        self.fresh = False
        self._take(tick)
        if not self._pending and tick + self._lead not in self._actions:
            self._pending = tick, self._worker.submit(self._pilot.plan, list(self._window))
        if self._pending and tick not in self._actions:
            wait([self._pending[1]], GRACE * self._period)
            self._take(tick)
        self._starved = 0 if tick in self._actions else self._starved + 1
        self.late = self._starved > 0
        if self._starved * self._period > MAX_LATE:
            raise Halt("The policy is late.")
        return self._actions.get(tick)

    def _take(self, tick: int) -> None:
        if not self._pending or not self._pending[1].done():
            return
        (first, future), self._pending = self._pending, None
        if error := future.exception():
            raise Halt(f"The policy failed: {error}")
        chunk, passed = np.array(future.result(), float), tick - first
        if passed >= len(chunk):
            return
        if passed and tick - 1 in self._actions:
            # The two chunks disagree about the last tick. Fade that out, rather than jump.
            gap = (self._actions[tick - 1] - chunk[passed - 1])[self._arm]
            chunk[passed:, self._arm] += np.outer(
                np.linspace(1, 0, len(chunk) - passed + 1)[1:], gap
            )
        self._actions, self.fresh = dict(enumerate(chunk, first)), True
