"""Actions as tokens of a transformers VLM, one per entry of a chunk.

They are decoded one by one (OpenVLA), or all at once from empty slots that see each other
(OpenVLA-OFT). The robot's state is added to each slot, so a prefix is only words and images.
The slots pass through the language model, or through a small decoder that attends to its keys.
"""

import math
from collections.abc import Iterable
from copy import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.config import Exploration, PolicyConfig
from policies.heads.base import Path as Chain
from policies.heads.base import ScoringHead, in_pieces
from policies.network import ContextSpec, hidden_autocast
from policies.vla.base import Entry, Prefix, Sights, Vla, whitening
from policies.vla.files import VLM
from policies.vla.prefixes import recall

REACH = 4.0  # standardised units that the bins cover, either way
WAVES = 16  # that describe a bin, so that neighbours begin alike
BLUR = 0.75  # bins over which a demonstrated action is spread


class TokenVla(Vla):
    state_mean: Tensor
    state_scale: Tensor
    whitening: Tensor

    def __init__(
        self, archive: bytes, folder: Path, config: PolicyConfig, state_size: int, action_size: int
    ) -> None:
        """Untrained. `folder` holds the archive's files."""
        from transformers import AutoConfig, AutoModel, AutoProcessor

        super().__init__(archive)
        assert config.vla is not None
        self.processor = AutoProcessor.from_pretrained(folder / VLM, trust_remote_code=False)
        shape = AutoConfig.from_pretrained(folder / VLM, trust_remote_code=False)
        self.vlm = AutoModel.from_config(shape, trust_remote_code=False)
        self.longest_instruction, self._side = config.vla.longest_instruction, config.vla.size
        text, width = shape.text_config, shape.text_config.hidden_size
        self.value_size = text.num_key_value_heads * text.head_dim
        self.decoder: Any = None
        if config.vla.own_decoder:
            small, share = copy(text), config.vla.expert_width
            small.hidden_size = width = text.num_attention_heads * round(share * text.head_dim)
            small.intermediate_size = 3 * width
            self.decoder = AutoModel.from_config(small, trust_remote_code=False)
            del self.decoder.embed_tokens
            same = torch.eye(self.value_size).repeat(text.num_hidden_layers, 1, 1)
            self.register_buffer("whitening", same)
        self.slots = nn.Embedding(config.horizon * action_size, width)
        self.state_in, self.action_in = nn.Linear(state_size, width), nn.Linear(2 * WAVES, width)
        self.action_out = nn.Linear(width, config.vla.bins)
        for name in ("state_mean", "state_scale"):
            self.register_buffer(name, torch.ones(state_size))

    @property
    def language_model(self) -> Any:
        return self.vlm.text_model

    @property
    def _slot_model(self) -> Any:
        return self.decoder or self.language_model

    def head_modules(self) -> list[nn.Module]:
        own = [self.decoder] if self.decoder else []
        return [self.slots, self.state_in, self.action_in, self.action_out, *own]

    def backbone_modules(self) -> list[nn.Module]:
        return [self.vlm]

    def _read(self, sights: Sights) -> Prefix:
        device, pictures = sights.states.device, self.processor.image_processor
        words = self.processor.tokenizer(
            sights.tasks, padding=True, padding_side="right", return_tensors="pt"
        ).to(device)
        self.check_lengths(words["attention_mask"], sights.tasks)
        sides = (self._side, self._side)
        pixels = torch.cat(
            [
                F.interpolate(x.permute(0, 3, 1, 2) / 255, sides, mode="bilinear", antialias=True)
                for x in sights.images
            ]
        )
        mean, std = (
            pixels.new_tensor(x)[:, None, None] for x in (pictures.image_mean, pictures.image_std)
        )
        patches = self.vlm.vision_model(
            ((pixels - mean) / std).to(self.vlm.dtype)
        ).last_hidden_state
        seen = self.vlm.connector(patches).split(len(sights.tasks))
        x = torch.cat([*seen, self.language_model.get_input_embeddings()(words["input_ids"])], 1)
        mask = F.pad(
            words["attention_mask"], (x.shape[1] - words["input_ids"].shape[1], 0), value=1
        )
        cache = self.language_model(
            inputs_embeds=x, attention_mask=mask, use_cache=True
        ).past_key_values
        return Prefix.of_cache(cache, mask.bool(), sights.states)

    def whiten(self, entries: Iterable[Entry]) -> None:
        if self.decoder:
            self.whitening[:] = whitening(entries)

    def begin(self, prefix: Prefix) -> tuple[Tensor, Any]:
        """What each slot holds before any action, and the cache to decode with."""
        states = (prefix.states - self.state_mean) / self.state_scale
        lowered = self._lowered(states.device)
        if self.decoder:
            keys, values = prefix.memory.float().unbind(3)
            white = torch.einsum("btlv,lvw->btlw", values.flatten(3), self.whitening)
            prefix = prefix._replace(memory=torch.stack([keys, white.reshape(keys.shape)], 3))
        cache = prefix.cache(torch.bfloat16 if lowered else torch.float32)
        return self.slots.weight + self.state_in(states)[:, None], cache

    def embed(self, actions: Tensor) -> Tensor:
        angles = actions[..., None] * torch.arange(1, WAVES + 1, device=actions.device)
        angles = angles * (math.pi / (2 * REACH))
        embedded: Tensor = self.action_in(torch.cat([angles.cos(), angles.sin()], -1))
        return embedded

    def forward(self, x: Tensor, prefix_mask: Tensor, cache: Any, causal: bool) -> Tensor:
        """The logits of further slots, which `cache` takes in too: (batch, slots, bins)."""
        done, count = cache.get_seq_length() - prefix_mask.shape[1], x.shape[1]
        own = torch.arange(done, done + count, device=x.device)
        between = (torch.arange(done + count, device=x.device) <= own[:, None]) | (not causal)
        to_prefix = prefix_mask[:, None].expand(-1, count, -1)
        allowed = torch.cat([to_prefix, between.expand(len(x), -1, -1)], 2)[:, None]
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self._lowered(x.device)):
            hidden = self._slot_model(
                inputs_embeds=x,
                attention_mask=allowed,
                position_ids=prefix_mask.sum(1, keepdim=True) + own,
                past_key_values=cache,
            ).last_hidden_state
        logits: Tensor = self.action_out(F.rms_norm(hidden.float(), hidden.shape[-1:]))
        return logits

    def _lowered(self, device: torch.device) -> bool:
        with hidden_autocast(device):
            asked = torch.is_autocast_enabled(device.type)
        return asked or self._slot_model.norm.weight.dtype == torch.bfloat16


