"""The relay's life: connect, beat until the toolkit is gone, hold, and clean up."""

from __future__ import annotations

import json
import os
import select
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import Any

from .driver import Driver, Refusal
from .slots import ORDERS, PLAN, PULSE, STATUS, Slot, sensor_slots
from .watchdog import Watchdog

LINGER = 0.2  # s, for the middleware to deliver the hold


def main(folder: Path) -> None:
    sys.setswitchinterval(0.001)  # the watchdog must not wait long for the subscribers' thread
    plan = json.loads((folder / PLAN).read_bytes())
    status, sensors = Slot(folder / STATUS), sensor_slots(folder, plan["topics"])
    orders, pulse = Slot(folder / ORDERS), Slot(folder / PULSE)
    driver = None
    try:
        driver = _open(plan, sensors)
        types = driver.connect()
    except (Refusal, ImportError) as error:
        status.write_json({"refusal": str(error), "unimportable": isinstance(error, ImportError)})
    else:
        _serve(Watchdog(plan, driver, orders, pulse, sensors), driver, plan["beat"], status, types)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if driver:
            driver.close()


def _open(plan: dict[str, Any], sensors: dict[str, Slot]) -> Driver:
    if plan["driver"] == "ros2":
        from .ros2 import Ros2

        return Ros2(plan, sensors)
    if plan["driver"] == "ros1":
        from .ros1 import Ros1

        return Ros1(plan, sensors)
    from .servos import Servos, Teleoperator

    return (Servos if plan["driver"] == "lerobot" else Teleoperator)(plan, sensors)


def _serve(
    watchdog: Watchdog, driver: Driver, beat: float, status: Slot, types: dict[str, Any]
) -> None:
    """A byte on standard input announces an order, and its end means that the toolkit is gone."""
    ended: list[object] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: ended.append(True))
    told, due = None, time.monotonic()
    try:
        while not ended:
            if select.select([0], [], [], max(due - time.monotonic(), 0))[0] and not os.read(0, 99):
                break
            due = time.monotonic() + beat
            watchdog.beat()
            driver.poll()
            state = {"token": watchdog.token, "held": watchdog.held, "answer": watchdog.answer}
            if state != told:
                status.write_json({**state, "types": types})
                told = state
    finally:
        watchdog.beat()  # the last order may say where to hold
        watchdog.hold("The toolkit has ended.")
        while not watchdog.settled:
            watchdog.beat()
            time.sleep(beat)
        time.sleep(LINGER)
