"""What kind of policy a folder holds. Free of torch, so that a config can depend on it."""

import json
from contextlib import suppress
from os import PathLike
from pathlib import Path

from embodied.spec import InputError

DESCRIPTION = "policy.json"
VLA_TYPES = ("smolvla", "pi0", "pi05")  # of lerobot's


def policy_folder(path: str | PathLike[str]) -> Path:
    """`path` is a policy's folder, or a finished run."""
    for folder in (Path(path, "policy"), Path(path)):
        if (folder / DESCRIPTION).is_file():
            return folder
    if Path(path, "adapter_config.json").is_file():
        raise InputError(f"{path} holds only an adapter. Merge it into its model with peft first.")
    raise InputError(f"{path} is neither a policy nor a finished run: it has no {DESCRIPTION}.")


def checkpoint_in(path: Path) -> Path | None:
    """`path` is a model's folder, a checkpoint, or the output folder of `lerobot-train`."""
    for folder in (path, path / "pretrained_model", path / "checkpoints/last/pretrained_model"):
        if (folder / "config.json").is_file() and any(folder.glob("model*.safetensors")):
            return folder
    return None


def holds_a_vla(path: Path) -> bool:
    with suppress(InputError, ValueError, AttributeError):  # loading it will say what is wrong
        if foreign := checkpoint_in(path):
            return json.loads((foreign / "config.json").read_bytes()).get("type") in VLA_TYPES
        return bool(json.loads((policy_folder(path) / DESCRIPTION).read_bytes()).get("vla"))
    return False