class TokenHead(ScoringHead):
    """Its path has a single step, from the noise that picks the tokens to the chunk."""

    steps = 1
    centres: Tensor

    def __init__(self, config: PolicyConfig, action_size: int, vla: TokenVla) -> None:
        super().__init__(config, ContextSpec(0, 0), action_size)
        self.network, self._temperature = vla, config.temperature
        self._causal = config.head == "tokens"
        centres = torch.linspace(-REACH, REACH, vla.action_out.out_features)
        self.register_buffer("centres", centres, persistent=False)

    @property
    def micro_batch(self) -> int | None:
        return self.network.tuning.micro_batch

    def loss(self, context: Tensor, chunk: Tensor, taught: Tensor | float = 1.0) -> Tensor:
        distances = (chunk.clamp(-REACH, REACH)[..., None] - self.centres) / self.centres.diff()[0]
        targets = (-(distances / BLUR).square() / 2).softmax(2)
        errors = -(targets * self.logits(context, chunk).log_softmax(2)).sum(2)
        return (taught * errors).mean()

    def logits(self, context: Tensor, chunk: Tensor) -> Tensor:
        """Of each entry, given those of `chunk` before it: (batch, size, bins)."""
        prefix = recall(self.network, context)
        x, cache = self.network.begin(prefix)
        if self._causal:
            earlier = self.network.embed(self.centres[self._bins(chunk[:, :-1])])
            x = x + F.pad(earlier, (0, 0, 1, 0))
        logits: Tensor = self.network(x, prefix.mask, cache, self._causal)
        return logits

    @in_pieces
    def forward(self, context: Tensor, noise: Tensor) -> Tensor:
        return self._decode(context, noise, self._temperature)[0]

    @in_pieces
    def explore(self, context: Tensor, exploration: Exploration) -> Chain:
        noise = self.noise(context)
        chunk, log_probs = self._decode(context, noise, exploration.temperature)
        noisy = torch.ones_like(noise[:, :1], dtype=torch.bool)
        return Chain(torch.stack([noise, chunk], 1), log_probs[:, None], noisy)

    def log_prob(
        self, context: Tensor, before: Tensor, after: Tensor, step: Tensor, exploration: Exploration
    ) -> Tensor:
        log_probs = (self.logits(context, after) / exploration.temperature).log_softmax(2)
        return log_probs.gather(2, self._bins(after)[..., None])[..., 0]

    def _decode(self, context: Tensor, noise: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        prefix = recall(self.network, context)
        slots, cache = self.network.begin(prefix)
        quantiles, at_once = torch.special.ndtr(noise)[..., None], 1 if self._causal else self.size
        chunk: list[Tensor] = []
        log_probs = []
        for x, quantile in zip(slots.split(at_once, 1), quantiles.split(at_once, 1), strict=True):
            x = x + self.network.embed(chunk[-1]) if chunk else x
            logits = self.network(x, prefix.mask, cache, self._causal)
            odds = (logits / max(temperature, 1e-4)).log_softmax(2)
            below = odds.exp().cumsum(2)
            bins = (below < quantile.clamp_min(1e-6) * below[..., -1:]).sum(2)
            chunk.append(self.centres[bins])
            log_probs.append(odds.gather(2, bins[..., None])[..., 0])
        return torch.cat(chunk, 1), torch.cat(log_probs, 1)

    def _bins(self, chunk: Tensor) -> Tensor:
        return torch.bucketize(chunk.contiguous(), (self.centres[1:] + self.centres[:-1]) / 2)
