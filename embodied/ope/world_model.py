"""Model-based estimates: roll a policy out in learned dynamics."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from embodied.algorithms.iql import Critics
from embodied.algorithms.optimiser import Learner, Optimiser, warm_cosine
from embodied.config import GateConfig
from embodied.data.experience import Experience
from policies.network import Network
from policies.policy import Policy

MAX_DECISIONS = 100  # of an imagined episode
MAX_CONTEXT = 20.0  # standard deviations; keeps a diverging rollout finite


class Imagined(NamedTuple):
    """Two scores of each rollout: (members, rollouts)."""

    # RL-100's: the mean, along the way, of the reward so far plus the critics' value.
    am_q: Tensor
    # The model's rewards alone, since a candidate is trained to please the critics. Where the
    # members disagree, a share of the rollout is written off at the worst recorded reward.
    cautious_return: Tensor


class WorldModel(Learner):
    """An ensemble. From a context and a chunk, each predicts the change, the reward and the end."""

    def __init__(self, policy: Policy, config: GateConfig) -> None:
        self._config, self._encoder = config, policy.encoder
        outputs = policy.encoder.core_size + 2
        self.members = nn.ModuleList(
            Network(policy.encoder.spec, policy.head.executed, outputs, config.width, 3).start_at(0)
            for _ in range(config.members)
        ).to(policy.device)
        self.optimiser = Optimiser(self.members, 2 * config.rate)

    def update(self, experience: Experience, step: int) -> dict[str, float]:
        config, losses = self._config, []
        for index, member in enumerate(self.members):
            rows = experience.pick(config.batch)
            batch = experience.transitions(rows)
            core, reward, end = self._predict(member, batch.context, batch.chunk)
            ended = (batch.discount == 0).float()
            # Contacts make the error heavy-tailed, so it is not squared.
            error = (core - batch.next_context[:, : core.shape[1]]).abs()
            error = error[:, : self._encoder.pose_size].mean(1) + 0.1 * error.mean(1)
            # A sparse reward comes only with an end, so it is learned and paid given one.
            paid = ended if experience.sparse else 1
            loss = 10 * error * (1 - ended) + paid * (reward - batch.reward).square()
            loss = loss + F.binary_cross_entropy_with_logits(end, ended, reduction="none")
            losses.append((loss * held_in(experience, rows, index, config.members)).mean())
        pace = warm_cosine(step, config.model_updates)
        return {"model_loss": self.optimiser.step(torch.stack(losses).mean(), pace)}

    @torch.no_grad()
    def imagine(self, policy: Policy, critics: Critics, experience: Experience) -> Imagined:
        """Roll `policy` out from recorded starts, for as long as real episodes last."""
        config, starts = self._config, experience["start"]
        context = starts[torch.arange(config.rollouts) % len(starts)].repeat(config.members, 1)
        rows = torch.arange(len(context), device=context.device)
        own = (rows // config.rollouts, rows)  # each rollout follows one member
        recorded = experience.transitions(experience.pick(2048))
        usual = _disagreement(self._predict_all(recorded.context, recorded.chunk)[0]).mean() + 1e-9
        worst = recorded.reward.min().clamp_max(0)

        decisions = min(-(-experience.longest_episode // policy.config.execute), MAX_DECISIONS)
        running, trusted = context.new_ones(2, len(context))
        earned, cautious, worth = context.new_zeros(3, len(context))
        for left in reversed(range(decisions)):
            chunk = policy.draw(context)
            worth = worth + earned + running * critics.value(context, chunk)
            cores, rewards, ends = self._predict_all(context, chunk)
            end = ends[own].sigmoid()
            reward = rewards[own] * (end if experience.sparse else 1)
            earned = earned + running * reward
            cautious = cautious + running * trusted * reward
            running = running * (1 - end)
            lost = -trusted * (-config.distrust * _disagreement(cores) / usual).expm1()
            cautious, trusted = cautious + running * lost * worst * left, trusted - lost
            context = self._encoder.complete(cores[own].clamp(-MAX_CONTEXT, MAX_CONTEXT))
        return Imagined(*(x.view(config.members, -1) for x in (worth / decisions, cautious)))

    def _predict_all(self, context: Tensor, chunk: Tensor) -> tuple[Tensor, ...]:
        predictions = (self._predict(member, context, chunk) for member in self.members)
        return tuple(map(torch.stack, zip(*predictions, strict=True)))

    def _predict(
        self, member: nn.Module, context: Tensor, chunk: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        output, pose = member(context, chunk), self._encoder.pose_size
        core = torch.cat([context[:, :pose] + 0.3 * output[:, :pose], output[:, pose:-2]], 1)
        return core, output[:, -2], output[:, -1]


def _disagreement(predictions: Tensor) -> Tensor:
    return predictions.std(0).norm(dim=1)


def held_in(experience: Experience, rows: Tensor, member: int, members: int) -> Tensor:
    """Each member leaves out its own share of the episodes, so that they err differently."""
    return experience["episode"][rows] % members != member
