"""The guide to a robot, followed on the simulated arm behind real ROS topics."""

import json
import os
import re
import shlex
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from commands import TINY
from playwright.sync_api import expect, sync_playwright
from rig.lab import WITHOUT_TORCH, Lab, edited, until

from embodied.data import store
from embodied.data.reading import read_dataset
from embodied.spec import Actor

SMALL = [TINY, "imitate.sensors.batch=8", "policy.images.size=24"]
# Other tests share the machine, so a pause must not count as a fault.
PATIENT = {"limits": {"lease": 1.0, "stale": 1.0}, "ros": {"patience": 30}}
pytestmark = pytest.mark.needs("ros2")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab"), 2) as lab:
        lab.robot = edited(lab.simulate("--size", "160x120"), "patient.yaml", **PATIENT)
        lab.brief = edited(lab.robot, "brief.yaml", episode_seconds=1.5, reset={"release": False})
        lab.scripted = ["--operator", "scripted", "--port", 0]
        for count in (1, 2):  # the second sitting goes on with the first
            lab.embodied(
                "collect",
                "--robot",
                lab.robot,
                *lab.scripted,
                "--out",
                lab.folder / "demos",
                "--episodes",
                count,
            ).attend()
        lab.policy = lab.folder / "imitation"
        lab.embodied(
            "train", *SMALL, "--data", lab.folder / "demos", "stages=[imitate]", "--out", lab.policy
        ).finish()
        lab.embodied(
            "export", lab.policy, "--target", "onnx", "--out", lab.folder / "onnx"
        ).finish()
        yield lab


@pytest.fixture(autouse=True)
def tidy(lab):
    started = lab.started
    yield
    lab.stop_after(started)


def test_demonstrations_hold_what_happened(lab):
    dataset = read_dataset(lab.folder / "demos")
    assert [episode.succeeded for episode in dataset.episodes].count(True) == 2
    assert dataset.interface.features["observation.images.wrist"] == (120, 160, 3)
    episode = dataset.episodes[-1]
    assert set(episode.actors) == {Actor.SCRIPT}
    assert np.median(np.diff(episode.times)) == pytest.approx(0.1, abs=0.02)
    joints = episode.observations["observation.state"][:, :6]
    assert np.abs(joints[1:] - episode.actions[:, :6]).mean() < 0.03
    frames = np.concatenate([*episode.observations["observation.images.front"].blocks()])
    red = (frames[..., 0] > 2 * frames[..., 2].astype(int)).sum((1, 2))
    assert len(frames) == len(joints)
    assert red[0] > 10  # the cube


def test_rollouts_and_corrections_feed_offline_rl(lab):
    collect = ["collect", *lab.scripted, "--policy", lab.policy, "--episodes", 1]
    lab.embodied(*collect, "--robot", lab.brief, "--out", lab.folder / "rollouts").attend()
    lab.embodied(
        *collect, "--robot", lab.robot, "--out", lab.folder / "corrections", "--rac"
    ).attend()
    corrected = read_dataset(lab.folder / "corrections").episodes[-1]
    assert corrected.helped
    assert corrected.by_operator.tolist() == sorted(corrected.by_operator)  # it never hands back

    data = [
        word
        for name in ("demos", "rollouts", "corrections")
        for word in ("--data", lab.folder / name)
    ]
    settings = ["stages=[offline]", "offline.rounds=1", "--out", lab.folder / "offline"]
    assert (
        "Gate, round 1"
        in lab.embodied("train", *SMALL, *data, "--policy", lab.policy, *settings).finish()
    )


def test_a_learner_that_is_killed_goes_on_with_the_robots_episodes(lab):
    run, settings = (
        lab.folder / "online",
        ["online.rounds=2", "online.episodes=1", "online.classifier={updates: 3, refit: 3}"],
    )
    settings += ["online.method=off_policy", "offline.critic_updates=3", "online.reimitation=null"]
    settings += [
        "evaluation.trial=0",
        "evaluation.episodes=1",
        "evaluation.interim=0",
        "stages=[online]",
    ]
    train = ["train", *SMALL, *settings, "--robot", lab.brief, "--policy", lab.policy, "--out", run]
    learner = lab.embodied(*train, "--data", lab.folder / "demos")
    learner.expect(r"online: 3 episodes on the robot \(1 judge it\)")
    address = learner.expect("--learner '(.*)'")[1]
    collect = ["collect", "--robot", lab.brief, *lab.scripted, "--out", lab.folder / "station"]
    assert (
        "token is not this run's"
        in lab.embodied(*collect, "--learner", address + "x").attend("error: .*")[0]
    )
    station = lab.embodied(*collect, "--learner", address)
    station.attend("Episode 1 is saved")
    learner.process.send_signal(signal.SIGKILL)
    station.expect("The learner does not answer")
    learner = lab.embodied(*train, "--data", lab.folder / "demos")
    station.attend()
    learner.finish()
    recorded = [path.read_bytes() for path in store.shards(lab.folder / "station")]
    received = [
        path.read_bytes() for name in ("episodes", "tests") for path in store.shards(run / name)
    ]
    assert recorded == received
    assert len(received) == 3
    assert json.loads((run / "summary.json").read_text())["stages"][0]["episodes"] == 1


