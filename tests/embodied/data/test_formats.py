import json
import shutil
from dataclasses import asdict

import made
import numpy as np
import pytest
import toy
from commands import HUMAN_DATA, embodied, refusal

from embodied.data import store
from embodied.data.episode import Outcome
from embodied.data.reading import fitted, read_dataset, renamed
from embodied.spec import STATE, ActionSpec, InputError, Interface


@pytest.fixture
def columns():
    rng = np.random.default_rng(0)
    return {"state": rng.normal(size=(100, 3)), "action": rng.normal(size=(100, 2))}


def test_our_own_format_keeps_every_field(tmp_path):
    episodes = [
        made.episode([1, 2, 3], [4, 5], has_last_observation=False),
        made.episode(
            [6, 7],
            [8],
            Outcome.SUCCESS,
            rewards=np.float32([2]),
            actors=np.uint8([1]),
            decisions=np.array([True]),
            seed=3,
            policy_version="first",
            task="Stack <the> cubes",
        ),
    ]
    path = tmp_path / f"a{store.SUFFIX}"
    store.write_shard(path, made.interface_of(episodes), episodes)
    np.testing.assert_equal(
        list(map(asdict, read_dataset(tmp_path).episodes)), list(map(asdict, episodes))
    )
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(InputError, match="cut off"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_zarr_is_split_at_its_episode_ends(tmp_path, columns, zipped):
    path = toy.write_zarr(tmp_path / "é a.zarr", columns, [30, 100])
    if zipped:
        path = tmp_path / shutil.make_archive(path, "zip", path)
    first, second = read_dataset(path).episodes
    assert (len(first), first.outcome, first.rewards) == (30, Outcome.UNKNOWN, None)
    np.testing.assert_allclose(second.actions, columns["action"][30:], rtol=1e-6)
    np.testing.assert_allclose(second.observations[STATE][:-1], columns["state"][30:], rtol=1e-6)


def test_a_lone_reward_on_the_last_step_is_success(tmp_path, columns):
    columns["reward"] = np.eye(100)[29]  # zarr stores only the first of its four chunks
    episodes = read_dataset(toy.write_zarr(tmp_path, columns, [30, 100])).episodes
    assert [episode.outcome for episode in episodes] == [Outcome.SUCCESS, Outcome.TIME_LIMIT]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("nan", "Episode 1 .* observation.state, at step 5"),
        ("short column", "100 steps in all, but action has 90"),
        ("lost chunk", "data/state has 3 of its 4 chunks"),
        ("cut chunk", "cut off or damaged"),
        ("no episodes", "is empty"),
        ("no action", "needs data/action"),
    ],
)
def test_a_damaged_zarr_is_refused_with_the_cause(tmp_path, columns, damage, cause):
    if damage == "nan":
        columns["state"][35, 1] = np.nan
    columns["state"][0] = 0  # one idle step does not explain a whole chunk of zeros
    if damage == "short column":
        columns["action"] = columns["action"][:90]
    if damage == "no action":
        del columns["action"]
    chunk = (
        toy.write_zarr(tmp_path, columns, [] if damage == "no episodes" else [30, 100])
        / "data/state/2.0"
    )
    if damage == "lost chunk":
        chunk.unlink()
    if damage == "cut chunk":
        chunk.write_bytes(chunk.read_bytes()[:10])
    with pytest.raises(InputError, match=cause):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("features", "action", "cause"),
    [
        ({STATE: (5,)}, {"shape": (2,)}, r"\(5,\).*\(3,\)"),
        ({STATE: (3,)}, {"shape": (7,)}, r"\(7,\).*\(2,\)"),
        ({"observation.joints": (3,)}, {"shape": (2,)}, "rename="),
        (
            {STATE: (3,)},
            {"shape": (2,), "low": (-0.01, -0.01), "high": (0.01, 0.01)},
            "other units",
        ),
    ],
)
def test_data_that_does_not_fit_shows_both_sides(tmp_path, columns, features, action, cause):
    dataset = read_dataset(toy.write_zarr(tmp_path, columns, [100]))
    with pytest.raises(InputError, match=cause):
        fitted(
            dataset,
            Interface(features=features, action=ActionSpec(**action)),
            "the task",
            "the data",
        )


def test_a_feature_can_be_renamed(tmp_path, columns):
    dataset = renamed(
        read_dataset(toy.write_zarr(tmp_path, columns, [100])), {STATE: "observation.joints"}
    )
    wanted = Interface(features={"observation.joints": (3,)}, action=ActionSpec(shape=(2,)))
    assert list(fitted(dataset, wanted, "a", "b")[0].observations) == ["observation.joints"]


@pytest.mark.skipif(not HUMAN_DATA.exists(), reason="needs Diffusion Policy's Push-T data")
def test_the_published_human_data_opens_as_it_is():
    facts = json.loads(embodied("data", "info", HUMAN_DATA, "--json").stdout)
    assert (facts["episodes"], facts["steps"], facts["features"][STATE]) == (206, 25_650, [5])


def test_reads_what_lerobot_wrote(tmp_path):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    shapes = {STATE: (3,), "observation.corners": (4, 2), "observation.grip": (1,), "action": (2,)}
    features = {
        name: {"dtype": "float32", "shape": shape, "names": None} for name, shape in shapes.items()
    }
    features["observation.images.top"] = {"dtype": "image", "shape": (8, 8, 3), "names": None}
    root, rng = tmp_path / "set", np.random.default_rng(0)
    source = LeRobotDataset.create("local/set", 30, features=features, root=root, use_videos=False)
    written = {
        name: rng.normal(size=(9, *shape)).astype(np.float32) for name, shape in shapes.items()
    }
    for step in range(9):
        extras = {"task": "push", "observation.images.top": np.full((8, 8, 3), step, np.uint8)}
        source.add_frame({name: values[step] for name, values in written.items()} | extras)
        if step in (3, 8):
            source.save_episode()
    source.finalize()

    dataset = read_dataset(root)
    assert (list(map(len, dataset.episodes)), dataset.interface.action.rate_hz) == ([4, 5], 30)
    seen = dataset.episodes[1].observations
    assert next(seen.pop("observation.images.top").blocks())[:, 0, 0, 0].tolist() == [4, 5, 6, 7, 8]
    for name, values in seen.items():
        np.testing.assert_array_equal(values[:-1], written[name][4:])
    np.testing.assert_array_equal(dataset.episodes[1].actions, written["action"][4:])

    (file,) = root.glob("data/*/*.parquet")
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(InputError, match="cut off"):
        read_dataset(root)
    file.unlink()
    with pytest.raises(InputError, match="0 of its 9 frames"):
        read_dataset(root)


def test_lerobot_opens_what_we_export(tmp_path):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    embodied("collect", "--env", "embodied/PushT-v0", "--episodes", 3, "--out", ours)
    embodied("data", "export", ours, "--out", theirs, "--task", "Push the T")
    episodes, opened = read_dataset(ours).episodes, LeRobotDataset("local/theirs", root=theirs)
    assert (opened.num_episodes, len(opened), opened.fps) == (3, sum(map(len, episodes)), 10)
    frame = opened[len(episodes[0]) + 2]
    assert frame["task"] == "Push the T"
    np.testing.assert_array_equal(frame[STATE], episodes[1].observations[STATE][2])
    np.testing.assert_array_equal(frame["action"], episodes[1].actions[2])
    assert [e.outcome for e in read_dataset(theirs).episodes] == [e.outcome for e in episodes]
    assert "already exists" in refusal("data", "export", ours, "--out", theirs)
