"""What each outside format is read into, and how that becomes episodes."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from embodied.data.episode import Episode, Outcome
from embodied.data.frames import Frames
from embodied.spec import ACTION, InputError, Observations

REWARD, SUCCESS, TERMINATED = "reward", "success", "terminated"


class Recording(NamedTuple):
    observations: Observations  # one per action, or one more
    signals: dict[str, np.ndarray]  # the actions, and any of REWARD, SUCCESS and TERMINATED
    task: str | None = None


def split(
    states: Observations, signals: Mapping[str, np.ndarray], ends: np.ndarray, source: str
) -> list[Recording]:
    """Cut up columns that hold all steps end to end."""
    for name, values in {**states, **signals}.items():
        if len(ends):
            require_length(name, len(values), ends[-1], source)
    return [
        Recording(
            {name: values[start:end] for name, values in states.items()},
            {name: values[start:end] for name, values in signals.items()},
        )
        for start, end in pairwise([0, *ends])
    ]


def require_length(name: str, length: int, steps: int, source: str) -> None:
    if length != steps:
        raise InputError(
            f"{source} is cut off or inconsistent: its episodes have {steps} steps in all, "
            f"but {name} has {length}."
        )


def to_episodes(recordings: Sequence[Recording], source: str) -> list[Episode]:
    places = [f"Episode {index} of {source}" for index in range(len(recordings))]
    signals = [_flat(r.signals, where) for r, where in zip(recordings, places, strict=True)]
    if _rewards_mark_success(signals):
        signals = [own | {SUCCESS: own[REWARD]} for own in signals]
    return list(map(_episode, recordings, signals, places, strict=True))


def _flat(signals: Mapping[str, np.ndarray], where: str) -> dict[str, np.ndarray]:
    steps = len(signals[ACTION])
    if not steps:
        raise InputError(f"{where} has no steps.")
    flat: dict[str, np.ndarray] = {ACTION: signals[ACTION].reshape(steps, -1).astype(np.float32)}
    for name in signals.keys() - {ACTION}:
        values = flat[name] = signals[name].ravel().astype(np.float32)
        if len(values) != steps:
            raise InputError(
                f"{where} has {name} of shape {signals[name].shape}, not one number for each of "
                f"its {steps} actions."
            )
        if name != REWARD and not np.isfinite(values).all():
            raise InputError(f"{where} has a NaN or an infinity in {name}.")
    return flat


def _rewards_mark_success(episodes: Sequence[Mapping[str, np.ndarray]]) -> bool:
    """Whether the only reward is a 1 on the last step of some episodes."""
    if any(SUCCESS in own or REWARD not in own for own in episodes):
        return False
    lasts = {own[REWARD][-1] for own in episodes}
    return {1} <= lasts <= {0, 1} and not any(own[REWARD][:-1].any() for own in episodes)


def _episode(recording: Recording, signals: Mapping[str, np.ndarray], where: str) -> Episode:
    steps, observations, lengths = len(signals[ACTION]), {}, set()
    for name, values in recording.observations.items():
        lazy = isinstance(values, Frames)
        lengths.add(length := values.count if lazy else len(values))
        if length not in (steps, steps + 1) or len(lengths) > 1:
            raise InputError(f"{where} has {steps} actions, but {length} frames of {name}.")
        with_last = np.arange(steps + 1).clip(max=length - 1)
        observations[name] = values if lazy else values[with_last].astype(np.float32)
    early = np.flatnonzero(signals.get(SUCCESS, np.zeros(1))[:-1])
    return Episode(
        observations,
        signals[ACTION],
        _outcome(signals),
        judged=SUCCESS in signals,
        rewards=signals.get(REWARD),
        has_last_observation=lengths == {steps + 1},
        success_step=int(early[0]) if len(early) else None,
        task=recording.task,
    )


def _outcome(signals: Mapping[str, np.ndarray]) -> Outcome:
    if SUCCESS in signals and signals[SUCCESS].any():
        return Outcome.SUCCESS
    if TERMINATED in signals and signals[TERMINATED][-1]:
        return Outcome.TERMINATED
    return Outcome.TIME_LIMIT if SUCCESS in signals else Outcome.UNKNOWN
