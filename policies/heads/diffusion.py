import torch
from torch import Tensor

from embodied.spec.native import load_triton
from policies.config import NOISE_LEVELS, PolicyConfig
from policies.heads.denoising import Blend, DenoisingHead
from policies.network import ContextSpec


class DiffusionHead(DenoisingHead):
    """Velocity prediction on one of diffusers' noise schedules."""

    signal_power: Tensor

    def __init__(self, config: PolicyConfig, context: ContextSpec, action_size: int) -> None:
        # Importing diffusers takes seconds, which a deployed one-step policy should not pay.
        load_triton()
        from diffusers.schedulers.scheduling_ddim import DDIMScheduler

        super().__init__(config, context, action_size)
        # Sampling starts from pure noise, so the schedule must end there. The cosine one does.
        scheduler = DDIMScheduler(
            NOISE_LEVELS,
            beta_schedule=config.schedule,
            rescale_betas_zero_snr=config.schedule != "squaredcos_cap_v2",
        )
        self.register_buffer("signal_power", torch.cat([torch.ones(1), scheduler.alphas_cumprod]))

    def snap(self, time: Tensor) -> Tensor:
        return (time * NOISE_LEVELS).round() / NOISE_LEVELS

    def blend(self, time: Tensor) -> Blend:
        power = self.signal_power[(time * NOISE_LEVELS).round().long()]
        signal, spread = power.sqrt(), (1 - power).sqrt()
        return Blend(signal, spread, from_chunk=-spread, from_noise=signal)
