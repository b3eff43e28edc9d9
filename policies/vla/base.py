"""What every VLA shares: one pass over images and words, and which weights learn."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from embodied.spec import InputError
from policies.config import TuningConfig
from policies.network import hidden_autocast, is_quick_in_bfloat16

FLOOR = 0.01  # of the mean power, below which whitening would magnify rounding
ADAPTED = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


class Sights(NamedTuple):
    """A batch of observations."""

    states: Tensor  # (batch, size), in the robot's units
    images: list[Tensor]  # per camera, (batch, height, width, 3) of uint8
    tasks: list[str]

    def part(self, rows: slice) -> Sights:
        return Sights(self.states[rows], [x[rows] for x in self.images], self.tasks[rows])


class Prefix(NamedTuple):
    """What the backbone makes of them: all that a head may attend to."""

    memory: Tensor  # (batch, tokens, layers, 2, heads, size): keys and values
    mask: Tensor  # (batch, tokens), false for padding
    states: Tensor  # normalised

    @classmethod
    def of(cls, layers: Sequence[tuple[Tensor, Tensor]], mask: Tensor, states: Tensor) -> Self:
        """From each layer's keys and values, (batch, tokens, heads, size)."""
        dtype = layers[0][1].dtype
        flat = [part.to(dtype) for layer in layers for part in layer]
        return cls(torch.stack(flat, 2).unflatten(2, (-1, 2)), mask, states)

    @classmethod
    def of_cache(cls, cache: Any, mask: Tensor, states: Tensor) -> Self:
        layers = [(each.keys.transpose(1, 2), each.values.transpose(1, 2)) for each in cache.layers]
        return cls.of(layers, mask, states)

    def cache(self, dtype: torch.dtype) -> Any:
        """As transformers' models take it."""
        from transformers import DynamicCache

        return DynamicCache(
            [tuple(layer) for layer in self.memory.to(dtype).permute(2, 3, 0, 4, 1, 5)]
        )


class Entry(NamedTuple):
    """One row of a prefix, without its padding."""

    memory: Tensor
    state: Tensor


def whitening(entries: Iterable[Entry]) -> Tensor:
    """Per layer, the symmetric matrix that gives a token's values unit power in all directions."""
    total, tokens = torch.zeros(()), 0
    for entry in entries:
        values = entry.memory[:, :, 1].flatten(2).float().transpose(0, 1)
        total, tokens = total + values.mT @ values, tokens + len(entry.memory)
    powers, axes = torch.linalg.eigh(total / tokens)
    gains = (powers + FLOOR * powers.mean(1, keepdim=True)).rsqrt()
    return axes * gains[:, None] @ axes.mT


