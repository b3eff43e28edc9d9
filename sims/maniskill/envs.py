"""The adapter. A GPU holds every environment in one scene; on the CPU, each has its own.

ManiSkill's own wrappers are left out, so nothing resets by itself, and the observation at an
episode's end is the true last one.
"""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Dict, flatdim, flatten_space
from pydantic import Field
from torch import Tensor

from embodied.spec import STATE, InputError, Interface, Observations, Settings, settings_files
from embodied.spec.native import load_triton
from embodied.spec.observations import POINTS, PRIVILEGED, on_host
from sims.envs import Envs, Outcome, Steps, describe_actions, step_in_batches
from sims.graphics import VULKAN_HINT
from sims.maniskill import features
from sims.maniskill.operators import scripted_operator
from sims.task import Operator, Status

load_triton()

from mani_skill.envs.utils.observations import parse_obs_mode_to_struct  # noqa: E402
from mani_skill.utils.registration import make  # noqa: E402

MODES = ("state", "rgb", "depth", "rgbd", "rgb+depth", "pointcloud")
_Corner = tuple[float, float, float]


class _Cloud(Settings):
    crop: tuple[_Corner, _Corner] = features.TABLE_TOP
    points: int = Field(default=features.POINT_COUNT, ge=1, le=65_536, strict=True)


def on_gpu(options: Mapping[str, Any]) -> bool:
    backend = str(options.get("sim_backend", "auto"))
    return torch.cuda.is_available() if backend == "auto" else "cpu" not in backend


