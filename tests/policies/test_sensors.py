import made
import numpy as np
import pytest
import torch

import policies
from embodied.algorithms.imitation import Imitation
from embodied.algorithms.reconstruction import chamfer
from embodied.config import ImitationConfig
from embodied.export.targets import export
from embodied.spec import STATE, ActionSpec, InputError, Interface
from embodied.spec.observations import POINTS
from policies.config import PolicyConfig
from policies.fitting import untrained
from policies.saving import save_policy
from policies.sensors.points import farthest_points_at_once
from policies.sensors.sampling import farthest_points

LEFT, RIGHT = "observation.images.left", "observation.images.right"
FEATURES = {STATE: (3,), LEFT: (60, 80, 3), RIGHT: (60, 80, 3), POINTS: (50, 6)}


def policy_of(features=FEATURES, **config):
    episodes = made.wandering()
    config = PolicyConfig(**{"width": 16, "steps": 2, "points": {"count": 16}} | config)
    interface = Interface(features=features, action=ActionSpec(shape=(2,)))
    return untrained(
        config, interface, [e.observations for e in episodes], [e.actions for e in episodes]
    )


def observation():
    rng = np.random.default_rng(0)
    images = {name: rng.integers(256, size=(60, 80, 3), dtype=np.uint8) for name in (LEFT, RIGHT)}
    return {STATE: np.ones(3), POINTS: rng.normal(size=(70, 3)), **images}


def first_action(policy, seen):
    torch.manual_seed(0)
    policy.reset()
    return policy.act(seen)


def test_each_pick_is_the_farthest_point_in_the_box():
    clouds = np.random.default_rng(0).uniform(-1, 1, (3, 200, 3)).astype(np.float32)
    clouds[:, ::7], clouds[2] = np.nan, 5
    low, high = np.float32([[-1, -1, 0], [1, 1, 1]])
    picked = farthest_points(clouds, low, high, 20)
    for cloud, picks in zip(clouds[:2], picked, strict=False):
        inside = cloud[cloud[:, 2] >= 0]
        for count in range(1, 20):
            gaps = np.linalg.norm(inside[:, None] - picks[:count], axis=2).min(1)
            np.testing.assert_array_equal(picks[count], inside[gaps.argmax()])
    assert not picked[2].any()
    np.testing.assert_array_equal(
        farthest_points_at_once(torch.tensor(clouds), low, high, 20), picked
    )


def test_chamfer_by_hand():
    ours, theirs = torch.tensor([[[0.0, 0, 0], [2, 0, 0]]]), torch.tensor([[[0.0, 1, 0]]])
    assert chamfer(ours, theirs) == (1 + 5) / 2 + 1


def test_a_shift_moves_the_whole_image():
    encoder = policy_of().sensors[LEFT]
    frames = torch.zeros(100, *encoder.shape, dtype=torch.uint8)
    frames[:, 30, 40] = torch.tensor([1, 2, 3], dtype=torch.uint8)
    moved = encoder.augment(frames)
    assert (moved.sum((1, 2)) == frames[:, 30, 40]).all()
    offsets = moved[..., 0].nonzero()[:, 1:] - torch.tensor([30, 40])
    assert offsets.unique().tolist() == [-3, -2, -1, 0, 1, 2, 3]


def test_acting_equals_planning_in_any_image_form_and_after_saving(tmp_path):
    policy, seen = policy_of(history=2, images={"size": 40}), observation()
    torch.manual_seed(0)
    planned = policy.plan({name: np.array([[values] * 2]) for name, values in seen.items()})[0, 0]
    save_policy(policy, tmp_path)
    floats = seen | {LEFT: seen[LEFT].transpose(2, 0, 1) / 255}
    np.testing.assert_allclose(first_action(policies.load(tmp_path), floats), planned, atol=1e-5)
    for name in (LEFT, POINTS):
        assert (first_action(policy, seen | {name: seen[name] // 2}) != planned).any()


@pytest.mark.parametrize(
    ("change", "config", "cause"),
    [
        ({LEFT: None, RIGHT: None}, {}, "takes .*left.*right.* has"),
        ({LEFT: None}, {"images": {"masking": 0.0}}, "takes .*left"),
        ({POINTS: np.zeros((0, 3))}, {}, "points is empty"),
        ({}, {"points": {"crop": [[9, 9, 9], [10, 10, 10]]}}, "crop"),
    ],
)
def test_a_policy_does_not_act_blind(change, config, cause):
    with pytest.raises(InputError, match=cause):
        policy_of(**config).act(observation() | change)


@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "facebook/dinov2-small"])
def test_a_backbone_has_its_pretrained_weights_and_is_saved_with_the_policy(tmp_path, name):
    from transformers import AutoModel

    features = {key: FEATURES[key] for key in (STATE, LEFT, RIGHT)}
    policy = policy_of(features, images={"backbone": name, "size": 56})
    trunk, pixels = policy.sensors[RIGHT].trunk, torch.rand(1, 3, 42, 56)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    expected = AutoModel.from_pretrained(name)((pixels - mean) / std).last_hidden_state
    last = expected[0, :, -1, -1] if expected.ndim == 4 else expected[0, -1]
    torch.testing.assert_close(trunk(pixels)[0, :, -1, -1], last, atol=1e-4, rtol=1e-4)
    save_policy(policy, tmp_path)
    np.testing.assert_array_equal(
        *(first_action(p, observation()) for p in (policy, policies.load(tmp_path)))
    )


@pytest.mark.parametrize("tune", [False, True])
def test_a_backbone_has_gradients_only_if_it_is_tuned_and_it_exports(tmp_path, tune):
    images = {"backbone": "timm/resnet18.a1_in1k", "size": 32, "tune": tune}
    policy = policy_of({key: FEATURES[key] for key in (STATE, LEFT)}, images=images, steps=1)
    encoder = policy.sensors[LEFT]
    encoder(encoder.typical(torch.rand(2, *encoder.shape)), torch.zeros(2, 3))[
        :, 0
    ].sum().backward()
    assert (next(encoder.trunk.parameters()).grad is not None) == tune
    if tune:
        save_policy(policy, tmp_path / "policy")
        assert "agrees" in export(tmp_path, "onnx", tmp_path / "onnx")[1]


def test_onnx_takes_frames_and_c_refuses_them(tmp_path):
    save_policy(
        policy_of(head="flow", points={"count": 16, "hand": [0, 1, 2], "feelers": 8}),
        tmp_path / "policy",
    )
    inputs, agreement = export(tmp_path, "onnx", tmp_path / "onnx")
    assert f"{LEFT} ['batch', 1, 60, 80, 3]" in inputs
    assert "agrees" in agreement
    with pytest.raises(InputError, match="state alone"):
        export(tmp_path, "c", tmp_path / "c")


@pytest.mark.parametrize("denoiser", ["unet", "transformer"])
def test_a_sequence_denoiser_learns_long_chunks(denoiser):
    policy = made.policy(
        denoiser=denoiser, horizon=21, head="flow", depth=2 + 2 * (denoiser == "unet")
    )
    contexts = torch.randn(256, policy.encoder.spec.size)
    chunks = contexts[:, :1].sign() * torch.linspace(0, 9, 42).sin()
    learner = Imitation(policy.head, ImitationConfig(updates=200, batch=32, rate=1e-2))
    for step in range(200):
        learner.update(contexts, chunks, torch.ones_like(chunks), step)
    drawn = policy.head(contexts, policy.head.noise(contexts))
    assert (drawn - chunks).abs().median() < 0.2 < chunks.abs().median() / 3
