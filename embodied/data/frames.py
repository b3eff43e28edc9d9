"""A sensor's values over one episode. They stay on disk, so data may be larger than memory."""

import hashlib
import math
import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from embodied.spec import InputError, Kind
from embodied.spec.observations import Shape, as_images, image_shape, kind_of

BLOCK_BYTES = 2**23


class Frames(ABC):
    """There is one per observation. If the source lacks the last, there is one fewer."""

    identity: str  # changes whenever the content may have
    place: str  # the feature and the episode, for messages

    @abstractmethod
    def blocks(self) -> Iterator[np.ndarray]:
        """All of them in order, a few at a time."""

    def at(self, step: int) -> np.ndarray:
        """Past the end, the last."""
        return deque(islice(chain.from_iterable(self.blocks()), step + 1), 1).pop()


@dataclass(frozen=True)
class EncodedFrames(Frames):
    """In an outside format, from which they can only be read in order."""

    name: str
    count: int
    decode: Callable[[], Iterator[np.ndarray]]
    identity: str
    place: str
    seek: Callable[[int], np.ndarray] | None = None  # if they can be read in any order after all

    def at(self, step: int) -> np.ndarray:
        return self.seek(min(step, self.count - 1)) if self.seek else super().at(step)

    def blocks(self) -> Iterator[np.ndarray]:
        found, what = 0, self.place
        try:
            for block in self.decode():
                found += len(block)
                is_image = kind_of(self.name, block.shape[1:]) is Kind.IMAGE
                yield as_images(block, what) if is_image else block.astype(np.float32)
        except (OSError, ValueError, RuntimeError, LookupError) as error:
            raise InputError(f"{what} cannot be read: {error}") from error
        if found != self.count:
            raise InputError(f"{what} has {found} frames, but the episode needs {self.count}.")


@dataclass(frozen=True)
class RawFrames(Frames):
    """Uncompressed, in part of a file. They are read, not mapped, so they never add to memory."""

    path: Path
    offset: int
    shape: Shape  # with the count first
    dtype: np.dtype[Any]
    identity: str
    place: str

    def blocks(self) -> Iterator[np.ndarray]:
        step = block_length(self.shape[1:], self.dtype)
        for first in range(0, self.shape[0], step):
            block = np.empty((min(step, self.shape[0] - first), *self.shape[1:]), self.dtype)
            self.read_into(block, first)
            yield block

    def at(self, step: int) -> np.ndarray:
        self.read_into(
            out := np.empty((1, *self.shape[1:]), self.dtype), min(step, self.shape[0] - 1)
        )
        return out[0]

    def read_into(self, out: np.ndarray, first: int) -> None:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            found = os.preadv(descriptor, [out.data], self.offset + first * out[0].nbytes)
        finally:
            os.close(descriptor)
        if found != out.nbytes:
            raise InputError(f"{self.path} is cut off.")


def held_frames(name: str, values: np.ndarray, place: str) -> EncodedFrames:
    identity = hashlib.sha256(values.tobytes()).hexdigest()
    return EncodedFrames(name, len(values), lambda: blocks(values), identity, place)


def blocks(values: np.ndarray | Frames) -> Iterator[np.ndarray]:
    return values.blocks() if isinstance(values, Frames) else slices(values, 0, len(values))


def slices(array: Any, start: int, stop: int) -> Iterator[np.ndarray]:
    """Of anything that is sliced like an array."""
    step = block_length(array.shape[1:], array.dtype)
    return (array[first : min(first + step, stop)] for first in range(start, stop, step))


def block_length(shape: Sequence[int], dtype: np.dtype[Any]) -> int:
    return max(BLOCK_BYTES // max(math.prod(shape) * dtype.itemsize, 1), 1)


def identity_of(path: Path, *part: object) -> str:
    status = path.stat()
    return repr((str(path.resolve()), status.st_size, status.st_mtime_ns, *part))


def feature_shape(name: str, shape: Sequence[int], source: object) -> Shape:
    """Once an image is in the one form that we keep."""
    shape = tuple(shape)
    is_image = kind_of(name, shape) is Kind.IMAGE
    return image_shape(shape, f"{name} in {source}") if is_image else shape
