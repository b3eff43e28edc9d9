"""Every random stream has a name. Episodes for training, trials and tests never share a seed."""

import hashlib
from enum import Enum

import torch


class Purpose(Enum):
    """Ranges of episode seeds. They leave out the small numbers that people record with."""

    TRAINING = range(2**20, 2**29)
    TRIAL = range(2**29, 2**30)  # decides what a stage hands on
    TEST = range(2**30, 2**31)  # only ever reported


def derive(*name: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(name).encode(), digest_size=7).digest())


def episode_seeds(purpose: Purpose, count: int, *name: object) -> list[int]:
    pool, first = purpose.value, derive(*name)
    return [pool[(first + index) % len(pool)] for index in range(count)]


def seed_torch(*name: object) -> None:
    # torch.manual_seed visits every backend, which is too slow to do before each update.
    torch.default_generator.manual_seed(derive(*name))
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(derive(*name))