def test_the_default_learner_sends_the_station_what_it_learned_from_corrections(lab):
    run, out = lab.folder / "dagger", lab.folder / "dagger-station"
    settings = "online={rounds: 2, episodes: 1, overlap: false, dagger: {updates: 3}}"
    learner = lab.embodied(
        *("train", *SMALL, "stages=[online]", settings, "online.dagger.sensors.batch=8"),
        *("evaluation={trial: 0, episodes: 1, interim: 0}", "--robot", lab.brief, "--out", run),
        *("--policy", lab.policy, "--data", lab.folder / "demos"),
    )
    address = learner.expect("--learner '(.*)'")[1]
    collect = ["collect", "--robot", lab.brief, *lab.scripted, "--out", out, "--learner", address]
    lab.embodied(*collect).attend()
    learner.finish()
    episodes = read_dataset(out).episodes
    assert any(episode.helped for episode in episodes)
    assert len({episode.policy_version for episode in episodes}) == 3
    before, after = (folder / "policy/weights.safetensors" for folder in (lab.policy, run))
    assert before.read_bytes() != after.read_bytes()


def test_a_served_policy_drives_and_its_loss_holds_the_arm(lab):
    server = lab.embodied("serve", lab.policy, "--port", 0)
    address, out = server.expect("ws://.*")[0], lab.folder / "served"
    collect = ["collect", "--robot", lab.brief, "--policy", address, "--out", out, "--port", 0]
    station = lab.embodied(*collect, prelude=WITHOUT_TORCH)
    station.attend("Episode . is saved: time")
    server.stop()
    station.attend("HELD. The policy (failed|is late)")
    station.stop()
    assert set(read_dataset(out).episodes[0].actors) == {Actor.POLICY}


def test_a_policy_for_other_joints_or_another_rate_is_refused(lab):
    def refusal(**changes):
        robot = edited(lab.robot, "other.yaml", **changes)
        return lab.embodied("deploy", lab.folder / "onnx", "--robot", robot, "--port", 0).finish(2)

    assert "has 10.0, but the robot has 20.0" in refusal(rate_hz=20)
    reordered = {"names": ["turn", "shoulder", "elbow", "pitch", "yaw", "roll"]}
    assert "the robot has turn, shoulder, elbow, pitch, yaw, roll" in refusal(joints=reordered)
    assert "but the robot has observation.state (7,), observation.wrench" in refusal(cameras=None)


@contextmanager
def browser_in(lab):
    (browser := lab.folder / "chromium").write_text(
        f'#!/bin/sh\nexec {shlex.join(map(str, lab.prefix))} chromium "$@"\n'
    )
    browser.chmod(0o755)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser).new_page(
            viewport={"width": 1280, "height": 900}
        )


@pytest.mark.needs("chromium")
def test_a_recording_is_viewed_with_no_robot(lab):
    address = lab.embodied("data", "view", lab.folder / "demos", "--port", 0).expect("at (.*)")[1]
    with browser_in(lab) as page:
        page.goto(address)
        page.locator("#episodes .success").first.click()
        expect(page.locator("#caption")).to_contain_text("script", timeout=20_000)
        until(lambda: page.evaluate("[...document.images].map(i => i.naturalWidth)") == [160, 160])
        expect(page.locator("#stop")).to_be_hidden()


