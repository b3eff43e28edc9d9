"""Random batches of prepared frames, with the states and chunks that go with them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from embodied.data.episode import Episode
from embodied.data.experience import lessons_of
from embodied.data.frames import RawFrames
from policies.policy import Policy

FORESIGHT = (4, 10, 25)  # steps ahead


class Batch(NamedTuple):
    states: Tensor  # (batch, history, size)
    frames: dict[str, Tensor]  # (batch * history, ...)
    chunks: Tensor
    taught: Tensor
    futures: Tensor  # (batch, len(FORESIGHT), size): the states to come


class Demonstrations:
    def __init__(self, policy: Policy, episodes: Sequence[Episode]) -> None:
        assert policy.sensors is not None
        self._frames = {n: [e.observations[n] for e in episodes] for n in policy.sensors.names}
        self._history, self._device = policy.config.history, policy.device
        states = [policy.states(e.observations, [len(e) + 1]) for e in episodes]
        self._states = torch.cat(states)
        anchors = map(policy.codec.anchor, states)
        lessons = [lessons_of(policy, *pair) for pair in zip(episodes, anchors, strict=True)]
        steps, chunks, taught = zip(*lessons, strict=True)
        self._chunks, self._taught = torch.cat(chunks), torch.cat(taught)
        self._lengths = np.array([len(episode) for episode in episodes])
        self._ends = self._lengths.cumsum()
        self._rows = np.concatenate([*map(np.add, steps, self._ends - self._lengths, strict=True)])

    def draw(self, count: int) -> Batch:
        picked = torch.randint(len(self._rows), (count,))
        rows = self._rows[picked.numpy()]
        episodes = np.searchsorted(self._ends, rows, "right")
        firsts = (self._ends - self._lengths)[episodes]
        steps = (rows - firsts)[:, None]
        window = (steps + np.arange(1 - self._history, 1)).clip(0)
        ahead = np.minimum(steps + FORESIGHT, self._lengths[episodes, None])
        start = (firsts + episodes)[:, None]  # each episode has one state more than it has steps
        frames = {
            name: torch.from_numpy(_windows(sources, episodes, window)).to(self._device)
            for name, sources in self._frames.items()
        }
        chunks, taught = self._chunks[picked], self._taught[picked]
        return Batch(
            self._states[start + window], frames, chunks, taught, self._states[start + ahead]
        )


def _windows(sources: Sequence[RawFrames], episodes: np.ndarray, steps: np.ndarray) -> np.ndarray:
    out = np.empty((*steps.shape, *sources[0].shape[1:]), sources[0].dtype)
    repeats = (steps[:, 1:] == 0).sum(1)  # of an episode's first frame, before it
    for window, episode, first, before in zip(
        out, episodes.tolist(), steps[:, 0].tolist(), repeats.tolist(), strict=True
    ):
        sources[episode].read_into(window[before:], first)
        if before:
            window[:before] = window[before]
    return out.reshape(-1, *out.shape[2:])
