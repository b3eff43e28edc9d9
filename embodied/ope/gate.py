"""The gate: may a candidate replace the incumbent? It takes no environment steps."""

from enum import StrEnum

import torch
from torch import Tensor

from embodied.algorithms.iql import Critics
from embodied.config import GateConfig
from embodied.data.experience import Experience
from embodied.ope.fqe import fitted_q
from embodied.ope.world_model import WorldModel
from embodied.spec import Settings
from policies.policy import Policy


class Verdict(StrEnum):
    ACCEPT = "accept"
    REJECT = "reject"
    UNSURE = "cannot tell"


class Estimate(Settings):
    incumbent: float
    candidate: float
    error: float  # the standard error of their difference

    @classmethod
    def of(cls, incumbent: Tensor, candidate: Tensor) -> "Estimate":
        """From (members, rollouts) scores. Members differ by sampling noise and by model error."""
        gains = (candidate - incumbent).mean(1)
        sampling = (candidate - incumbent).var() / incumbent.numel()
        error = (gains.var() / len(gains) + sampling).sqrt()
        return cls(
            incumbent=incumbent.mean().item(), candidate=candidate.mean().item(), error=error.item()
        )

    @property
    def gain(self) -> float:
        return self.candidate - self.incumbent


class Judgement(Settings):
    verdict: Verdict
    am_q: Estimate
    cautious_return: Estimate
    fqe: Estimate


def decide(am_q: Estimate, cautious_return: Estimate, fqe: Estimate, config: GateConfig) -> Verdict:
    """Both of the model's scores must gain the margin beyond doubt, and none may show a loss."""
    modelled = (am_q, cautious_return)
    if any(e.gain + config.doubt * e.error < 0 for e in (*modelled, fqe)):
        return Verdict.REJECT
    if all(e.gain - config.doubt * e.error > config.margin * abs(e.incumbent) for e in modelled):
        return Verdict.ACCEPT
    return Verdict.UNSURE


def judge(
    incumbent: Policy,
    candidate: Policy,
    model: WorldModel,
    critics: Critics,
    experience: Experience,
    config: GateConfig,
) -> Judgement:
    scores = []
    for policy in (incumbent, candidate):
        with torch.random.fork_rng(devices=[]):  # both meet the same noise
            scores.append(model.imagine(policy, critics, experience))
    am_q, cautious = (Estimate.of(*pair) for pair in zip(*scores, strict=True))
    fqe = Estimate.of(*fitted_q((incumbent, candidate), experience, config))
    verdict = decide(am_q, cautious, fqe, config)
    return Judgement(verdict=verdict, am_q=am_q, cautious_return=cautious, fqe=fqe)
