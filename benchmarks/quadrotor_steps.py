"""Steps per second of the quadrotor's simulator, beside `l2f` if that is installed."""

import importlib.util
from collections.abc import Callable

import gymnasium
import numpy as np
import typer
from common import calls_per_second, row

import sims  # noqa: F401

STEPS_PER_LAUNCH = 1000


def main(threads: int = 1, device: str = "cpu") -> None:
    gpu = device == "cuda"
    row("Vehicles", "Bare, one step per call", "Bare, many", "Gymnasium `step`", "`l2f`, bare")
    for count in (4096, 2**20) if gpu else (1, 512, 4096, 65_536):
        envs = gymnasium.make_vec(
            "embodied/QuadrotorHover-v0", count, threads=threads, device=device
        )
        envs.reset(seed=0)
        # Near a hover, but with no control: an episode lasts about 45 steps.
        actions = envs.fleet.array(np.random.default_rng(0).uniform(0.55, 0.8, (count, 4)))
        full = calls_per_second(lambda: envs.step(actions), gpu)  # noqa: B023
        bare = []
        for steps in (1, STEPS_PER_LAUNCH):
            envs.reset(seed=0)
            bare.append(steps * calls_per_second(lambda: envs.fleet.coast(steps), gpu))  # noqa: B023
        theirs = (
            [calls_per_second(l2f_step(count))]
            if count == 4096 and importlib.util.find_spec("l2f")
            else []
        )
        row(f"{count:,}", *(f"{count * rate / 1e6:,.3g}M" for rate in (*bare, full, *theirs)))


def l2f_step(count: int) -> Callable[[], object]:
    import l2f

    vector, device = getattr(l2f, f"vector{count}"), l2f.Device()
    rng, env, parameters = vector.VectorRng(), vector.VectorEnvironment(), vector.VectorParameters()
    state, following = vector.VectorState(), vector.VectorState()
    vector.initialize_rng(device, rng, 0)
    vector.initialize_environment(device, env)
    vector.sample_initial_parameters(device, env, parameters, rng)
    vector.sample_initial_state(device, env, parameters, state, rng)
    actions = np.zeros((count, 4), np.float32)
    return lambda: vector.step(device, env, parameters, state, actions, following, rng)


if __name__ == "__main__":
    typer.run(main)
