"""The simulator's kernels for a processor: vector instructions within a block, threads across."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from sims.quadrotor import fields
from sims.quadrotor.dynamics import integrate
from sims.quadrotor.starts import restart
from sims.quadrotor.task import advance, describe, give_command, place_target, sense
from sims.quadrotor.vectors import LANES, OPTIONS, get

BLOCKS_PER_THREAD = 128  # with fewer, waking a thread costs more than it saves


def _compile(sources: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """numba's cache misses changes to other files, but is keyed by what a kernel closes over."""

    @njit(cache=True, nogil=True, **OPTIONS)
    def step(
        first: int,
        last: int,
        memory: np.ndarray,
        streams: np.ndarray,
        setup: np.ndarray,
        commands: np.ndarray,
        outputs: np.ndarray,
    ) -> None:
        sources  # noqa: B018
        for index in range(first, last):
            block, start = memory[index], index * LANES
            given = commands[start : start + LANES]
            for lane in range(len(given)):
                give_command(block, lane, given, lane)
            for lane in range(LANES):
                advance(block, lane)
            for lane in range(len(given)):
                if get(block, fields.ENDED, lane):
                    restart(block, lane, setup[0], streams[start + lane])
            for lane in range(LANES):
                place_target(block, lane)
                sense(block, lane)
            for lane in range(LANES):
                describe(block, lane)
            for row in range(fields.OUTPUT_COUNT):
                source, copy = block[(fields.OUTPUTS + row) * LANES :], outputs[row, start:]
                for lane in range(LANES):
                    copy[lane] = source[lane]

    @njit(cache=True, nogil=True, **OPTIONS)
    def coast(first: int, last: int, memory: np.ndarray, steps: int) -> None:
        sources  # noqa: B018
        for index in range(first, last):
            block = memory[index]
            for _ in range(steps):
                for lane in range(LANES):
                    integrate(block, lane)

    return step, coast


_FILES = sorted(Path(__file__).parent.glob("*.py"))
_step, _coast = _compile(hashlib.sha256(b"".join(map(Path.read_bytes, _FILES))).hexdigest())


class CpuFleet:
    """Vehicles in numpy arrays."""

    arrays: Any = np

    def __init__(self, count: int, threads: int) -> None:
        blocks = -(-count // LANES)
        self.memory = _aligned((blocks, fields.COUNT * LANES))
        self.memory[:] = 0
        self.streams = np.zeros((count, 1), np.int64)
        threads = max(min(threads, blocks // BLOCKS_PER_THREAD), 1)
        self._shares = list(pairwise(blocks * share // threads for share in range(threads + 1)))
        self._pool = ThreadPoolExecutor(threads)

    def array(self, values: Any, dtype: str = "float32") -> np.ndarray:
        return np.require(values, dtype, ("C", "W"))

    def step(self, setup: np.ndarray, commands: np.ndarray) -> np.ndarray:
        """Returns a new array of the output fields, a row each, padded to whole blocks."""
        # Rows a power of two apart would all compete for the same lines of the cache.
        outputs = _aligned((fields.OUTPUT_COUNT, len(self.memory) * LANES + 16))
        self._run(_step, self.memory, self.streams, setup, commands, outputs)
        return outputs

    def coast(self, steps: int) -> None:
        """The dynamics alone, under the commands that the motors have."""
        self._run(_coast, self.memory, steps)

    def close(self) -> None:
        self._pool.shutdown()

    def _run(self, kernel: Callable[..., Any], *arguments: Any) -> None:
        others = [self._pool.submit(kernel, *share, *arguments) for share in self._shares[1:]]
        kernel(*self._shares[0], *arguments)
        for other in others:
            other.result()


def _aligned(shape: tuple[int, int]) -> np.ndarray:
    """Empty, and on a cache line: a vector that straddles two takes twice as long to move."""
    size = shape[0] * shape[1]
    spare = np.empty(size + 16, np.float32)
    first = -spare.ctypes.data % 64 // 4
    return spare[first : first + size].reshape(shape)
