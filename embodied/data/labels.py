"""Outcomes that a person sets afterwards. They lie beside the episodes, which never change."""

import json
from dataclasses import replace
from pathlib import Path

from embodied import files
from embodied.data.episode import Episode, Outcome
from embodied.spec import InputError

OUTCOMES = {"success": Outcome.SUCCESS, "failure": Outcome.TERMINATED, "discard": Outcome.DISCARDED}
ORIGINAL = "original"


def read(shard: Path) -> dict[str, str]:
    """By each episode's place in the file."""
    if not (path := _beside(shard)).exists():
        return {}
    try:
        labels = dict(json.loads(path.read_bytes()))
        if not {*labels.values()} <= OUTCOMES.keys():
            raise ValueError(f"each label must be one of {', '.join(OUTCOMES)}")
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    return labels


def write(shard: Path, index: int, label: str) -> None:
    labels = read(shard) | {str(index): label}
    files.write_json(
        _beside(shard), {key: each for key, each in labels.items() if each != ORIGINAL}
    )


def labelled(episode: Episode, label: str | None) -> Episode:
    if label is None:
        return episode
    first = episode.success_step if label == "success" else None
    return replace(
        episode, outcome=OUTCOMES[label], judged=True, recognised=None, success_step=first
    )


def _beside(shard: Path) -> Path:
    return shard.with_suffix(".labels.json")
