"""Outside formats keep all steps end to end, one column per feature. This cuts them up."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from embodied.data.episode import Episode, Outcome
from embodied.spec import ACTION, InputError, Observations

REWARD, SUCCESS, TERMINATED = "reward", "success", "terminated"


def split_episodes(
    observations: Observations, signals: Mapping[str, np.ndarray], ends: np.ndarray, source: str
) -> list[Episode]:
    """`signals` holds the actions and any of REWARD, SUCCESS and TERMINATED."""
    if not len(ends):
        return []
    if (short := np.flatnonzero(np.diff(ends, prepend=0) <= 0)).size:
        raise InputError(f"Episode {short[0]} of {source} has no steps.")
    for name, values in {**observations, **signals}.items():
        if len(values) != ends[-1]:
            raise InputError(
                f"{source} is cut off or inconsistent: its episodes have {ends[-1]} steps in all, "
                f"but {name} has {len(values)}."
            )
    actions = signals[ACTION].reshape(ends[-1], -1).astype(np.float32)
    per_step = {name: values for name, values in signals.items() if name != ACTION}
    for name, values in per_step.items():
        if values.size != len(values):
            raise InputError(f"{source} has {name} of shape {values.shape[1:]}, not one number.")
        if name != REWARD and not np.isfinite(values).all():
            episode = np.searchsorted(ends, np.argmin(np.isfinite(values)), "right")
            raise InputError(f"Episode {episode} of {source} has a NaN or an infinity in {name}.")
    flat = {name: values.ravel().astype(np.float32) for name, values in per_step.items()}
    if SUCCESS not in flat and REWARD in flat and _marks_success(flat[REWARD], ends):
        flat[SUCCESS] = flat[REWARD]

    episodes = []
    for start, end in pairwise([0, *ends]):
        with_last = np.arange(start, end + 1).clip(max=end - 1)
        own = {name: values[start:end] for name, values in flat.items()}
        episodes.append(
            Episode(
                {
                    name: values[with_last].astype(np.float32)
                    for name, values in observations.items()
                },
                actions[start:end],
                _outcome(own),
                judged=SUCCESS in own,
                rewards=own.get(REWARD),
                has_last_observation=False,
                success_step=_early_success(own),
            )
        )
    return episodes


def _marks_success(rewards: np.ndarray, ends: np.ndarray) -> bool:
    """Whether the only reward is a 1 on the last step of some episodes."""
    paid = np.flatnonzero(rewards)
    return bool(len(paid) and (rewards[paid] == 1).all() and np.isin(paid + 1, ends).all())


def _early_success(signals: Mapping[str, np.ndarray]) -> int | None:
    early = np.flatnonzero(signals.get(SUCCESS, np.zeros(1))[:-1])
    return int(early[0]) if len(early) else None


def _outcome(signals: Mapping[str, np.ndarray]) -> Outcome:
    if SUCCESS in signals and signals[SUCCESS].any():
        return Outcome.SUCCESS
    if TERMINATED in signals and signals[TERMINATED][-1]:
        return Outcome.TERMINATED
    return Outcome.TIME_LIMIT if SUCCESS in signals else Outcome.UNKNOWN
