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
        self._config, self._encoders = config, policy.encoders
        core, is_pose, width = list[int](), [], 0
        for encoder in self._encoders:
            core += range(width, width + encoder.core_size)
            is_pose += [entry < encoder.pose_size for entry in range(encoder.core_size)]
            width += encoder.spec.size
        # Which of the context's entries are predicted, and which of those are predicted as changes.
        self._core, self._is_pose = (torch.tensor(x, device=policy.device) for x in (core, is_pose))
        spec, outputs = policy.encoder.spec._replace(size=width), len(core) + 2
        self.members = nn.ModuleList(
            Network(spec, policy.head.executed, outputs, config.width, 3).start_at(0)
            for _ in range(config.members)
        ).to(policy.device)
        self.optimiser = Optimiser(self.members, 2 * config.rate)

    def update(self, experience: Experience, step: int) -> dict[str, float]:
        config, rows = self._config, experience.pick(self._config.batch)
        batch = experience.transitions(rows)
        core, reward, end = self._predict(batch.context, batch.chunk)
        ended = (batch.discount == 0).float().expand_as(end)
        # Contacts make the error heavy-tailed, so it is not squared.
        error = (core - batch.next_context[:, self._core]).abs()
        error = error @ (self._is_pose / self._is_pose.sum()) + 0.1 * error.mean(2)
        # A sparse reward comes only with an end, so it is learned and paid given one.
        paid = ended if experience.sparse else 1
        loss = 10 * error * (1 - ended) + paid * (reward - batch.reward).square()
        loss = loss + F.binary_cross_entropy_with_logits(end, ended, reduction="none")
        loss = (loss * held_in(experience, rows, config.members).T).mean()
        return {"model_loss": self.optimiser.step(loss, warm_cosine(step, config.model_updates))}

    @torch.no_grad()
    def imagine(self, policy: Policy, critics: Critics, experience: Experience) -> Imagined:
        """Roll `policy` out from recorded starts, for as long as real episodes last."""
        config, starts = self._config, experience["start"]
        context = starts[torch.arange(config.rollouts) % len(starts)].repeat(config.members, 1)
        rows = torch.arange(len(context), device=context.device)
        own = (rows // config.rollouts, rows)  # each rollout follows one member
        recorded = experience.transitions(experience.pick(2048))
        usual = _disagreement(self._predict(recorded.context, recorded.chunk)[0]).mean() + 1e-9
        worst = recorded.reward.min().clamp_max(0)

        decisions = min(-(-experience.longest_episode // policy.config.execute), MAX_DECISIONS)
        running, trusted = context.new_ones(2, len(context))
        earned, cautious, worth = context.new_zeros(3, len(context))
        for left in reversed(range(decisions)):
            chunk = policy.draw(context)
            worth = worth + earned + running * critics.value(context, chunk)
            cores, rewards, ends = self._predict(context, chunk)
            # A policy finds the actions that one member wrongly takes for a success.
            end = (ends.amin(0) if experience.sparse else ends[own]).sigmoid()
            reward = rewards[own] * (end if experience.sparse else 1)
            earned = earned + running * reward
            cautious = cautious + running * trusted * reward
            running = running * (1 - end)
            lost = -trusted * (-config.distrust * _disagreement(cores) / usual).expm1()
            cautious, trusted = cautious + running * lost * worst * left, trusted - lost
            context = self._complete(cores[own].clamp(-MAX_CONTEXT, MAX_CONTEXT))
            if policy.reads_words:  # no image is imagined, so a VLA sees the nearest recorded one
                known, pointers = recorded.context.tensor_split([context.shape[1]], 1)
                context = torch.cat([context, pointers[torch.cdist(context, known).argmin(1)]], 1)
        return Imagined(*(x.view(config.members, -1) for x in (worth / decisions, cautious)))

    def _predict(self, context: Tensor, chunk: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next pose and motion, the reward, and the end's logit; members on the first axis."""
        output = torch.stack([member(context, chunk) for member in self.members])
        core, reward, end = output.tensor_split([-2, -1], 2)
        core = torch.where(self._is_pose, context[:, self._core] + 0.3 * core, core)
        return core, reward[..., 0], end[..., 0]

    def _complete(self, core: Tensor) -> Tensor:
        parts = core.split([encoder.core_size for encoder in self._encoders], 1)
        return torch.cat(
            [e.complete(part) for e, part in zip(self._encoders, parts, strict=True)], 1
        )


def _disagreement(predictions: Tensor) -> Tensor:
    return predictions.std(0).norm(dim=1)


def held_in(experience: Experience, rows: Tensor, members: int) -> Tensor:
    """Each member leaves out its own share of the episodes, so that they err differently."""
    left_out_by = experience["episode"][rows, None] % members
    return left_out_by != torch.arange(members, device=rows.device)  # (rows, members)
