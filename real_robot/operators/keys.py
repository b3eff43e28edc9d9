"""The keyboard, in the terminal or in the console's page."""

import os
import select
import sys
import termios
import threading
import time
import tty
from collections.abc import Iterable
from queue import SimpleQueue

import numpy as np

from real_robot.operators.base import Input, Intent
from real_robot.robot_map import AXES

EVENTS = {
    " ": "stop",
    "u": "resume",
    "c": "recover",
    "\n": "start",
    "t": "toggle",
    "g": "grip",
    "y": "success",
    "n": "failure",
    "x": "discard",
    "z": "redo",
}
JOGS = dict(zip(AXES, ("ws", "ad", "rf", "lj", "ik", "qe"), strict=True))  # more, less
HELP = (
    "Space stop, u resume, c recover, Enter start | t take over or hand back, w s a d r f move, "
    "q e i k j l turn, g grip | y success, n failure, x discard, z redo"
)
TAP = 0.15  # s of motion per key that a terminal reports, since it does not report releases
SILENCE = 0.3  # s after which a page counts as lost
GONE = 2.0  # s more, after which its stop button does


class Keys(Input):
    """Fed from another thread."""

    def __init__(self) -> None:
        self._events: SimpleQueue[str] = SimpleQueue()
        self._down, self._until = "", 0.0

    def press(self, key: str) -> None:
        if key in EVENTS:
            self._events.put(EVENTS[key])

    def keep_down(self, keys: Iterable[str], seconds: float) -> None:
        self._down, self._until = "".join(keys), time.monotonic() + seconds

    def poll(self) -> Intent:
        down = self._down if time.monotonic() < self._until else ""
        push = np.array([float(keys[0] in down) - (keys[1] in down) for keys in JOGS.values()])
        return Intent(push=push, events=[self._events.get() for _ in range(self._events.qsize())])


class PageKeys(Keys):
    """A page repeats which keys are down many times per second, even if none are."""

    _gone = True

    def poll(self) -> Intent:
        intent, silence = super().poll(), time.monotonic() - self._until
        intent.lost = "The console's page was lost." if silence > 0 else None
        # It holds the arm once: whoever resumes after that has another stop button.
        self.has_stop, self._gone = silence > GONE and not self._gone, silence > GONE
        return intent


class TerminalKeys(Keys):
    def __init__(self) -> None:
        super().__init__()
        self._file = sys.stdin.fileno()
        self._settings = termios.tcgetattr(self._file) if os.isatty(self._file) else None
        if self._settings:
            tty.setcbreak(self._file)  # which also drops what was typed before
        self._closed = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def close(self) -> None:
        self._closed.set()
        self._reader.join()
        if self._settings and os.isatty(self._file):
            termios.tcsetattr(self._file, termios.TCSADRAIN, self._settings)

    def _read(self) -> None:
        while not self._closed.is_set():
            if not select.select([self._file], [], [], 0.1)[0]:
                continue
            if not (typed := os.read(self._file, 64)):
                return
            # An arrow key sends an escape and letters, which are not meant as those letters.
            for key in typed.partition(b"\x1b")[0].decode("latin-1").lower().replace("\r", "\n"):
                self.press(key)
                if key not in EVENTS:
                    self.keep_down(key, TAP)
