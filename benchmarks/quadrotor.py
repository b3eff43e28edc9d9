"""Both quadrotor presets: training, flights of the compiled C in rotorpy, and its cost on a board.

`--original` names the `training_benchmark` program of "Learning to Fly in Seconds", which is then
timed before each of our runs.
"""

import re
import subprocess
from pathlib import Path

import typer
from common import exported, row, train
from rig.controllers import OnHost, on_board
from rig.flights import eight_rmse
from rotorpy.vehicles.crazyflie_params import quad_params as STOCK

PERIODS = (None, 15, 5.5, 3.5)


def main(seed: list[int] | None = None, original: Path | None = None) -> None:
    seeds = seed or range(5)
    train("warm-up", "crazyflie_hover", "ppo.iterations=1")  # fills numba's cache
    row("Seed", "Survive", "Error", "Training", "Whole command", "The original's training")
    for number in seeds:
        theirs = f"{time_original(original):.1f} s" if original else ""
        run = train(f"crazyflie_hover-{number}", "crazyflie_hover", "--seed", number)
        row(number, *cells(run), theirs)

    row("Seed", "Survive", "Error", "Training", "Whole command", "Hover", "15 s", "5.5 s", "3.5 s")
    for number in seeds:
        run = train(name := f"crazyflie-{number}", "crazyflie", "--seed", number)
        controller = OnHost(exported(name))
        errors = [eight_rmse(controller.reset(), STOCK, period) for period in PERIODS]
        row(number, *cells(run), *(f"{error:.3f} m" for error in errors))

    row("Optimisation", "Instructions", "Flash", "Stack")
    for level in ("-O2", "-Os"):
        with on_board(exported(name), level) as board:
            eight_rmse(board, STOCK, 3.5)
        row(level, f"{board.instructions:,}", f"{board.flash:,} B", f"{board.stack} B")


def cells(run: dict) -> list[str]:
    stage = run["online"]
    return [
        f"{stage['success_rate']:.1%}",
        f"{stage['error_m']:.3f} m",
        f"{stage['seconds']:.2f} s",
        f"{run['cost']['seconds']:.1f} s",
    ]


def time_original(program: Path) -> float:
    output = subprocess.check_output([program], text=True)
    return float(re.search(r"Training took: ([\d.]+)s", output)[1])


if __name__ == "__main__":
    typer.run(main)
