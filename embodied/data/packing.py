"""A robot's frames, each compressed on its own: large images as JPEG, the rest without loss."""

import io
import zlib
from collections.abc import Iterator, Sequence
from itertools import batched, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from embodied.data.frames import block_length

MAX_LOSSLESS_PIXELS = 128 * 128
QUALITY = 92


class Packed(NamedTuple):
    codec: str  # "jpeg" or "zlib"
    frames: list[bytes]

    @classmethod
    def like(cls, frame: np.ndarray) -> "Packed":
        large_image = frame.dtype == np.uint8 and frame.size > 3 * MAX_LOSSLESS_PIXELS
        return cls("jpeg" if large_image else "zlib", [])

    def add(self, frame: np.ndarray) -> None:
        frame = np.ascontiguousarray(frame)
        if self.codec == "zlib":
            self.frames.append(zlib.compress(frame.data, 1))
            return
        file = io.BytesIO()
        Image.fromarray(frame).save(file, "JPEG", quality=QUALITY)
        self.frames.append(file.getvalue())


def unpack(
    path: Path, bounds: Sequence[int], codec: str, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> Iterator[np.ndarray]:
    """Blocks of the frames that lie between those offsets of the file."""

    def frame(content: bytes) -> np.ndarray:
        if codec == "jpeg":
            return np.asarray(Image.open(io.BytesIO(content), formats=["JPEG"])).reshape(shape)
        try:
            raw = zlib.decompressobj().decompress(content, int(np.prod(shape)) * dtype.itemsize)
        except zlib.error as error:
            raise ValueError(str(error)) from error
        return np.frombuffer(raw, dtype).reshape(shape)

    with path.open("rb") as file:
        file.seek(bounds[0])
        for some in batched(pairwise(bounds), block_length(shape, dtype)):
            yield np.stack([frame(file.read(end - start)) for start, end in some])
