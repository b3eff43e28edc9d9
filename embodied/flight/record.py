"""`flight.json`, in a quadrotor's policy folder: what it was trained for, and how it did."""

import json
from pathlib import Path
from typing import Self

from embodied import files
from embodied.spec import InputError, Settings
from embodied.spec.errors import check_version
from sims import FlightTask
from sims.quadrotor.airframe import Airframe

FORMAT_VERSION = 1
NAME = "flight.json"


class FlightScore(Settings):
    """A success is a flight that lasts. The error is the survivors' mean, in the last second."""

    episodes: int
    success_rate: float
    interval: tuple[float, float]
    mean_steps: float
    error_m: float | None
    passed: bool

    def describe(self) -> str:
        low, high = self.interval
        lasted = f"{self.success_rate:.1%} ({low:.1%} to {high:.1%}) of {self.episodes:,} flights"
        error = "" if self.error_m is None else f", and ended {self.error_m:.3f} m from the target"
        return f"{lasted} lasted 5 s{error}"


class FlightRecord(Settings):
    airframe: Airframe
    task: FlightTask
    score: FlightScore

    def write(self, folder: Path) -> None:
        content = {"format_version": FORMAT_VERSION, **self.model_dump(mode="json")}
        files.write_json(folder / NAME, content)

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            content = dict(json.loads((folder / NAME).read_bytes()))
            check_version(content.pop("format_version", None), FORMAT_VERSION, str(folder / NAME))
            return cls.model_validate(content)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"{folder / NAME} is missing or damaged: {error}") from error
