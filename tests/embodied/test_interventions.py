import json
from dataclasses import replace

import made
import numpy as np
import pytest
import torch
from commands import TINY, embodied, refusal

import policies
from embodied.algorithms.hil_serl import HilSerl
from embodied.config import (
    ClassifierConfig,
    Config,
    CriticConfig,
    EnvConfig,
    HilSerlConfig,
    OperatorConfig,
)
from embodied.data.episode import Outcome, worth_imitating
from embodied.data.experience import Experience, imitation_examples
from embodied.data.objective import Objective
from embodied.data.reading import read_dataset
from embodied.data.replay import STATES, Replay
from embodied.evaluation import Score
from embodied.export import onnx_model
from embodied.rewards.classifier import ClassifierLearner, SuccessClassifier
from embodied.robot.onnx_pilot import OnnxPilot
from embodied.robot.pilots import pack, unpack
from embodied.rollout.attended import Attendance, typical_step
from embodied.rollout.collector import Batch, Collector
from embodied.rollout.drivers import Deployed, Driver, Stochastic
from embodied.simulators import environments
from embodied.spec import STATE, Actor
from policies.config import Exploration, PolicyConfig
from policies.fitting import untrained
from policies.saving import save_policy
from sims.supervision import Supervisor

P, S = Actor.POLICY, Actor.SCRIPT
ARM = EnvConfig(id="embodied/PickPlace-v0", count=16)
ONE_STEP = {"horizon": 1, "execute": 1, "steps": 1, "width": 64, "actions": "absolute"}


def rescued(outcome=Outcome.SUCCESS, **fields):
    """The operator takes over inside the second chunk of two, and hands back."""
    actors = np.uint8([P, P, P, S, S, S, P])
    return made.episode(np.arange(8), 10 + np.arange(7), outcome, actors=actors, **fields)


def test_a_takeover_is_blamed_on_the_steps_before_it_alone():
    policy = made.policy([rescued()], horizon=2, execute=2, actions="absolute")
    experience = Experience(policy, [rescued()], Objective(sparse=True), 0.5, 4, takeover_cost=0.75)
    near, far = (experience.transitions(torch.arange(7), ahead) for ahead in (False, True))
    assert near.discount.tolist() == [0.25, 0.25 / 4, 0.25 / 4, 0.25, 0.25, 0, 0]
    assert far.reward.tolist() == [1 / 64 / 4, 1 / 32 / 4, 1 / 16 / 4, 1 / 8, 1 / 4, 1 / 2, 1]
    done = policy.codec.decode(near.chunk, torch.zeros(7, 1))
    assert done[2, :, 0].tolist() == pytest.approx([12, 13])  # one step of each
    rows = experience.pick(400)
    assert set(rows[1::4].tolist()) == {3, 4, 5}
    assert {3, 4, 5} < set(rows[::4].tolist())


def test_ppo_trains_only_the_steps_that_the_policy_carried_out():
    policy = made.policy([rescued()], horizon=2, execute=2)
    driver = Stochastic(policy, policy.head, Exploration())
    for _ in range(3):
        driver(np.array([0]), {STATE: np.zeros((1, 1, 1), np.float32)})
    episode = rescued(decisions=np.array([1, 0, 1, 0, 0, 0, 1], bool))
    config = CriticConfig(discount=0.5, takeover_cost=0.75)
    (joined,) = driver.decisions([episode], [np.eye(7)[6]], config)
    assert joined.executed.tolist() == [2, 1, 1]
    assert joined.discount.tolist() == [1 / 4, 1 / 16 / 4, 0]
    assert joined.reward.tolist() == [0, 0, 1]


def test_only_corrections_are_imitated_and_help_is_scored_apart():
    alone = made.episode([0, 1], [1], Outcome.SUCCESS, actors=np.uint8([P]))
    episodes = [rescued(Outcome.TIME_LIMIT), rescued(Outcome.FAULT), rescued(), alone]
    assert worth_imitating(episodes) == [episodes[0], episodes[2], alone]
    policy = made.policy(episodes, horizon=2, execute=2, actions="absolute")
    _, chunks, taught = imitation_examples(policy, episodes[:1])
    actions = policy.codec.decode(chunks, torch.zeros(3, 1)).round()[..., 0]
    assert actions.where(taught, 0).tolist() == [[13, 14], [14, 15], [15, 0]]
    botched = made.episode(
        np.arange(7), np.arange(6), Outcome.TERMINATED, actors=np.uint8([S, S, P, S, S, S])
    )
    assert botched.taught_for().tolist() == [2, 1, 0, 0, 0, 0]
    missed = replace(botched, outcome=Outcome.SUCCESS, recognised=False)  # by the classifier
    assert missed.taught_for().tolist() == [2, 1, 0, *[np.inf] * 3]
    score = Score.of(episodes)
    assert (score.success_rate, score.with_help, score.operator_share) == (0.25, 0.5, 9 / 22)


