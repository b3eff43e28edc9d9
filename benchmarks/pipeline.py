"""A preset from start to finish, timed as a whole command."""

from typing import Annotated

import typer
from common import row, train

from embodied.config import STAGES


def main(
    preset: str,
    settings: Annotated[list[str] | None, typer.Argument(metavar="[key=value ...]")] = None,
    data: str | None = None,
    env: str | None = None,
    seed: list[int] | None = None,
) -> None:
    name = f"{preset}-{env.rpartition('/')[2]}" if env else preset
    given = [
        *(["--data", data] if data else []),
        *(["--env", env] if env else []),
        *(settings or []),
    ]
    row("Seed", *STAGES, "Length (demonstrations)", "Environment steps", "Time", "Memory")
    for number in seed or (0, 1, 2):
        run = train(f"{name}-{number}", preset, "--seed", number, *given)
        cost, demonstrated = run["cost"], run["demonstration_steps"] / run["demonstrations"]
        row(
            number,
            *(
                f"{run[s]['success_rate']:.1%}" + " (not kept)" * (not run[s]["handed_on"])
                if s in run
                else ""
                for s in STAGES
            ),
            f"{run['stages'][-1]['mean_steps']:.1f} ({demonstrated:.1f})",
            f"{run['env_steps']:,}",
            "resumed" if cost["resumed"] else f"{cost['seconds']:.0f} s",
            f"{cost['peak_gb']:.2f} GB",
        )


if __name__ == "__main__":
    typer.run(main)
