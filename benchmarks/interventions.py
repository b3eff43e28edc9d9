"""What a scripted operator's corrections are worth, in the robot's time and in the operator's."""

import json
from pathlib import Path
from typing import Annotated

import typer
from common import RUNS, embodied, row, train

from embodied.data import store
from embodied.data.episode import Episode
from embodied.robot.budget import RESET_SECONDS

app = typer.Typer()

RATE_HZ = 10
TEST_EPISODES = 200


def minutes(episodes: list[Episode]) -> tuple[float, float]:
    """Of the robot, with resets, and of the operator's own steering."""
    robot = sum(len(episode) / RATE_HZ + RESET_SECONDS for episode in episodes)
    return robot / 60, sum(episode.by_operator.sum() for episode in episodes) / RATE_HZ / 60


def collected(run: Path, rounds: int = 999) -> list[Episode]:
    """The demonstrations, and all that had been run by the end of that round's learning."""
    shards = [
        s
        for s in store.shards(run)
        if not s.name.startswith("online") or int(s.name[7:10]) <= rounds
    ]
    return [episode for shard in shards for episode in store.read_shard(shard).episodes]


@app.command()
def curve(
    preset: str,
    settings: Annotated[list[str] | None, typer.Argument(metavar="[key=value ...]")] = None,
    seed: list[int] | None = None,
) -> None:
    """Unaided success at each snapshot. Rounds overlap, so the next one is counted too."""
    row("Seed", "Round", "Robot, min", "Operator, min", "Unaided success")
    for number in seed or (0, 1):
        name = f"{preset}-{number}"
        run, folder = train(name, preset, "--seed", number, *settings or []), RUNS / name
        for snapshot in sorted(folder.glob("stages/online/rounds/[0-9]*")):
            output, _ = embodied(
                "eval", snapshot, "--episodes", TEST_EPISODES, "--seed", number, "--json"
            )
            spent = minutes(collected(folder, int(snapshot.name) + 1))
            row(
                number,
                int(snapshot.name),
                *(f"{m:.1f}" for m in spent),
                f"{json.loads(output)['success_rate']:.1%}",
            )
        row(
            number,
            "last",
            *(f"{m:.1f}" for m in minutes(collected(folder))),
            f"{run['online']['success_rate']:.1%}",
        )
        print(f"The whole run took {run['cost']['seconds']:.0f} s.")


@app.command()
def rac(env: str = "embodied/PickPlace-v0", first: int = 20, seed: list[int] | None = None) -> None:
    """From state: the `first` demonstrations and corrections, against as many steps of those."""
    row(
        "Seed",
        f"{first} demonstrations",
        "With RaC",
        "Operator, min",
        "Robot, min",
        "Plain",
        "Their number",
        "Robot, min",
    )
    for number in seed or (0, 1, 2):
        name = f"rac-{env.rpartition('/')[2]}-{number}"
        common = ["--env", env, "--seed", number, "evaluation={episodes: 500, trial: 0, videos: 0}"]
        method = "online={method: dagger, operator: {protocol: rac}, rounds: 6, episodes: 12}"
        learning = "online.dagger={updates: 2000, successes: false}"
        ours = train(
            name, *common, f"demonstrations={first}", "stages=[imitate, online]", method, learning
        )
        episodes = collected(RUNS / name)
        robot, operator = minutes(episodes)
        count = round(first * operator / minutes(episodes[:first])[1])
        plain = train(
            f"{name}-plain",
            *common,
            f"demonstrations={count}",
            "stages=[imitate]",
            "imitate.updates=20000",
        )
        rates = (f"{stage['success_rate']:.1%}" for stage in (ours["imitate"], ours["online"]))
        spent = minutes(collected(RUNS / f"{name}-plain"))
        row(
            number,
            *rates,
            f"{operator:.1f}",
            f"{robot:.1f}",
            f"{plain['imitate']['success_rate']:.1%}",
            f"{count} ({spent[1]:.1f} min)",
            f"{spent[0]:.1f}",
        )


if __name__ == "__main__":
    app()
