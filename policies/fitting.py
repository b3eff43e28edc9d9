"""A new policy for some demonstrations: its statistics are fitted once, and then frozen."""

from collections.abc import Sequence

import numpy as np
import torch

from embodied.spec import InputError, Interface, Kind, Observations
from embodied.spec.observations import PRIVILEGED
from policies.actions import Anchors, find_anchors
from policies.config import PolicyConfig
from policies.encoder import find_angles
from policies.heads.gaussian import GaussianHead
from policies.policy import Blueprint, Policy
from policies.sensors import backbone


def untrained(
    config: PolicyConfig,
    interface: Interface,
    observations: Sequence[Observations],
    actions: Sequence[np.ndarray],
) -> Policy:
    """Each demonstration has T + 1 observations and T actions. Only their states are read."""
    names = interface.of_kind(Kind.STATE)
    states = [_states(names, *episode) for episode in zip(observations, actions, strict=True)]
    size = states[0].shape[1]
    angles = find_angles(states) if config.angles is None else tuple(sorted({*config.angles}))
    for setting, entries in (("angles", angles), ("points.hand", config.points.hand)):
        if entries and max(entries) >= size:
            raise InputError(f"policy.{setting} names entry {max(entries)} of a state of {size}.")

    acted_on = [state[:-1] for state in states]
    anchors: Anchors = (None,) * interface.action.size
    if config.actions != "absolute" and size:
        anchors = find_anchors(np.concatenate(acted_on), np.concatenate(actions))
    if config.gripper is not None and config.gripper >= len(anchors):
        raise InputError(f"policy.gripper names entry {config.gripper} of {len(anchors)}.")
    anchors = tuple(None if n == config.gripper else anchor for n, anchor in enumerate(anchors))
    if config.actions == "relative" and set(anchors) == {None}:
        raise InputError(
            "policy.actions is relative, but no entry of the state follows an action, so "
            "there is nothing to be relative to. If the actions are already changes or "
            "forces, use policy.actions=absolute."
        )

    blueprint = Blueprint(interface=interface, config=config, angles=angles, anchors=anchors)
    if config.vla:
        from policies.vla.making import new_vla

        return new_vla(blueprint, states, actions)

    spec, weights = None, dict[str, torch.Tensor]()
    if config.images.backbone and interface.of_kind(Kind.IMAGE):
        spec, weights = backbone.download(config.images.backbone)
    policy = Policy(blueprint.model_copy(update={"backbone": spec}))
    for module in policy.modules():
        if isinstance(module, backbone.Backbone):
            module.model.load_state_dict(weights)
    policy.encoder.fit(states)
    policy.codec.fit(acted_on, actions)
    if isinstance(policy.head, GaussianHead):
        shown = torch.tensor(np.concatenate(actions))[:, None]
        policy.head.fit(policy.codec.encode(shown, torch.zeros_like(shown[:, 0])))
    return policy


def with_privileged_critics(policy: Policy, observations: Sequence[Observations]) -> Policy:
    """A copy that acts the same. Each episode's observations must include the privileged state."""
    known = []
    for episode in observations:
        privileged = torch.tensor(episode[PRIVILEGED], device=policy.device)
        known.append(
            torch.cat([policy.states(episode, [len(privileged)]), privileged], 1).cpu().numpy()
        )
    other = policy.variant(privileged=known[0].shape[1] - policy.state_size)
    other.encoders[-1].cpu().fit(known)
    return other.to(policy.device)


def _states(names: Observations, episode: Observations, actions: np.ndarray) -> np.ndarray:
    steps = len(actions) + 1
    parts = [episode[name].reshape(steps, -1) for name in names]
    return np.concatenate([np.empty((steps, 0)), *parts], 1, dtype=np.float32)
