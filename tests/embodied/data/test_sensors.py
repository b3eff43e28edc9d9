"""Images and points in outside formats."""

import json
import shutil

import av
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import toy
from commands import TINY, embodied, refusal

from embodied.data.demonstrations import Demonstrations
from embodied.data.episode import Outcome
from embodied.data.inspection import facts_of
from embodied.data.prepared import prepare
from embodied.data.reading import read_dataset, renamed
from embodied.spec import STATE, InputError
from embodied.spec.observations import IMAGE, POINTS
from policies.config import PolicyConfig
from policies.fitting import untrained

TOP = "observation.images.top"


def frames_of(episode, name):
    return np.concatenate(list(episode.observations[name].blocks()))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def prepared(dataset, cache, **config):
    episodes = dataset.episodes
    observations, actions = [e.observations for e in episodes], [e.actions for e in episodes]
    policy = untrained(PolicyConfig(**config), dataset.interface, observations, actions)
    return policy, prepare(episodes, policy.sensors, cache, cores=2)


def write_video(path, shades):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as video:
        stream = video.add_stream("h264", 10, width=48, height=32)
        for shade in shades:
            picture = np.full((32, 48, 3), shade, np.uint8)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        video.mux(stream.encode())


@pytest.fixture
def v2(tmp_path):
    """Two episodes of 5 steps in v2.1's layout. A frame's shade is 20 times the state."""
    root, vector = tmp_path / "é v2", {"dtype": "float32", "shape": [1]}
    info = {
        "codebase_version": "v2.1",
        "fps": 10,
        "total_frames": 10,
        "chunks_size": 1000,
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/"
        "episode_{episode_index:06d}.mp4",
        "features": {
            STATE: vector,
            "action": vector,
            TOP: {"dtype": "video", "shape": [3, 32, 48]},
        },
    }
    for folder in ("meta", "data/chunk-000"):
        (root / folder).mkdir(parents=True)
    (root / "meta/info.json").write_text(json.dumps(info))
    (root / "meta/tasks.jsonl").write_text('{"task_index": 0, "task": "Wave"}\n')
    for number in range(2):
        steps = np.arange(5.0) + 5 * number
        table = {STATE: steps, "action": -steps, "frame_index": range(5)}
        table |= {"episode_index": [number] * 5, "task_index": [0] * 5}
        pq.write_table(pa.table(table), root / f"data/chunk-000/episode_{number:06}.parquet")
        write_video(root / f"videos/chunk-000/{TOP}/episode_{number:06}.mp4", 20 * steps)
    return root


def test_batches_from_v2_video_line_up_with_their_states_and_leave_the_source_alone(v2, tmp_path):
    before, dataset = contents(v2), read_dataset(v2)
    assert (dataset.interface.features[TOP], dataset.episodes[1].task) == ((32, 48, 3), "Wave")
    config = {"history": 3, "actions": "absolute", "images": {"size": 24}}
    policy, episodes = prepared(dataset, tmp_path / "cache", **config)
    batch = Demonstrations(policy, episodes).draw(200)
    assert batch.frames[TOP].shape == (600, 16, 24, 3)
    shades = batch.frames[TOP].float().mean((1, 2, 3))
    np.testing.assert_allclose(shades, 20 * batch.states.flatten(), atol=4)
    first = policy.codec.decode(batch.chunks, 0 * batch.states[:, 0])[:, 0]
    np.testing.assert_allclose(first, -batch.states[:, -1], atol=1e-5)
    assert len(batch.states[:, -1].unique()) == 10
    assert contents(v2) == before


