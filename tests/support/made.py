"""Small policies and episodes, built directly."""

import numpy as np

from embodied.data.episode import Episode, Outcome
from embodied.spec import STATE, ActionSpec, Interface
from policies.config import PolicyConfig
from policies.fitting import untrained


def episode(states, actions, outcome=Outcome.UNKNOWN, **fields):
    states, actions = (np.float32(values).reshape(len(values), -1) for values in (states, actions))
    fields.setdefault("judged", outcome is not Outcome.UNKNOWN)
    return Episode({STATE: states}, actions, outcome, **fields)


def wandering(count=5, steps=30):
    """The first two of three state entries follow the actions."""
    rng, episodes = np.random.default_rng(0), []
    for _ in range(count):
        states = rng.normal(0, 5, 3) + rng.normal(0, 0.1, (steps + 1, 3)).cumsum(0)
        episodes.append(episode(states, states[1:, :2]))
    return episodes


def interface_of(episodes, **action):
    features = {name: values.shape[1:] for name, values in episodes[0].observations.items()}
    spec = ActionSpec(shape=episodes[0].actions.shape[1:], **action)
    return Interface(features=features, action=spec)


def policy(episodes=None, action=None, **config):
    episodes = episodes or wandering()
    return untrained(
        PolicyConfig(**{"width": 32, "depth": 2} | config),
        interface_of(episodes, **action or {}),
        [e.observations for e in episodes],
        [e.actions for e in episodes],
    )
