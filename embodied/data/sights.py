"""Stored episodes as a VLA sees them."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from embodied.data.episode import Episode
from embodied.data.frames import Frames
from embodied.spec import STATE, InputError, Observations
from policies.policy import Policy
from policies.vla.base import Entry
from policies.vla.policy import SUMMARY, VlaPolicy
from policies.vla.prefixes import Sight, Source, entries

FITTING_STEPS = 512

_sources: WeakKeyDictionary[Episode, dict[tuple[str, ...], Source]] = WeakKeyDictionary()


def stride_of(policy: Policy, episode: Episode) -> int:
    """Between the steps that are learned from. A VLA has read a rollout's decisions already."""
    if not isinstance(policy, VlaPolicy) or episode.helped:
        return 1
    execute = policy.config.execute
    return math.gcd(policy.vla.tuning.stride, execute) if episode.by_operator.all() else execute


def source_of(policy: VlaPolicy, episode: Episode) -> Source:
    known = _sources.setdefault(episode, {})
    if policy.cameras not in known:
        if episode.task is None:
            raise InputError("A VLA needs an instruction, and an episode has none.")
        sight = partial(_sight, episode.observations, policy.cameras, episode.task)
        known[policy.cameras] = Source(len(episode) + 1, sight)
    return known[policy.cameras]


def summaries(policy: VlaPolicy, episode: Episode) -> Tensor:
    """(T + 1, SUMMARY). They are zero at the steps that nothing learns from."""
    found = torch.zeros(len(episode) + 1, SUMMARY, device=policy.device)
    if policy.summary.fitted:
        last = range(len(episode) - (not episode.has_last_observation), len(episode) + 1)
        steps = sorted({*range(0, len(episode), stride_of(policy, episode)), *last})
        for some in batched(steps, policy.vla.tuning.rows_at_once, strict=False):
            found[[*some]] = policy.summary(_entries(policy, [(episode, step) for step in some]))
    return found


def fit_summary(policy: VlaPolicy, episodes: Sequence[Episode]) -> None:
    """And the scale of the state, which only critics and the residual read this way."""
    policy.summary.fit(sampled_entries(policy, episodes))
    policy.encoder.cpu().fit([e.observations[STATE].reshape(len(e) + 1, -1) for e in episodes])
    policy.encoder.to(policy.device)


def sampled_entries(policy: VlaPolicy, episodes: Sequence[Episode]) -> Iterator[Entry]:
    places = [(e, step) for e in episodes for step in range(0, len(e), stride_of(policy, e))]
    some = places[:: -(-len(places) // FITTING_STEPS)]
    for part in batched(some, policy.vla.tuning.rows_at_once, strict=False):
        yield from _entries(policy, part)


def _entries(policy: VlaPolicy, places: Sequence[tuple[Episode, int]]) -> list[Entry]:
    return entries(policy.vla, [(source_of(policy, e), step) for e, step in places], policy.device)


def _sight(seen: Observations, cameras: Sequence[str], task: str, step: int) -> Sight:
    state = np.asarray(seen[STATE][step], np.float32).ravel()
    frames = (seen[name] for name in cameras)
    return Sight(state, [x.at(step) if isinstance(x, Frames) else x[step] for x in frames], task)