def test_the_cache_is_used_again_until_the_source_changes(v2, tmp_path):
    def brightest():
        return frames_of(prepared(read_dataset(v2), tmp_path / "cache")[1][1], TOP).max()

    assert brightest() == pytest.approx(180, abs=4)
    written = {path: path.stat().st_mtime_ns for path in contents(tmp_path / "cache")}
    brightest()
    assert {path: path.stat().st_mtime_ns for path in contents(tmp_path / "cache")} == written
    write_video(v2 / f"videos/chunk-000/{TOP}/episode_000001.mp4", [50] * 5)
    assert brightest() == pytest.approx(50, abs=4)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("missing", "No such file"),
        ("short", "4 frames.* 5"),
        ("long", "7 frames"),
        ("cut", "cannot be read"),
    ],
)
def test_a_bad_video_names_its_episode_and_camera(v2, tmp_path, damage, cause):
    video = v2 / f"videos/chunk-000/{TOP}/episode_000001.mp4"
    if damage == "missing":
        video.unlink()
    elif damage == "cut":
        video.write_bytes(video.read_bytes()[:300])
    else:
        write_video(video, range(4 if damage == "short" else 7))
    with pytest.raises(InputError, match=f"{TOP} in episode 1 .*{cause}"):
        prepared(read_dataset(v2), tmp_path / "cache")


