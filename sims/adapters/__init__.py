"""One adapter per source of environments."""

import importlib
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from embodied.spec import InputError
from embodied.spec.errors import install_hint
from embodied.spec.native import load_triton
from sims.adapters.guest import DEFAULT_MAX_STEPS, SUITES
from sims.adapters.guest_envs import GuestEnvs
from sims.adapters.gymnasium_envs import GymnasiumEnvs
from sims.adapters.process_pool import ProcessPool
from sims.adapters.task_envs import TaskEnvs
from sims.envs import Envs

MANISKILL = "maniskill"
_EXTRAS = {"gym_pusht": "pusht", "mani_skill": "maniskill"}


def open_envs(
    env_id: str,
    options: Mapping[str, Any],
    size: int,
    cores: int = 1,
    max_steps: int | None = None,
    render: bool = False,
    python: str | None = None,
) -> Envs:
    """Open `size` copies of a Gymnasium id, or of `module:Id`, spread over `cores`.

    With `python`, they run in that interpreter, which needs nothing of ours.
    """
    options = dict(options) | ({"render_mode": "rgb_array"} if render else {})
    module, _, name = env_id.rpartition(":")
    if module.endswith(".py") or "/" in module:
        raise InputError(f"Name a module, not a file: --env {Path(module).stem}:{name}")
    try:
        if python or name.partition("/")[0] in SUITES:
            return _spread(partial(GuestEnvs, python, env_id, options, max_steps), size, cores)
        if not name.startswith("embodied/"):  # another package may load GL at any moment
            load_triton()
        spec = _find(module, name)
        max_steps = max_steps or spec.max_episode_steps or DEFAULT_MAX_STEPS
        if str(spec.vector_entry_point) in ("sims.push_t:make_vector", "sims.arm:make_vector"):
            options |= {"threads": cores, "max_episode_steps": max_steps}
            return TaskEnvs(gymnasium.make_vec(spec, size, **options))
        if _is_maniskill(spec):
            from sims.maniskill.envs import ManiSkillEnvs, on_gpu

            make = partial(ManiSkillEnvs, module, spec.id, options, max_steps)
            return _spread(make, size, 1 if on_gpu(options) else cores)
        one = partial(gymnasium.make, spec, max_steps, disable_env_checker=True, **options)
        return _spread(partial(GymnasiumEnvs, one), size, cores)
    except (TypeError, ValueError, ImportError, gymnasium.error.Error) as error:
        raise InputError(
            f"Cannot make, reset and step the environment {env_id}: {error}"
        ) from error


def _spread(make: Callable[[int], Envs], size: int, cores: int) -> Envs:
    return make(size) if min(cores, size) == 1 else ProcessPool(make, size, min(cores, size))


def _is_maniskill(spec: EnvSpec) -> bool:
    registry = sys.modules.get("mani_skill.utils.registration")
    return registry is not None and spec.id in registry.REGISTERED_ENVS


def _find(module: str, name: str) -> EnvSpec:
    namespace, _, short_name = name.rpartition("/")
    modules = [module] if module else []
    if namespace == MANISKILL:
        modules, name = ["sims.maniskill.envs", *modules], short_name
    elif not module and namespace and name not in gymnasium.registry:
        modules = [namespace]  # packages such as gym_pusht register ids under their own name
    try:
        for each in modules:
            importlib.import_module(each)
        return gymnasium.spec(name)
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get(str(error.name).partition(".")[0])
        advice = install_hint(extra) if extra else "If another Python has it, set env.python."
        raise InputError(
            f"The environment {name} needs the module {error.name}, which is neither "
            f"installed nor in this folder. {advice}"
        ) from error
    except gymnasium.error.Error as error:
        raise InputError(f"Unknown environment {name}: {error}") from error
