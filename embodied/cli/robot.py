"""`embodied robot`."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from embodied.cli.options import Seed

app = typer.Typer(help="Set a robot up, or rehearse without one.", no_args_is_help=True)


@app.command()
def maps(name: Annotated[str | None, typer.Argument()] = None) -> None:
    """List the robot maps to start from, or print one."""
    from embodied.spec import settings_files

    if name:
        print(settings_files.locate(name, "robot").read_text(encoding="utf-8"), end="")
    for each, description in () if name else settings_files.summaries("robot").items():
        print(f"{each:<15}{description}")


@app.command()
def check(robot: Annotated[str, typer.Argument(metavar="MAP")]) -> None:
    """Show what the robot reports, and what keeps it from starting. Nothing moves."""
    from real_robot.inspection import inspect
    from real_robot.robot_map import load_map

    for line in inspect(load_map(robot)):
        print(line, flush=True)


@app.command()
def simulate(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For its robot map.")] = Path("arm"),
    ros: Annotated[int, typer.Option(min=1, max=2, help="The version.")] = 2,
    python: Annotated[str, typer.Option(help="One that has ROS.")] = "/usr/bin/python3",
    env: Annotated[str, typer.Option(metavar="ID", help="An arm task.")] = "embodied/PickPlace-v0",
    command: Literal["positions", "trajectory", "pose", "twist"] = "positions",
    rate: Annotated[float, typer.Option(min=1, max=100, help="Of control, in the map.")] = 10,
    size: Annotated[str, typer.Option(metavar="WxH", help="Of the images.")] = "64x64",
    seed: Seed = 0,
) -> None:
    """Run a simulated arm and a scripted operator behind real ROS topics, until Ctrl-C."""
    from embodied.spec import InputError

    if not (sides := re.fullmatch(r"([1-9]\d{1,3})x([1-9]\d{1,3})", size)):
        raise InputError(f"--size must be like 640x480, not {size}.")
    from embodied.robot.simulated.serving import Scene, simulate

    simulate(Scene(env, ros, python, command, rate, (int(sides[1]), int(sides[2])), seed), out)
