"""Whole runs, through the command."""

import json
import os
import re
import subprocess
import sys
import zipfile
from contextlib import suppress

import commands
import gymnasium
import pytest
from commands import HUMAN_DATA, SUPPORT, TINY, embodied, refusal
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import policies
from embodied.data.reading import read_dataset

LEARNING = """
cores: 1
policy: {width: 64, depth: 2, steps: 5, horizon: 2, execute: 2}
imitate: {updates: 600, batch: 128}
critics: {width: 64, batch: 256, discount: 0.9, lookahead: 1}
offline:
  rounds: 2
  episodes: 300
  critic_updates: 500
  iterations: 1
  improvement: {states: 1024, updates: 100, batch: 256}
  reimitation: {updates: 100}
  gate: {width: 64, batch: 256, model_updates: 400, fqe_updates: 200}
online:
  rounds: 3
  off_policy:
    critic_updates: 200
    improvement: {states: 1024, updates: 50, batch: 256}
    residual: {states: 2048, updates: 50, width: 64}
distill: {lessons: 4, states: 4096, updates: 150, width: 64, batch: 256}
evaluation: {episodes: 300, trial: 200}
"""


def stages(run):
    return {
        stage["name"]: stage for stage in json.loads((run / "summary.json").read_text())["stages"]
    }


def weights(folder):
    return (folder / "policy" / "weights.safetensors").read_bytes()


