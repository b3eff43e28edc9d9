"""Simulated tasks. Importing this package registers them with Gymnasium."""

import gymnasium

gymnasium.register(
    "embodied/PushT-v0",
    entry_point="sims.push_t:make",
    vector_entry_point="sims.push_t:make_vector",
    max_episode_steps=240,
)