def test_the_scripted_operator_reacts_late_and_hands_back_at_the_next_stage():
    supervisor, only, control = (
        Supervisor(1, np.ones(1), rate_hz=10, reaction=0.3),
        np.array([0]),
        [],
    )
    for step in range(30):
        astray = np.array([[9.0 * (5 <= step < 8)]])
        supervisor.watch(only, astray, np.zeros((1, 1)), np.array([step >= 20]))
        control.append(supervisor.in_control[0])
    assert np.flatnonzero(control).tolist() == list(range(9, 20))  # alarmed at step 6


class Frozen(Driver):
    def __call__(self, episodes, window):
        return np.repeat(np.asarray(window[STATE]), 4, 1)


@pytest.mark.parametrize("protocol", ["takeover", "rac"])
def test_the_operator_rescues_a_policy_that_does_nothing(protocol):
    with environments(ARM.model_copy(update={"max_steps": 250}), 1) as envs:
        collector = Collector(envs, 0)
        how = Attendance(
            OperatorConfig(protocol=protocol), None, typical_step(collector.demonstrate(8))
        )
        episodes = collector.order(Batch("helped", Frozen(), 8, attendance=how))()
    assert all(episode.helped for episode in episodes)
    if protocol == "rac":
        assert {episode.outcome for episode in episodes} == {Outcome.CORRECTED}
        assert all(e.by_operator.tolist() == sorted(e.by_operator) for e in episodes)
    else:
        assert sum(episode.succeeded for episode in episodes) >= 5
        handed_back = np.diff(episodes[0].by_operator.astype(int)) < 0
        assert handed_back.any()
        assert episodes[0].decisions[1:][handed_back].all()  # the old chunk was dropped


def test_latency_delays_all_but_the_last_observation():
    def played(latency):
        with environments(ARM.model_copy(update={"latency": latency, "max_steps": 7}), 1) as envs:
            start, actions = (
                envs.reset(np.array([0]), [5])[STATE],
                np.tile(np.float32([0.1, 0.1, 0.1, 0, 1]), (1, 4, 1)),
            )
            chunks = [envs.step(np.array([0]), actions).observations[STATE][0] for _ in range(2)]
            return np.concatenate([start, *chunks])[:8]

    assert (played(0.2) == played(0.0)[[0, 0, 0, 1, 2, 3, 4, 7]]).all()


def test_a_classifier_recognises_unseen_successes_and_travels_with_its_policy(tmp_path):
    with environments(
        ARM.model_copy(update={"options": {"sensors": ["rgb"], "resolution": 32}}), 1
    ) as envs:
        episodes = Collector(envs, 0, tmp_path / "shown").demonstrate(32)
        features = {n: s for n, s in envs.interface.features.items() if "privileged" not in n}
        interface = envs.interface.model_copy(update={"features": features})
    config = PolicyConfig(width=32, steps=2, images={"size": 20})
    policy = untrained(
        config, interface, [e.observations for e in episodes], [e.actions for e in episodes]
    )
    learner = ClassifierLearner(SuccessClassifier(policy, ClassifierConfig(size=32, updates=150)))
    examples = learner.examples(episodes[:20], rate_hz=10)
    for step in range(150):
        learner.update(examples, 150, step)

    _, recognises = unpack(
        pack(Deployed(policy), learner.classifier, Config(data=["x"])), "cpu", None
    )
    verdicts = []
    for episode in (episode for episode in episodes[20:] if episode.succeeded):
        seen = {
            n: v if n == STATE else next(v.blocks())
            for n, v in episode.observations.items()
            if n in features
        }
        verdicts.append(
            [recognises({n: v[step] for n, v in seen.items()}) for step in (0, -12, -6, -1)]
        )
    assert np.mean(verdicts, 0) == pytest.approx([0, 0, 0, 1], abs=0.2)

    save_policy(policy, tmp_path)
    onnx_model.write(policy, tmp_path)
    noise = torch.randn(1, policy.head.size)
    exported = OnnxPilot(tmp_path).plan([{n: v[0] for n, v in seen.items()}], noise.numpy())
    assert exported == pytest.approx(
        policy.plan({n: v[None, :1] for n, v in seen.items()}, noise)[0], abs=1e-3
    )


