"""Absolute deadlines: a slow tick does not shift the ones after it."""

import time


class Pacer:
    def __init__(self, rate_hz: float) -> None:
        self.period = 1 / rate_hz
        self.began = time.monotonic()  # when the current tick was due

    def wait(self) -> int:
        """Until the next tick. Returns how many were skipped, since they are never made up for."""
        overrun = time.monotonic() - self.began - self.period
        skipped = max(int(overrun / self.period + 0.5), 0)
        self.began += (1 + skipped) * self.period
        time.sleep(max(self.began - time.monotonic(), 0))
        return skipped

    @property
    def elapsed(self) -> float:
        """Of the current tick, as a share of the period."""
        return (time.monotonic() - self.began) / self.period