class Vla(nn.Module, ABC):
    """Copies share its frozen weights, and `state_dict` leaves them out."""

    longest_instruction: int  # in tokens
    value_size: int  # of one token's values in one layer

    def __init__(self, archive: bytes) -> None:
        """`archive` is a zip file of the configs and the tokenizer that it was built from."""
        super().__init__()
        self.archive, self.tuning = archive, TuningConfig()
        self.backbone_learns = False
        self._digest: bytes | None = None
        self._narrow: set[nn.Parameter] = set()  # frozen, and stored in bfloat16
        self.register_state_dict_post_hook(_drop_frozen)
        self.register_load_state_dict_pre_hook(_add_frozen)

    @property
    @abstractmethod
    def language_model(self) -> nn.Module: ...

    @abstractmethod
    def head_modules(self) -> list[nn.Module]:
        """Those that always learn. They take no part in `read`."""

    @abstractmethod
    def backbone_modules(self) -> list[nn.Module]:
        """Those that `read` runs."""

    @abstractmethod
    def _read(self, sights: Sights) -> Prefix: ...

    def whiten(self, entries: Iterable[Entry]) -> None:
        """Start an untrained head on whitened values, if it has a place for that.

        What moves in an image changes a frozen VLM's values by a few thousandths, so a head with
        random projections is blind for a long time.
        """

    def read(self, sights: Sights) -> Prefix:
        for task in sights.tasks:
            if not isinstance(task, str) or not task.strip():
                raise InputError(f"A VLA needs an instruction, but the task is {task!r}.")
        device, stored = sights.states.device, next(self.language_model.parameters()).dtype
        # Frozen, it runs as it is stored, so that a cached result holds in training and after.
        own = torch.autocast(device.type, torch.bfloat16, enabled=stored == torch.bfloat16)
        learning = self.backbone_learns and stored != torch.bfloat16
        with hidden_autocast(device) if learning else own:
            prefix = self._read(sights)
        narrow = next(self.language_model.parameters()) in self._narrow and not self.backbone_learns
        return prefix._replace(memory=prefix.memory.bfloat16()) if narrow else prefix

    def as_stored(self, weight: Tensor) -> Tensor:
        return weight.detach().to(torch.bfloat16 if weight in self._narrow else weight.dtype)

    def check_lengths(self, mask: Tensor, tasks: Sequence[str]) -> None:
        if (lengths := mask.sum(1)).max() > self.longest_instruction:
            raise InputError(
                f"The instruction {tasks[int(lengths.argmax())]!r} makes a prompt of "
                f"{lengths.max()} tokens, and this VLA reads {self.longest_instruction} at most."
            )

    def add_adapters(self, rank: int) -> None:
        from peft import LoraConfig, inject_adapter_in_model

        config = LoraConfig(r=rank, lora_alpha=rank, target_modules=ADAPTED)
        inject_adapter_in_model(config, self.language_model)

    def merge_adapters(self) -> None:
        from peft.tuners.lora import LoraLayer

        for name, layer in list(self.named_modules()):
            if isinstance(layer, LoraLayer):
                plain = layer.get_base_layer()
                change = layer.get_delta_weight("default")
                plain.weight = nn.Parameter(plain.weight.float() + change, requires_grad=False)
                self.set_submodule(name, plain)

    def tune(self, tuning: TuningConfig) -> None:
        """Choose the weights that learn, and keep those in float32."""
        learning = {p for module in self.head_modules() for p in module.parameters()}
        if tuning.part == "lora":
            learning |= {p for name, p in self.named_parameters() if ".lora_" in name}
        elif tuning.part == "all":
            learning |= set(self._backbone_weights())
        for weight in self.parameters():
            if weight in learning:
                weight.data = weight.data.to(torch.float32, copy=True)
            elif weight.dtype == torch.bfloat16:
                self._narrow.add(weight)
            weight.requires_grad_(weight in learning)
        self._narrow -= learning
        self._suit_processor()
        for name, module in self.named_modules():
            # Attention is left out: it appends to a cache, which running it again would repeat.
            if tuning.checkpointing and name.endswith((".mlp", "vision_model", "vision_tower")):
                module.forward = partial(_recomputed, module)
            elif isinstance(vars(module).get("forward"), partial):
                del module.forward
        self.tuning, self.backbone_learns = tuning, tuning.part != "head"
        if self.backbone_learns:
            self._digest = None

    def pretrained(self) -> Iterator[nn.Parameter]:
        """Weights that should move slowly."""
        named = (item for part in self.backbone_modules() for item in part.named_parameters())
        return (weight for name, weight in named if "lora_" not in name)

    def version(self) -> bytes:
        """A digest of all that decides the result of `read`."""
        import xxhash

        if self._digest is None or self.backbone_learns:
            digest = xxhash.xxh3_128(self.archive)
            for module in self.backbone_modules():
                for weight in module.parameters():
                    digest.update(
                        self.as_stored(weight).cpu().contiguous().view(torch.uint8).numpy()
                    )
            if self.backbone_learns:
                return digest.digest()
            self._digest = digest.digest()
        return self._digest

    def train(self, mode: bool = True) -> Self:
        """Dropout would make a log-probability differ from itself."""
        return super().train(False)

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        super()._apply(*arguments, **options)
        self._suit_processor()
        return self

    def _suit_processor(self) -> None:
        """Those that no pass uses stay as they are."""
        for part in self.backbone_modules():
            for weight in self._narrow.intersection(part.parameters()):
                quick = is_quick_in_bfloat16(weight.device)
                weight.data = weight.data.to(torch.bfloat16 if quick else torch.float32)

    def _backbone_weights(self) -> Iterator[nn.Parameter]:
        """But for the tables of words: they are large, and a robot meets few of their rows."""
        for part in self.backbone_modules():
            yield from (p for name, p in part.named_parameters() if "embed_tokens" not in name)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        for weight in self.parameters():
            if not weight.requires_grad:
                memo[id(weight)] = nn.Parameter(weight.data, requires_grad=False)
        for module in self.modules():
            with suppress(AttributeError):  # copying a tokenizer takes a second
                memo[id(module.processor)] = module.processor
        other = memo[id(self)] = object.__new__(type(self))
        other.__setstate__(deepcopy(vars(self), memo))
        return other


def _recomputed(module: nn.Module, *inputs: Any, **options: Any) -> Any:
    return checkpoint(type(module).forward, module, *inputs, use_reentrant=False, **options)


def _frozen(vla: nn.Module, prefix: str) -> dict[str, Tensor]:
    named = vla.named_parameters(prefix.removesuffix("."), remove_duplicate=False)
    return {name: weight for name, weight in named if not weight.requires_grad}


def _drop_frozen(vla: nn.Module, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    for name in _frozen(vla, prefix):
        del state[name]


def _add_frozen(vla: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    state.update(_frozen(vla, prefix))
