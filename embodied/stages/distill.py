"""Distillation to one network pass."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from embodied.algorithms.distillation import Distillation
from embodied.data.contexts import observe
from embodied.data.episode import Episode
from embodied.data.sights import stride_of
from embodied.stages.session import Session
from policies.policy import Policy

MAX_STEPS = 500_000  # of recent experience, to draw the lessons' states from


def distill(session: Session, teacher: Policy) -> Policy:
    config = session.config.distill
    learner = Distillation(teacher, config)
    session.inherit("online", "distillation", learner)
    session.journal.track("distillation", learner)
    contexts = visited_contexts(teacher, session.episodes, MAX_STEPS)
    session.train("lessons", config.lessons, partial(learner.teach, teacher, contexts))
    return learner.student


def visited_contexts(policy: Policy, episodes: Sequence[Episode], steps: int) -> Tensor:
    """Of the newest episodes, up to about that many steps."""
    contexts = []
    newest = episodes[::-1]
    for episode, (context, _) in zip(newest, observe(policy, newest), strict=True):
        contexts.append(context[:: stride_of(policy, episode)])
        if (steps := steps - len(context) + 1) <= 0:
            break
    return torch.cat(contexts)
