"""Videos of test episodes, made by replaying their actions."""

import io
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import Image

from embodied.config import EnvConfig
from embodied.data.episode import Episode
from embodied.simulators import environments
from embodied.spec import USUAL_RATE_HZ

MAX_FRAMES = 120
MAX_SIDE = 256  # pixels
SPEED_UP = 2


class Clip(NamedTuple):
    webp: bytes
    steps: int
    succeeded: bool  # in the replay, which is what the viewer sees


def film(config: EnvConfig, episodes: Sequence[Episode]) -> list[Clip]:
    """In a process of its own, since a missing or broken GL can crash whoever draws."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_film, config, episodes).result()


def _film(config: EnvConfig, episodes: Sequence[Episode]) -> list[Clip]:
    clips, only = [], np.array([0])
    with environments(config.model_copy(update={"count": 1}), 1, render=True) as envs:
        assert envs is not None

        def picture() -> Image.Image:
            pixels = envs.render()
            if pixels is None:
                raise RuntimeError("the environment has no rgb_array render mode")
            image = Image.fromarray(pixels)
            image.thumbnail((MAX_SIDE, MAX_SIDE))
            return image

        stride = -(-max(map(len, episodes)) // MAX_FRAMES)
        frame_ms = round(1e3 * stride / SPEED_UP / (envs.interface.action.rate_hz or USUAL_RATE_HZ))
        for episode in episodes:
            assert episode.seed is not None
            envs.reset(only, [episode.seed])
            frames, length = [picture()], 0
            for first in range(0, len(episode), stride):
                steps = envs.step(only, episode.actions[None, first : first + stride])
                frames.append(picture())
                length += int(steps.lengths[0])
                if steps.ended[0]:
                    break
            buffer, durations = io.BytesIO(), [frame_ms] * (len(frames) - 1) + [1500]
            frames[0].save(
                buffer,
                "webp",
                save_all=True,
                append_images=frames[1:],
                duration=durations,
                method=0,
            )
            clips.append(Clip(buffer.getvalue(), length, bool(steps.success[0])))
    return clips
