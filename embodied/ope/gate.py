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
from policies.network import in_blocks
from policies.policy import Policy

STRAY_DRAWS = 8
AMPLE_EPISODES = 250  # with fewer, the members share more of their mistakes


class Verdict(StrEnum):
    ACCEPT = "accept"
    REJECT = "reject"
    UNSURE = "cannot tell"


class Estimate(Settings):
    incumbent: float
    candidate: float
    error: float  # the standard error of their difference

    @classmethod
    def of(cls, incumbent: Tensor, candidate: Tensor) -> Estimate:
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
    margin: float


def stray(policy: Policy, experience: Experience, states: int) -> float:
    """How far a recorded chunk lies from the nearest of several that `policy` draws there."""
    recorded = experience.transitions(experience.pick(states))
    draws = in_blocks(policy.draw, recorded.context.repeat(STRAY_DRAWS, 1))
    distances = (draws.unflatten(0, (STRAY_DRAWS, -1)) - recorded.chunk).norm(dim=2)
    return distances.amin(0).mean().item()


def margin_for(
    incumbent_stray: float, candidate_stray: float, episodes: int, config: GateConfig
) -> float:
    """Every estimator flatters actions unlike the recorded ones, and the members agree on it."""
    further = max(candidate_stray / (incumbent_stray + 1e-6) - 1, 0)
    return config.margin + config.caution * max(AMPLE_EPISODES / episodes, 1) * further**2


def decide(
    am_q: Estimate, cautious_return: Estimate, fqe: Estimate, margin: float, doubt: float
) -> Verdict:
    """Both of the model's scores must gain the margin beyond doubt, and none may show a loss."""
    modelled = (am_q, cautious_return)
    if any(e.gain + doubt * e.error < 0 for e in (*modelled, fqe)):
        return Verdict.REJECT
    if all(e.gain - doubt * e.error > margin * abs(e.incumbent) for e in modelled):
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
    scores, strays = [], []
    gpus = [incumbent.device] if incumbent.device.type == "cuda" else []
    for policy in (incumbent, candidate):
        with torch.random.fork_rng(gpus):  # both meet the same noise
            scores.append(model.imagine(policy, critics, experience))
            strays.append(stray(policy, experience, config.states))
    am_q, cautious = (Estimate.of(*pair) for pair in zip(*scores, strict=True))
    fqe = Estimate.of(*fitted_q((incumbent, candidate), experience, config))
    margin = margin_for(strays[0], strays[1], experience.episode_count, config)
    verdict = decide(am_q, cautious, fqe, margin, config.doubt)
    if verdict is Verdict.ACCEPT and experience.failure_count < config.failures:
        verdict = Verdict.UNSURE  # from successes alone, every estimator learns only to hurry
    return Judgement(verdict=verdict, am_q=am_q, cautious_return=cautious, fqe=fqe, margin=margin)
