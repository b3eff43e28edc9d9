"""SmolVLA. The layers are lerobot's, and the loop over them is ours, to do less work.

It projects a prefix once per chunk, shares keys between grouped heads without copying them, and
stops in the VLM's last layer once it has that layer's keys and values.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.network import hidden_autocast
from policies.vla.base import Entry, Prefix, whitening
from policies.vla.flow import MASK, TOKENS, FlowVla

WAVELENGTH = 10_000  # of its rotary positions, whatever the VLM's own


class Attended(NamedTuple):
    layers: list[tuple[Any, bool, Tensor, Tensor]]  # whether it attends to itself too, keys, values
    mask: Tensor


class SmolVla(FlowVla):
    @property
    def language_model(self) -> Any:
        return self._both.get_vlm_model().text_model

    @property
    def value_size(self) -> int:  # type: ignore[override]
        return int(self._both.num_key_value_heads * self._head_size)

    @property
    def _both(self) -> Any:
        return self.policy.model.vlm_with_expert

    @property
    def _head_size(self) -> int:
        return int(self._both.config.text_config.head_dim)

    def head_modules(self) -> list[nn.Module]:
        named = self.policy.model.named_children()
        return [self._both.lm_expert, *(part for name, part in named if name.startswith("action"))]

    def backbone_modules(self) -> list[nn.Module]:
        return [self._both.get_vlm_model(), self.policy.model.state_proj]

    def _prefix(self, batch: dict[str, Tensor], states: Tensor) -> Prefix:
        from lerobot.policies.common.vla_utils import make_att_2d_masks

        seen = (*self.policy.prepare_images(batch), batch[TOKENS], batch[MASK], states)
        x, mask, blocks = self.policy.model.embed_prefix(*seen)
        x, mask = x.float(), mask.bool()
        allowed = make_att_2d_masks(mask, blocks) | ~mask[:, :, None]  # no row may be empty
        turn, memory = self._turn(mask.cumsum(1) - 1), []
        for layer in self.language_model.layers:
            normed, attention = layer.input_layernorm(x), layer.self_attn
            keys = _turned(self._heads(attention.k_proj(normed)), turn)
            memory.append((keys, self._heads(attention.v_proj(normed))))
            if layer is not self.language_model.layers[-1]:
                x = self._finish(layer, x, normed, turn, *memory[-1], allowed)
        return Prefix.of(memory, mask, states)

    def attended(self, prefix: Prefix) -> Attended:
        layers = []
        with hidden_autocast(prefix.mask.device):
            for index, layer, own in self._expert_layers():
                memory = prefix.memory[:, :, index]
                if not torch.is_autocast_enabled(memory.device.type):
                    memory = memory.float()
                keys, values = memory.unbind(2)
                if not own:
                    keys = self._heads(layer.self_attn.k_proj(keys.flatten(2)))
                    values = self._heads(layer.self_attn.v_proj(values.flatten(2)))
                layers.append((layer, own, keys, values))
        return Attended(layers, prefix.mask)

    def forward(self, attended: Attended, x: Tensor, time: Tensor) -> Tensor:
        x, mask = self.policy.model.embed_suffix(x, time)[0], attended.mask
        places = torch.arange(x.shape[1], device=x.device)[None]
        from_start, after_prefix = self._turn(places), self._turn(places + mask.sum(1, True))
        to_prefix = mask[:, None].expand(-1, x.shape[1], -1)
        to_both = torch.cat([to_prefix, (places <= places.T).expand(len(x), -1, -1)], 2)
        with hidden_autocast(x.device):
            for layer, own, keys, values in attended.layers:
                normed, attention = layer.input_layernorm(x), layer.self_attn
                turn, allowed = (after_prefix, to_both) if own else (from_start, to_prefix)
                if own:
                    keys = torch.cat(
                        [keys, _turned(self._heads(attention.k_proj(normed)), turn)], 1
                    )
                    values = torch.cat([values, self._heads(attention.v_proj(normed))], 1)
                x = self._finish(layer, x, normed, turn, keys, values, allowed)
        velocity: Tensor = self.policy.model.action_out_proj(self._both.lm_expert.norm(x))
        return velocity

    @torch.no_grad()
    def whiten(self, entries: Iterable[Entry]) -> None:
        matrices = whitening(entries)
        for index, layer, own in self._expert_layers():
            if not own:
                layer.self_attn.v_proj.weight[:] = matrices[index]

    def _expert_layers(self) -> Iterator[tuple[int, Any, bool]]:
        """Each with the VLM's layer that it reads, and whether it attends to the chunk too."""
        both = self._both
        every, experts = both.self_attn_every_n_layers, both.lm_expert.layers
        indices = range(0, both.num_vlm_layers, both.num_vlm_layers // len(experts))
        for index, layer in zip(indices, experts, strict=True):
            yield (
                index,
                layer,
                "cross" not in both.attention_mode or (every > 0 and index % every == 0),
            )

    def _finish(
        self,
        layer: Any,
        x: Tensor,
        normed: Tensor,
        turn: Tensor,
        keys: Tensor,
        values: Tensor,
        allowed: Tensor,
    ) -> Tensor:
        """A layer, from its queries on."""
        queries = _turned(self._heads(layer.self_attn.q_proj(normed)), turn)
        # The heads of a group share their keys, so they count as further queries of one head.
        queries = queries.unflatten(2, (keys.shape[2], -1)).permute(0, 2, 3, 1, 4)
        group = queries.shape[2]
        mixed = F.scaled_dot_product_attention(
            queries.flatten(2, 3),
            keys.transpose(1, 2),
            values.transpose(1, 2),
            allowed.repeat(1, group, 1)[:, None],
        )
        x = x + layer.self_attn.o_proj(
            mixed.unflatten(2, (group, -1)).permute(0, 3, 1, 2, 4).flatten(2)
        )
        return x + layer.mlp(layer.post_attention_layernorm(x))

    def _heads(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (-1, self._head_size))

    def _turn(self, places: Tensor) -> Tensor:
        """(batch, tokens) -> cosines and sines, (2, batch, tokens, 1, half a head)"""
        pairs = torch.arange(0, self._head_size, 2, device=places.device) / self._head_size
        angles = places[:, :, None, None] / WAVELENGTH**pairs
        return torch.stack([angles.cos(), angles.sin()])


def _turned(x: Tensor, turn: Tensor) -> Tensor:
    (cos, sin), (first, second) = turn.to(x.dtype), x.chunk(2, 3)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], 3)
