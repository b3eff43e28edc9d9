"""`embodied/PushT-v0`: push a T across a table onto its outline."""

from typing import Any

from sims.push_t.task import PushT
from sims.task import TaskEnv, TaskVectorEnv


def make(render_mode: str | None = None) -> TaskEnv:
    return TaskEnv(PushT(size=1, threads=1), render_mode)


def make_vector(num_envs: int, threads: int = 0, **options: Any) -> TaskVectorEnv:
    """`threads=0` uses every core."""
    return TaskVectorEnv(PushT(num_envs, threads), **options)
