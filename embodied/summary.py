"""What a run reports: `summary.json`, and each stage's `result.json`."""

from pathlib import Path
from typing import Any, Self

from embodied.evaluation import Latency, Score, TaskScore
from embodied.spec import InputError, Settings


class StageResult(Settings):
    """Test figures are of the policy handed on, and `None` without an environment."""

    name: str
    success_rate: float | None = None
    interval: tuple[float, float] | None = None
    episodes: int | None = None
    mean_steps: float | None = None
    mean_return: float | None = None
    tasks: dict[str, TaskScore] = {}
    env_steps: int  # this stage's own, trials and scripted demonstrations included
    diverged: int = 0  # simulations that broke down, in training and in the test
    seconds: float
    handed_on: bool  # false if its policy was measurably worse, and the earlier one was kept
    network_passes: int  # per decision
    latency_ms: Latency
    trial: Score | None  # of the policy handed on
    gate: list[dict[str, Any]]
    curves: dict[str, list[tuple[float, float]]]
    batches: list[tuple[str, int]]  # what it collected: name, episodes

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValueError as error:
            raise InputError(
                f"{path} is damaged. Delete its folder to run that stage again."
            ) from error


class Summary(Settings):
    format_version: int
    env: str | None
    seed: int
    notes: list[str]
    demonstrations: int
    demonstration_steps: int
    machine: str
    start: StageResult | None  # the given policy, if the run began with one
    stages: list[StageResult]
    env_steps: int
    seconds: float

    @property
    def rows(self) -> list[StageResult]:
        return [self.start, *self.stages] if self.start else self.stages
