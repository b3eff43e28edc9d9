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


class Told(gymnasium.Env):
    """A few steps towards the spot in its camera, or away from it, as the words say."""

    WORDS = ("Go away from the spot.", "Go to it.")

    def __init__(self, words=WORDS, fixed=False):
        self.words, self.fixed = words, fixed
        self.observation_space = Dict(
            {"agent_pos": Box(-9, 9, (2,)), "pixels": Box(0, 255, (32, 48, 3), np.uint8)}
        )
        self.action_space = Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.towards = self.np_random.integers(2, size=2) * (not self.fixed)
        self.position = self.np_random.uniform(-0.1, 0.1, 2).astype(np.float32)
        return self.observe(), {}

    @property
    def heading(self):
        return 1 if self.side == self.towards else -1

    def step(self, action):
        self.position = self.position + 0.3 * action
        success = self.heading * self.position[0] > 0.4
        return self.observe(), float(success), False, False, {"is_success": success}

    def observe(self):
        pixels = np.zeros((32, 48, 3), np.uint8)
        pixels[8:24, 24 * self.side :][:, :24] = 255, 80, 0
        return {"agent_pos": self.position, "pixels": pixels, "task": self.words[self.towards]}


gymnasium.register("Told-v0", "toy:Told", max_episode_steps=4)


def told(folder, count=64, slip=0.0, **options):
    """Demonstrations of `Told-v0`, of which a share goes the wrong way."""
    from embodied.data import store
    from embodied.data.episode import Episode
    from embodied.spec.observations import name_observation
    from sims.envs import describe_spaces

    env, rng, episodes = Told(**options), np.random.default_rng(0), []
    for seed in range(count):
        seen = [env.reset(seed=seed)[0]]
        heading = env.heading * (-1 if rng.random() < slip else 1)
        actions = np.float32(rng.normal([0.7 * heading, 0], 0.1, (4, 2))).clip(-1, 1)
        seen += [env.step(action)[0] for action in actions]
        named = [*map(name_observation, seen)]
        columns = {name: np.stack([step[name] for step in named]) for name in named[0]}
        episodes.append(Episode(columns, actions, task=seen[0]["task"]))
    interface = describe_spaces(env.observation_space, env.action_space)
    store.write_shard(folder / f"told{store.SUFFIX}", interface, episodes)
    return folder
