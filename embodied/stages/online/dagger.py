"""Imitation of the demonstrations and all corrections so far (HG-DAgger, RaC), encoders too."""

from collections.abc import Iterator
from functools import partial

from embodied.data.episode import worth_imitating
from embodied.rollout.drivers import Deployed
from embodied.stages.imitate import imitator
from embodied.stages.online.rounds import Rounds
from embodied.stages.session import Session
from policies.policy import Policy


def dagger_rounds(session: Session, given: Policy) -> Iterator[Policy]:
    config, policy = session.config.online.dagger, given.variant(refiner=None)
    with imitator(session, policy, config) as imitate:
        for number, _ in Rounds(session, policy).each(partial(Deployed, policy)):
            good = worth_imitating(session.episodes)
            imitate(f"{number:03}", [e for e in good if config.successes or e.by_operator.any()])
            yield policy
