"""Open a config's environments, on this machine's cores."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from embodied.config import EnvConfig
from sims.adapters import open_envs
from sims.adapters.delayed import Delayed
from sims.envs import Envs

MAX_DEFAULT_CORES = 8  # these networks are too small to gain from more


def core_count(wanted: int | None) -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return wanted or min(usable or 1, MAX_DEFAULT_CORES)


@contextmanager
def environments(config: EnvConfig, cores: int, render: bool = False) -> Iterator[Envs | None]:
    if config.id is None:
        yield None
        return
    limit = config.max_steps
    with closing(
        open_envs(config.id, config.options, config.count, cores, limit, render, config.python)
    ) as prompt:
        envs = Delayed(prompt, config.latency) if config.latency else prompt
        envs.instruction = config.instruction
        yield envs
