"""VLAs, against lerobot's own passes and transformers' own."""

import json
import shutil
from copy import deepcopy

import numpy as np
import pytest
import torch
import vlas
from safetensors.torch import load_file, save_file

import policies
from embodied.algorithms.optimiser import Optimiser
from embodied.export.targets import export
from embodied.spec import STATE, ActionSpec, InputError, Interface
from embodied.tuning import after_a_trial
from policies.config import Exploration, PolicyConfig, TuningConfig, VlaConfig
from policies.fitting import untrained
from policies.network import hidden_precision
from policies.saving import save_policy
from policies.vla.base import Entry, whitening
from policies.vla.prefixes import CACHE, Sight, Source, recall

RNG = np.random.default_rng(0)
STATES = RNG.normal(size=(3, 4)).astype(np.float32)
IMAGES = {name: RNG.integers(256, size=(3, 40, 60, 3), dtype=np.uint8) for name in vlas.CAMERAS}
TASKS = ["Stack the cups.", "Put the small red cube into the left bin, slowly.", "Wave."]
WINDOW = {n: x[:, None] for n, x in (IMAGES | {STATE: STATES, "task": np.array(TASKS)}).items()}
SETTINGS = {"smolvla": {}, "pi0": {"use_relative_actions": True}, "pi05": {"empty_cameras": 1}}


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lerobot")
    torch.manual_seed(0)
    with vlas.shrunken_pi():
        yield {kind: vlas.checkpoint(kind, folder, **given) for kind, given in SETTINGS.items()}


@pytest.fixture(scope="module")
def loaded(checkpoints):
    return {kind: policies.load(folder) for kind, folder in checkpoints.items()}


def new(head, model=vlas.SMOLVLM, **settings):
    features = {STATE: (4,)} | dict.fromkeys(vlas.CAMERAS, (40, 60, 3))
    vla = VlaConfig(model=model, layers=2, vision_layers=1, size=64, bins=16, **settings)
    config = PolicyConfig(head=head, horizon=3, execute=2, vla=vla)
    interface = Interface(features=features, action=ActionSpec(shape=(2,)))
    return untrained(
        config, interface, [{STATE: STATES}], [STATES[:-1, :2] + 0.01 * STATES[1:, 2:]]
    )


def stored(policy):
    """The same observations as `WINDOW`, as training meets them."""
    source = Source(3, lambda n: Sight(STATES[n], [x[n] for x in IMAGES.values()], TASKS[n]))
    return source, source.pointers(policy.device)


def both(policy, folder):
    noise = torch.randn(3, 5, 32)
    flat = torch.cat([noise[..., :3].flatten(1), noise[..., 3:].flatten(1)], 1)
    theirs = vlas.run_by_lerobot(folder, STATES, IMAGES, TASKS, noise)
    return policy.plan(WINDOW, flat), theirs[:, :4]


def learn(policy, rate=1e-3):
    _held, context = stored(policy)
    chunk = torch.ones(3, policy.head.size)
    optimiser = Optimiser.of_head(policy.head, rate)
    torch.manual_seed(1)
    for _ in range(2):
        optimiser.step_on(
            torch.arange(3), lambda rows: policy.head.loss(context[rows], chunk[rows])
        )


@pytest.mark.parametrize("kind", SETTINGS)
def test_with_the_same_noise_the_actions_are_lerobots(checkpoints, loaded, kind):
    ours, theirs = both(loaded[kind], checkpoints[kind])
    assert ours == pytest.approx(theirs, abs=2e-3)
    assert abs(ours[0] - ours[1]).max() > 0.1


@pytest.mark.parametrize(
    ("kind", "part"), [("smolvla", "lora"), ("pi0", "all"), ("pi05", "lora"), ("pi05", "head")]
)
def test_a_tuned_policy_saves_and_goes_back_to_lerobot(loaded, tmp_path, kind, part):
    given = loaded[kind]
    policy = given.tuned(TuningConfig(part=part, rank=4, checkpointing=True, micro_batch=2))
    noise = torch.randn(3, policy.head.size)
    before, version = given.plan(WINDOW, noise), policy.vla.version()
    assert policy.plan(WINDOW, noise) == pytest.approx(before, abs=1e-5)
    learn(policy, 1e-2)
    assert (policy.vla.version() == version) == (part == "head")
    assert abs(policy.plan(WINDOW, noise) - before).max() > 0.01
    assert (given.plan(WINDOW, noise) == before).all()

    save_policy(policy.student(0, 0), tmp_path / "policy")
    export(tmp_path / "policy", "lerobot", tmp_path / "back")
    ours, theirs = both(policy.student(0, 0), tmp_path / "back")
    assert ours == pytest.approx(theirs, abs=5e-3)


