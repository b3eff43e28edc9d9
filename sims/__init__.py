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


def register_arm_task(env_id: str, task: str, max_episode_steps: int) -> None:
    """Make a `sims.arm.task.ArmTask`, named as `module:Class`, a Gymnasium environment."""
    gymnasium.register(
        env_id,
        entry_point="sims.arm:make",
        vector_entry_point="sims.arm:make_vector",
        max_episode_steps=max_episode_steps,
        kwargs={"task": task},
    )


register_arm_task("embodied/PickPlace-v0", "sims.arm.tasks.pick_place:PickPlace", 100)
register_arm_task("embodied/PegInsert-v0", "sims.arm.tasks.peg_insert:PegInsert", 100)
register_arm_task("embodied/Sort-v0", "sims.arm.tasks.sort:Sort", 250)
register_arm_task("embodied/Handover-v0", "sims.arm.tasks.handover:Handover", 160)

for task, env_id in QUADROTOR_IDS.items():
    gymnasium.register(
        env_id,
        entry_point="sims.quadrotor.env:QuadrotorEnv",
        vector_entry_point="sims.quadrotor.env:QuadrotorVectorEnv",
        max_episode_steps=500,
        kwargs={"task": task, "airframe": _AIRFRAMES[task]},
    )