def test_hil_serl_learns_where_to_go_and_when_to_grip():
    """Success needs one action near the state, and the gripper shut if that is positive."""
    rng, episodes = np.random.default_rng(0), []
    for place, move, grip, actor in zip(
        *rng.uniform(-1, 1, (2, 1500)), *rng.integers(2, size=(2, 1500)), strict=True
    ):
        good = abs(move - place) < 0.3 and grip == (place < 0)
        outcome = Outcome.SUCCESS if good else Outcome.TERMINATED
        episodes.append(
            made.episode([place, place], [[move, grip]], outcome, actors=np.uint8([actor]))
        )
    policy = made.policy(episodes, head="gaussian", gripper=1, **ONE_STEP)
    learner, replay = (
        HilSerl(policy, HilSerlConfig(batch=128, rate=2e-3)),
        Replay(policy, Objective(True)),
    )
    replay.add(episodes)
    for step in range(700):
        learner.update(replay, step)
    for place in (-0.6, -0.3, 0.3, 0.6):
        move, grip = policy.act(np.float32([place]))
        assert abs(move - place) < 0.3
        assert grip == pytest.approx(float(place < 0), abs=1e-5)


def test_hil_serl_keeps_corrections_in_both_buffers():
    shown = made.episode([20, 21], [30], Outcome.SUCCESS)
    policy = made.policy([shown, rescued()], head="gaussian", **ONE_STEP)
    (replay := Replay(policy, Objective(True))).add([shown, rescued()])
    batch = replay.draw(400)
    before, after = (seen[STATES][:, 0] for seen in (batch.before, batch.after))
    assert set(before[:200].tolist()) == {20, 3, 4, 5}
    assert set(before[200:].tolist()) == set(range(7))
    assert (after == before + 1).all()
    assert (batch.reward == 1 - batch.going).all()
    assert set(before[batch.going == 0].tolist()) == {20, 6}


def test_hil_serl_carries_a_reward_back_to_an_earlier_move_and_grip():
    """Only a first step forwards, with the gripper shut, leads to where the second succeeds."""
    rng, episodes = np.random.default_rng(0), []
    for _ in range(400):
        actions = np.stack([rng.uniform(-1, 1, 2), rng.integers(2, size=2)], 1)
        place = 1 if actions[0, 0] > 0 and not actions[0, 1] else -1
        outcome = Outcome.SUCCESS if place > 0 else Outcome.TERMINATED
        episodes.append(made.episode([0, place, place], actions, outcome))
    policy = made.policy(episodes, head="gaussian", gripper=1, **ONE_STEP)
    learner = HilSerl(policy, HilSerlConfig(batch=64, rate=2e-3, target_rate=0.05))
    (replay := Replay(policy, Objective(True))).add(episodes)
    for step in range(300):
        learner.update(replay, step)
    move, grip = policy.act(np.float32([0]))
    assert move > 0.1
    assert grip == pytest.approx(0, abs=1e-5)
    at_start = policy.head.grip_values(policy.encode(torch.zeros(1, 1, 1))[0])[0]
    assert at_start[[0, 2]].tolist() == pytest.approx([0.5, 0], abs=0.15)  # half moved forwards


def test_the_presets_run_and_corrections_are_collected(tmp_path):
    brief = [
        "demonstrations=3",
        "env.count=4",
        "env.options.resolution=16",
        "online.rounds=2",
        "online.episodes=2",
    ]
    brief += [
        "online.classifier={updates: 3, refit: 3, threshold: 1e-6}",
        "online.operator.vetoes=true",
        "online.snapshots=1",
        "evaluation.episodes=2",
        "evaluation.videos=0",
        "cores=1",
    ]
    embodied(
        "train",
        "peg_insert_hil",
        *brief,
        "imitate.updates=3",
        "online.dagger.updates=3",
        "--out",
        tmp_path / "ours",
    )
    curves = json.loads((tmp_path / "ours/summary.json").read_text())["stages"][1]["curves"]
    assert len(curves["operator_share"]) == 2
    assert len(curves["classifier_loss"]) == 3 * 3  # it sees success everywhere, and is vetoed
    assert policies.load(tmp_path / "ours/stages/online/rounds/001").config.head == "diffusion"
    embodied(
        "train",
        "peg_insert_hil_serl",
        *brief,
        "online.hil_serl={batch: 4, updates_per_step: 0.02}",
        "--out",
        tmp_path / "serl",
    )
    embodied(
        "collect",
        "--policy",
        tmp_path / "serl",
        "--operator",
        "scripted",
        "--rac",
        "--episodes",
        2,
        "--out",
        tmp_path / "more",
    )
    assert all(episode.helped for episode in read_dataset(tmp_path / "more").episodes)
    assert "needs corrections" in refusal("train", TINY, "--data", "x", "online.method=dagger")
