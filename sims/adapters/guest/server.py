"""Answers calls on numbered environments, until the other side hangs up."""

from __future__ import annotations

import importlib
import signal
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import gymnasium
import numpy as np

from . import DEFAULT_MAX_STEPS, SUITES, wire
from .playing import Step, play


class Server:
    def __init__(self) -> None:
        self._envs: list[gymnasium.Env[Any, Any]] = []

    def make(self, env_id: str, options: dict[str, Any], max_steps: int | None) -> Any:
        suite, _, task = env_id.partition("/")
        if suite in SUITES:
            env = importlib.import_module(f".{suite}_env", __package__).Env(task, **options)
            env = gymnasium.wrappers.TimeLimit(env, env.limit(max_steps))
        else:
            if task and ":" not in env_id and env_id not in gymnasium.registry:
                importlib.import_module(suite)
            env = gymnasium.make(env_id, max_steps, disable_env_checker=True, **options)
            if env.spec is None or env.spec.max_episode_steps is None:
                env = gymnasium.wrappers.TimeLimit(env, DEFAULT_MAX_STEPS)
        self._envs.append(env)
        modes = list(env.metadata.get("render_modes", ()))
        return len(self._envs) - 1, env.observation_space, env.action_space, modes

    def reset(self, index: int, seed: int) -> Any:
        return self._envs[index].reset(seed=seed)[0]

    def play(self, index: int, actions: np.ndarray, keys: tuple[str, ...]) -> list[Step]:
        return play(self._envs[index], actions, keys)

    def render(self, index: int) -> Any:
        return np.asarray(self._envs[index].render())

    def expert(self, states: np.ndarray) -> Any:
        expert = getattr(self._envs[0].unwrapped, "expert", None)
        return None if expert is None else np.array([expert(state) for state in states])


def serve(descriptor: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    pipe, server = Connection(descriptor), Server()
    with suppress(EOFError, ConnectionError):
        while True:
            method, *arguments = pipe.recv()
            answer: tuple[Any, str | None]
            try:
                answer = getattr(server, method)(*arguments), None
            except Exception as error:
                answer = None, "".join(traceback.format_exception_only(error)).strip()
            wire.send(pipe, answer)
