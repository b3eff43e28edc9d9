"""Opens a folder that lerobot saved. Its JSON and safetensors are read; nothing in it is run."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from embodied.spec import ACTION, ActionSpec, InputError, Interface
from embodied.spec.observations import ENVIRONMENT_STATE, STATE
from policies.config import PolicyConfig
from policies.folders import VLA_TYPES
from policies.lerobot_diffusion import LerobotCamera, build_model, cameras_of
from policies.policy import Blueprint, Policy

DDIM_STEPS = 10  # in place of DDPM's hundred
_HARMLESS_STEPS = ("rename_observations_processor", "to_batch_processor", "device_processor")


def convert(folder: Path) -> Policy:
    description = json.loads((folder / "config.json").read_bytes())
    if (kind := description.get("type")) in VLA_TYPES:
        from policies.vla.checkpoints import read_checkpoint

        return read_checkpoint(folder)
    if kind != "diffusion":
        raise InputError(f"{folder} is of type {kind}, not diffusion, {', '.join(VLA_TYPES)}.")
    description |= {"pretrained_path": None, "repo_id": None}
    model, weights = build_model(description), load_file(folder / "model.safetensors")
    model.load_state_dict({key.removeprefix("diffusion."): value for key, value in weights.items()})

    theirs = model.config
    states = {
        n: theirs.input_features[n].shape
        for n in (STATE, ENVIRONMENT_STATE)
        if n in theirs.input_features
    }
    images = {name: (*feature.shape[1:], 3) for name, feature in theirs.image_features.items()}
    action = ActionSpec(shape=theirs.action_feature.shape)
    config = PolicyConfig(
        clip=None,
        steps=model.num_inference_steps if theirs.noise_scheduler_type == "DDIM" else DDIM_STEPS,
        history=theirs.n_obs_steps,
        horizon=theirs.horizon,
        execute=theirs.n_action_steps,
        actions="absolute",
    )
    interface = Interface(features=states | images, action=action)
    anchors = (None,) * action.size
    policy = Policy(
        Blueprint(
            interface=interface, config=config, angles=(), anchors=anchors, lerobot=description
        )
    )
    policy.head.get_submodule("network.unet").load_state_dict(model.unet.state_dict())

    scaling = _scaling(folder, description)
    means, scales = zip(*(scaling[name] for name in states), strict=True)
    policy.encoder.mean[:], policy.encoder.scale[:] = torch.cat(means), torch.cat(scales)
    policy.codec.mean[:], policy.codec.spread[:] = scaling[ACTION]
    policy.codec.scale[:] = policy.codec.spread
    if policy.sensors and (trained := cameras_of(model, images)):
        for name in images:
            camera = trained[name]
            assert isinstance(camera, LerobotCamera)
            camera.mean[:], camera.scale[:] = (part.view(3, 1, 1) for part in scaling[name])
        policy.sensors.load_state_dict(trained.state_dict())
    return policy


def _scaling(folder: Path, description: dict[str, Any]) -> dict[str, tuple[Tensor, Tensor]]:
    """What is subtracted from each feature, and what that is divided by."""
    if not (folder / "policy_preprocessor.json").is_file():
        raise InputError(
            f"{folder} has no policy_preprocessor.json. Bring it up to date with "
            "lerobot.processor.migrate_policy_normalization."
        )
    steps = json.loads((folder / "policy_preprocessor.json").read_bytes())["steps"]
    others = [step for step in steps if step.get("registry_name") not in _HARMLESS_STEPS]
    if [step.get("registry_name") for step in others] != ["normalizer_processor"]:
        raise InputError(f"{folder} prepares its inputs in more ways than by normalising them.")
    stats, settings = load_file(folder / others[0]["state_file"]), others[0]["config"]

    scaling = {}
    for name, feature in (description["input_features"] | description["output_features"]).items():
        mode, size = settings["norm_map"].get(feature["type"], "IDENTITY"), feature["shape"][0]
        if mode == "IDENTITY":
            scaling[name] = torch.zeros(size), torch.ones(size)
        elif mode == "MEAN_STD" and f"{name}.mean" in stats:
            scaling[name] = stats[f"{name}.mean"], stats[f"{name}.std"] + settings["eps"]
        elif mode == "MIN_MAX" and f"{name}.min" in stats:
            half = ((stats[f"{name}.max"] - stats[f"{name}.min"]) / 2).clamp_min(
                settings["eps"] / 2
            )
            scaling[name] = stats[f"{name}.min"] + half, half
        else:
            raise InputError(f"{folder} has no usable statistics for {name} ({mode}).")
    return scaling
