"""Imitation of the demonstrations."""

from copy import deepcopy
from functools import partial

from embodied.algorithms.imitation import Imitation
from embodied.algorithms.sensor_imitation import SensorImitation
from embodied.config import WholeImitationConfig
from embodied.data.demonstrations import Demonstrations
from embodied.data.episode import worth_imitating
from embodied.data.experience import imitation_pairs
from embodied.data.prepared import prepare
from embodied.stages.session import Session, denoiser
from policies.policy import Policy


def imitate(session: Session, untrained: Policy) -> Policy:
    config = session.config.imitate
    if untrained.sensors:
        return imitate_with_sensors(session, untrained, config)
    policy = deepcopy(untrained)
    learner = session.journal.track("imitation", Imitation(denoiser(policy), config))
    pairs = imitation_pairs(policy, worth_imitating(session.episodes))
    session.train("updates", config.updates, partial(learner.update, *pairs))
    return policy


def imitate_with_sensors(session: Session, given: Policy, config: WholeImitationConfig) -> Policy:
    """The result has no refiner, since the actions that it learns already include any."""
    policy = given.variant(refiner=None)
    assert policy.sensors is not None
    learner = session.journal.track("imitation", SensorImitation(policy, config))
    with session.scratch() as cache:
        # The demonstrations were checked at the start. A rollout may see nothing for a moment.
        good = worth_imitating(session.episodes)
        episodes = prepare(good, policy.sensors, cache, cores=1, allow_empty=True)
        update = partial(learner.update, Demonstrations(policy, episodes))
        session.train("updates", config.updates, update)
    return policy
