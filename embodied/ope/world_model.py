"""RL-100's AM-Q: roll a policy out in learned dynamics, and average the critics' value."""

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
    def am_q(self, policy: Policy, critics: Critics, experience: Experience) -> Tensor:
        """(members, rollouts), from recorded starts.

        At each decision a rollout is worth the reward so far plus the critics' value, and its
        score is the mean of that. Rollouts last as long as real episodes, so most of the score
        comes from rewards in the model, which the policy was not trained to please.
        """
        config, starts = self._config, experience["start"]
        context = starts[torch.arange(config.rollouts) % len(starts)].repeat(config.members, 1)
        running, earned = torch.ones_like(context[:, 0]), torch.zeros_like(context[:, 0])
        decisions = min(-(-experience.longest_episode // policy.config.execute), MAX_DECISIONS)
        worth = []
        for _ in range(decisions):
            chunk = policy.draw(context)
            worth.append(earned + running * critics.value(context, chunk))
            parts = zip(
                self.members,
                context.chunk(config.members),
                chunk.chunk(config.members),
                strict=True,
            )
            core, reward, end = map(
                torch.cat, zip(*(self._predict(*part) for part in parts), strict=True)
            )
            ends = end.sigmoid()
            earned, running = (
                earned + running * reward * (ends if experience.sparse else 1),
                running * (1 - ends),
            )
            context = self._encoder.complete(core.clamp(-MAX_CONTEXT, MAX_CONTEXT))
        return torch.stack(worth).mean(0).view(config.members, -1)

    def _predict(
        self, member: nn.Module, context: Tensor, chunk: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        output, pose = member(context, chunk), self._encoder.pose_size
        core = torch.cat([context[:, :pose] + 0.3 * output[:, :pose], output[:, pose:-2]], 1)
        return core, output[:, -2], output[:, -1]


def held_in(experience: Experience, rows: Tensor, member: int, members: int) -> Tensor:
    """Each member leaves out its own share of the episodes, so that they err differently."""
    return experience["episode"][rows] % members != member
