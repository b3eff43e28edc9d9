"""The head learns the critics' choice among its chunks, and a residual fine-tunes them."""

from collections.abc import Iterator
from functools import partial

from embodied.algorithms.improvement import Improvement
from embodied.algorithms.iql import Critics
from embodied.algorithms.residual import ResidualLearner, with_residual
from embodied.rollout.drivers import BestOfN
from embodied.stages.imitate import see_anew
from embodied.stages.online.rounds import Rounds
from embodied.stages.session import Session
from policies.heads import ScoringHead
from policies.policy import Policy


def off_policy_rounds(session: Session, given: Policy) -> Iterator[Policy]:
    online, track = session.config.online, session.journal.track
    config, seeing = online.off_policy, see_anew(session, given)
    policy = with_residual(seeing, config.residual)
    experience = session.experience(policy)
    critics = Critics(policy, session.config.critics, experience.sparse)
    stale = seeing is not given and not policy.critic_encoder
    fitted = not stale and session.inherit("offline", "critics", critics)
    track("critics", critics)
    residual = track("residual", ResidualLearner(policy, config.residual))
    improvement = None
    if config.improvement and isinstance(policy.head, ScoringHead):
        improvement = track("improvement", Improvement(policy.head, config.improvement))

    def learn(number: int, _: int) -> dict[str, float]:
        # The second half settles: the policy handed on must do without the critics' choice.
        boldness = min(1, 2 * (online.rounds + 1 - number) / online.rounds)
        metrics: dict[str, float] = {}
        if improvement and config.improvement:
            rows = experience.pick(config.improvement.states, config.recent)
            metrics |= improvement.iterate(experience.contexts(rows), critics, boldness)
        contexts = experience.contexts(experience.pick(config.residual.states, config.recent))
        return metrics | residual.iterate(contexts, critics, boldness)

    if not fitted:
        session.fit_critics("000", critics, experience, session.config.offline.critic_updates)
    driver = partial(BestOfN, policy, critics, session.config.collection)
    for number, episodes in Rounds(session, policy).each(driver):
        key = f"{number:03}"
        experience.add(episodes)
        session.fit_critics(key, critics, experience, config.critic_updates, config.recent)
        session.train(f"{key}/policy", 1, partial(learn, number))
        yield policy
