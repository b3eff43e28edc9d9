"""How a run uses this machine."""

import torch

from embodied.config import Config
from embodied.spec import InputError


def use(device: str, cores: int) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device is cuda, but torch finds no GPU.")
    torch.set_num_threads(cores)


def prepare(config: Config, cores: int) -> torch.dtype:
    """Set torch up. Returns the type in which to train hidden layers."""
    use(config.device, cores)
    if config.precision != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16}[config.precision]
    # bfloat16 multiplies four times as fast where the processor has it, and slowly elsewhere.
    native = config.device == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
