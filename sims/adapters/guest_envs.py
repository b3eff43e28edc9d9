"""Environments that live in another Python environment, since they pin other versions."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from embodied.spec import STATE, SUCCESS_KEYS, InputError, Observations, TrainingError
from sims.adapters import guest
from sims.adapters.guest import wire
from sims.adapters.guest.playing import Step
from sims.adapters.gymnasium_envs import GymnasiumEnvs
from sims.task import Operator

# The current folder and ours go last on the path, so that they hide no module of theirs.
_PROGRAM = """
import os, sys
sys.path[:] = [*filter(None, sys.path), os.getcwd(), sys.argv[1]]
from guest.server import serve
serve(int(sys.argv[2]))
"""


class GuestEnvs(GymnasiumEnvs):
    def __init__(
        self,
        python: str | None,
        env_id: str,
        options: Mapping[str, Any],
        max_steps: int | None,
        size: int,
    ) -> None:
        self._pipe, theirs = Pipe()
        folder, descriptor = Path(guest.__file__).parents[1], theirs.fileno()
        with theirs:
            self._process = subprocess.Popen(
                [_interpreter(python), "-c", _PROGRAM, folder, str(descriptor)],
                stdin=subprocess.DEVNULL,
                stdout=2,  # what a simulator prints must not end up in JSON
                pass_fds=[descriptor],
            )
        try:
            super().__init__(lambda: _Proxy(self._call, env_id, options, max_steps), size)
        except Exception as error:
            self.close()
            if not isinstance(error, TrainingError):
                raise
            package = guest.SUITES.get(env_id.partition("/")[0], "gymnasium PACKAGE")
            advice = (
                f" Give it an environment of its own: python3 -m venv DIR && DIR/bin/pip install "
                f"{package}, and then add env.python=DIR"
            ) * ("ModuleNotFound" in str(error) or self._process.returncode != 0)
            raise InputError(f"Cannot open {env_id}. {error}.{advice}") from error

    def operator(self, size: int, rng: np.random.Generator) -> Operator:
        if self._call("expert", np.zeros((0, 1))) is None:
            return super().operator(size, rng)
        return _Expert(self._call)

    def close(self) -> None:
        self._pipe.close()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def _play(self, index: int, actions: np.ndarray) -> list[Step]:
        proxy = self._envs[index]
        assert isinstance(proxy, _Proxy)
        steps: list[Step] = self._call("play", proxy.number, actions, SUCCESS_KEYS)
        return steps

    def _call(self, *message: Any) -> Any:
        try:
            wire.send(self._pipe, message)
            answer, error = self._pipe.recv()
        except (EOFError, ConnectionError) as cause:
            raise TrainingError("The simulator's process died; its error is above") from cause
        if error:
            raise TrainingError(f"The simulator raised {error}")
        return answer


class _Proxy(gymnasium.Env[Any, Any]):
    def __init__(
        self, call: Callable[..., Any], env_id: str, options: Mapping[str, Any], limit: int | None
    ) -> None:
        self._call = call
        made = call("make", env_id, dict(options), limit)
        self.number, self.observation_space, self.action_space, modes = made
        self.metadata = {"render_modes": modes}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self._call("reset", self.number, seed), {}

    def render(self) -> Any:
        return self._call("render", self.number)


class _Expert:
    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def act(self, ids: np.ndarray, observations: Observations) -> np.ndarray:
        return np.asarray(self._call("expert", observations[STATE]))


def _interpreter(python: str | None) -> str:
    """`python` is an interpreter, or a virtual environment's folder."""
    path = os.path.expanduser(python or sys.executable)
    found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
    if found is None:
        raise InputError(f"env.python is {python}, which is neither a Python nor holds bin/python.")
    return found
