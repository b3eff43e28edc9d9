"""π0 and π0.5, through lerobot's own passes."""

from typing import Any

import torch
from torch import Tensor, nn

from policies.network import hidden_autocast
from policies.vla.base import Prefix
from policies.vla.flow import MASK, TOKENS, FlowVla


class Pi(FlowVla):
    @property
    def language_model(self) -> Any:
        return self._both.paligemma.model.language_model

    @property
    def value_size(self) -> int:  # type: ignore[override]
        config = self.language_model.config
        return int(config.num_key_value_heads * config.head_dim)

    @property
    def _both(self) -> Any:
        return self.policy.model.paligemma_with_expert

    def head_modules(self) -> list[nn.Module]:
        projections = (part for part in self.policy.model.children() if part is not self._both)
        return [self._both.gemma_expert.model, *projections]

    def backbone_modules(self) -> list[nn.Module]:
        return [self._both.paligemma.model]

    def _prefix(self, batch: dict[str, Tensor], states: Tensor) -> Prefix:
        from lerobot.policies.common.vla_utils import make_att_2d_masks, prepare_attention_masks_4d

        images, present = self.policy._preprocess_images(batch)
        count = len(self._cameras)  # any others are absent, and nothing attends to them
        seen = images[:count], present[:count], batch[TOKENS], batch[MASK]
        x, mask, blocks = self.policy.model.embed_prefix(*seen)
        self.language_model.config._attn_implementation = "eager"
        _, cache = self._both.forward(
            attention_mask=prepare_attention_masks_4d(make_att_2d_masks(mask, blocks)),
            position_ids=mask.cumsum(1) - 1,
            inputs_embeds=[x, None],
            use_cache=True,
        )
        return Prefix.of_cache(cache, mask.bool(), states)

    def attended(self, prefix: Prefix) -> dict[str, Any]:
        inputs = {"prefix_pad_masks": prefix.mask, "past_key_values": prefix.cache(torch.float32)}
        # π0.5 has read the state already, as words.
        return inputs | ({"state": prefix.states} if self.policy.name == "pi0" else {})

    def forward(self, attended: dict[str, Any], x: Tensor, time: Tensor) -> Tensor:
        with hidden_autocast(x.device):
            velocity: Tensor = self.policy.model.denoise_step(x_t=x, timestep=time, **attended)
        return velocity.float()
