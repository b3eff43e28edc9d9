"""Checkpoints that lerobot's own classes make and save, and lerobot's own way of running them."""

import json
from contextlib import contextmanager
from importlib import import_module
from unittest.mock import patch

import draccus
import torch
from lerobot.configs import FeatureType, PolicyFeature, PreTrainedConfig
from lerobot.policies.factory import (
    get_policy_class,
    make_policy_config,
    make_pre_post_processors,
)
from transformers import CONFIG_MAPPING

from policies.config import VlaConfig
from policies.vla.files import download_vlm

CAMERAS = ("observation.images.top", "observation.images.wrist")
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


@contextmanager
def shrunken_pi():
    """π0's sizes are written into its code."""

    class Sizes:
        def __getitem__(self, name):
            return small_paligemma if name == "paligemma" else CONFIG_MAPPING[name]

    def small_paligemma():
        config = CONFIG_MAPPING["paligemma"]()
        vision = config.vision_config
        vision.hidden_size, vision.num_hidden_layers, vision.num_attention_heads = 16, 1, 2
        return config

    def shrunk(module):
        whole = module.PaliGemmaForConditionalGenerationWithPiGemma

        def paligemma(config):
            config.vision_config.projection_dim = config.text_config.hidden_size
            return whole(config=config)

        return patch.multiple(
            module,
            CONFIG_MAPPING=Sizes(),
            PaliGemmaForConditionalGenerationWithPiGemma=paligemma,
            get_gemma_config=lambda name: module.GemmaConfig(
                16 if "2b" in name else 8, 2, 32, 8, 1, 8
            ),
        )

    first, second = (import_module(f"lerobot.policies.{n}.modeling_{n}") for n in ("pi0", "pi05"))
    with shrunk(first), shrunk(second):
        yield


def checkpoint(kind, folder, **settings):
    cameras = dict.fromkeys(CAMERAS, PolicyFeature(FeatureType.VISUAL, (3, 40, 60)))
    settings |= {
        "input_features": cameras | {"observation.state": PolicyFeature(FeatureType.STATE, (4,))},
        "output_features": {"action": PolicyFeature(FeatureType.ACTION, (3,))},
        "device": "cpu",
        "chunk_size": 5,
        "n_action_steps": 4,
    }
    if kind == "smolvla":
        small = VlaConfig(layers=4, vision_layers=1)
        download_vlm(small, folder / "vlm").save_pretrained(folder / "vlm")
        settings |= {"vlm_model_name": str(folder / "vlm"), "load_vlm_weights": True}
        settings |= {"num_vlm_layers": 4, "expert_width_multiplier": 0.1, "num_steps": 4}
        settings |= {"resize_imgs_with_padding": (128, 128)}
    else:
        settings |= {"text_tokenizer_name": SMOLVLM, "image_resolution": (28, 28)}
    config = make_policy_config(kind, **settings)
    policy = get_policy_class(kind)(config).float()
    with torch.no_grad():  # π0.5's expert begins with gates that shut every layer
        for name, weight in policy.named_parameters():
            if "norm.dense" in name:
                weight.normal_(0, 0.3)
    statistics = {
        name: {"mean": low + 1, "std": low.abs() + 0.5, "q01": low, "q99": low + 3}
        for name, low in (("observation.state", torch.randn(4)), ("action", torch.randn(3)))
    }
    for part in (policy, *make_pre_post_processors(config, dataset_stats=statistics)):
        part.save_pretrained(folder / kind)
    return folder / kind


def run_by_lerobot(folder, states, images, tasks, noise):
    """(batch, horizon, action size), in float32."""
    config = draccus.decode(PreTrainedConfig, json.loads((folder / "config.json").read_text()))
    config.load_vlm_weights = False
    policy = get_policy_class(config.type)(config).float()
    policy = policy._load_as_safetensor(policy, str(folder / "model.safetensors"), "cpu", True)
    before, after = make_pre_post_processors(config, folder)
    batch = {name: torch.tensor(x).permute(0, 3, 1, 2) / 255 for name, x in images.items()}
    batch = before(batch | {"observation.state": torch.tensor(states), "task": tasks})
    return after(policy.predict_action_chunk(batch, noise=noise)).numpy()
