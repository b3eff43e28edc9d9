"""Frames of 250 g and 500 g, trained from their airframe file alone and flown in rotorpy.

Each flight has sensor noise and 20 ms of delay. Its true mass, thrust, inertias, motor lag, yaw
torque and drag are each off by up to 30%.
"""

import numpy as np
import typer
from common import RUNS, exported, row, train
from rig.controllers import OnHost
from rig.flights import eight_rmse, parameters_of

# Each file gives only the first three values, so the rest is estimated.
FRAMES = {
    "250g": (0.25, 0.09, 2.2, (5.5e-4, 6.0e-4, 1.05e-3), 0.03, 0.011, (0.35, 0.35)),
    "500g": (0.5, 0.17, 12.5, (3.65e-3, 3.68e-3, 7.03e-3), 0.015, 0.024, (0.45, 0.9)),
}


def main(seed: list[int] | None = None, flights: int = 10) -> None:
    row("Frame", "Seed", "Own test", "Crashes", "Median RMSE", "Worst")
    for name, (mass, arm, thrust, inertia, lag, yaw, drag) in FRAMES.items():
        airframe = RUNS / f"{name}.yaml"
        airframe.parent.mkdir(parents=True, exist_ok=True)
        airframe.write_text(f"mass_kg: {mass}\narm_length_m: {arm}\nmax_thrust_n: {thrust}\n")
        for number in seed or range(5):
            run = train(f"{name}-{number}", "crazyflie", f"airframe={airframe}", "--seed", number)
            controller = OnHost(exported(f"{name}-{number}"))
            rng, errors = np.random.default_rng(number), []
            for off in rng.uniform(0.7, 1.3, (flights, 9)):
                true = (mass * off[0], arm, thrust * off[1], inertia * off[2:5], lag * off[5])
                parameters = parameters_of(*true, yaw * off[6], drag * off[7:])
                hover = np.sqrt(9.81 * true[0] / 4 / true[2])
                conditions = {"rotors": hover, "delay": 2, "noise": rng}
                errors.append(eight_rmse(controller.reset(), parameters, 5.5, **conditions))
            row(
                name,
                number,
                f"{run['online']['success_rate']:.1%}",
                f"{np.isinf(errors).sum()} of {flights}",
                f"{np.median(errors):.3f} m",
                f"{max(errors):.3f} m",
            )


if __name__ == "__main__":
    typer.run(main)
