"""Decoding, through PyAV's own FFmpeg."""

from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import numpy as np

FRAMES_AT_ONCE = 16


def decode(path: Path, start: float, stop: float) -> Iterator[np.ndarray]:
    """The frames from `start` up to `stop` seconds, as RGB."""
    return map(np.stack, batched(_frames(path, start, stop), FRAMES_AT_ONCE, strict=False))


def _frames(path: Path, start: float, stop: float) -> Iterator[np.ndarray]:
    import av
    from av.video.reformatter import VideoReformatter

    converter = VideoReformatter()  # kept, since setting one up takes longer than using it
    try:
        with path.open("rb") as file, av.open(file, "r", format="mp4") as video:
            stream = video.streams.video[0]
            stream.thread_count = 1  # episodes are decoded side by side
            if start > 0:
                video.seek(int(start * av.time_base))  # to the key frame before
            for frame in video.decode(stream):
                if frame.time >= stop:
                    break
                if frame.time >= start:
                    yield converter.reformat(frame, format="rgb24").to_ndarray()
    except av.FFmpegError as error:
        raise ValueError(f"{path}: {error.strerror}") from error
