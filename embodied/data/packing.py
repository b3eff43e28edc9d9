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
    frames: list[np.ndarray]  # each of bytes


def codec_for(shape: tuple[int, ...], dtype: Any) -> str:
    return "jpeg" if dtype == np.uint8 and np.prod(shape) > 3 * MAX_LOSSLESS_PIXELS else "zlib"


def compress(frame: np.ndarray) -> bytes:
    frame = np.ascontiguousarray(frame)
    if codec_for(frame.shape, frame.dtype) == "zlib":
        return zlib.compress(frame.data, 1)
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=QUALITY)
    return file.getvalue()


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
        for some in batched(pairwise(bounds), block_length(shape, dtype), strict=False):
            yield np.stack([frame(file.read(end - start)) for start, end in some])
