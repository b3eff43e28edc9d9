"""One adapter per source of environments."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from embodied.spec import InputError
from sims.adapters.gymnasium_envs import GymnasiumEnvs
from sims.adapters.process_pool import ProcessPool
from sims.adapters.task_envs import TaskEnvs
from sims.envs import Envs

DEFAULT_MAX_STEPS = 1000  # for environments that are registered without a limit
_INSTALL = {"gym_pusht": " In embodied's checkout, run: pip install '.[pusht]'"}


def open_envs(
    env_id: str,
    options: Mapping[str, Any],
    size: int,
    cores: int = 1,
    max_steps: int | None = None,
    render: bool = False,
) -> Envs:
    """Open `size` copies of a Gymnasium id, or of `module:Id`, spread over `cores`."""
    spec = _find(env_id)
    max_steps = max_steps or spec.max_episode_steps or DEFAULT_MAX_STEPS
    options = dict(options)
    try:
        if str(spec.vector_entry_point).endswith(":make_vector") and spec.namespace == "embodied":
            options |= {"threads": cores, "max_episode_steps": max_steps}
            return TaskEnvs(gymnasium.make_vec(spec, size, **options))
        if render:
            options["render_mode"] = "rgb_array"
        if min(cores, size) == 1:
            return GymnasiumEnvs(spec, options, size, max_steps)
        return ProcessPool(spec, options, size, max_steps, min(cores, size))
    except (TypeError, ValueError, ImportError, gymnasium.error.Error) as error:
        raise InputError(
            f"Cannot make, reset and step the environment {env_id}: {error}"
        ) from error


def _find(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module.endswith(".py") or "/" in module:
        raise InputError(f"Name a module, not a file: --env {Path(module).stem}:{name}")
    namespace = name.rpartition("/")[0]
    # Packages such as gym_pusht register their ids, under their own name, when they are imported.
    if not module and namespace and name not in gymnasium.registry:
        module = namespace
    try:
        if module:
            importlib.import_module(module)
        return gymnasium.spec(name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"The environment {env_id} needs the module {error.name}, which is neither "
            f"installed nor in this folder.{_INSTALL.get(str(error.name), '')}"
        ) from error
    except gymnasium.error.Error as error:
        raise InputError(f"Unknown environment {env_id}: {error}") from error
