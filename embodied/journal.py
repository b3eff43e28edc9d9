"""What makes a stage resumable.

A stage is ordinary top-to-bottom code that changes its learners only inside `loop` and `once`.
To resume, the learners are restored and the same code runs again, skipping what is done. Each
piece of work seeds torch from its own name, so the result is that of an unbroken run.
"""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from safetensors import SafetensorError, safe_open
from torch import Tensor

from embodied import files
from embodied.seeds import seed_torch
from embodied.spec import InputError
from policies.saving import write_tensors

SAVE_EVERY = 10.0  # seconds, at least
SAVING_SHARE = 0.05  # of the time, at most: a VLA's checkpoint has gigabytes


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Tensor], /) -> Any: ...


class Journal:
    def __init__(self, path: Path, seed: int, name: str) -> None:
        self._path, self._seed = path, (seed, name)
        self._tracked: dict[str, Stateful] = {}
        self._tensors: dict[str, Tensor] = {}
        self._record: dict[str, Any] = {"done": {}, "results": {}, "curves": {}, "seconds": 0.0}
        if path.exists():
            try:
                with safe_open(path, "pt") as file:
                    self._record = json.loads(file.metadata()["journal"])
                    self._tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
            except SafetensorError as error:
                raise InputError(f"{path} is damaged. Delete it to run {name} again.") from error
        self._due = time.monotonic() + SAVE_EVERY
        self._began = time.monotonic() - self._record["seconds"]
        self.reseed("start")

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def curves(self) -> dict[str, list[tuple[float, float]]]:
        """Kept with the checkpoint, so that they hold each point once."""
        return self._record["curves"]

    def add_points(self, metrics: Mapping[str, float], at: float) -> None:
        for metric, value in metrics.items():
            self.curves.setdefault(metric, []).append((at, value))

    def reseed(self, *key: object) -> None:
        seed_torch(*self._seed, *key)

    def track[T: Stateful](self, name: str, learner: T) -> T:
        """Include `learner` in checkpoints, and restore it if the last one has it."""
        prefix = f"{name}:"
        keys = [key for key in self._tensors if key.startswith(prefix)]
        if keys:
            learner.load_state_dict({k.removeprefix(prefix): self._tensors.pop(k) for k in keys})
        self._tracked[name] = learner
        return learner

    def steps_done(self, key: str) -> int:
        return int(self._record["done"].get(key, 0))

    def once[T](self, key: str, work: Callable[..., T], *arguments: Any) -> T:
        """Do `work`, or recall its result, which must survive JSON."""
        if key not in self._record["results"]:
            self.reseed(key)
            self._record["results"][key] = work(*arguments)
            self._save_if_due()
        return self._record["results"][key]

    def loop(self, key: str, count: int) -> Iterator[int]:
        """The indices below `count` that are not done yet."""
        for index in range(self.steps_done(key), count):
            self.reseed(key, index)
            yield index
            self._record["done"][key] = index + 1
            self._save_if_due()

    def save(self) -> None:
        began = time.monotonic()
        tensors = self._tensors | {
            f"{name}:{key}": value
            for name, learner in self._tracked.items()
            for key, value in learner.state_dict().items()
        }
        self._record["seconds"] = self.seconds
        with files.new_file(self._path) as draft:
            write_tensors(draft, tensors, {"journal": json.dumps(self._record)})
        now = time.monotonic()
        self._due = now + max(SAVE_EVERY, (now - began) / SAVING_SHARE)

    def _save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.save()
