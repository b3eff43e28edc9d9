"""The one optimiser step that every update goes through."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from embodied.spec import TrainingError
from policies.heads import Head
from policies.vla.base import Vla

MAX_GRADIENT_NORM = 1.0
PRETRAINED_PACE = 0.03  # of the learning rate


class Optimiser:
    """AdamW with clipped gradients.

    It calls torch's kernel itself: on small networks, `torch.optim`'s bookkeeping takes longer
    than the update.
    """

    def __init__(
        self,
        module: nn.Module,
        rate: float,
        weight_decay: float = 0.0,
        pretrained: Iterable[Tensor] = (),
    ) -> None:
        self._rate, self._weight_decay = rate, weight_decay
        self._micro_batch: int | None = None
        self._parameters: list[Tensor] = [p for p in module.parameters() if p.requires_grad]
        gentle = set(pretrained)
        self._parameters.sort(key=gentle.__contains__)
        fresh = sum(p not in gentle for p in self._parameters)
        self._groups = [(slice(fresh), 1.0)]
        if fresh < len(self._parameters):
            self._groups.append((slice(fresh, None), PRETRAINED_PACE))
        self._means = [torch.zeros_like(p) for p in self._parameters]
        self._squares = [torch.zeros_like(p) for p in self._parameters]
        self._steps = self._parameters[0].new_zeros(())

    def step(self, loss: Tensor, pace: float = 1.0) -> float:
        """Descend at `pace` times the learning rate. Returns the loss."""
        self._apply(self._gradients(loss), pace)
        return loss.item()

    def step_on(
        self, rows: Tensor, loss_of: Callable[[Tensor], Tensor], pace: float = 1.0
    ) -> float:
        """The same, for a mean over `rows`, which a VLA takes a micro-batch at a time."""
        if not self._micro_batch or len(rows) <= self._micro_batch:
            return self.step(loss_of(rows), pace)
        total, sums = 0.0, [torch.zeros_like(p) for p in self._parameters]
        for some in rows.split(self._micro_batch):
            loss = loss_of(some) * (len(some) / len(rows))
            torch._foreach_add_(sums, self._gradients(loss))
            total += loss.item()
        self._apply(sums, pace)
        return total

    @classmethod
    def of_head(cls, head: Head, rate: float, weight_decay: float = 0.0) -> Optimiser:
        pretrained = (
            p for part in head.modules() if isinstance(part, Vla) for p in part.pretrained()
        )
        optimiser = cls(head, rate, weight_decay, pretrained)
        optimiser._micro_batch = head.micro_batch
        return optimiser

    def _gradients(self, loss: Tensor) -> list[Tensor]:
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        return [gradient.contiguous() for gradient in gradients]

    def _apply(self, gradients: list[Tensor], pace: float) -> None:
        norm = torch.stack(torch._foreach_norm(gradients)).norm().item()
        if not math.isfinite(norm):
            raise TrainingError("A gradient is not finite. Try a lower learning rate.")
        if norm > MAX_GRADIENT_NORM:
            gradients = list(torch._foreach_mul(gradients, MAX_GRADIENT_NORM / norm))
        self._steps += 1
        for group, share in self._groups:
            self._descend(group, gradients[group], self._rate * pace * share)

    @torch.no_grad()
    def _descend(self, group: slice, gradients: list[Tensor], rate: float) -> None:
        torch._fused_adamw_(
            self._parameters[group],
            gradients,
            self._means[group],
            self._squares[group],
            [],
            [self._steps] * len(gradients),
            lr=rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self._weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def restart(self) -> None:
        for tensor in self.state_dict().values():
            tensor.zero_()

    def state_dict(self) -> dict[str, Tensor]:
        tensors = (self._steps, *self._means, *self._squares)
        return {str(index): tensor for index, tensor in enumerate(tensors)}

    def load_state_dict(self, stored: dict[str, Tensor]) -> None:
        for key, tensor in self.state_dict().items():
            tensor.copy_(stored[key])


def warm_cosine(step: int, steps: int) -> float:
    """A pace that rises over the first 5% of the steps, and falls to zero by the last."""
    return min(1, 20 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2


def following(follower: nn.Module, leader: nn.Module) -> Callable[[float], object]:
    """Each call moves one network's weights that share towards another's: a moving average."""
    pairs = zip(follower.parameters(), leader.parameters(), strict=True)
    moving = ((ours.detach(), theirs.detach()) for ours, theirs in pairs if theirs.requires_grad)
    weights = map(list, zip(*moving, strict=True))
    return partial(torch._foreach_lerp_, *weights)


class Learner:
    """Anything whose networks and optimisers are attributes. Gathers them for a checkpoint."""

    def _parts(self) -> dict[str, Any]:
        kinds = (nn.Module, Optimiser, Learner)
        return {
            n: part for n, part in vars(self).items() if isinstance(part, kinds) and n[0] != "_"
        }

    def state_dict(self) -> dict[str, Tensor]:
        parts = self._parts()
        return {f"{n}/{key}": value for n in parts for key, value in parts[n].state_dict().items()}

    def load_state_dict(self, flat: dict[str, Tensor]) -> None:
        for name, part in self._parts().items():
            prefix = f"{name}/"
            part.load_state_dict(
                {k.removeprefix(prefix): v for k, v in flat.items() if k.startswith(prefix)}
            )