def test_a_new_smolvla_with_relative_actions_goes_to_lerobot(tmp_path):
    policy, noise = new("flow", VlaConfig().model), torch.randn(3, 3, 2)
    assert policy.blueprint.anchors == (0, 1)
    save_policy(policy, tmp_path / "policy")
    export(tmp_path / "policy", "lerobot", tmp_path / "back")
    theirs = vlas.run_by_lerobot(tmp_path / "back", STATES, IMAGES, TASKS, noise)
    assert policy.plan(WINDOW, noise.flatten(1)) == pytest.approx(theirs[:, :2], abs=5e-4)


def test_micro_batches_and_checkpointing_leave_the_gradient_as_it_is(loaded):
    def weights(**tuning):
        policy = loaded["pi0"].tuned(TuningConfig(part="all", **tuning))
        _held, context = stored(policy)
        x, time, optimiser = torch.ones(3, 160), torch.ones(3, 1), Optimiser.of_head(policy.head, 1)
        optimiser.step_on(
            torch.arange(3),
            lambda r: policy.head.velocity(context[r], x[r], time[r]).square().mean(),
        )
        return torch.cat([mean.flatten() for mean in optimiser._means])

    torch.testing.assert_close(weights(micro_batch=2, checkpointing=True), weights())


def test_the_trial_takes_fewer_samples_where_there_is_less_room(loaded, monkeypatch):
    def fitting(gigabytes, **tuning):
        monkeypatch.setattr("embodied.tuning._free_bytes", lambda _: 1e9 * gigabytes)
        return after_a_trial(loaded["pi0"], TuningConfig(cache_gb=0, **tuning)).micro_batch

    assert 1 == fitting(0) < fitting(0.02, part="all") < fitting(0.02) < fitting(9)
    assert fitting(0.02, part="all") < fitting(0.02, part="all", checkpointing=True)
    assert fitting(0, micro_batch=7) == 7


def test_a_frozen_backbone_reads_each_observation_once(loaded):
    policy, rows = loaded["smolvla"], []
    counting = policy.vla.language_model.layers[0].input_layernorm.register_forward_pre_hook(
        lambda _, inputs: rows.append(len(inputs[0]))
    )
    other, (_held, context), noise = deepcopy(policy), stored(policy), torch.randn(3, 160)
    with counting, torch.no_grad(), CACHE.limited_to(1):
        live = policy.draw(policy.observe(WINDOW)[0], noise)
        assert other.draw(context.repeat(2, 1), noise.repeat(2, 1))[3:] == pytest.approx(
            live, abs=1e-5
        )
        assert sum(rows) == 3
        with CACHE.limited_to(CACHE.used / 1.01e9):
            assert other.draw(context[:1], noise[:1]) == pytest.approx(live[:1], abs=1e-5)
            CACHE._trim()
            assert other.draw(context, noise) == pytest.approx(live, abs=1e-3)
            assert sum(rows) == 4
    weight = "network.policy.model.state_proj.weight"
    assert (
        other.head.get_parameter(weight).data_ptr() == policy.head.get_parameter(weight).data_ptr()
    )
    assert weight not in policy.head.state_dict()


@pytest.mark.parametrize(
    ("head", "own"), [("tokens", False), ("tokens", True), ("parallel_tokens", False)]
)
def test_tokens_are_drawn_as_they_are_scored(tmp_path, head, own):
    policy, exploration = (
        new(head, own_decoder=own).tuned(TuningConfig(part="lora", rank=2)),
        Exploration(temperature=1.5),
    )
    learn(policy)
    save_policy(policy, tmp_path)
    policy = policies.load(tmp_path)
    _held, context = stored(policy)
    with torch.no_grad(), hidden_precision(torch.float32):
        path = policy.head.explore(context, exploration)
        chunk = path.points[:, 1]
        # Scoring is one pass with no cache, and one row alone has no padding.
        alone = policy.head.log_prob(context[2:], chunk[2:], chunk[2:], 0, exploration)
        assert alone == pytest.approx(path.log_probs[2:, 0], abs=0.1)
        changed = policy.head.logits(context, chunk.index_fill(1, torch.tensor(2), 9))
        changed = (
            changed != policy.head.logits(context, chunk.index_fill(1, torch.tensor(2), -9))
        ).any(2)
        assert changed[0].tolist() == [False] * 3 + [head == "tokens"] * 3

        many = policy.head(context[:1].expand(300, -1), torch.randn(300, 6))[:, 0]
        odds = policy.head.logits(context[:1], chunk[:1])[0, 0].softmax(0)
    assert (many[:, None] == policy.head.centres).float().mean(0) == pytest.approx(odds, abs=0.08)


