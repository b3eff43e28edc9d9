"""Offline RL with no environment: `push_t`'s demonstrations and 200 rollouts of their imitation."""

import typer
from common import RUNS, embodied, imitation, row, success, train


def main(seed: list[int] | None = None) -> None:
    row("Seed", "Imitation of the demonstrations", "imitate", "offline", "distill", "Time")
    for number in seed or (0, 1, 2):
        source, name = imitation(number), f"fixed-{number}"
        policy = source / "policy"
        baseline = success(policy, number)
        rollouts = RUNS / f"rollouts-{number}"
        if not rollouts.exists():
            embodied(
                "collect",
                "--policy",
                policy,
                "--episodes",
                200,
                "--seed",
                number,
                "--out",
                rollouts,
            )
        (demonstrations,) = source.glob("episodes/demonstrations-*")
        run = train(name, "--data", demonstrations, "--data", rollouts, "--seed", number)
        rates = [
            success(RUNS / name / "stages" / s["name"] / "policy", number) for s in run["stages"]
        ]
        row(
            number,
            *(f"{rate:.1%}" for rate in (baseline, *rates)),
            f"{run['cost']['seconds']:.0f} s",
        )


if __name__ == "__main__":
    typer.run(main)
