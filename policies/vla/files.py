"""A VLA's small files as one archive, and its weights, loaded whole or not at all."""

import io
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

import torch
from torch import Tensor, nn

from embodied.spec import InputError
from policies.config import VlaConfig

VLM = "vlm"  # the archive's folder for the VLM's config and processor
MAX_BYTES = 2**28
VLM_TYPES = ("smolvlm", "idefics3")


def archived(folder: Path) -> bytes:
    """The same files give the same bytes."""
    with ZipFile(content := io.BytesIO(), "w") as archive:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            name = ZipInfo(path.relative_to(folder).as_posix())
            archive.writestr(name, path.read_bytes(), ZIP_DEFLATED, 1)
    return content.getvalue()


def extract(content: bytes, folder: Path) -> None:
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"A VLA's configs and tokenizer may have {MAX_BYTES:,} bytes.")
            archive.extractall(folder)
    except BadZipFile as error:
        raise InputError(f"The VLA's configs are damaged: {error}") from error


@contextmanager
def scratch(archive: bytes | None = None) -> Iterator[Path]:
    """A folder in which to build a VLA."""
    from transformers import dynamic_module_utils

    dynamic_module_utils.TIME_OUT_REMOTE_CODE = 0  # refuse a model's own code, and do not ask
    with TemporaryDirectory() as folder:
        if archive:
            extract(archive, Path(folder))
        yield Path(folder)


def download_vlm(config: VlaConfig, folder: Path) -> Any:
    """Its first layers. Their config and the processor go into `folder`."""
    from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor, logging

    logging.set_verbosity_error()  # or it lists the layers that were left out
    logging.disable_progress_bar()
    try:
        shape = AutoConfig.from_pretrained(config.model, trust_remote_code=False)
        if shape.model_type not in VLM_TYPES:
            raise InputError(
                f"{config.model} is of type {shape.model_type}, not {' or '.join(VLM_TYPES)}."
            )
        for part, key in ((shape.text_config, "layers"), (shape.vision_config, "vision_layers")):
            if (wanted := getattr(config, key) or part.num_hidden_layers) > part.num_hidden_layers:
                raise InputError(
                    f"policy.vla.{key} is {wanted}, and the VLM has {part.num_hidden_layers}."
                )
            part.num_hidden_layers = wanted
        if config.size % (side := shape.vision_config.patch_size * shape.scale_factor):
            raise InputError(f"policy.vla.size must be a multiple of {side}, the side of a token.")
        model, report = AutoModelForImageTextToText.from_pretrained(
            config.model,
            config=shape,
            dtype=torch.bfloat16,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        AutoProcessor.from_pretrained(config.model, trust_remote_code=False).save_pretrained(folder)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot open the VLM {config.model}: {error}") from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"The VLM {config.model} lacks the weight {missing[0]}{_more(missing)}.")
    save_shape(deepcopy(model.config), folder)
    return model


def save_shape(config: Any, folder: Path) -> None:
    """lerobot builds each part in the precision that its config names, and they must agree."""
    for part in (config, config.text_config, config.vision_config):
        part.dtype = torch.float32
    config.save_pretrained(folder)


def take_weights(model: nn.Module, weights: Mapping[str, Tensor], source: str) -> None:
    """They keep their own precision. Of tied weights, one is enough."""
    tensors, names = {}, defaultdict(list)
    for name, weight in model.named_parameters(remove_duplicate=False):
        tensors[name] = weight
        names[weight].append(name)
    buffers = dict(model.named_buffers(remove_duplicate=False))
    missing = sorted(tied[0] for tied in names.values() if not weights.keys() & tied)
    unknown = sorted(weights.keys() - tensors.keys() - buffers.keys())
    faults = [f"lacks the weight {name}{_more(missing)}" for name in missing[:1]]
    faults += [f"has the unknown weight {name}{_more(unknown)}" for name in unknown[:1]]
    if faults:
        raise InputError(f"{source} {', and '.join(faults)}.")
    for name, values in weights.items():
        own = tensors[name] if name in tensors else buffers[name]
        if values.shape != own.shape:
            raise InputError(
                f"{name} of {source} has shape {tuple(values.shape)}, but its config asks for "
                f"{tuple(own.shape)}."
            )
        own.data = values


def _more(names: list[str]) -> str:
    return f" and {len(names) - 1} more" if names[1:] else ""
