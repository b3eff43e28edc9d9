"""A collector outside any run, for `embodied eval` and `embodied collect`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from rich.console import Console
from rich.progress import Progress

from embodied.config import Config, EnvConfig
from embodied.inputs import core_count, environments
from embodied.rollout.collector import Collector
from embodied.run_folder import config_around
from embodied.spec import InputError
from policies.policy import Policy
from policies.saving import load_policy


@contextmanager
def open_collector(
    policy_path: Path | None, env_id: str | None, seed: int, folder: Path | None = None
) -> Iterator[tuple[Collector, Policy | None]]:
    """Unless `env_id` names another, the environment is that of the policy's run."""
    policy = load_policy(policy_path) if policy_path else None
    run = config_around(policy_path) if policy_path else None
    config = (
        run.env
        if isinstance(run, Config) and env_id in (None, run.env.id)
        else EnvConfig(id=env_id)
    )
    cores = core_count(run.cores if run else None)
    torch.set_num_threads(cores)
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("episodes")
    with environments(config, cores) as envs, bar:
        if envs is None:
            raise InputError("Name the environment with --env.")
        if policy:
            policy.interface.require(
                envs.interface, f"the policy {policy_path}", f"the environment {config.id}"
            )
        yield (
            Collector(
                envs,
                seed,
                folder,
                lambda _, done, total: bar.update(task, completed=done, total=total),
            ),
            policy,
        )
