"""Carries out the toolkit's latest order for as long as it can be trusted, and then holds.

An order has a `token`, which only rises when a person resumes, and any of:

- `move`: the setpoints at the start and at the end of one control period;
- `grip` and `call`: each is carried out once, when it changes;
- `hold`: a reason to hold, perhaps with a setpoint to `ease` back to, and the seconds for that;
- `recover`: a call that is made although the arm is held;
- `cancel`: the number of a call that is no longer wanted.
"""

from __future__ import annotations

import json
import math
import threading
import time
from typing import Any

from .driver import Driver
from .slots import Slot

_ONCE = ("grip", "call")
HOLD_REPEATS = 5  # a best-effort reader may miss one
STOPPING_TIME = 0.05  # s, of the trajectory that replaces a running one


class Watchdog:
    def __init__(
        self,
        plan: dict[str, Any],
        driver: Driver,
        orders: Slot,
        pulse: Slot,
        sensors: dict[str, Slot],
    ) -> None:
        self._plan, self._driver, self._orders, self._pulse = plan, driver, orders, pulse
        self._vital = {topic: sensors[topic] for topic in plan["vital"]}
        self._kind = plan["kind"]
        self._order: dict[str, Any] = {}
        self._number, self._issued = 0, 0.0
        self._setpoint: list[float] | None = None  # the last one sent, while the arm moves
        self._latched: list[list[float]] = []  # still to be sent, from the end
        self._done: dict[str, Any] = {}
        self._unwanted = threading.Event()  # of the latest call
        self.token = self._called = 0
        self.held: str | None = "Every start begins held."
        self.answer: list[Any] = [0, None]  # the number of the last call that ended, and its error

    @property
    def settled(self) -> bool:
        return not self._latched

    def beat(self) -> None:
        letter = self._orders.read(self._number)
        if letter:
            self._number, self._issued, self._order = *letter[:2], json.loads(letter.content)
        order = self._order
        if order.get("token", 0) > self.token:
            self.token, self.held, self._latched = order["token"], None, []
        if not self.held:
            reason = order.get("hold") or self._fault()
            if reason:
                self.hold(reason, order.get("ease"))
            else:
                self._obey(order, new=letter is not None)
        if letter and order.get("recover") and order["recover"][0] > self._called:
            self._start(order["recover"])
        if order.get("cancel") == self._called or self._pulse.age() > self._plan["lease"]:
            self._unwanted.set()
        if self._latched:
            self._driver.move(self._latched.pop(), STOPPING_TIME)
        if self.held or not order.get("move"):
            self._driver.rest()

    def hold(self, reason: str, ease: list[Any] | None = None) -> None:
        """The gripper is sent nothing, so it keeps its grip."""
        self.held = self.held or reason
        self._unwanted.set()
        self._stop(ease)

    def _stop(self, ease: list[Any] | None = None) -> None:
        last, self._setpoint = self._setpoint, None
        if last is None:
            return
        way = [[0.0] * len(last) if self._kind == "twist" else last]
        if ease and self._kind != "twist":
            beats = math.ceil(ease[1] / self._plan["beat"]) or 1
            way = [_between(last, ease[0], beat / beats) for beat in range(beats, 0, -1)]
        self._latched = way[:1] * HOLD_REPEATS + way[1:]

    def _fault(self) -> str | None:
        plan, order = self._plan, self._order
        undone = any(order.get(key) != self._done.get(key) for key in _ONCE)
        if not (order.get("move") or undone):
            return None
        if self._pulse.age() > plan["lease"]:
            return "The toolkit stopped responding."
        if time.monotonic() - self._issued > plan["lifetime"]:
            return "No new command came in time."
        for topic, slot in self._vital.items():
            if slot.age() > plan["stale"]:
                return f"Nothing has come on {topic} for {slot.age():.2f} s."
        return None

    def _obey(self, order: dict[str, Any], new: bool) -> None:
        if order.get("move"):
            self._move(order["move"], new)
        else:
            self._stop()
        grip, call = (order.get(k) if order.get(k) != self._done.get(k) else None for k in _ONCE)
        self._done = {key: order.get(key) for key in _ONCE}
        if grip:
            self._driver.grip(*grip)
        if call:
            self._start(call)

    def _start(self, call: list[Any]) -> None:
        self._called, self._unwanted = call[0], threading.Event()
        threading.Thread(target=self._call, args=[*call, self._unwanted], daemon=True).start()

    def _move(self, move: list[list[float]], new: bool) -> None:
        (start, end), period = move, self._plan["period"]
        # Most streaming controllers do not interpolate, and would jerk once per period.
        share = min((time.monotonic() - self._issued + self._plan["beat"]) / period, 1)
        self._setpoint = _between(start, end, share)
        self._latched = []
        if self._kind != "trajectory":
            self._driver.move(self._setpoint, 0)
        elif new:
            self._driver.move(end, period)

    def _call(self, number: int, name: str, unwanted: threading.Event) -> None:
        try:
            self._driver.call(name, unwanted)
            self.answer = [number, None]
        except Exception as error:  # whatever the middleware raises, the person must see it
            self.answer = [number, str(error)]


def _between(start: list[float], end: list[float], share: float) -> list[float]:
    return [(1 - share) * a + share * b for a, b in zip(start, end)]
