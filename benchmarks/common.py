"""Shared by the benchmarks. Runs go under `runs/benchmarks/`, and resume if interrupted."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

RUNS = Path("runs/benchmarks")


class Cost(NamedTuple):
    seconds: float
    peak_gb: float  # of the largest process


def embodied(*arguments: object, status: int = 0) -> tuple[str, Cost]:
    """Run the command as a user would. Returns what it printed, and what it took."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "embodied", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, result, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(result) != status:
        raise SystemExit(f"This failed: {' '.join(command)}")
    return output, Cost(time.perf_counter() - began, usage.ru_maxrss / 1e6)


def train(name: str, *arguments: object) -> dict[str, Any]:
    """The run's summary, with its stages by name and the cost of the whole command."""
    folder = RUNS / name
    if not (folder / "cost.json").exists():
        resumed = folder.exists()
        _, cost = embodied("train", *arguments, "--out", folder)
        (folder / "cost.json").write_text(json.dumps(cost._asdict() | {"resumed": resumed}))
    summary = json.loads((folder / "summary.json").read_text())
    stages = {stage["name"]: stage for stage in summary["stages"]}
    return summary | stages | {"cost": json.loads((folder / "cost.json").read_text())}


def imitation(seed: int) -> Path:
    """A run of `push_t`'s first stage alone."""
    train(name := f"imitation-{seed}", "push_t", "stages=[imitate]", "--seed", seed)
    return RUNS / name


def success(policy: Path, seed: int) -> float:
    output, _ = embodied("eval", policy, "--env", "embodied/PushT-v0", "--seed", seed, "--json")
    return float(json.loads(output)["success_rate"])


def calls_per_second(call: Callable[[], object], gpu: bool = False, spell: float = 0.2) -> float:
    """The median of five spells."""
    call()
    rates = []
    for _ in range(5):
        began, calls = time.perf_counter(), 0
        while time.perf_counter() - began < spell:
            call()
            calls += 1
        if gpu:
            import torch

            torch.cuda.synchronize()
        rates.append(calls / (time.perf_counter() - began))
    return statistics.median(rates)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def exported(name: str) -> Path:
    """The folder of a run's C."""
    folder = RUNS / name / "c"
    if not folder.exists():
        embodied("export", RUNS / name, "--target", "c", "--out", folder)
    return folder
