"""PPO with a Gaussian actor, and a critic that may see more than the actor does."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from embodied.algorithms.optimiser import Learner, Optimiser
from embodied.algorithms.ppo import clipped_loss, divergence
from embodied.algorithms.returns import gae
from embodied.flight.config import ActorCriticConfig

VALUE_SCALE = 10  # the value of a reward of one for ever; Adam's steps must be small beside it


class Rollout(NamedTuple):
    """(steps, environments, ...). The step after an episode's end only resets, and is not used."""

    features: Tensor  # the actor's inputs
    states: Tensor  # the critic's; one step more
    actions: Tensor
    noise: Tensor  # the standard normal draws in the actions
    rewards: Tensor
    terminated: Tensor
    resetting: Tensor  # one step more


class ActorCritic(Learner):
    def __init__(self, actor: nn.Module, critic: nn.Module, config: ActorCriticConfig) -> None:
        self._config = config
        self.actor, self.critic = actor, critic
        self.actor_optimiser = Optimiser(actor, config.rate)
        self.critic_optimiser = Optimiser(critic, config.critic_rate)

    def update(self, rollout: Rollout, std: float, pace: float) -> dict[str, float]:
        config = self._config
        advantage, returns = self.advantages(rollout)
        used = (~rollout.resetting[:-1]).flatten().nonzero()[:, 0]
        advantage = (advantage - advantage[used].mean()) / (advantage[used].std() + 1e-8)
        features, states, actions = (x.flatten(0, 1) for x in rollout[:3])
        surprise = rollout.noise.square().sum(2).flatten()
        for _ in range(config.epochs):
            shuffled = used[torch.randperm(len(used), device=used.device)]
            for rows in shuffled.tensor_split(-(-len(used) // config.batch)):
                values = self.critic(states.index_select(0, rows))[:, 0]
                value_loss = self.critic_optimiser.step(
                    nn.functional.mse_loss(values, returns.index_select(0, rows)), pace
                )
                means = self.actor(features.index_select(0, rows))
                misses = (actions.index_select(0, rows) - means).square().sum(1) / std**2
                log_ratio = (surprise.index_select(0, rows) - misses) / 2
                self.actor_optimiser.step(
                    clipped_loss(log_ratio, advantage.index_select(0, rows), config.clip), pace
                )
        return {"value_loss": value_loss, "kl": divergence(log_ratio)}

    @torch.no_grad()
    def advantages(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """And the critic's targets, both flat."""
        discount = self._config.discount
        values = self.critic(rollout.states)[..., 0]
        advantage = gae(
            VALUE_SCALE * (1 - discount) * rollout.rewards,
            discount * ~rollout.terminated,
            values[:-1],
            values[1:],
            rollout.resetting[1:],
            self._config.trace,
        )
        return advantage.flatten(), (advantage + values[:-1]).flatten()
