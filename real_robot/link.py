"""The toolkit's end of a relay: starts it, sends it orders and a pulse, and reads its sensors."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.serde import SerdeError

from embodied.spec import InputError
from embodied.spec.errors import install_hint
from real_robot import messages
from real_robot.relay import slots
from real_robot.relay.slots import Slot
from real_robot.senses import Sense

STARTUP = 120.0  # s; lerobot imports torch, which is slow on a board
MEMORY = "/dev/shm" if os.path.isdir("/dev/shm") else None
_LAUNCH = (
    "import sys; del sys.path[0]; import pathlib; sys.path.append(sys.argv[1]); "
    "from relay.main import main; main(pathlib.Path(sys.argv[2]))"
)


class Link:
    def __init__(self, plan: dict[str, Any], python: str | None = None) -> None:
        self._folder = Path(tempfile.mkdtemp("", "embodied-", MEMORY))
        (self._folder / slots.PLAN).write_text(json.dumps(plan))
        self._orders, self._pulse, self._status = (
            Slot(self._folder / name) for name in (slots.ORDERS, slots.PULSE, slots.STATUS)
        )
        self.sensors = slots.sensor_slots(self._folder, plan["topics"])
        self._state: dict[str, Any] = {}
        self._heard = 0
        self._decoders: dict[str, Callable[[bytes], Any]] = {}
        self._ros, self._python = plan.get("ros"), os.path.expanduser(python or sys.executable)
        self._setting = "ros.python" if self._ros else "lerobot_python"
        self._closed = threading.Event()
        self._beating = threading.Thread(target=self._beat, args=[plan["lease"] / 8], daemon=True)
        try:
            # In a session of its own, so that Ctrl-C and a closed terminal leave it to hold.
            self.process = subprocess.Popen(
                [self._python, "-c", _LAUNCH, Path(__file__).parent, self._folder],
                stdin=subprocess.PIPE,
                stdout=sys.__stderr__,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            shutil.rmtree(self._folder)
            raise InputError(f"{self._setting} cannot be run: {error}") from error
        assert self.process.stdin is not None
        self._bell = self.process.stdin
        os.set_blocking(self._bell.fileno(), False)
        self._beating.start()
        try:
            self._await_ready(STARTUP + plan.get("patience", 0))
        except BaseException:
            self.close()
            raise

    def order(self, order: dict[str, Any]) -> None:
        self._orders.write_json(order)
        with suppress(BrokenPipeError):  # `status` tells
            self._bell.write(b"!")

    def status(self) -> dict[str, Any]:
        if letter := self._status.read(self._heard):
            self._heard, self._state = letter.number, json.loads(letter.content)
        return self._state

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def decode(self, topic: str, content: bytes) -> Any:
        if topic not in self._decoders:
            name, detail = self.status()["types"][topic]
            if self._ros:
                self._decoders[topic] = messages.deserialiser(self._ros, name, detail)
            elif detail:
                self._decoders[topic] = lambda raw: np.frombuffer(raw, np.uint8).reshape(detail)
            else:
                self._decoders[topic] = json.loads
        return self._decoders[topic](content)

    def close(self) -> None:
        """Waits until the relay has sent its hold."""
        self._closed.set()
        self._beating.join()
        self._bell.close()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)
        for slot in (self._orders, self._pulse, self._status, *self.sensors.values()):
            slot.close()

    def _beat(self, interval: float) -> None:
        while not self._closed.wait(interval):
            self._pulse.write()

    def _await_ready(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.alive and not self.status() and time.monotonic() < deadline:
            time.sleep(0.01)
        if not self.status():
            raise InputError("The relay did not start. Its own output above says why.")
        if refusal := self.status().get("refusal"):
            if self.status()["unimportable"]:
                fix = "Source ROS" if self._ros else install_hint("servos")
                refusal = (
                    f"{self._python} cannot be the relay: {refusal}. {fix}, or set {self._setting}."
                )
            raise InputError(refusal)


class Feed:
    """The latest value of one sense. A message is decoded once, and only if it is asked for."""

    def __init__(self, link: Link, sense: Sense) -> None:
        self._link, self._sense, self._slot = link, sense, link.sensors[sense.topic]
        self.topic = sense.topic
        self.value: Any = None
        self.message: Any = None
        self.at, self.number = -np.inf, 0  # of its arrival, on the monotonic clock
        self.problem: str | None = None  # with the newest message

    def update(self) -> bool:
        """Whether there is a new value."""
        return bool(self.news(1))

    def news(self, most: int | None = None) -> list[Any]:
        """The latest new messages, oldest first. Others' on the same topic are skipped."""
        found: list[Any] = []
        for letter in self._slot.recent(self.number):
            self.number = max(self.number, letter.number)
            try:
                message = self._link.decode(self.topic, letter.content)
                value = self._sense.read(message) if not found else None
            except (ValueError, TypeError, SerdeError) as error:
                known = isinstance(error, messages.Unusable)
                self.problem = f"The topic {self.topic} {'cannot be read: ' * (not known)}{error}."
                continue
            if not found:
                self.value, self.message, self.at, self.problem = value, message, letter.at, None
            found.insert(0, message)
            if len(found) == most:
                break
        return found

    def require(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        while not self.update() and self.value is None:
            if time.monotonic() > deadline:
                raise InputError(self.problem or f"The topic {self.topic} is silent.")
            time.sleep(0.005)

    @property
    def age(self) -> float:
        return time.monotonic() - self.at
