"""Open a config's environments, on this machine's cores."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from embodied.config import EnvConfig, TaskConfig
from sims.adapters import open_envs
from sims.adapters.delayed import Delayed
from sims.adapters.many_tasks import ManyTasks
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
    with ExitStack() as stack:

        def opened(task: TaskConfig) -> Envs:
            options, limit = config.options | task.options, config.max_steps
            envs = open_envs(
                task.id or config.id or "",
                options,
                config.count,
                cores,
                limit,
                render,
                config.python,
            )
            stack.callback(envs.close)
            envs = Delayed(envs, config.latency) if config.latency else envs
            envs.instruction = task.instruction or config.instruction
            return envs

        envs = ManyTasks([*map(opened, config.tasks)]) if config.tasks else opened(config)
        envs.partial_resets = config.partial_resets
        yield envs
