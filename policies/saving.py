"""The saved policy: `policy.json` describes it, and `weights.safetensors` holds its tensors.

The tensors include one input and its output, which loading reproduces or refuses.
"""

import errno
import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from embodied.spec import InputError
from embodied.spec.errors import check_version
from policies.flight import OBSERVATION_SIZE, FlightBlueprint, FlightPolicy
from policies.folders import DESCRIPTION, checkpoint_in, policy_folder
from policies.lerobot_checkpoint import convert
from policies.network import hidden_precision, is_out_of_memory
from policies.policy import Blueprint, Policy
from policies.vla.policy import VlaPolicy
from policies.vla.probe import holds, make_probe

FORMAT_VERSION = 1
WEIGHTS = "weights.safetensors"
TOLERANCE = 5e-3  # of each action's spread; processors round differently
FLIGHT_TOLERANCE = 2e-4  # of a rotor's maximum speed


def save_policy(policy: Policy | FlightPolicy, folder: Path) -> None:
    tensors = policy.stored() if isinstance(policy, Policy) else policy.state_dict()
    tensors |= {f"probe.{name}": value for name, value in _probe(policy).items()}
    folder.mkdir(parents=True, exist_ok=True)
    write_tensors(folder / WEIGHTS, tensors)
    write_description(policy, folder)


def _probe(policy: Policy | FlightPolicy) -> dict[str, Tensor]:
    generator = torch.Generator().manual_seed(0)
    if isinstance(policy, VlaPolicy):
        return make_probe(policy, generator)
    if isinstance(policy, FlightPolicy):
        probe = {"state": 0.05 * torch.randn(OBSERVATION_SIZE, generator=generator)}
        probe["state"][3] = 1
    else:
        probe = {"state": typical_states(policy, 1, generator)[0]}
        probe["noise"] = torch.randn(1, policy.head.size, generator=generator).to(policy.device)
        probe |= typical_frames(policy, 1, generator)
    return probe | {"actions": _answer(policy, probe)}


def restore(blueprint: Blueprint, tensors: Mapping[str, Tensor]) -> Policy:
    return (VlaPolicy if blueprint.vla else Policy).restore(blueprint, tensors)


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    """As safetensors. That refuses shared memory, so such tensors are copied, and no others."""
    apart, storages = {}, set()
    for name, values in tensors.items():
        storage = values.untyped_storage()
        shared = storage.data_ptr() in storages or storage.nbytes() != values.nbytes
        storages.add(storage.data_ptr())
        apart[name] = (values.clone() if shared else values).detach().contiguous()
    path.touch()
    mode = path.stat().st_mode
    try:
        save_file(apart, path, metadata)
    except SafetensorError as error:  # which is how it reports a full disk
        raise OSError(errno.ENOSPC, f"Cannot write {path}: {error}") from error
    path.chmod(mode)  # safetensors makes it private


def write_description(policy: Policy | FlightPolicy, folder: Path) -> None:
    description = {"format_version": FORMAT_VERSION, **policy.blueprint.model_dump(mode="json")}
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=2))


def load_any(path: str | PathLike[str]) -> Policy | FlightPolicy:
    try:
        if foreign := checkpoint_in(Path(path)):
            with torch.random.fork_rng(devices=[]):
                return convert(foreign)
        folder = policy_folder(path)
        description = dict(json.loads((folder / DESCRIPTION).read_bytes()))
        check_version(description.pop("format_version", None), FORMAT_VERSION, f"The policy {path}")
        tensors = load_file(folder / WEIGHTS)
        names = [name for name in tensors if name.startswith("probe.")]
        probe = {name.removeprefix("probe."): tensors.pop(name) for name in names}
        policy: Policy | FlightPolicy
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random stream alone
            if description.get("kind") == "flight":
                policy = FlightPolicy(FlightBlueprint.model_validate(description))
                policy.load_state_dict(tensors)
            else:
                policy = restore(Blueprint.model_validate(description), tensors)
        unchanged = _reproduces(policy, probe)
    except (OSError, ValueError, TypeError, LookupError, RuntimeError, SafetensorError) as error:
        if is_out_of_memory(error):
            raise InputError(f"The policy {path} does not fit in memory.") from error
        raise InputError(f"The policy {path} is damaged: {error}") from error
    if not unchanged:
        raise InputError(f"The policy {path} no longer gives the output that was saved with it.")
    return policy


def _reproduces(policy: Policy | FlightPolicy, probe: dict[str, Tensor]) -> bool:
    if isinstance(policy, VlaPolicy):
        return holds(policy, probe)
    gap = (_answer(policy, probe) - probe["actions"]).abs()
    return bool((gap <= allowed_error(policy, probe["actions"])).all())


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
