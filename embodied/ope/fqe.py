"""Fitted Q evaluation of several policies at once."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor

from embodied.algorithms.optimiser import Optimiser, following, warm_cosine
from embodied.algorithms.values import ValueEnsemble
from embodied.config import GateConfig
from embodied.data.experience import Experience
from embodied.ope.world_model import held_in
from policies.network import in_blocks
from policies.policy import Policy

TARGET_RATE = 0.2


def fitted_q(policies: Sequence[Policy], experience: Experience, config: GateConfig) -> Tensor:
    """The discounted return from recorded starts: (policies, members, starts).

    The networks are new, so they share no learned errors with the critics that trained the
    candidate. Each has one output per policy, so their errors mostly cancel in a difference.
    """
    first = policies[0]
    shape = (config.members, config.width, 2, experience.sparse, len(policies))
    q = ValueEnsemble(first.critic_spec, first.head.executed, *shape).to(first.device)
    slow_q, optimiser = deepcopy(q), Optimiser(q, config.rate)
    follow = following(slow_q, q)

    def choices(context: Tensor) -> Tensor:
        noise = first.head.noise(context)
        return torch.stack([in_blocks(policy.draw, context, noise) for policy in policies])

    @torch.no_grad()
    def own_values(context: Tensor, chunks: Tensor) -> Tensor:
        """Each policy's output at its own chunk: (batch, members, policies)."""
        output = slow_q(context.repeat(len(policies), 1), chunks.flatten(0, 1))
        return q.value(output.unflatten(0, chunks.shape[:2]).diagonal(dim1=0, dim2=3))

    rows = torch.randperm(len(experience), device=first.device)[: 8 * config.states]
    data = experience.transitions(rows)
    weights = held_in(experience, rows, config.members)
    next_chunks = choices(data.next_context)
    for step in range(config.fqe_updates):
        batch = torch.randint(len(rows), (config.batch,), device=first.device)
        later = own_values(data.next_context[batch], next_chunks[:, batch])
        target = data.reward[batch, None, None] + data.discount[batch, None, None] * later
        errors = q.errors(q(data.context[batch], data.chunk[batch]), target)
        optimiser.step(
            (errors * weights[batch, :, None]).mean(), warm_cosine(step, config.fqe_updates)
        )
        follow(TARGET_RATE)

    starts = experience["start"][torch.arange(config.rollouts) % len(experience["start"])]
    return own_values(starts, choices(starts)).permute(2, 1, 0)
