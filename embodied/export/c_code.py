"""`policy.h` and `policy.c`: C99 with no heap and no dependencies."""

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jinja2 import Environment, PackageLoader, StrictUndefined

from embodied.export import probes
from embodied.export.tracing import GROUP, Program, literal, trace
from embodied.spec import InputError, TrainingError
from policies.flight import ATTITUDE_RANGE, MEMORY, FlightPolicy
from policies.policy import Policy
from policies.saving import allowed_error

PATIENCE = 10  # bad steps for which a quadrotor holds its last command
PROBE_STEPS = 3


def render(template: str, **values: Any) -> str:
    """Only numbers and our own words reach a template: nothing that a user typed as text."""
    templates = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"literal": literal, "braces": _braces}
    return templates.get_template(template).render(**values)


def write(policy: Policy | FlightPolicy, folder: Path, max_rpm: float | None = None) -> list[str]:
    """Returns what to tell the user."""
    if isinstance(policy, FlightPolicy):
        kind, (program, values) = "flight", _describe_flight(policy)
    else:
        kind, (program, values) = "chunks", _describe_chunks(policy)
    size = (
        f"{4 * sum(map(len, program.arrays.values())):,} bytes of weights, "
        f"{4 * program.work:,} of scratch in policy_state, "
        f"{program.multiplications:,} multiplications per decision."
    )
    rate = policy.interface.action.rate_hz
    values |= {"program": program, "size": size, "group": GROUP, "max_rpm": max_rpm}
    values["rate"] = rate and f"{rate:g}"
    values["uses"] = lambda helper: any(f"{helper}(" in line for line in program.lines)
    folder.mkdir(parents=True, exist_ok=True)
    for suffix in ("h", "c"):
        (folder / f"policy.{suffix}").write_text(render(f"{kind}.{suffix}", **values))

    with compiled(folder / "policy.c") as library:
        state = np.zeros(program.work + values["buffers"], np.float32)  # a policy_state
        if library.policy_self_test():
            raise TrainingError("The generated C fails its self-test. Nothing was exported.")
        if isinstance(policy, FlightPolicy):
            return [size, _check_flight(policy, library, state)]
        return [size, _check_chunks(policy, library, state)]


@contextmanager
def compiled(source: Path) -> Iterator[ctypes.CDLL]:
    compiler, *flags = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(compiler):
        raise InputError("Checking the export needs a C compiler. Install cc, or name one in CC.")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "policy.so")
        command = [compiler, *flags, "-std=c99", "-O1", "-shared", "-fPIC", "-o", str(library)]
        built = subprocess.run([*command, source.resolve(), "-lm"], capture_output=True, text=True)
        if built.returncode:
            raise TrainingError(f"{compiler} cannot build the generated C:\n{built.stderr[-2000:]}")
        yield ctypes.CDLL(str(library))


@torch.no_grad()
def _describe_flight(policy: FlightPolicy) -> tuple[Program, dict[str, Any]]:
    probe, memory = probes.flight()[:1], policy.blank_memory(1)
    program = trace(
        lambda vehicle, target, memory: policy(torch.cat([vehicle, target], 1), memory),
        {"vehicle": probe[:, :13].clone(), "target": probe[:, 13:].clone(), "memory": memory},
        ["motors", "memory"],
    )
    for _ in range(PROBE_STEPS):
        expected, memory = policy(probe, memory)
    return program, {
        "probe": probe,
        "probe_steps": PROBE_STEPS,
        "expected": expected,
        "allowed": allowed_error(policy, expected),
        "memory_size": sum(MEMORY),
        "buffers": sum(MEMORY) + 5,
        "attitude": ATTITUDE_RANGE,
        "patience": PATIENCE,
    }


@torch.no_grad()
def _describe_chunks(policy: Policy) -> tuple[Program, dict[str, Any]]:
    if policy.sensors:
        raise InputError(
            f"C is for policies on state alone, and this reads {', '.join(policy.sensors.names)}. "
            "Use --target onnx."
        )
    if policy.config.head != "one_step":
        raise InputError(
            f"C is for one-step policies, and this is a {policy.config.head} policy. "
            "Run the stage distill on it, or use --target onnx."
        )
    window, noise = (values[:1].clone() for values in probes.decisions(policy))
    program = trace(lambda *x: [policy(*x)], {"window": window, "noise": noise}, ["chunk"])
    expected = policy(window, noise)
    return program, {
        "probe": window,
        "noise": noise,
        "expected": expected,
        "allowed": allowed_error(policy, expected),
        "config": policy.config,
        "observation_size": window.shape[2],
        "action_size": policy.interface.action.size,
        "noise_size": noise.numel(),
        "buffers": window.numel() + noise.numel() + expected.numel() + 3,
    }


def _check_flight(policy: FlightPolicy, library: ctypes.CDLL, state: np.ndarray) -> str:
    observations = probes.flight().numpy()
    found = np.zeros((len(observations), 4), np.float32)
    policy.reset()
    library.policy_reset(state.ctypes)
    for observation, motors in zip(observations, found, strict=True):
        library.policy_step(
            state.ctypes, observation.ctypes, observation[13:].ctypes, motors.ctypes
        )
    expected = torch.tensor(np.array([policy.act(observation) for observation in observations]))
    return probes.agreement("The C", policy, found, expected)


@torch.no_grad()
def _check_chunks(policy: Policy, library: ctypes.CDLL, state: np.ndarray) -> str:
    windows, noises = probes.decisions(policy)
    expected = policy(windows, noises)
    found = np.zeros(expected.shape, np.float32)
    for window, noise, chunk in zip(windows.numpy(), noises.numpy(), found, strict=True):
        library.policy_decide(state.ctypes, window.ctypes, noise.ctypes, chunk.ctypes)
    return probes.agreement("The C", policy, found, expected)


def _braces(values: Iterable[Any]) -> str:
    entries = values.flatten().tolist() if isinstance(values, torch.Tensor) else values
    text = ", ".join(entry if isinstance(entry, str) else literal(entry) for entry in entries)
    return "{\n" + textwrap.indent(textwrap.fill(text, 96, break_on_hyphens=False), "    ") + "}"
