"""PPO and GRPO. They are on-policy, so their rounds never overlap."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial

from embodied.algorithms.grpo import Grpo
from embodied.algorithms.ppo import Decisions, OnPolicyPpo
from embodied.data.episode import Episode
from embodied.rollout.drivers import Stochastic
from embodied.stages.imitate import see_anew
from embodied.stages.online.rounds import Rounds
from embodied.stages.session import Session, scoring_head
from policies.config import Exploration
from policies.policy import Policy

type Update = Callable[[list[Decisions], int], dict[str, float]]  # of a round, with its number


def ppo_rounds(session: Session, given: Policy) -> Iterator[Policy]:
    config, policy = session.config.online.ppo, deepcopy(see_anew(session, given))
    rounds = Rounds(session, policy)
    learner = OnPolicyPpo(
        scoring_head(policy), policy.critic_spec, config, session.objective.sparse
    )
    session.journal.track("ppo", learner)

    def update(decisions: list[Decisions], number: int) -> dict[str, float]:
        return learner.update(decisions, warming_up=number <= config.warm_up)

    return _each_round(session, policy, rounds, config.exploration, update)


def grpo_rounds(session: Session, given: Policy) -> Iterator[Policy]:
    config, policy = session.config.online.grpo, deepcopy(see_anew(session, given))
    rounds = Rounds(session, policy, config.group)
    learner = Grpo(scoring_head(policy), config, session.objective.sparse)
    session.journal.track("grpo", learner)
    return _each_round(session, policy, rounds, config.exploration, lambda d, _: learner.update(d))


def _each_round(
    session: Session, policy: Policy, rounds: Rounds, exploration: Exploration, update: Update
) -> Iterator[Policy]:
    def learn(driver: Stochastic, episodes: list[Episode], number: int, _: int) -> dict[str, float]:
        rewards = [session.objective.rewards(episode) for episode in episodes]
        return update(driver.decisions(episodes, rewards, session.config.critics), number)

    for number in range(1, session.config.online.rounds + 1):
        key = f"{number:03}/policy"
        driver = Stochastic(policy, scoring_head(policy), exploration)
        # Paths are not stored, so a round that was not learned from is collected again.
        episodes = rounds.order(number, driver, reuse=session.journal.steps_done(key) > 0)()
        session.train(key, 1, partial(learn, driver, episodes, number))
        yield policy
