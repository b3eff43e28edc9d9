"""HIL-SERL's learner: SAC on RLPD's two buffers, and double Q-learning for the gripper.

The critics' loss alone trains the encoders, and the backup has no entropy term.
"""

import math
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from embodied.algorithms.optimiser import Learner, Optimiser, following
from embodied.algorithms.values import ValueEnsemble
from embodied.config import HilSerlConfig
from embodied.data.replay import STATES, Replay, Steps
from policies.heads.gaussian import BOUND, GaussianHead
from policies.policy import Policy


class HilSerl(Learner):
    def __init__(self, policy: Policy, config: HilSerlConfig) -> None:
        assert isinstance(policy.head, GaussianHead)
        self._config, self._head = config, policy.head
        self.policy, arm = policy, len(policy.head.arm)
        self.q = ValueEnsemble(policy.encoder.spec, arm, 2, 256, 2, sparse=False).to(policy.device)
        self.slow_policy, self.slow_q = deepcopy(policy), deepcopy(self.q)
        slow = nn.ModuleList([self.slow_policy, self.slow_q])
        self._follow = following(slow, nn.ModuleList([policy, self.q]))
        self.temperature = nn.ParameterList([torch.tensor(math.log(config.temperature))])
        self.temperature.to(policy.device)
        judging = nn.ModuleList([self.q, policy.head.grip_values, policy.sensors or nn.Identity()])
        self.critic_optimiser = Optimiser(judging, config.rate)
        acting = nn.ModuleList([policy.head.network, self.temperature])
        self.actor_optimiser = Optimiser(acting, config.rate)

    def update(self, replay: Replay, step: int) -> dict[str, float]:
        config, batch = self._config, replay.draw(self._config.batch)
        context, loss = self._critic_loss(batch)
        metrics = {"critic_loss": self.critic_optimiser.step(loss)}
        self._follow(config.target_rate)
        if (step + 1) % config.critic_updates_per_actor_update == 0:
            metrics["actor_loss"] = self.actor_optimiser.step(self._actor_loss(context.detach()))
        return metrics

    def _critic_loss(self, batch: Steps) -> tuple[Tensor, Tensor]:
        head, discount = self._head, self._config.discount * batch.going
        context = _context(self.policy, batch.before)
        with torch.no_grad():
            # The present networks choose, and the slow ones judge.
            later, slow_later = (_context(p, batch.after) for p in (self.policy, self.slow_policy))
            value = self.slow_q(slow_later, self._sample(later)[0]).amin(1)[:, 0]
        arm = (batch.action[:, head.arm] / BOUND).clamp(-1, 1)
        target = batch.reward + discount * value
        loss = self.q.errors(self.q(context, arm), target[:, None, None]).mean()
        if head.gripper is None:
            return context, loss

        def level(actions: Tensor) -> Tensor:
            return (actions[:, head.gripper, None] - head.levels).abs().argmin(1, keepdim=True)

        with torch.no_grad():
            slow = self.slow_policy.get_submodule("head.grip_values")(slow_later)
            value = slow.gather(1, head.best_level(later))[:, 0]
        switched = (level(batch.action) != level(batch.previous))[:, 0]
        target = batch.reward - self._config.grip_penalty * switched + discount * value
        taken = head.grip_values(context).gather(1, level(batch.action))[:, 0]
        return context, loss + F.mse_loss(taken, target)

    def _actor_loss(self, context: Tensor) -> Tensor:
        arm, log_density = self._sample(context)
        temperature, wanted_entropy = self.temperature[0].exp(), -arm.shape[1] / 2
        gain = self.q(context, arm).mean((1, 2)) - temperature.detach() * log_density
        return temperature * (-log_density.detach().mean() - wanted_entropy) - gain.mean()

    def _sample(self, context: Tensor) -> tuple[Tensor, Tensor]:
        return self._head.sample(context, self._head.noise(context)[:, self._head.arm])


def _context(policy: Policy, seen: dict[str, Tensor]) -> Tensor:
    sensors = policy.sensors.items() if policy.sensors else ()
    frames = {name: part.augment(seen[name]) for name, part in sensors}
    return policy.encode(policy.perceive_prepared(seen[STATES], frames)[:, None])[0]
