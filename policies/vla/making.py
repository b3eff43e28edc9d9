"""A new VLA on a pretrained VLM: SmolVLA with an untrained expert, or one with action tokens."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from embodied.spec import ACTION, STATE, InputError, Interface, Kind
from embodied.spec.errors import needs_extra
from policies.actions import Anchors
from policies.config import PolicyConfig, TuningConfig
from policies.normalisation import divisor, moments, windows
from policies.policy import Blueprint, VlaSpec
from policies.vla import files
from policies.vla.checkpoints import follow_processors
from policies.vla.flow import open_config, open_processors
from policies.vla.policy import VlaPolicy, build
from policies.vla.tokens import TokenVla


def new_vla(
    blueprint: Blueprint, states: Sequence[np.ndarray], actions: Sequence[np.ndarray]
) -> VlaPolicy:
    """Each demonstration has T + 1 states and T actions."""
    config, interface, anchors = blueprint.config, blueprint.interface, blueprint.anchors
    assert config.vla is not None
    acted_on, is_flow = [state[:-1] for state in states], config.head == "flow"
    if is_flow:  # lerobot can only subtract the state's entry of the same index
        anchors = tuple(n if anchor == n else None for n, anchor in enumerate(anchors))
    cameras = tuple(interface.of_kind(Kind.IMAGE))
    spec = VlaSpec(kind="smolvla" if is_flow else "tokens", cameras=cameras)
    blueprint = blueprint.model_copy(update={"vla": spec, "anchors": anchors})

    with needs_extra("vla", "A VLA"), files.scratch() as folder:
        vlm = files.download_vlm(config.vla, folder / files.VLM)
        if is_flow and vlm.config.model_type != "smolvlm":
            raise InputError(f"SmolVLA needs a SmolVLM2, which {config.vla.model} is not.")
        if is_flow:
            _describe_smolvla(folder, config, interface, anchors, acted_on, actions)
        vla = build(blueprint, files.archived(folder))
        for name, module in vla.named_modules():
            if isinstance(module, nn.Linear | nn.Embedding) and "vlm" not in name.split("."):
                module.reset_parameters()
        policy = VlaPolicy(blueprint, vla)
        policy.encoder.fit(states)
        if isinstance(vla, TokenVla):
            vla.vlm = vlm.model
            vla.state_mean[:], vla.state_scale[:] = _statistics(np.concatenate(states)).values()
            policy.codec.fit(acted_on, actions)
        else:
            vla.set_submodule("policy.model.vlm_with_expert.vlm", vlm)
            follow_processors(policy, open_processors(folder, open_config(folder))[1])
    vla.tune(TuningConfig())
    return policy


def _describe_smolvla(
    folder: Path,
    config: PolicyConfig,
    interface: Interface,
    anchors: Anchors,
    states: Sequence[np.ndarray],
    actions: Sequence[np.ndarray],
) -> None:
    """Write all of a lerobot checkpoint but its weights."""
    from lerobot.configs import FeatureType, PolicyFeature
    from lerobot.policies.smolvla.configuration_smolvla import SmolVLAConfig
    from lerobot.policies.smolvla.processor_smolvla import make_smolvla_pre_post_processors
    from lerobot.processor import AbsoluteActionsProcessorStep, RelativeActionsProcessorStep

    vla = config.vla
    assert vla is not None
    inputs = {STATE: PolicyFeature(FeatureType.STATE, states[0].shape[1:])}
    for name, (height, width, _) in interface.of_kind(Kind.IMAGE).items():
        inputs[name] = PolicyFeature(FeatureType.VISUAL, (3, height, width))
    theirs = SmolVLAConfig(
        input_features=inputs,
        output_features={ACTION: PolicyFeature(FeatureType.ACTION, (len(anchors),))},
        device="cpu",
        chunk_size=config.horizon,
        n_action_steps=config.execute,
        num_steps=config.steps,
        max_state_dim=states[0].shape[1],
        max_action_dim=len(anchors),
        resize_imgs_with_padding=(vla.size, vla.size),
        tokenizer_max_length=vla.longest_instruction,
        vlm_model_name=str(folder / files.VLM),
        num_vlm_layers=vla.layers,
        expert_width_multiplier=vla.expert_width,
        self_attn_every_n_layers=2 if vla.self_attention else -1,
    )
    chunks = np.concatenate([windows(action, config.horizon, 0) for action in actions])
    for entry in (entry for entry in anchors if entry is not None):
        chunks[:, :, entry] -= np.concatenate(states)[:, None, entry]
    statistics = {
        STATE: _statistics(np.concatenate(states)),
        ACTION: _statistics(chunks.reshape(-1, len(anchors)), still=True),
    }
    pre, post = make_smolvla_pre_post_processors(theirs, statistics)
    if any(anchor is not None for anchor in anchors):
        names = ["absolute" if anchor is None else "relative" for anchor in anchors]
        pre.steps.insert(-1, relative := RelativeActionsProcessorStep(True, ["absolute"], names))
        post.steps.insert(1, AbsoluteActionsProcessorStep(True, relative))
    theirs.vlm_model_name = vla.model
    for part in (theirs, pre, post):
        part.save_pretrained(folder)


def _statistics(values: np.ndarray, still: bool = False) -> dict[str, Any]:
    """If `still`, an entry that never moved keeps a spread of zero."""
    mean, spread = moments(values)
    spread = spread if still else divisor(spread)
    return {"mean": torch.tensor(mean).float(), "std": torch.tensor(spread).float()}
