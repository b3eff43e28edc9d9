"""Pretrained image models. transformers opens timm's too."""

import inspect
import json
from typing import Any, Self

import torch
from torch import Tensor, nn

from embodied.spec import InputError, Settings
from embodied.spec.errors import needs_extra


class BackboneSpec(Settings):
    """Enough to build the network again with no download."""

    config: dict[str, Any]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


def download(name: str) -> tuple[BackboneSpec, dict[str, Tensor]]:
    """From a hub name or a folder. No code of the model's own is run, and no pickle is read."""
    with needs_extra("backbones", "A pretrained backbone"):
        import timm  # noqa: F401
        from transformers import AutoImageProcessor, AutoModel
    try:
        model, report = AutoModel.from_pretrained(
            name,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            dtype=torch.float32,
        )
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot open the backbone {name}: {error}") from error
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"The backbone {name} lacks {len(missing)} tensors, such as {missing[0]}.")
    scaling = getattr(processor, "data_config", None) or {
        "mean": processor.image_mean,
        "std": processor.image_std,
    }
    config = json.loads(model.config.to_json_string(use_diff=False)) | {"_name_or_path": ""}
    spec = BackboneSpec(config=config, mean=scaling["mean"], std=scaling["std"])
    return spec, _vision_part(model).state_dict()


def _vision_part(model: Any) -> Any:
    """Of CLIP and SigLIP; other models are nothing else."""
    return getattr(model, "vision_model", model)


class Backbone(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, spec: BackboneSpec, tune: bool) -> None:
        with needs_extra("backbones", "This policy's pretrained backbone"):
            from transformers import CONFIG_MAPPING, AutoModel
        super().__init__()
        config = CONFIG_MAPPING[spec.config["model_type"]].from_dict(dict(spec.config))
        self.model = _vision_part(AutoModel.from_config(config, trust_remote_code=False))
        self.model.eval().requires_grad_(tune)
        for name in ("mean", "std"):
            values = torch.tensor(getattr(spec, name))[:, None, None]
            self.register_buffer(name, values, persistent=False)
        takes = inspect.signature(self.model.forward).parameters
        self._options = dict.fromkeys(takes.keys() & {"interpolate_pos_encoding"}, True)
        self._patch = getattr(self.model.config, "patch_size", None)
        self.channels = 0  # known once `tried_on` has run it

    def tried_on(self, shape: tuple[int, ...]) -> Self:
        try:
            with torch.no_grad():
                self.channels = self(torch.zeros(1, 3, *shape[:2])).shape[1]
        except (ValueError, AssertionError, RuntimeError, TypeError) as error:
            raise InputError(f"The backbone cannot read images of {shape[:2]}: {error}") from error
        return self

    def train(self, mode: bool = True) -> Self:
        """Its batch statistics stay those of pretraining."""
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = (pixels - self.mean) / self.std
        found: Tensor = self.model(pixel_values=pixels, **self._options).last_hidden_state
        if found.ndim == 4:
            return found
        patch = self._patch or self.model.timm_model.patch_embed.patch_size[0]
        grid = [side // patch for side in pixels.shape[2:]]
        return found[:, -grid[0] * grid[1] :].mT.unflatten(2, grid)  # class tokens come first
