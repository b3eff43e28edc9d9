import torch
from torch import Tensor

from policies.heads.denoising import Blend, DenoisingHead


class FlowHead(DenoisingHead):
    """Flow matching: a straight path between the chunk and the noise."""

    def blend(self, time: Tensor) -> Blend:
        one = torch.ones_like(time)
        return Blend(signal=1 - time, spread=time, from_chunk=-one, from_noise=one)