def test_training_is_refused_before_a_run_is_made(v2, tmp_path):
    shutil.rmtree(v2 / "videos")
    assert "episode 0" in refusal("train", TINY, "--data", v2, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_old_version_is_refused(v2):
    (v2 / "meta/info.json").write_text('{"codebase_version": "v1.6"}')
    with pytest.raises(InputError, match=r"LeRobot v1\.6"):
        read_dataset(v2)


def test_a_data_set_on_the_hub_is_found_in_its_cache(v2, tmp_path, monkeypatch):
    stored, commit = tmp_path / "hub" / "datasets--someone--waving", "0" * 40
    shutil.copytree(v2, stored / "snapshots" / commit)
    (stored / "refs").mkdir()
    (stored / "refs" / "main").write_text(commit)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert (
        json.loads(embodied("data", "info", "hf://someone/waving", "--json").stdout)["steps"] == 10
    )
    assert "Cannot download" in refusal("data", "info", "hf://someone/else")


def test_exported_videos_read_the_same_here_as_in_lerobot(tmp_path):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    from embodied.data.lerobot_export import write
    from embodied.rollout.collector import Collector
    from sims.adapters import open_envs

    options = {"sensors": ["rgb", "points"], "cameras": ["wrist"], "points": 8}
    Collector(open_envs("embodied/PickPlace-v0", options, 3), 0, tmp_path / "ours").demonstrate(3)
    source, name = read_dataset(tmp_path / "ours"), "observation.images.wrist"
    write(source, tmp_path / "v3", 10, None, "unused")
    theirs = LeRobotDataset("local/v3", root=tmp_path / "v3", video_backend="pyav")
    last, original = read_dataset(tmp_path / "v3").episodes[-1], source.episodes[-1]
    frames = frames_of(last, name)
    for step in (0, len(last) - 1):
        sample = theirs[len(theirs) - len(last) + step]
        np.testing.assert_allclose(frames[step], 255 * sample[name].permute(1, 2, 0), atol=2)
    assert abs(frames.astype(int) - frames_of(original, name)[:-1]).mean() < 5
    np.testing.assert_array_equal(frames_of(last, POINTS), frames_of(original, POINTS)[:-1])
    assert last.task == sample["task"] == "Put the red cube on the blue stand."


@pytest.mark.parametrize("form", ["bytes", "unit floats", "floats", "channels first", "alpha"])
def test_images_in_any_form_give_the_same_bytes(tmp_path, form):
    pixels = np.random.default_rng(0).integers(256, size=(40, 6, 8, 3), dtype=np.uint8)
    stored = {
        "bytes": pixels,
        "unit floats": pixels / 255,
        "floats": pixels.astype(np.float32),
        "channels first": pixels.transpose(0, 3, 1, 2) / 255,
        "alpha": np.concatenate([pixels, pixels[..., :1]], 3),
    }[form]
    path = toy.write_zarr(tmp_path, {"img": stored, "action": np.ones((40, 1))}, [5, 40])
    np.testing.assert_array_equal(frames_of(read_dataset(path).episodes[1], IMAGE), pixels[5:])


@pytest.mark.parametrize(
    ("column", "values", "cause"),
    [
        ("point_cloud", 0.0, "points in episode 1 .* empty point cloud at step 2"),
        ("point_cloud", np.nan, "points in episode 1 .* empty point cloud at step 2"),
        ("img", -2.0, "image in episode 1 .* runs from -2"),
    ],
)
def test_a_frame_that_is_no_use_is_named(tmp_path, column, values, cause):
    frames = np.random.default_rng(0).uniform(size=(9, 20, 6) if column != "img" else (9, 8, 8, 3))
    frames[6] = values
    path = toy.write_zarr(tmp_path / "z", {column: frames, "action": np.ones((9, 1))}, [4, 9])
    with pytest.raises(InputError, match=cause):
        prepared(read_dataset(path), tmp_path / "cache")


def test_a_cloud_under_another_name_can_be_renamed(tmp_path):
    clouds = np.random.default_rng(0).uniform(size=(9, 20, 3)).astype(np.float32)
    path = toy.write_zarr(tmp_path / "z", {"pc": clouds, "action": np.ones((9, 1))}, [4, 9])
    dataset = renamed(read_dataset(path), {"observation.pc": POINTS})
    _, episodes = prepared(dataset, tmp_path / "cache", points={"count": 5})
    np.testing.assert_array_equal(frames_of(episodes[1], POINTS)[:5, 0], clouds[4:, 0])


def test_robomimic_is_read_in_numeric_order_with_its_sparse_reward_as_success(tmp_path):
    with h5py.File(path := tmp_path / "demo.hdf5", "w") as file:
        for number in (2, 10):
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"], demo["rewards"] = (
                np.full((4, 7), number),
                [0, 0, 1, 1] * (np.ones(4) * (number == 2)),
            )
            demo["obs/robot0_eef_pos"] = np.zeros((4, 3))
            demo["obs/agentview_image"] = np.full((4, 8, 8, 3), number, np.uint8)
            demo["obs/arm/joints"], demo["obs/words"] = np.zeros((4, 6)), [b"lift"] * 4
        file["data"].attrs["env_args"] = json.dumps({"env_kwargs": {"control_freq": 20}})
    dataset = read_dataset(path)
    first, second = dataset.episodes
    assert (first.outcome, first.success_step, second.outcome) == (
        Outcome.SUCCESS,
        2,
        Outcome.TIME_LIMIT,
    )
    assert (frames_of(second, "observation.agentview_image") == 10).all()
    assert dataset.interface.action.rate_hz == 20
    assert first.observations["observation.arm.joints"].shape == (5, 6)

    with h5py.File(path, "a") as file:
        del file["data/demo_10/obs/agentview_image"]
        file["data/demo_10/obs/agentview_image"] = np.zeros((3, 8, 8, 3), np.uint8)
    with pytest.raises(InputError, match=r"Episode 1 .* 4 actions, but 3 frames of .*agentview"):
        read_dataset(path)


def test_info_says_what_looks_wrong_and_nothing_of_good_data(tmp_path):
    rng = np.random.default_rng(0)
    columns = {"state": rng.normal(size=(80, 3)), "action": rng.normal(size=(80, 2))}
    columns["img"] = rng.uniform(size=(80, 8, 8, 3))

    def warnings():
        return facts_of(read_dataset(toy.write_zarr(tmp_path, columns, [20, 40, 60, 80])), True)[
            "warnings"
        ]

    assert not warnings()
    columns["state"][:, 1], columns["img"][20:40], columns["img"][45] = 7, 0.5, 0
    columns["action"][60:] = columns["action"][:20]
    assert warnings() == [
        "observation.state never changes in entries [1].",
        "The same actions as an earlier episode: episodes 3.",
        "observation.image is frozen: episodes 1.",
        "observation.image has black or empty frames: episodes 2.",
    ]
