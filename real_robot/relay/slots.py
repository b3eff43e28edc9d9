"""How the relay and the toolkit talk: through files in memory that hold the latest message only.

Nothing queues, and neither side can block the other, even while it is frozen.
"""

from __future__ import annotations

import json
import os
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

CAPACITY = 2**28  # bytes per message; only what is written takes memory
COPIES = 4  # so that a message is not overwritten while it is read
CELL, CELLS = 1024, 256  # small ones are kept longer, for buttons and topics with several writers
_HEAD = struct.Struct("<QQdQ")  # the count stands at both ends, which shows a torn read

PLAN, ORDERS, PULSE, STATUS = "plan", "orders", "pulse", "status"


class Letter(NamedTuple):
    number: int  # from 1
    at: float  # when it was written, on the monotonic clock
    content: bytes


class Slot:
    """One writer, and any number of readers."""

    def __init__(self, path: Path) -> None:
        self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)
        self._written = 0

    def write(self, content: bytes = b"") -> None:
        number, file = self._written + 1, self._file.fileno()
        head = _HEAD.pack(number, len(content), time.monotonic(), number)
        os.pwrite(file, content, _place(number, len(content))[0])
        os.pwrite(file, head, _cell(number))
        os.pwrite(file, head, 0)
        self._written = number

    def write_json(self, value: Any) -> None:
        self.write(json.dumps(value, allow_nan=False).encode())

    def read(self, after: int = 0) -> Letter | None:
        """The latest message, if its number is higher than `after`."""
        while self._head()[0] > after:
            for letter in self.recent(after):
                return letter
        return None

    def recent(self, after: int) -> Iterator[Letter]:
        """The last few messages with a number higher than `after`, newest first."""
        newest = self._head()[0]
        for number in range(newest, max(after, newest - CELLS + 1), -1):
            found, size, at = self._head(_cell(number))
            place, copies = _place(number, size)
            content = os.pread(self._file.fileno(), size, place)
            if found != number or self._head()[0] >= number + copies - 1:
                return
            yield Letter(number, at, content)

    def age(self) -> float:
        number, _, at = self._head()
        return time.monotonic() - at if number else float("inf")

    def close(self) -> None:
        self._file.close()

    def _head(self, place: int = 0) -> tuple[int, int, float]:
        while True:
            head = os.pread(self._file.fileno(), _HEAD.size, place).ljust(_HEAD.size, b"\0")
            number, size, at, again = _HEAD.unpack(head)
            if number == again:
                return number, size, at


def sensor_slots(folder: Path, topics: list[str]) -> dict[str, Slot]:
    return {topic: Slot(folder / f"sensor-{index}") for index, topic in enumerate(topics)}


def _cell(number: int) -> int:
    return (1 + number % CELLS) * CELL


def _place(number: int, size: int) -> tuple[int, int]:
    """Of a message's content, and after how many more that place is used again."""
    if size <= CELL - _HEAD.size:
        return _cell(number) + _HEAD.size, CELLS
    return (1 + CELLS) * CELL + number % COPIES * CAPACITY, COPIES
