"""The collecting half of every online method."""

from collections.abc import Callable, Iterator
from functools import partial

from embodied.data.episode import Episode, worth_imitating
from embodied.rewards.classifier import ClassifierLearner, SuccessClassifier, is_marked
from embodied.rollout.attended import Attendance, typical_step
from embodied.rollout.collector import Batch
from embodied.rollout.curriculum import task_odds
from embodied.rollout.drivers import Driver
from embodied.spec import USUAL_RATE_HZ
from embodied.stages.session import Session
from policies.policy import Policy


class Rounds:
    """Has the operator and the classifier watch each round."""

    def __init__(self, session: Session, policy: Policy, group: int = 1) -> None:
        """So many episodes in a row have the same start."""
        self._session, self._group, config = session, group, session.config.online
        self._rate = policy.interface.action.rate_hz or USUAL_RATE_HZ
        self._learner = self._attendance = classifier = None
        if config.classifier:
            session.journal.reseed("classifier")
            classifier = SuccessClassifier(policy, config.classifier)
            self._learner = session.journal.track("classifier", ClassifierLearner(classifier))
            self._fit("classifier", self._learner, config.classifier.updates)
        if config.operator or classifier:
            shown = [e for e in session.episodes if e.by_operator.all()] or session.episodes
            step = typical_step(worth_imitating(shown))
            self._attendance = Attendance(config.operator, classifier, step)

    def order(self, number: int, driver: Driver, reuse: bool = True) -> Callable[[], list[Episode]]:
        key, count = f"{number:03}", self._session.config.online.episodes
        batch = Batch(
            key, driver, count, reuse=reuse, attendance=self._attendance, group=self._group
        )
        if temperature := self._session.config.online.curriculum:
            batch = batch._replace(odds=task_odds(self._session.episodes, temperature))
        arrive = self._session.order(batch)

        def wait() -> list[Episode]:
            episodes = arrive()
            # RL finds a classifier's mistakes and keeps to them, unless it learns from a veto.
            if self._learner and any(map(is_marked, episodes)):
                self._fit(f"{key}/classifier", self._learner, self._learner.classifier.config.refit)
            return episodes

        return wait

    def each(self, driver: Callable[[], Driver]) -> Iterator[tuple[int, list[Episode]]]:
        """With `overlap`, the next round is under way while the caller learns from this one."""
        config, ahead = self._session.config.online, None
        for number in range(1, config.rounds + 1):
            episodes = (ahead or self.order(number, driver()))()
            overlap = config.overlap and number < config.rounds
            ahead = self.order(number + 1, driver()) if overlap else None
            yield number, episodes

    def _fit(self, key: str, learner: ClassifierLearner, updates: int) -> None:
        if self._session.journal.steps_done(key) < updates:
            self._session.journal.reseed(key)
            examples = learner.examples(self._session.episodes, self._rate)
            self._session.train(key, updates, partial(learner.update, examples, updates))
