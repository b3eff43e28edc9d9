"""Online RL: an off-policy learner on the chunk critics, or PPO over the denoising steps."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial

import torch

from embodied.algorithms.distillation import Distillation
from embodied.algorithms.improvement import Improvement
from embodied.algorithms.iql import Critics
from embodied.algorithms.ppo import OnPolicyPpo
from embodied.algorithms.residual import ResidualLearner, with_residual
from embodied.data.episode import Episode
from embodied.rollout.drivers import BestOfN, Stochastic
from embodied.stages.distill import visited_contexts
from embodied.stages.imitate import imitate_with_sensors
from embodied.stages.session import Session, denoiser
from policies.heads import DenoisingHead
from policies.policy import Policy


def online(session: Session, given: Policy) -> Policy:
    config = session.config
    if config.online.reimitation and _can_see_anew(given):
        # The encoders have seen only the demonstrations, and there are many more successes now.
        given = imitate_with_sensors(session, given, config.online.reimitation)
    distillation = Distillation(given, config.distill)
    if config.distill.joint:
        session.journal.track("distillation", distillation)

    def teach(policy: Policy, _: int) -> dict[str, float]:
        contexts = visited_contexts(policy, session.episodes, config.distill.states)
        return distillation.teach(
            policy, contexts[torch.randint(len(contexts), (config.distill.states,))]
        )

    for number, policy in enumerate(METHODS[config.online.method](session, given), 1):
        if config.distill.joint:
            session.train(f"{number:03}/distill", 1, partial(teach, policy))
    if config.distill.joint:
        session.bequeath("distillation", distillation)
    return policy


def _can_see_anew(policy: Policy) -> bool:
    own_sensors = policy.sensors is not None and not policy.blueprint.lerobot
    return own_sensors and isinstance(policy.head, DenoisingHead)


def _off_policy_rounds(session: Session, given: Policy) -> Iterator[Policy]:
    """The head learns the critics' choice among its chunks, and a residual fine-tunes them."""
    online, track = session.config.online, session.journal.track
    config = online.off_policy
    policy = with_residual(given, config.residual)
    experience = session.experience(policy)
    critics = Critics(policy, session.config.critics, experience.sparse)
    stale = online.reimitation and _can_see_anew(policy) and not policy.critic_encoder
    fitted = not stale and session.inherit("offline", "critics", critics)
    track("critics", critics)
    residual = track("residual", ResidualLearner(policy, config.residual))
    improvement = None
    if config.improvement and isinstance(policy.head, DenoisingHead):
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
    for number in range(1, online.rounds + 1):
        key = f"{number:03}"
        driver = BestOfN(policy, critics, session.config.collection)
        experience.add(session.collect(key, driver, online.episodes))
        session.fit_critics(key, critics, experience, config.critic_updates, config.recent)
        session.train(f"{key}/policy", 1, partial(learn, number))
        yield policy


def _ppo_rounds(session: Session, given: Policy) -> Iterator[Policy]:
    online, discount = session.config.online, session.config.critics.discount
    policy = deepcopy(given)
    head, sparse = denoiser(policy), session.objective.sparse
    learner = session.journal.track(
        "ppo", OnPolicyPpo(head, policy.critic_spec, online.ppo, sparse)
    )

    def learn(driver: Stochastic, episodes: list[Episode], number: int, _: int) -> dict[str, float]:
        rewards = [session.objective.rewards(episode) for episode in episodes]
        return learner.update(
            driver.decisions(episodes, rewards, discount), number <= online.ppo.warm_up
        )

    for number in range(1, online.rounds + 1):
        key = f"{number:03}"
        driver = Stochastic(policy, head, online.ppo.exploration)
        # Chains are not stored, so a round that was not learned from is collected again.
        learned = session.journal.steps_done(f"{key}/policy") > 0
        episodes = session.collect(key, driver, online.episodes, reuse=learned)
        session.train(f"{key}/policy", 1, partial(learn, driver, episodes, number))
        yield policy


# Each yields the policy after every round.
METHODS = {"off_policy": _off_policy_rounds, "ppo": _ppo_rounds}
