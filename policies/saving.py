"""The saved policy: `policy.json` describes it, and `weights.safetensors` holds its tensors.

The tensors include one input and its output, which loading reproduces or refuses.
"""

import json
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from embodied.spec import InputError, check_version
from policies.network import hidden_precision
from policies.policy import Blueprint, Policy

FORMAT_VERSION = 1
DESCRIPTION = "policy.json"
WEIGHTS = "weights.safetensors"
TOLERANCE = 5e-3  # of each action's spread; processors round differently


def save_policy(policy: Policy, folder: Path) -> None:
    generator = torch.Generator().manual_seed(0)
    encoder = policy.encoder
    state = torch.randn(len(encoder.angles) + len(encoder.plain), generator=generator)
    state = state.to(policy.device)
    state[encoder.plain] = encoder.mean + encoder.scale * state[encoder.plain] / 2
    noise = torch.randn(1, policy.head.size, generator=generator).to(policy.device)
    probe = {
        "probe.state": state,
        "probe.noise": noise,
        "probe.actions": _answer(policy, state, noise),
    }

    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS).write_bytes(save(policy.state_dict() | probe))
    description = {"format_version": FORMAT_VERSION, **policy.blueprint.model_dump(mode="json")}
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=2))


def load_policy(path: str | PathLike[str]) -> Policy:
    """`path` is a policy's folder, or a finished run."""
    folder = Path(path)
    if (folder / "policy" / DESCRIPTION).is_file():
        folder /= "policy"
    if not (folder / DESCRIPTION).is_file():
        raise InputError(f"{path} is neither a policy nor a finished run: it has no {DESCRIPTION}.")
    try:
        description = dict(json.loads((folder / DESCRIPTION).read_bytes()))
        check_version(description.pop("format_version", None), FORMAT_VERSION, f"The policy {path}")
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random stream alone
            policy = Policy(Blueprint.model_validate(description))
        tensors = load_file(folder / WEIGHTS)
        state, noise, expected = (tensors.pop(f"probe.{n}") for n in ("state", "noise", "actions"))
        policy.load_state_dict(tensors)
    except (OSError, ValueError, TypeError, LookupError, RuntimeError, SafetensorError) as error:
        raise InputError(f"The policy {path} is damaged: {error}") from error

    allowed = TOLERANCE * policy.codec.scale[: policy.config.execute] + 1e-6 * expected.abs()
    if not ((_answer(policy, state, noise) - expected).abs() <= allowed).all():
        raise InputError(f"The policy {path} no longer gives the output that was saved with it.")
    return policy


def _answer(policy: Policy, state: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    window, start = {}, 0
    for name, shape in policy.interface.features.items():
        values = state[start : (start := start + int(np.prod(shape)))].cpu().numpy()
        window[name] = np.broadcast_to(values.reshape(shape), (1, policy.config.history, *shape))
    with hidden_precision(torch.float32):
        return torch.tensor(policy.plan(window, noise))
