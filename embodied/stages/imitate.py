"""Imitation of the demonstrations."""

from copy import deepcopy
from functools import partial

from embodied.algorithms.imitation import Imitation
from embodied.data.episode import worth_imitating
from embodied.data.experience import imitation_pairs
from embodied.stages.session import Session, denoiser
from policies.policy import Policy


def imitate(session: Session, untrained: Policy) -> Policy:
    policy, config = deepcopy(untrained), session.config.imitate
    learner = session.journal.track("imitation", Imitation(denoiser(policy), config))
    pairs = imitation_pairs(policy, worth_imitating(session.episodes))
    session.train("updates", config.updates, partial(learner.update, *pairs))
    return policy
