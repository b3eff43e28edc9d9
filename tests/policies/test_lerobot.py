import json

import numpy as np
import pytest
import torch
from commands import TINY, embodied

import policies
from embodied.export.targets import export
from embodied.spec import STATE, InputError
from embodied.spec.observations import ENVIRONMENT_STATE

WORLD, TOP = (ENVIRONMENT_STATE, (16,)), ("observation.images.top", (3, 64, 64))


def saved_by_lerobot(folder, inputs, **settings):
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig
    from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy
    from lerobot.policies.diffusion.processor_diffusion import make_diffusion_pre_post_processors

    shapes = dict([(STATE, (2,)), *inputs])
    kinds = {STATE: FeatureType.STATE, ENVIRONMENT_STATE: FeatureType.ENV}
    config = DiffusionConfig(
        input_features={
            n: PolicyFeature(kinds.get(n, FeatureType.VISUAL), s) for n, s in shapes.items()
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, (2,))},
        horizon=8,
        n_action_steps=3,
        down_dims=(16, 32),
        pretrained_backbone_weights=None,
        device="cpu",
        **settings,
    )
    stats = {"min": torch.tensor([10.0, 20]), "max": torch.tensor([500.0, 400])}
    colours = {"mean": torch.full((3, 1, 1), 0.4), "std": torch.full((3, 1, 1), 0.2)}
    processors = make_diffusion_pre_post_processors(
        config, {STATE: stats, "action": stats, TOP[0]: colours}
    )
    for part in (policy := DiffusionPolicy(config).eval(), *processors):
        part.save_pretrained(folder)
    return policy, *processors


@pytest.mark.parametrize(
    ("inputs", "settings"),
    [([WORLD, TOP], {"n_obs_steps": 3}), ([WORLD], {"prediction_type": "sample"})],
)
def test_with_the_same_noise_it_acts_as_in_lerobot(tmp_path, inputs, settings):
    sampler = {"noise_scheduler_type": "DDIM", "num_inference_steps": 7}
    theirs, before, after = saved_by_lerobot(tmp_path, inputs, **sampler | settings)
    ours, history = policies.load(tmp_path), theirs.config.n_obs_steps
    window = {STATE: 400 * torch.rand(1, history, 2), WORLD[0]: torch.randn(1, history, 16)}
    pixels = torch.randint(256, (1, history, 64, 64, 3), dtype=torch.uint8)
    noise = torch.randn(1, 8, 2)

    batch = before(window | ({TOP[0]: pixels.movedim(4, 2) / 255} if TOP in inputs else {}))
    expected = after(theirs.predict_action_chunk(batch, noise=noise))
    found = ours.plan(window | {TOP[0]: pixels}, noise.roll(1 - history, 1).flatten(1))
    np.testing.assert_allclose(found, expected, atol=0.1)  # of a range of 490
    assert expected.std() > 10


def test_rl_starts_from_it(tmp_path):
    saved_by_lerobot(
        tmp_path / "theirs", [WORLD], noise_scheduler_type="DDIM", num_inference_steps=2
    )
    env = ["--env", "gym_pusht/PushT-v0", "env.options.obs_type=environment_state_agent_pos"]
    short = ["env.max_steps=9", "offline.rounds=1", "offline.iterations=1", "online.rounds=1"]
    short += ["offline.improvement={states: 4, updates: 2}", "offline.residual.updates=2"]
    short += ["offline.residual.states=8"]
    embodied(
        "train", TINY, *env, *short, "--policy", tmp_path / "theirs", "--out", tmp_path / "run"
    )
    stages = json.loads((tmp_path / "run" / "summary.json").read_text())["stages"]
    assert [stage["name"] for stage in stages] == ["offline", "online", "distill"]
    start, online = (policies.load(tmp_path / "run" / "stages" / s) for s in ("start", "online"))
    assert not torch.equal(next(start.head.parameters()), next(online.head.parameters()))


def test_it_is_exported_as_it_is(tmp_path):
    sampler = {"noise_scheduler_type": "DDIM", "num_inference_steps": 1}
    saved_by_lerobot(tmp_path / "theirs", [TOP], **sampler)
    assert "agrees" in export(tmp_path / "theirs", "onnx", tmp_path / "onnx")[1]


def test_missing_statistics_are_refused(tmp_path):
    from safetensors.torch import save_file

    saved_by_lerobot(tmp_path, [WORLD])
    save_file({}, next(tmp_path.glob("policy_preprocessor*.safetensors")))
    with pytest.raises(InputError, match=r"no usable statistics for observation\.state"):
        policies.load(tmp_path)
