"""Simulated tasks. Importing this package registers them with Gymnasium."""

from typing import Literal

import gymnasium

type FlightTask = Literal["hover", "track"]
QUADROTOR_IDS: dict[FlightTask, str] = {
    "hover": "embodied/QuadrotorHover-v0",
    "track": "embodied/QuadrotorTrack-v0",
}
_AIRFRAMES = {"hover": "crazyflie_paper", "track": "crazyflie_21"}

gymnasium.register(
    "embodied/PushT-v0",
    entry_point="sims.push_t:make",
    vector_entry_point="sims.push_t:make_vector",
    max_episode_steps=240,
)

for task, env_id in QUADROTOR_IDS.items():
    gymnasium.register(
        env_id,
        entry_point="sims.quadrotor.env:QuadrotorEnv",
        vector_entry_point="sims.quadrotor.env:QuadrotorVectorEnv",
        max_episode_steps=500,
        kwargs={"task": task, "airframe": _AIRFRAMES[task]},
    )
