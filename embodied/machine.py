"""How a run uses this machine."""

import torch

from embodied.config import Config
from embodied.spec import InputError
from policies.network import is_quick_in_bfloat16


def use(device: str, cores: int) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device is cuda, but torch finds no GPU.")
    torch.set_num_threads(cores)


def prepare(config: Config, cores: int, large: bool = False) -> torch.dtype:
    """Set torch up. Returns the type in which to train hidden layers."""
    use(config.device, cores)
    if config.precision != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16}[config.precision]
    # On a GPU, small networks wait for the host, and casts would only add to that.
    gains = large or config.device == "cpu"
    quick = gains and is_quick_in_bfloat16(torch.device(config.device))
    return torch.bfloat16 if quick else torch.float32
