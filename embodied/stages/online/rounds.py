"""The collecting half of every online method."""

from collections.abc import Callable, Iterator
from functools import partial

from embodied.data.episode import Episode, worth_imitating
from embodied.rewards.classifier import ClassifierLearner, SuccessClassifier
from embodied.rollout.attended import USUAL_RATE_HZ, Attendance, typical_step
from embodied.rollout.collector import Batch
from embodied.rollout.drivers import Driver
from embodied.stages.session import Session
from policies.policy import Policy


def attendance(session: Session, policy: Policy) -> Attendance | None:
    """Who and what watches the rollouts. This trains the classifier, if one is the reward."""
    config, classifier = session.config.online, None
    if not (config.operator or config.classifier):
        return None
    if config.classifier:
        session.journal.reseed("classifier")
        classifier = SuccessClassifier(policy, config.classifier)
        learner = session.journal.track("classifier", ClassifierLearner(classifier))
        rate = policy.interface.action.rate_hz or USUAL_RATE_HZ
        update = partial(learner.update, learner.examples(session.episodes, rate))
        session.train("classifier", config.classifier.updates, update)
    shown = [e for e in session.episodes if e.by_operator.all()] or session.episodes
    return Attendance(config.operator, classifier, typical_step(worth_imitating(shown)))


def rounds(
    session: Session, policy: Policy, driver: Callable[[], Driver]
) -> Iterator[tuple[int, list[Episode]]]:
    """With `overlap`, the next round is under way while the caller learns from this one."""
    config, how = session.config.online, attendance(session, policy)

    def order(number: int) -> Callable[[], list[Episode]]:
        return session.order(Batch(f"{number:03}", driver(), config.episodes, attendance=how))

    ahead = None
    for number in range(1, config.rounds + 1):
        episodes = (ahead or order(number))()
        ahead = order(number + 1) if config.overlap and number < config.rounds else None
        yield number, episodes
