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
    fqe: Estimate


def decide(am_q: Estimate, fqe: Estimate, config: GateConfig) -> Verdict:
    """AM-Q must show a gain beyond the margin and its doubt, and FQE must not show a loss."""
    contradicted = fqe.gain + config.doubt * fqe.error < 0
    if am_q.gain - config.doubt * am_q.error > config.margin * abs(am_q.incumbent):
        return Verdict.UNSURE if contradicted else Verdict.ACCEPT
    if contradicted or am_q.gain + config.doubt * am_q.error < 0:
        return Verdict.REJECT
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
            scores.append(model.am_q(policy, critics, experience))
    am_q = Estimate.of(*scores)
    fqe = Estimate.of(*fitted_q((incumbent, candidate), experience, config))
    return Judgement(verdict=decide(am_q, fqe, config), am_q=am_q, fqe=fqe)
