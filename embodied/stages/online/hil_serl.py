"""HIL-SERL: a Gaussian policy learns from scratch, by RL alone."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial

from embodied.algorithms.hil_serl import HilSerl
from embodied.data.replay import Replay
from embodied.rollout.drivers import Sampled
from embodied.stages.online.rounds import Rounds
from embodied.stages.session import Session
from policies.policy import Policy


def hil_serl_rounds(session: Session, given: Policy) -> Iterator[Policy]:
    config, policy = session.config.online.hil_serl, deepcopy(given)
    learner = session.journal.track("hil_serl", HilSerl(policy, config))
    replay = Replay(policy, session.objective)
    replay.add(session.episodes)
    for number, episodes in Rounds(session, policy).each(partial(Sampled, policy)):
        replay.add(episodes)
        updates = round(config.updates_per_step * sum(map(len, episodes)))
        session.train(f"{number:03}", updates, partial(learner.update, replay))
        yield policy
