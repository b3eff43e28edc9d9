"""Steps per second through our interface, beside the bare engine and Gymnasium's own wrappers.

Every contestant replays the same scripted actions from the same starts.
"""

import statistics
import time
from collections.abc import Callable
from contextlib import closing

import gymnasium
import numpy as np
import torch
import typer
from common import row

from sims.arm.robot import SUBSTEPS

ENV, STEPS = "embodied/PickPlace-v0", 20  # by then the cube is held, and no episode has ended


def main(cores: int = 2, count: list[int] | None = None) -> None:
    torch.set_num_threads(cores)
    row("Sensors", "Environments", "Bare engine", "`make_vec`", "Share", "Sync", "Async", "Ratio")
    for sensors in ([], ["rgb"], ["points"]):
        for size in count or (16, 256):
            bare, ours, *theirs = measure(sensors, size, cores)
            rates = [f"{rate:,.0f}" for rate in (bare, ours, *theirs)]
            share, ratio = f"{ours / bare:.0%}", f"{ours / max(theirs):.1f}"
            row(*sensors or ["none"], size, *rates[:2], share, *rates[2:], ratio)


def measure(sensors: list[str], size: int, cores: int) -> list[float]:
    ours, ids = gymnasium.make_vec(ENV, size, threads=cores, sensors=sensors), np.arange(size)
    engine, operator = ours.task.engine, ours.task.operator(size, np.random.default_rng(0))
    seen, actions, controls = ours.reset(seed=0)[0], [], []
    for _ in range(STEPS):
        actions.append(operator.act(ids, seen))
        seen = ours.step(actions[-1])[0]
        controls.append(engine.batch.ctrl.copy())

    def bare(control: np.ndarray) -> None:
        engine.batch.ctrl = control
        engine.batch.step(None, SUBSTEPS)
        if sensors:
            engine.look(ids, (0, 1), 64)

    rates = [
        rate(lambda: ours.reset(seed=0), step, x)
        for step, x in ((bare, controls), (ours.step, actions))
    ]
    # More copies only make these slower: each holds a model, or a whole process.
    for mode, copies in (("sync", min(size, 16)), ("async", 2 * cores)):
        options = {"context": "spawn"} if mode == "async" else {}
        with closing(gymnasium.make_vec(ENV, copies, mode, options, sensors=sensors)) as theirs:
            some = [action[:copies] for action in actions]
            rates.append(rate(lambda: theirs.reset(seed=0), theirs.step, some))
    return rates


def rate(
    reset: Callable[[], object], step: Callable[..., object], inputs: list[np.ndarray]
) -> float:
    """The median of five replays, after one to warm up."""
    times = []
    for _ in range(6):
        reset()
        began = time.perf_counter()
        for values in inputs:
            step(values)
        times.append(time.perf_counter() - began)
    return len(inputs) * len(inputs[0]) / statistics.median(times[1:])


if __name__ == "__main__":
    typer.run(main)