def test_whitened_values_have_equal_power_in_every_direction_that_has_any():
    mixing = torch.randn(6, 6) + 3 * torch.eye(6)
    memory = (torch.randn(40, 50, 1, 2, 6) @ mixing + 1).unflatten(4, (2, 3))
    (matrix,) = whitening(Entry(part, part) for part in memory)
    white = memory[:, :, 0, 1].reshape(-1, 6) @ matrix
    assert white.T @ white / len(white) == pytest.approx(torch.eye(6), abs=0.15)


def test_a_token_vla_reads_as_transformers_does():
    from transformers import AutoModel

    policy, whole = new("tokens"), AutoModel.from_pretrained(vlas.SMOLVLM, dtype=torch.float32)
    whole.vision_model.encoder.layers = whole.vision_model.encoder.layers[:1]
    whole.text_model.layers = whole.text_model.layers[:2]
    colours = torch.tensor([[200, 30, 90], [10, 250, 0]], dtype=torch.uint8)
    images = colours[:, None, None].expand(2, 64, 64, 3)
    source = Source(1, lambda _: Sight(STATES[0], [*images.numpy()], TASKS[0]))
    ids = policy.vla.processor.tokenizer("<image>" * 2 + TASKS[0], return_tensors="pt").input_ids
    with torch.no_grad():
        pixels = images.permute(0, 3, 1, 2)[None] / 127.5 - 1
        theirs = whole(ids, pixel_values=pixels, use_cache=True).past_key_values.layers[1].keys
        ours = recall(policy.vla, source.pointers(policy.device)).memory[:, :, 1, 0].transpose(1, 2)
    assert (ours - theirs).norm() < 0.05 * theirs.norm()


@pytest.mark.parametrize(
    ("file", "edit", "message"),
    [
        ("model.safetensors", lambda t: t.pop("model.state_proj.bias"), "lacks .*state_proj.bias"),
        (
            "model.safetensors",
            lambda t: t.update({"model.old.bias": t.pop("model.state_proj.bias")}),
            "state_proj.bias, and has the unknown weight model.old.bias",
        ),
        ("config.json", lambda c: c.update(max_state_dim=9), r"state_proj.weight .* \(8, 9\)"),
        ("*_unnormalizer*", lambda t: t.pop("action.std"), "statistics for action: it lacks std"),
        ("*_normalizer*", lambda t: t.clear(), "statistics for observation.state"),
        (
            "policy_preprocessor.json",
            lambda c: c["steps"].append({"class": "os.system", "config": {}}),
            "the step os.system",
        ),
    ],
)
def test_a_faulty_checkpoint_is_refused(checkpoints, tmp_path, file, edit, message):
    (path,) = shutil.copytree(checkpoints["pi0"], tmp_path / "copy").glob(file)
    if path.suffix == ".json":
        edit(content := json.loads(path.read_text()))
        path.write_text(json.dumps(content))
    else:
        edit(content := {name: values.clone() for name, values in load_file(path).items()})
        save_file(content, path)
    with pytest.raises(InputError, match=message):
        policies.load(tmp_path / "copy")


def test_an_older_fine_tune_with_renamed_cameras_opens(checkpoints, loaded, tmp_path):
    folder = shutil.copytree(checkpoints["pi0"], tmp_path / "copy")
    weights = load_file(folder / "model.safetensors")
    old = {
        n.replace("vision_tower.", "vision_tower.vision_model."): x.clone()
        for n, x in weights.items()
    }
    save_file({n.removeprefix("model."): x for n, x in old.items()}, folder / "model.safetensors")
    steps = json.loads((path := folder / "policy_preprocessor.json").read_text())
    names = ["observation.images.left", "observation.images.right"]
    steps["steps"][0]["config"]["rename_map"] = dict(zip(names, vlas.CAMERAS, strict=True))
    path.write_text(json.dumps(steps))

    policy, noise = policies.load(folder), torch.randn(3, 160)
    window = WINDOW | {new: WINDOW[old] for new, old in zip(names, vlas.CAMERAS, strict=True)}
    assert (policy.plan(window, noise) == loaded["pi0"].plan(WINDOW, noise)).all()
    larger = dict.fromkeys(names, np.zeros((48, 64, 3), np.uint8))
    assert policy.act(larger | {STATE: STATES[0], "task": "Go."}).shape == (3,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "needs an instruction"),
        ({"task": " "}, "needs an instruction"),
        ({"task": "Go on. " * 30}, r"\d+ tokens, and this VLA reads 48"),
        ({"task": "Go.", vlas.CAMERAS[0]: np.zeros((8, 8, 3), np.uint8)}, r"top \(8, 8, 3\)"),
    ],
)
def test_a_faulty_observation_is_refused(loaded, change, message):
    policy, seen = loaded["pi0"], {n: x[0] for n, x in (IMAGES | {STATE: STATES}).items()}
    policy.reset("Go.")
    assert policy.act(seen).shape == (3,)
    policy.reset()
    with pytest.raises(InputError, match=message):
        policy.act(seen | change)
