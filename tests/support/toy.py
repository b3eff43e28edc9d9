"""Small environments as a user would write them, and their demonstrations."""

import os

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict


class Reach(gymnasium.Env):
    """Move a point to a goal. It goes on after success, and its reward is dense."""

    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, success_key="is_success", render_mode=None, loud=False):
        if loud:
            os.write(1, b"A simulator is starting.\n")
        self.success_key, self.render_mode = success_key, render_mode
        spaces = {"agent_pos": Box(-9, 9, (2,)), "goal": Box(-9, 9, (2,)), "fixed": Box(0, 9, (1,))}
        self.observation_space, self.action_space = Dict(spaces), Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-0.6, 0.6, (2, 2)).astype(np.float32)
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.position = self.position + 0.15 * action
        distance = float(np.linalg.norm(self.goal - self.position))
        info = {self.success_key: distance < 0.1} if self.success_key else {}
        return self.observe(), -distance, False, False, info

    def observe(self):
        return {"agent_pos": self.position, "goal": self.goal.copy(), "fixed": np.float32([7])}

    def render(self):
        raise RuntimeError("no <GL> here")


gymnasium.register("Reach-v0", "toy:Reach", max_episode_steps=16)


class Seen(Reach):
    """The goal shows only in two cameras, which give floats with their channels first."""

    def __init__(self, **options):
        super().__init__(**options)
        cameras = Dict({name: Box(0, 1, (3, 32, 32)) for name in ("left", "right")})
        self.observation_space = Dict({"agent_pos": Box(-9, 9, (2,)), "pixels": cameras})

    def observe(self):
        x, y = np.exp(-np.square((np.linspace(-1, 1, 32) - self.goal[:, None]) / 0.15))
        image = np.float32([1, 0.5, 0])[:, None, None] * np.outer(y, x).astype(np.float32)
        return {"agent_pos": self.position, "pixels": {"left": image, "right": image.mT}}


gymnasium.register("Seen-v0", "toy:Seen", max_episode_steps=16)


class Brittle(Reach):
    """Blows up in a quarter of its episodes."""

    def step(self, action):
        outcome = super().step(action)
        if self.goal[0] > 0.3:
            outcome[0]["goal"][:] = np.nan
        return outcome


gymnasium.register("Brittle-v0", "toy:Brittle", max_episode_steps=16)


def demonstrate(count):
    """Columns and episode ends from a script that is slow and shaky."""
    env, rng, rows = Reach(), np.random.default_rng(0), []
    for seed in range(count):
        observation, _ = env.reset(seed=seed)
        for _ in range(16):
            heading = observation["goal"] - observation["agent_pos"]
            action = 0.35 * heading / np.linalg.norm(heading) + rng.normal(0, 0.45, 2)
            action = action.clip(-1, 1).astype(np.float32)
            rows.append(observation | {"action": action})
            observation, *_ = env.step(action)
    columns = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    return columns, 16 * np.arange(1, count + 1)


def write_zarr(path, columns, ends):
    import zarr

    root = zarr.open_group(path, mode="w", zarr_format=2)
    for name, values in columns.items():
        root.create_array(f"data/{name}", data=values, chunks=(32, *values.shape[1:]))
    root.create_array("meta/episode_ends", data=np.asarray(ends, np.int64), chunks=(64,))
    return path