@pytest.fixture(scope="module")
def preset(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "learning.yaml"
    path.write_text(LEARNING)
    return path


@pytest.fixture(scope="module")
def learned(tmp_path_factory, preset, demonstrations):
    """A user's own environment and data: dictionary observations, one of them constant."""
    run = tmp_path_factory.mktemp("runs") / "<b>reach"
    return run, embodied(
        "train", preset, "--env", "toy:Reach-v0", "--data", demonstrations, "--out", run
    )


def test_the_pipeline_learns(learned):
    run, output = learned
    results = stages(run)
    assert list(results) == ["imitate", "offline", "online", "distill"]
    assert results["imitate"]["success_rate"] < 0.7
    assert results["offline"]["success_rate"] > results["imitate"]["success_rate"] + 0.15
    assert results["distill"]["success_rate"] > 0.9
    assert results["distill"]["network_passes"] == 1
    assert "60 demonstrations have no outcome" in output.stderr
    assert f"{results['distill']['success_rate']:.1%}" in output.stdout


def test_the_final_policy_works_in_a_plain_gymnasium_loop(learned):
    policy, env, successes = policies.load(learned[0] / "policy"), gymnasium.make("toy:Reach-v0"), 0
    for seed in range(50):
        observation, _ = env.reset(seed=seed)
        policy.reset()
        for _ in range(16):
            observation, *_, info = env.step(policy.act(observation))
            if info["is_success"]:
                successes += 1
                break
    assert successes >= 42


def test_eval_repeats_the_runs_own_test(learned):
    output = embodied("eval", learned[0], "--episodes", 300, "--json", "env.options.loud=true")
    assert "A simulator is starting" in output.stderr
    score = json.loads(output.stdout)
    final = stages(learned[0])["distill"]
    for key in ("success_rate", "interval", "episodes", "mean_steps"):
        assert score[key] == final[key]
    assert "The observations differ" in refusal("eval", learned[0], "--env", "Pendulum-v1")


def test_every_training_step_is_counted_and_none_is_from_a_test_start(learned):
    trained, tested = (read_dataset(learned[0] / name).episodes for name in ("episodes", "tests"))
    assert sum(map(len, trained)) == sum(
        stage["env_steps"] for stage in stages(learned[0]).values()
    )
    assert not {e.seed for e in trained} & {e.seed for e in tested}


def test_tensorboard_has_the_curves(learned):
    events = EventAccumulator(str(learned[0] / "tensorboard")).Reload()
    expected = [value for _, value in stages(learned[0])["online"]["curves"]["success"]]
    assert [event.value for event in events.Scalars("online/success")] == pytest.approx(expected)


def test_a_broken_renderer_costs_only_the_video_and_text_stays_text(learned):
    page = (learned[0] / "report.html").read_text()
    assert "There is no video: no &lt;GL&gt; here" in page
    assert "<h1>&lt;b&gt;reach</h1>" in page


def test_without_an_environment_it_learns_from_fixed_outcomes(learned, preset, tmp_path):
    start, rollouts, run = (
        learned[0] / "stages/imitate/policy",
        tmp_path / "rollouts",
        tmp_path / "run",
    )
    embodied("collect", "--policy", start, "--episodes", 400, "--out", rollouts)
    embodied("train", preset, "--policy", start, "--data", rollouts, "--out", run)
    assert [(s["name"], s["env_steps"], s["success_rate"]) for s in stages(run).values()] == [
        ("offline", 0, None),
        ("distill", 0, None),
    ]
    score = json.loads(
        embodied("eval", run, "--env", "toy:Reach-v0", "--episodes", 300, "--json").stdout
    )
    assert score["success_rate"] > stages(learned[0])["imitate"]["success_rate"] + 0.15


def test_ppo_alone_learns_from_a_dense_reward(learned, preset, tmp_path):
    settings = [
        "env.options.success_key=null",
        "stages=[online]",
        "online.method=ppo",
        "online.rounds=12",
    ]
    start = learned[0] / "stages/imitate/policy"
    embodied(
        "train",
        preset,
        *settings,
        "online.ppo.rate=5e-4",
        "--env",
        "toy:Reach-v0",
        "--policy",
        start,
        "--out",
        tmp_path,
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["stages"][0]["success_rate"] is None
    assert summary["stages"][0]["mean_return"] > summary["start"]["mean_return"] + 1


def test_neither_an_unaccepted_candidate_nor_a_worse_student_is_handed_on(learned, tmp_path):
    start = learned[0] / "stages/offline"
    settings = ["stages=[offline,distill]", "offline.gate.margin=1000", "evaluation.trial=100"]
    embodied(
        "train",
        TINY,
        *settings,
        "--env",
        "toy:Reach-v0",
        "--policy",
        start / "policy",
        "--out",
        tmp_path,
    )
    offline, distill = stages(tmp_path).values()
    assert [decision["method"] for decision in offline["gate"]] == [
        "RL",
        "residual",
        "re-imitation",
    ] * 2
    assert not distill["handed_on"]
    assert weights(tmp_path) == weights(tmp_path / "stages/offline") == weights(start)


@pytest.mark.needs("chromium")
def test_the_report_opens_in_a_browser_with_nothing_beside_it(tmp_path):
    settings = ["demonstrations=3", "env.max_steps=20", "evaluation.videos=2", "policy.head=flow"]
    embodied("train", TINY, *settings, "--env", "embodied/PushT-v0", "--out", tmp_path / "run")
    page = (tmp_path / "run/report.html").read_text()
    assert not re.search(r'(src|href)="(?!data:)', page)
    probe = (
        "<script>onload=()=>document.title=[...document.images].map(i=>+!!i.naturalWidth)</script>"
    )
    (tmp_path / "alone.html").write_text(page + probe)
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    )
    flags += "--disable-component-update --disable-sync --dump-dom" + " --no-sandbox" * (
        os.geteuid() == 0
    )
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "alone.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "<title>1,1,1,1,1,1,1</title>" in shown  # three charts and four videos decode
    assert shown.count("<td>Round ") == len(stages(tmp_path / "run")["offline"]["gate"])


@pytest.mark.skipif(not HUMAN_DATA.exists(), reason="needs Diffusion Policy's Push-T data")
def test_human_data_runs_in_gym_pusht_on_two_processes(tmp_path):
    settings = ["env.max_steps=12", "cores=2", "evaluation.videos=1"]
    embodied(
        "train",
        TINY,
        *settings,
        "--env",
        "gym_pusht/PushT-v0",
        "--data",
        HUMAN_DATA,
        "--out",
        tmp_path,
    )
    blueprint = policies.load(tmp_path).blueprint
    assert (blueprint.anchors, blueprint.angles) == ((0, 1), (4,))
    assert (tmp_path / "report.html").read_text().count("image/webp") == 2


def test_a_terminal_shows_progress_bars(tmp_path, demonstrations):
    ours, theirs = os.openpty()
    command = ["train", TINY, "--data", demonstrations, "stages=[imitate]", "imitate.updates=2000"]
    prelude = f"import os; os.dup2({theirs}, 2); os.environ['TERM'] = 'xterm'"
    shown = b""
    with commands.start(*command, "--out", tmp_path, prelude=prelude, pass_fds=[theirs]):
        os.close(theirs)
        with suppress(OSError):  # the terminal has closed
            while part := os.read(ours, 4096):
                shown += part
    assert re.search(rb"imitate-updates.*\d+/2000", shown)


def test_the_wheel_runs_a_preset_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=SUPPORT.parents[1], check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    prelude = "import sys; sys.path.insert(0, 'site'); import embodied\n"
    prelude += "assert 'site/embodied' in embodied.__file__"
    settings = ["stages=[imitate]", "imitate.updates=1", "demonstrations=2", "env.max_steps=5"]
    embodied("train", "push_t", *settings, "evaluation.episodes=2", prelude=prelude, cwd=tmp_path)
    assert (tmp_path / "runs/push_t/report.html").exists()
