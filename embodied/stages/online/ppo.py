"""PPO over the denoising steps. It is on-policy, so its rounds never overlap."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial

from embodied.algorithms.ppo import OnPolicyPpo
from embodied.data.episode import Episode
from embodied.rollout.drivers import Stochastic
from embodied.stages.imitate import see_anew
from embodied.stages.online.rounds import Rounds
from embodied.stages.session import Session, denoiser
from policies.policy import Policy


def ppo_rounds(session: Session, given: Policy) -> Iterator[Policy]:
    online, policy = session.config.online, deepcopy(see_anew(session, given))
    head, sparse, rounds = denoiser(policy), session.objective.sparse, Rounds(session, policy)
    learner = session.journal.track(
        "ppo", OnPolicyPpo(head, policy.critic_spec, online.ppo, sparse)
    )

    def learn(driver: Stochastic, episodes: list[Episode], number: int, _: int) -> dict[str, float]:
        rewards = [session.objective.rewards(episode) for episode in episodes]
        decisions = driver.decisions(episodes, rewards, session.config.critics)
        return learner.update(decisions, number <= online.ppo.warm_up)

    for number in range(1, online.rounds + 1):
        key = f"{number:03}"
        driver = Stochastic(policy, head, online.ppo.exploration)
        # Chains are not stored, so a round that was not learned from is collected again.
        learned = session.journal.steps_done(f"{key}/policy") > 0
        episodes = rounds.order(number, driver, reuse=learned)()
        session.train(f"{key}/policy", 1, partial(learn, driver, episodes, number))
        yield policy
