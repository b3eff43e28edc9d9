"""A policy: an encoder, a head and an optional refiner."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from embodied.spec import (
    InputError,
    Interface,
    Observations,
    Settings,
    describe,
    name_observation,
)
from policies.actions import ActionCodec, Anchors, find_anchors
from policies.config import PolicyConfig
from policies.encoder import StateEncoder, find_angles
from policies.heads import HEADS
from policies.refiner import Residual, ResidualSpec


class Blueprint(Settings):
    """Everything about a policy but its tensors."""

    interface: Interface
    config: PolicyConfig
    angles: tuple[int, ...]
    anchors: Anchors
    refiner: ResidualSpec | None = None


class Policy(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.interface, self.config = blueprint.interface, blueprint.config
        state_size = sum(int(np.prod(shape)) for shape in self.interface.features.values())
        action = self.interface.action
        self.encoder = StateEncoder(state_size, self.config.history, blueprint.angles)
        self.codec = ActionCodec(action, state_size, blueprint.anchors, self.config.horizon)
        self.head = HEADS[self.config.head](self.config, self.encoder.spec, action.size)
        self.refiner = (
            Residual(blueprint.refiner, self.encoder.spec, self.head.executed)
            if blueprint.refiner
            else None
        )
        self._window: deque[np.ndarray] = deque(maxlen=self.config.history)
        self._queue: deque[np.ndarray] = deque()

    @classmethod
    def untrained(
        cls,
        config: PolicyConfig,
        interface: Interface,
        observations: Sequence[Observations],
        actions: Sequence[np.ndarray],
    ) -> "Policy":
        """Fit the normalisation to demonstrations, each of T + 1 observations and T actions."""
        states = [_state(interface, episode, axes=1) for episode in observations]
        size = states[0].shape[1]
        angles = find_angles(states) if config.angles is None else tuple(sorted({*config.angles}))
        if angles and max(angles) >= size:
            raise InputError(f"policy.angles names entry {max(angles)} of a state of {size}.")

        acted_on = [state[:-1] for state in states]
        anchors: Anchors = (None,) * interface.action.size
        if config.actions != "absolute":
            anchors = find_anchors(np.concatenate(acted_on), np.concatenate(actions))
        if config.actions == "relative" and set(anchors) == {None}:
            raise InputError(
                "policy.actions is relative, but no entry of the state follows an action, so "
                "there is nothing to be relative to. If the actions are already changes or "
                "forces, use policy.actions=absolute."
            )

        policy = cls(Blueprint(interface=interface, config=config, angles=angles, anchors=anchors))
        policy.encoder.fit(states)
        policy.codec.fit(acted_on, actions)
        return policy

    def variant(self, config: PolicyConfig, refiner: ResidualSpec | None) -> "Policy":
        """A copy with another head or refiner. The parts that are the same keep their weights."""
        other = Policy(self.blueprint.model_copy(update={"config": config, "refiner": refiner}))
        kept = ["encoder", "codec"]
        if config == self.config:
            kept.append("head")
            if refiner and refiner == self.blueprint.refiner:
                kept.append("refiner")
        for part in kept:
            getattr(other, part).load_state_dict(getattr(self, part).state_dict())
        return other.to(self.device)

    @property
    def device(self) -> torch.device:
        return self.codec.mean.device

    def forward(self, states: Tensor, noise: Tensor | None = None) -> Tensor:
        """(batch, history, state size) -> (batch, execute, action size), both in raw units."""
        context, anchor = self._encode(states)
        return self.codec.decode(self.draw(context, noise), anchor)

    def split_features(self, states: Tensor) -> dict[str, Tensor]:
        """State vectors, along the last axis, as the features that they are made of."""
        shapes = self.interface.features
        parts = states.split([math.prod(shape) for shape in shapes.values()], -1)
        return {
            name: part.reshape(*part.shape[:-1], *shapes[name])
            for name, part in zip(shapes, parts, strict=True)
        }

    def observe(self, window: Observations) -> tuple[Tensor, Tensor]:
        """Features of shape (batch, history, ...), oldest first -> the context and the anchor."""
        return self._encode(torch.from_numpy(_state(self.interface, window, 2)).to(self.device))

    def draw(self, context: Tensor, noise: Tensor | None = None) -> Tensor:
        """The standardised actions to carry out: (batch, execute * action size)."""
        head = self.head
        chunk = head(context, head.noise(context) if noise is None else noise)[:, : head.executed]
        return self.refiner(context, chunk) if self.refiner else chunk

    @torch.inference_mode()
    def plan(self, window: Observations, noise: Tensor | None = None) -> np.ndarray:
        """One decision for a batch: (batch, execute, action size), in the environment's units."""
        return self._decide(_state(self.interface, window, axes=2), noise)

    def reset(self) -> None:
        """Forget the last episode. Call this at the start of each one."""
        self._window.clear()
        self._queue.clear()

    def act(self, observation: Any) -> np.ndarray:
        """One observation, as the environment gives it -> one action, in its units."""
        state = self._checked_state(name_observation(observation))
        self._window.extend([state] * (1 if self._window else self.config.history))
        if not self._queue:
            with torch.inference_mode():
                self._queue.extend(self._decide(np.array(self._window)[None], None)[0])
        return self._queue.popleft().reshape(self.interface.action.shape)

    def _encode(self, states: Tensor) -> tuple[Tensor, Tensor]:
        return self.encoder(states), self.codec.anchor(states[:, -1])

    def _decide(self, states: np.ndarray, noise: Tensor | None) -> np.ndarray:
        return self.forward(torch.from_numpy(states).to(self.device), noise).cpu().numpy()

    def _checked_state(self, observation: Observations) -> np.ndarray:
        for name, shape in self.interface.features.items():
            if name not in observation or observation[name].shape != shape:
                given = {key: value.shape for key, value in observation.items()}
                raise InputError(
                    f"The policy takes {describe(self.interface.features)}, "
                    f"but the observation has {describe(given)}."
                )
        state = _state(self.interface, observation, axes=0)
        if not np.isfinite(state).all():
            raise InputError(f"The observation holds a NaN or an infinity: {state}.")
        return state


def _state(interface: Interface, features: Mapping[str, np.ndarray], axes: int) -> np.ndarray:
    """The features side by side as one vector, after their first `axes` axes."""
    parts = [
        features[name].reshape(*features[name].shape[:axes], -1) for name in interface.features
    ]
    return np.concatenate(parts, -1, dtype=np.float32)