class ManiSkillEnvs(Envs):
    def __init__(
        self, module: str, task: str, options: Mapping[str, Any], max_steps: int, size: int
    ) -> None:
        """`module`, if not empty, registers the task."""
        if module:
            importlib.import_module(module)
        self.size, self._task, self._max_steps = size, task, max_steps
        self._on_gpu = on_gpu(options)
        self._per_scene = size if self._on_gpu else 1
        self._options: dict[str, Any] = {
            "obs_mode": "state",
            "render_backend": "gpu" if torch.cuda.is_available() else "cpu",
        } | dict(options)
        self._options["sim_backend"] = "physx_cuda" if self._on_gpu else "physx_cpu"
        ours = {key: self._options.pop(key) for key in _Cloud.model_fields if key in options}
        self._cloud = settings_files.validate(_Cloud, ours, "env.options")
        if (mode := self._options["obs_mode"]) not in MODES:
            raise InputError(f"env.options.obs_mode is {mode}, not one of {', '.join(MODES)}.")
        self._scenes: dict[int, Any] = {}  # made on first use
        self._elapsed, self._live = np.zeros(size, int), np.zeros(size, bool)
        self._judged = False

        first = self._scene(0)
        self._actions = first.single_action_space  # several robots' are joined into one vector
        action = describe_actions(flatten_space(self._actions))
        controller = first.control_mode if isinstance(first.control_mode, str) else None
        action = action.model_copy(update={"rate_hz": first.control_freq, "controller": controller})
        shapes = {n: tuple(values.shape[1:]) for n, values in self._observe(first).items()}
        self.interface = Interface(features=shapes, action=action)

    def reset(self, ids: np.ndarray, seeds: Sequence[int]) -> Observations:
        parts = []
        for scene, rows, slots in self._by_scene(ids):
            # It takes a seed for every slot, and draws most placements from the first.
            every = np.full(self._per_scene, seeds[rows[0]])
            every[slots] = np.asarray(seeds)[rows]
            some = {"env_idx": torch.tensor(slots, device=scene.device)}
            whole = len(slots) == self._per_scene or self._rebuilds(scene, slots)
            observation, info = scene.reset(seed=every.tolist(), options={} if whole else some)
            parts.append({n: v[slots] for n, v in self._named(scene, observation, info).items()})
        self._elapsed[ids], self._live[ids] = 0, True
        return self._joined(parts)

    def step(self, ids: np.ndarray, actions: np.ndarray) -> Steps:
        held = self._hold_others(ids)
        steps = step_in_batches(self._step, ids, actions)
        for scene, state, slots in held:
            scene.set_state_dict(state, slots)
        steps.reports_success[:], self._live[ids] = self._judged, ~steps.ended
        return steps

    def replay(
        self,
        seed: int | None,
        options: Mapping[str, Any],
        states: Iterator[Any],
        actions: np.ndarray,
    ) -> Iterator[Observations]:
        """What environment 0 observes in each of a recorded episode's states."""
        scene = self._scene(0)
        scene.reset(seed=seed, options=dict(options))
        for step, state in enumerate(states):
            if step:  # a state holds neither contact forces nor the controller's targets
                scene.step(self._per_robot(actions[step - 1 : step]))
            scene.set_state_dict(state)
            yield {name: on_host(values[0]) for name, values in self._observe(scene).items()}

    def operator(self, size: int, rng: np.random.Generator) -> Operator:
        state = PRIVILEGED if PRIVILEGED in self.interface.features else STATE
        with _revealing(scene := self._scene(0)):
            return scripted_operator(self._task, scene, state, size, rng)

    def render(self) -> np.ndarray | None:
        return on_host(self._scene(0).render_rgb_array()[0])

    def close(self) -> None:
        for scene in self._scenes.values():
            scene.close()

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Outcome:
        parts, facts = [], []
        for scene, rows, slots in self._by_scene(ids):
            every = np.zeros((self._per_scene, actions.shape[1]), np.float32)
            every[slots] = actions[rows]
            observation, reward, terminated, _, info = scene.step(self._per_robot(every))
            parts.append({n: v[slots] for n, v in self._named(scene, observation, info).items()})
            self._judged = "success" in info
            success = info["success"] if self._judged else torch.zeros_like(terminated)
            facts.append(on_host(torch.stack([reward.float(), success, terminated]))[:, slots])
        rewards, success, terminated = np.concatenate(facts, 1)
        self._elapsed[ids] += 1
        status = Status(
            success.astype(int), success > 0, terminated > success, ~np.isfinite(rewards)
        )
        return self._joined(parts), rewards, status, self._elapsed[ids] >= self._max_steps

    def _per_robot(self, actions: np.ndarray) -> Any:
        joined = torch.from_numpy(actions)
        if not isinstance(self._actions, Dict):
            return joined
        sizes = [flatdim(space) for space in self._actions.values()]
        return dict(zip(self._actions, joined.split(sizes, 1), strict=True))

    def _scene(self, number: int) -> Any:
        if number not in self._scenes:
            try:
                self._scenes[number] = make(self._task, num_envs=self._per_scene, **self._options)
            except (RuntimeError, AssertionError) as error:  # it checks options with assert
                graphical = any(
                    word in str(error).lower() for word in ("vk", "vulkan", "render", "device")
                )
                raise ValueError(f"{error} {VULKAN_HINT * graphical}") from error
        return self._scenes[number]

    def _by_scene(self, ids: np.ndarray) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
        """Each scene that `ids` touches, with the rows of `ids` and the scene's own slots."""
        numbers, slots = np.divmod(ids, self._per_scene)
        for number in np.unique(numbers).tolist():
            rows = np.flatnonzero(numbers == number)
            yield self._scene(number), rows, slots[rows]

    def _rebuilds(self, scene: Any, slots: np.ndarray) -> bool:
        """A scene that is rebuilt at a reset can only be reset whole."""
        return bool(scene.reconfiguration_freq) and not np.delete(self._live, slots).any()

    def _hold_others(self, ids: np.ndarray) -> list[tuple[Any, Any, Tensor]]:
        """A scene steps all of its environments. Those in mid-episode are put back afterwards."""
        others = np.setdiff1d(np.flatnonzero(self._live), ids)
        if self._per_scene == 1 or not len(others):
            return []
        scene = self._scene(0)
        slots = torch.tensor(others, device=scene.device)
        return [(scene, _rows(scene.get_state_dict(), slots), slots)]

    def _joined(self, parts: list[dict[str, Tensor]]) -> Observations:
        joined = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        return joined if self._on_gpu else {name: on_host(v) for name, v in joined.items()}

    def _observe(self, scene: Any) -> dict[str, Tensor]:
        info = scene.get_info()
        return self._named(scene, scene.get_obs(info), info)

    def _named(self, scene: Any, observation: Any, info: Any) -> dict[str, Tensor]:
        if isinstance(observation, Tensor):
            return {STATE: observation.float()}
        with _revealing(scene):
            named = {STATE: features.state_of(observation), PRIVILEGED: scene.get_obs(info).float()}
        if "pointcloud" in observation:
            xyzw = observation["pointcloud"]["xyzw"]
            named[POINTS] = features.cloud_of(xyzw, self._cloud.crop, self._cloud.points)
        for camera, textures in observation["sensor_data"].items():
            for texture, values in textures.items():
                name = features.CAMERA_PREFIXES[texture] + camera
                named[name] = values[..., 0] / 1000 if texture == "depth" else values
        return named


@contextmanager
def _revealing(scene: Any) -> Iterator[None]:
    """Tasks reveal poses by their mode, and nothing marks which entries a robot would lack."""
    mode = scene._obs_mode, scene.obs_mode_struct
    scene._obs_mode, scene.obs_mode_struct = "state", parse_obs_mode_to_struct("state")
    try:
        yield
    finally:
        scene._obs_mode, scene.obs_mode_struct = mode


def _rows(tree: Any, rows: Tensor) -> Any:
    return {k: _rows(v, rows) for k, v in tree.items()} if isinstance(tree, Mapping) else tree[rows]
