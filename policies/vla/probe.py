"""The input and output that a VLA is saved with.

Processors round bfloat16 differently, and a head may magnify that. So the backbone and the head
are each checked on a stored input of their own.
"""

import torch
from torch import Tensor

from policies.network import hidden_precision
from policies.vla.base import Entry, Sights
from policies.vla.flow import VlaFlowHead
from policies.vla.policy import VlaPolicy
from policies.vla.prefixes import Source, read_entries
from policies.vla.tokens import TokenHead

TOLERANCE = 0.1  # of an output's norm


@torch.no_grad()
def make_probe(policy: VlaPolicy, generator: torch.Generator) -> dict[str, Tensor]:
    image = torch.randint(256, (64, 64, 3), generator=generator, dtype=torch.uint8)
    probe = {"image": image, "noise": torch.randn(1, policy.head.size, generator=generator)}
    probe |= _entry(policy, image)._asdict()
    return probe | {"output": _output(policy, probe)}


@torch.no_grad()
def holds(policy: VlaPolicy, probe: dict[str, Tensor]) -> bool:
    found = {"memory": _entry(policy, probe["image"]).memory, "output": _output(policy, probe)}
    pairs = ((values.float(), probe[name].float()) for name, values in found.items())
    return all((now - then).norm() <= TOLERANCE * then.norm() for now, then in pairs)


def _entry(policy: VlaPolicy, image: Tensor) -> Entry:
    state = torch.zeros(1, policy.state_size, device=policy.device)
    images = [image[None].to(policy.device)] * len(policy.cameras)
    with hidden_precision(torch.float32):
        return read_entries(policy.vla, Sights(state, images, ["Go."]))[0]


def _output(policy: VlaPolicy, probe: dict[str, Tensor]) -> Tensor:
    source = Source(1, entries=[Entry(probe["memory"], probe["state"])])
    pointer, noise, head = (
        source.pointers(policy.device),
        probe["noise"].to(policy.device),
        policy.head,
    )
    with hidden_precision(torch.float32):
        if isinstance(head, TokenHead):
            return head.logits(pointer, noise).contiguous()
        assert isinstance(head, VlaFlowHead)
        return head.velocity(pointer, noise, torch.ones_like(noise[:, :1])).contiguous()
