"""Does a policy for Sort do what the words say? The same scenes, under other instructions."""

import json
import re

import typer
from common import embodied, row

import sims
from sims.arm.tasks.sort import Sort


class Swapped(Sort):
    """Each cube belongs in the other bin."""

    def start(self, rng):
        start = super().start(rng)
        words = re.sub(
            "white|black", lambda m: "black" if m[0] == "white" else "white", start.instruction
        )
        return start._replace(instruction=words, goal=[1 - place for place in start.goal])


class Reworded(Sort):
    """In words that training never saw."""

    def start(self, rng):
        start = super().start(rng)
        words = start.instruction.replace("Put", "Drop").replace("cube in", "block into")
        return start._replace(instruction=words.replace("bin", "tray"))


for task in (Sort, Swapped, Reworded):
    sims.register_arm_task(f"{task.__name__}-v0", f"vla_words:{task.__name__}", 250)


def main(run: str, episodes: int = 200, seed: int = 0) -> None:
    """Run this from `benchmarks/`, so that the command finds these tasks."""
    for name in ("Sort", "Swapped", "Reworded"):
        task = ["--env", f"vla_words:{name}-v0", "env.options.sensors=[rgb]", "env.count=64"]
        output, _ = embodied("eval", run, *task, "--episodes", episodes, "--seed", seed, "--json")
        row(name, f"{json.loads(output)['success_rate']:.1%}")


if __name__ == "__main__":
    typer.run(main)
