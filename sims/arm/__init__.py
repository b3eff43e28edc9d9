"""Arm tasks on MuJoCo. These are the entry points that `sims.register_arm_task` names."""

from pkgutil import resolve_name
from typing import Any

from sims.arm.options import ArmOptions
from sims.task import Task, TaskEnv, TaskVectorEnv

_VECTOR_OPTIONS = ("max_episode_steps", "render_mode", "autoreset_mode")


def make(task: str, render_mode: str | None = None, **options: Any) -> TaskEnv:
    return TaskEnv(_simulation(task, 1, 1, options), render_mode)


def make_vector(task: str, num_envs: int, threads: int = 0, **options: Any) -> TaskVectorEnv:
    """`threads=0` uses every core."""
    vector = {key: options.pop(key) for key in _VECTOR_OPTIONS if key in options}
    return TaskVectorEnv(_simulation(task, num_envs, threads, options), **vector)


def _simulation(task: str, size: int, threads: int, options: dict[str, Any]) -> Task:
    checked = ArmOptions.check(options)
    from sims.arm.simulation import ArmSimulation  # loads torch, so after the check

    return ArmSimulation(resolve_name(task)(), size, threads, checked)
