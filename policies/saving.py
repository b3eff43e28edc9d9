"""The saved policy: `policy.json` describes it, and `weights.safetensors` holds its tensors.

The tensors include one input and its output, which loading reproduces or refuses.
"""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from embodied.spec import InputError
from embodied.spec.errors import check_version
from policies.flight import OBSERVATION_SIZE, FlightBlueprint, FlightPolicy
from policies.lerobot_checkpoint import checkpoint_in, convert
from policies.network import hidden_precision
from policies.policy import Blueprint, Policy

FORMAT_VERSION = 1
DESCRIPTION = "policy.json"
WEIGHTS = "weights.safetensors"
TOLERANCE = 5e-3  # of each action's spread; processors round differently
FLIGHT_TOLERANCE = 2e-4  # of a rotor's maximum speed


def save_policy(policy: Policy | FlightPolicy, folder: Path) -> None:
    generator = torch.Generator().manual_seed(0)
    if isinstance(policy, FlightPolicy):
        probe = {"state": 0.05 * torch.randn(OBSERVATION_SIZE, generator=generator)}
        probe["state"][3] = 1
    else:
        probe = {"state": typical_states(policy, 1, generator)[0]}
        probe["noise"] = torch.randn(1, policy.head.size, generator=generator).to(policy.device)
        probe |= typical_frames(policy, 1, generator)
    probe["actions"] = _answer(policy, probe).contiguous()

    folder.mkdir(parents=True, exist_ok=True)
    tensors = policy.state_dict() | {f"probe.{name}": value for name, value in probe.items()}
    (folder / WEIGHTS).write_bytes(packed(tensors))
    write_description(policy, folder)


def packed(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """As safetensors. That refuses shared memory, and cameras may share a backbone."""
    copies = {
        n: values.clone(memory_format=torch.contiguous_format) for n, values in tensors.items()
    }
    return save(copies, metadata)


def write_description(policy: Policy | FlightPolicy, folder: Path) -> None:
    description = {"format_version": FORMAT_VERSION, **policy.blueprint.model_dump(mode="json")}
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=2))


def policy_folder(path: str | PathLike[str]) -> Path:
    """`path` is a policy's folder, or a finished run."""
    for folder in (Path(path, "policy"), Path(path)):
        if (folder / DESCRIPTION).is_file():
            return folder
    raise InputError(f"{path} is neither a policy nor a finished run: it has no {DESCRIPTION}.")


def load_any(path: str | PathLike[str]) -> Policy | FlightPolicy:
    try:
        if foreign := checkpoint_in(Path(path)):
            with torch.random.fork_rng(devices=[]):
                return convert(foreign)
        folder = policy_folder(path)
        description = dict(json.loads((folder / DESCRIPTION).read_bytes()))
        check_version(description.pop("format_version", None), FORMAT_VERSION, f"The policy {path}")
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random stream alone
            policy = (
                FlightPolicy(FlightBlueprint.model_validate(description))
                if description.get("kind") == "flight"
                else Policy(Blueprint.model_validate(description))
            )
        tensors = load_file(folder / WEIGHTS)
        names = [name for name in tensors if name.startswith("probe.")]
        probe = {name.removeprefix("probe."): tensors.pop(name) for name in names}
        policy.load_state_dict(tensors)
        gap = (_answer(policy, probe) - probe["actions"]).abs()
    except (OSError, ValueError, TypeError, LookupError, RuntimeError, SafetensorError) as error:
        raise InputError(f"The policy {path} is damaged: {error}") from error
    if not (gap <= allowed_error(policy, probe["actions"])).all():
        raise InputError(f"The policy {path} no longer gives the output that was saved with it.")
    return policy


def load_policy(path: str | PathLike[str]) -> Policy:
    """For the stages and the collector, which work on chunks."""
    policy = load_any(path)
    if isinstance(policy, FlightPolicy):
        raise InputError(f"{path} is a quadrotor's policy, which only eval and export take.")
    return policy


def typical_states(policy: Policy, count: int, generator: torch.Generator) -> Tensor:
    encoder = policy.encoder
    size = len(encoder.angles) + len(encoder.plain)
    states = torch.randn(count, size, generator=generator).to(policy.device)
    states[:, encoder.plain] = encoder.mean + encoder.scale * states[:, encoder.plain] / 2
    return states


def typical_frames(policy: Policy, count: int, generator: torch.Generator) -> dict[str, Tensor]:
    """Prepared ones, of noise."""
    frames = {}
    for name, encoder in policy.sensors.items() if policy.sensors else ():
        noise = torch.rand(count, *encoder.shape, generator=generator).to(policy.device)
        frames[name] = encoder.typical(noise)
    return frames


def allowed_error(policy: Policy | FlightPolicy, actions: Tensor) -> Tensor:
    """How far another processor's or runtime's actions may be from these."""
    if isinstance(policy, FlightPolicy):
        return torch.full_like(actions, FLIGHT_TOLERANCE)
    return TOLERANCE * policy.codec.scale[: policy.config.execute] + 1e-6 * actions.abs()


@torch.no_grad()
def _answer(policy: Policy | FlightPolicy, probe: dict[str, Tensor]) -> Tensor:
    if isinstance(policy, FlightPolicy):
        return policy(probe["state"][None], policy.blank_memory(1))[0]
    with hidden_precision(torch.float32):
        percept = policy.perceive_prepared(probe["state"][None], probe)
        return policy(percept.expand(1, policy.config.history, -1), probe["noise"])
