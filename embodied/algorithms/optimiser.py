"""The one optimiser step that every update goes through."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from embodied.spec import TrainingError

MAX_GRADIENT_NORM = 1.0


class Optimiser:
    def __init__(self, module: nn.Module, rate: float, weight_decay: float = 0.0) -> None:
        self._rate = rate
        self._parameters = [p for p in module.parameters() if p.requires_grad]
        self._adam = torch.optim.AdamW(
            self._parameters, rate, weight_decay=weight_decay, fused=True
        )

    def step(self, loss: Tensor, pace: float = 1.0) -> float:
        """Descend at `pace` times the learning rate. Returns the loss."""
        self._adam.zero_grad()
        loss.backward(inputs=self._parameters)
        norm = nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM, foreach=True)
        if not norm.isfinite():
            raise TrainingError("A gradient is not finite. Try a lower learning rate.")
        self._adam.param_groups[0]["lr"] = self._rate * pace
        self._adam.step()
        return loss.item()

    def restart(self) -> None:
        self._adam.state.clear()

    def state_dict(self) -> dict[str, Tensor]:
        state = self._adam.state_dict()["state"]
        return {f"{index}.{name}": value for index in state for name, value in state[index].items()}

    def load_state_dict(self, flat: dict[str, Tensor]) -> None:
        state: dict[int, dict[str, Any]] = {}
        for key, value in flat.items():
            index, name = key.split(".")
            state.setdefault(int(index), {})[name] = value
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state})


def warm_cosine(step: int, steps: int) -> float:
    """A pace that rises over the first 5% of the steps, and falls to zero by the last."""
    return min(1, 20 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2


@torch.no_grad()
def follow(follower: nn.Module, leader: nn.Module, rate: float) -> None:
    """Move one network's weights towards another's: an exponential moving average."""
    torch._foreach_lerp_(list(follower.parameters()), list(leader.parameters()), rate)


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