@pytest.mark.needs("chromium")
def test_the_console_steers_stops_and_replays_and_its_loss_holds_the_arm(lab, tmp_path):
    robot = edited(lab.robot, "worded.yaml", reset={"seconds": None})
    out = tmp_path / "<b>deployed"
    person = lab.embodied(
        "deploy",
        lab.folder / "onnx",
        "--robot",
        robot,
        "--out",
        out,
        "--port",
        0,
        prelude=WITHOUT_TORCH,
    )
    address = person.expect("The console is at (.*)")[1]
    with browser_in(lab) as page:
        prompt, control = page.locator("#prompt"), page.locator("#control")
        page.goto(address + "x")
        expect(prompt).to_contain_text("The token is wrong")
        page.goto("about:blank")
        opened = """url => new Promise(tell => Object.assign(new WebSocket(url),
            {onopen: () => tell(true), onerror: () => tell(false)}))"""
        assert not page.evaluate(opened, address.replace("http", "ws").partition("#")[0] + "socket")

        page.goto(address)
        expect(prompt).to_contain_text("Every start begins held")
        expect(page.locator("#title")).to_contain_text("<b>deployed")
        until(lambda: page.evaluate("[...document.images].map(i => i.naturalWidth)") == [160, 160])

        def start():
            for key, shown in (
                ("u", "Enter sends"),
                ("Enter", "Enter starts"),
                ("Enter", "Running"),
            ):
                page.keyboard.press(key)
                expect(prompt).to_contain_text(shown, timeout=20_000)

        start()
        expect(control).to_have_text("In control: policy")
        page.wait_for_timeout(500)
        page.keyboard.down("r")
        expect(control).to_have_text("In control: operator")
        page.wait_for_timeout(600)
        page.keyboard.up("r")
        page.get_by_text("Success Y").click()
        page.get_by_text("0: success").click()
        expect(page.locator("#health")).to_contain_text(re.compile(r"steps[1-9]\d*missed"))
        for curve, point in (("succeeded", "0,0"), ("unaided", "0,100")):  # y runs downwards
            expect(page.locator(f"#{curve}")).to_have_attribute("points", point)
        expect(page.locator("#caption")).to_contain_text("person", timeout=20_000)
        expect(prompt).to_contain_text("Enter starts", timeout=20_000)
        page.keyboard.press("z")
        expect(page.get_by_text("0: discarded")).to_be_visible()
        page.locator("#stop").click()
        expect(control).to_have_text("Held")
        start()
        page.keyboard.press("t")
        expect(control).to_have_text("In control: operator")
        if picture := os.environ.get("CONSOLE_PICTURE"):
            page.screenshot(path=picture)
        page.close()
        person.expect("HELD. The console's page was lost")
    person.stop()
    assert "0  success" in lab.embodied("data", "label", out, "0=original").finish()


def test_the_robot_is_a_gymnasium_environment(lab):
    program = f"""
import gymnasium, real_robot
env = gymnasium.make("embodied/Robot-v0", robot={str(lab.brief)!r}, confirm=print)
observation, _ = env.reset()
wild = observation["observation.state"] + [9, 0, 0, 0, 0, 0, 0]
print("sent", (env.step(wild)[4]["sent_action"] - observation["observation.state"])[0].round(1))
print(env.step(wild * float("nan"))[3:])
env.close()
"""
    output = lab.start(sys.executable, "-c", program).finish()
    assert "Every start begins held. Enter resumes" in output
    assert "sent 0.1" in output or "sent 0.2" in output
    assert "(True, {'held': 'An action must be 7 finite numbers" in output


@pytest.mark.parametrize(("kind", "rise"), [("pose", "pose[2] + 0.05"), ("twist", "0.025")])
def test_the_simulated_arm_follows_poses_and_twists(tmp_path, kind, rise):
    with Lab(tmp_path, 2) as own:
        robot = edited(own.simulate("--command", kind), "patient.yaml", **PATIENT)
        program = f"""
import gymnasium, real_robot
env = gymnasium.make("embodied/Robot-v0", robot={str(robot)!r}, confirm=print)
pose = env.reset()[0]["observation.pose"]
action = [*pose[:2] * {kind == "pose"}, {rise}, 0, 1]
for _ in range(20):
    moved = env.step(action)[0]["observation.pose"] - pose
print("moved", moved[:3].tolist())
env.close()
"""
        moved = json.loads(own.start(sys.executable, "-c", program).expect("moved (.*)", 90)[1])
    assert moved == pytest.approx([0, 0, 0.05], abs=0.025)


@pytest.mark.needs("roscore")
def test_ros_1_collects_and_deploys_and_its_bag_imports(lab, tmp_path):
    with Lab(tmp_path, 1) as old:
        robot = edited(
            old.simulate("--size", "160x120", "--command", "trajectory"), "patient.yaml", **PATIENT
        )
        recording = old.start(
            "/usr/bin/python3", Path(TINY).with_name("record_bag.py"), tmp_path / "all.bag"
        )
        old.embodied(
            "collect", "--robot", robot, *lab.scripted, "--out", tmp_path / "demos", "--episodes", 1
        ).attend()
        recording.press("\n")
        recording.finish()
        brief = edited(robot, "brief.yaml", episode_seconds=1)
        assert (
            "1 episodes"
            in old.embodied(
                "deploy", lab.folder / "onnx", "--robot", brief, "--episodes", 1, "--port", 0
            ).attend()
        )
        old.embodied(
            "data", "import", tmp_path / "all.bag", "--robot", robot, "--out", tmp_path / "bag"
        ).finish()
    live, bag = read_dataset(tmp_path / "demos"), read_dataset(tmp_path / "bag")
    assert live.episodes[-1].succeeded
    assert live.interface == bag.interface
    replayed = np.concatenate([episode.actions for episode in bag.episodes])
    gaps = np.abs(live.episodes[-1].actions[:, None] - replayed)[..., :6].max(2).min(1)
    assert np.median(gaps) < 1e-6
