"""What a policy makes of each observation of stored episodes."""

import hashlib
from collections.abc import Iterable, Iterator
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from embodied.data.episode import Episode
from embodied.data.frames import blocks
from embodied.data.sights import source_of, summaries
from embodied.spec.observations import PRIVILEGED
from policies.network import hidden_precision
from policies.normalisation import windows
from policies.policy import Policy
from policies.vla.policy import VlaPolicy

FRAMES_AT_ONCE = 64

# Sensors are frozen after imitation, so an episode's frames are encoded once, not once per stage.
# It holds one result per living episode, under a digest of the weights that gave it.
_percepts: WeakKeyDictionary[Episode, tuple[bytes, Tensor]] = WeakKeyDictionary()


def observe(policy: Policy, episodes: Iterable[Episode]) -> Iterator[tuple[Tensor, Tensor]]:
    """For each episode, the training context and the anchor at its T + 1 observations."""
    history, version = policy.config.history, _version(policy)
    width = sum(encoder.spec.size for encoder in policy.encoders)
    for episode in episodes:
        steps = windows(np.arange(len(episode) + 1), history, 1 - history)
        known = episode.observations.get(PRIVILEGED)
        percepts = _perceive(policy, episode, version)[steps]
        context, anchor = policy.encode(percepts, None if known is None else known[steps])
        context = F.pad(context, (0, width - context.shape[1]))
        if isinstance(policy, VlaPolicy):
            context = torch.cat([context, source_of(policy, episode).pointers(policy.device)], 1)
        yield context, anchor


@torch.no_grad()
def _perceive(policy: Policy, episode: Episode, version: bytes) -> Tensor:
    states = policy.states(episode.observations, [len(episode) + 1])
    if not version:
        return states
    if episode not in _percepts or _percepts[episode][0] != version:
        sensed = [summaries(policy, episode)] if isinstance(policy, VlaPolicy) else []
        for name, encoder in policy.sensors.items() if policy.sensors else ():
            views: list[Tensor] = []
            for block in blocks(episode.observations[name]):
                for frames in torch.from_numpy(block).to(policy.device).split(FRAMES_AT_ONCE):
                    first = sum(map(len, views))
                    with hidden_precision(torch.float32):  # as when it is deployed
                        views.append(
                            encoder(encoder.prepare(frames), states[first:][: len(frames)])
                        )
            # A source that lacks the last observation repeats the one before.
            sensed.append(torch.cat([*views, views[-1][-1:]])[: len(states)])
        _percepts[episode] = version, torch.cat([states, *sensed], 1)
    return _percepts[episode][1]


def _version(policy: Policy) -> bytes:
    """Empty if there is nothing to sense."""
    facts: tuple[object, ...]
    if isinstance(policy, VlaPolicy):
        facts, tensors = (
            (policy.vla.version(), policy.vla.tuning.stride),
            policy.summary.state_dict(),
        )
    elif policy.sensors:
        facts, tensors = (policy.config.images, policy.config.points), policy.sensors.state_dict()
    else:
        return b""
    digest = hashlib.sha256(repr((*facts, policy.device)).encode())
    for tensor in tensors.values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.digest()
