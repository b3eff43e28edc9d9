"""A robot's episode while it is under way. Each step goes to disk too, so a kill loses none."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from embodied.data import labels, store
from embodied.data.drafts import pack, packed_episode
from embodied.data.episode import Episode, Outcome
from embodied.spec import Interface, Observations
from real_robot.records import Assignment, Ending, Step

type Record = dict[str, np.ndarray]  # any of: a packed observation, a step's columns, and facts

_OUTCOMES: dict[Ending, Outcome] = {
    "success": Outcome.SUCCESS,
    "recognised": Outcome.SUCCESS,
    "failure": Outcome.TERMINATED,
    "discard": Outcome.TIME_LIMIT,  # and a label, which can be taken back
    "time": Outcome.TIME_LIMIT,
    "corrected": Outcome.CORRECTED,
    "fault": Outcome.FAULT,
}
_COLUMNS = {"sent": "f4", "asked": "f4", "actor": "u1", "decision": "?", "at": "f8", "age": "f4"}
_FACTS, _LOG, _LENGTH_BYTES = "facts", ".steps.draft", 8


class Take:
    """It will be stored as `shard`. Without one, no observation is kept."""

    def __init__(self, shard: Path | None, records: Sequence[Record] = ()) -> None:
        self.shard, self._records = shard, list(records)
        self._logging = True

    def __len__(self) -> int:
        return sum("sent" in record for record in self._records)

    def begin(self, interface: Interface, task: str | None, assignment: Assignment) -> None:
        described, watched = interface.model_dump(mode="json"), assignment.classifier is not None
        self._add({}, interface=described, version=assignment.version, task=task, watched=watched)

    def add(self, step: Step) -> None:
        columns = {name: np.array(getattr(step, name), kind) for name, kind in _COLUMNS.items()}
        self._add(step.observation, columns)

    def end(self, last: Observations, ending: Ending, health: dict[str, int]) -> None:
        """After a fault, the last observation is left out: it may be what broke."""
        self._add({} if ending == "fault" else last, ending=ending, health=health)

    def episode(self) -> Episode:
        facts, steps = self._facts(), [record for record in self._records if "sent" in record]
        ending = facts["ending"]
        seen = [*steps, steps[-1] if ending == "fault" else self._records[-1]]
        sent, asked, actors, decisions, times, ages = (
            np.array([step[name] for step in steps]) for name in _COLUMNS
        )
        return packed_episode(
            seen,
            facts["interface"].features if self.shard else {},
            sent,
            outcome=_OUTCOMES[ending],
            judged=True,
            actors=actors,
            decisions=decisions,
            policy_version=facts["version"],
            task=facts["task"],
            # Where a classifier watched and the time ran out, no person has judged.
            recognised={"recognised": True, "time": False}.get(ending)
            if facts["watched"]
            else None,
            asked=asked,
            times=times,
            ages=ages,
            health=facts.get("health"),
        )

    def store(self) -> None:
        """It may be tried again."""
        if self.shard is None:
            return
        if len(self) and not self.shard.exists():
            store.write_shard(self.shard, self._facts()["interface"], [self.episode()])
        if len(self) and self._facts()["ending"] == "discard":
            labels.write(self.shard, 0, "discard")
        _log_of(self.shard).unlink(missing_ok=True)

    def _add(self, seen: Observations, columns: Record | None = None, **facts: Any) -> None:
        record = columns or {_FACTS: np.frombuffer(json.dumps(facts).encode(), np.uint8)}
        self._records.append(record := record | (pack(seen) if self.shard else {}))
        if self.shard and self._logging:
            content = save(record)
            try:
                with _log_of(self.shard).open("ab") as file:
                    file.write(len(content).to_bytes(_LENGTH_BYTES) + content)
            except OSError:  # the disk is full, and memory still has it all
                self._logging = False

    def _facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"ending": "fault"}
        for record in self._records:
            facts |= json.loads(record[_FACTS].tobytes()) if _FACTS in record else {}
        return facts | {"interface": Interface.model_validate(facts["interface"])}


def recover(folder: Path) -> Iterator[Path]:
    """Store what a killed process has left. An episode that had not ended is a fault."""
    for log in sorted(folder.glob(f".*{_LOG}")):
        shard = log.with_name(log.name[1:].removesuffix(_LOG))
        take, new = Take(shard, [*_read(log)]), not shard.exists()
        take.store()
        if new and len(take):
            yield shard


def _log_of(shard: Path) -> Path:
    return shard.with_name(f".{shard.name}{_LOG}")


def _read(log: Path) -> Iterator[Record]:
    """Up to a record that is cut off."""
    with log.open("rb") as file, suppress(SafetensorError):
        while length := int.from_bytes(file.read(_LENGTH_BYTES)):
            yield load(file.read(min(length, log.stat().st_size)))
