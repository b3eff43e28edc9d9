"""A context is one row of numbers, and a prefix is far larger. So a context only points to one.

Its last two entries are the number of a `Source` and a row in it. A frozen backbone's prefixes are
kept in one cache, under the observation's content. Others are computed when they are asked for.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched, count
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from policies.vla.base import Entry, Prefix, Sights, Vla

POINTER = 2  # entries of a context
_EXACT = 2**24  # float32 holds the integers below it


class Sight(NamedTuple):
    state: np.ndarray
    images: Sequence[np.ndarray]
    task: str

    def digest(self) -> bytes:
        import xxhash

        digest = xxhash.xxh3_128(self.task.encode())
        for values in (self.state, *self.images):
            digest.update(np.ascontiguousarray(values))
        return digest.digest()


class Cache:
    """It forgets what was used longest ago."""

    def __init__(self) -> None:
        self.limit = self.used = 0  # bytes
        self.filling = True
        self._entries: OrderedDict[tuple[object, bytes], Entry] = OrderedDict()

    def get(self, key: tuple[object, bytes]) -> Entry | None:
        if entry := self._entries.get(key):
            self._entries.move_to_end(key)
        return entry

    def put(self, key: tuple[object, bytes], entry: Entry) -> None:
        if self.filling and key not in self._entries:
            self._entries[key] = entry
            self.used += entry.memory.nbytes
            self._trim()

    @contextmanager
    def limited_to(self, gigabytes: float) -> Iterator[None]:
        self.limit = round(1e9 * gigabytes)
        try:
            yield
        finally:
            self.limit = 0
            self._trim()

    @contextmanager
    def closed(self) -> Iterator[None]:
        """For observations that nothing will learn from."""
        self.filling = False
        try:
            yield
        finally:
            self.filling = True

    def _trim(self) -> None:
        while self.used > self.limit:
            self.used -= self._entries.popitem(last=False)[1].memory.nbytes


CACHE = Cache()
_sources: WeakValueDictionary[int, Source] = WeakValueDictionary()
_numbers = count()


class Source:
    """Observations that contexts point to. Whoever holds those contexts must hold this too."""

    def __init__(
        self,
        size: int,
        sight: Callable[[int], Sight] | None = None,
        entries: Sequence[Entry] = (),
    ) -> None:
        """Stored observations can be read again. Those being acted on bring their `entries`."""
        self._sight, self.entries = sight, entries
        self._digests: list[bytes | None] = [None] * size
        self._number = next(n % _EXACT for n in _numbers if n % _EXACT not in _sources)
        _sources[self._number] = self

    def pointers(self, device: torch.device) -> Tensor:
        rows = torch.arange(len(self._digests), dtype=torch.float32, device=device)
        return torch.stack([torch.full_like(rows, self._number), rows], 1)

    def sight(self, row: int) -> Sight:
        assert self._sight is not None
        return self._sight(row)

    def digest(self, row: int) -> bytes:
        digest = self._digests[row] = self._digests[row] or self.sight(row).digest()
        return digest


def glance(vla: Vla, sights: Sights) -> Source:
    """Read observations that are to be acted on now."""
    size, step = len(sights.tasks), vla.tuning.rows_at_once
    parts = (sights.part(slice(first, first + step)) for first in range(0, size, step))
    found = [entry for part in parts for entry in read_entries(vla, part)]
    if CACHE.limit and CACHE.filling and not vla.backbone_learns:
        owner, columns = _owner(vla), (x.numpy(force=True) for x in (sights.states, *sights.images))
        for entry, task, state, *images in zip(found, sights.tasks, *columns, strict=True):
            CACHE.put((owner, Sight(state, images, task).digest()), entry)
    return Source(size, entries=found)


def recall(vla: Vla, context: Tensor) -> Prefix:
    places = [(_sources[number], row) for number, row in context[:, -POINTER:].long().tolist()]
    if vla.backbone_learns and not places[0][0].entries:
        return vla.read(_gathered(places, context.device))
    memories, states = zip(*entries(vla, places, context.device), strict=True)
    lengths = torch.tensor([len(memory) for memory in memories], device=context.device)
    even = len({len(memory) for memory in memories}) == 1
    memory = torch.stack(memories) if even else pad_sequence([*memories], batch_first=True)
    mask = torch.arange(memory.shape[1], device=context.device) < lengths[:, None]
    return Prefix(memory, mask, torch.stack(states))


def entries(vla: Vla, places: Sequence[tuple[Source, int]], device: torch.device) -> list[Entry]:
    found, owner = {}, None if vla.backbone_learns else _owner(vla)
    for source, row in places:
        if source.entries:
            found[source, row] = source.entries[row]
        elif owner and (entry := CACHE.get((owner, source.digest(row)))):
            found[source, row] = entry
    unread = dict.fromkeys(place for place in places if place not in found)
    for some in batched(unread, vla.tuning.rows_at_once, strict=False):
        for (source, row), entry in zip(
            some, read_entries(vla, _gathered(some, device)), strict=True
        ):
            found[source, row] = entry
            if owner:
                CACHE.put((owner, source.digest(row)), entry)
    return [found[place] for place in places]


def _owner(vla: Vla) -> tuple[bytes, torch.device]:
    return vla.version(), next(vla.parameters()).device


def read_entries(vla: Vla, sights: Sights) -> list[Entry]:
    with torch.inference_mode(False), torch.no_grad():  # training will use them
        prefix = vla.read(sights)
        rows = zip(prefix.memory, prefix.mask.cpu(), prefix.states, strict=True)
        return [
            Entry(memory.clone() if mask.all() else memory[mask], state.clone())
            for memory, mask, state in rows
        ]


def _gathered(places: Sequence[tuple[Source, int]], device: torch.device) -> Sights:
    states, images, tasks = zip(*(source.sight(row) for source, row in places), strict=True)
    stacked = [
        torch.from_numpy(np.stack(x)).to(device) for x in (states, *zip(*images, strict=True))
    ]
    return Sights(stacked[0], stacked[1:], list(tasks))
