"""lerobot's own SO-101 drivers, on emulated servos."""

import json
import signal
import time
from contextlib import closing

import numpy as np
import pytest
from commands import SUPPORT
from rig.lab import SERVOS_PYTHON, Lab, edited, until
from servo_bus import ServoBus

from embodied.data.reading import read_dataset
from embodied.spec import Actor, settings_files

START, HOME = (30, -20, 10, 0, 0, 0), [10, 0, 0, 0, 0]


@pytest.fixture
def bench(tmp_path):
    with closing(ServoBus(START)) as arm, closing(ServoBus((-60, 0, 0, 0, 0, 0))) as leader:
        (shipped := tmp_path / "shipped.yaml").write_bytes(
            settings_files.locate("so101", "robot").read_bytes()
        )
        robot = edited(
            shipped,
            "so101.yaml",
            lerobot=arm.settings("so101_follower", tmp_path),
            lerobot_python=SERVOS_PYTHON,
            operators={"leader": {"lerobot": leader.settings("so101_leader", tmp_path)}},
            limits={"workspace": "ranges", "lease": 1.0, "stale": 1.0},
            reset={"home": HOME},
        )
        with Lab(tmp_path) as lab:
            yield lab, robot, arm, leader


def test_a_leader_demonstrates_and_the_arm_keeps_its_torque_whatever_ends(bench):
    lab, robot, arm, leader = bench
    command = ["collect", "--robot", robot, "--out", lab.folder / "demos", "--port", 0]
    person = lab.embodied(*command, "--operator", "leader", "--episodes", 2)
    person.expect("HELD")
    assert arm.stiff
    assert arm.degrees == pytest.approx(START, abs=0.1)  # though the servos' old goals were zero
    person.press("u")
    person.attend("Reset the scene. Enter starts")
    assert arm.degrees[:5] == pytest.approx(HOME, abs=0.5)

    person.press("\n")
    person.expect("Running")
    until(lambda: not leader.stiff)
    assert leader.degrees == pytest.approx(arm.degrees, abs=14)  # it was brought there first
    leader.put([170, *leader.degrees[1:]])
    until(lambda: arm.degrees[0] > 99)
    person.press("y")
    person.expect("Episode 0 is saved: success")
    assert max(arm.path) < 100.1  # the limit
    (episode,) = read_dataset(lab.folder / "demos").episodes
    assert set(episode.actors) == {Actor.PERSON}
    assert episode.asked[-1, 0] == pytest.approx(170, abs=0.1)
    assert np.abs(np.diff(episode.actions[:, 0])).max() == pytest.approx(90 / 30)

    person.process.send_signal(signal.SIGKILL)  # on its way home
    person.finish(-signal.SIGKILL)
    where = arm.degrees
    time.sleep(0.3)
    assert arm.degrees == where
    assert where[0] > HOME[0] + 10
    lab.embodied(*command).expect("HELD")
    assert arm.stiff
    assert arm.torque_drops == 0
    assert not leader.stiff


def test_a_gamepad_steers_and_judges_and_its_loss_holds_the_arm(bench):
    lab, robot, arm, _ = bench
    pad, python = lab.folder / "pad", lab.folder / "python"
    python.write_text(
        f"#!/bin/sh\nexport PAD={pad} PYTHONPATH={SUPPORT}/virtual_pad SDL_VIDEODRIVER=dummy\n"
        f'SDL_AUDIODRIVER=dummy exec {SERVOS_PYTHON} "$@"\n'
    )
    python.chmod(0o755)

    def press(state):
        (draft := pad.with_suffix(".new")).write_text(json.dumps(state))
        draft.replace(pad)

    def push_forward():
        person.attend("Reset the scene. Enter starts")
        person.press("\n")
        person.expect("Running")
        press({"stick": -20_000})
        until(lambda: arm.degrees[0] > HOME[0] + 5)

    press({})
    robot = edited(robot, "padded.yaml", lerobot_python=str(python))
    out = lab.folder / "demos"
    person = lab.embodied(
        "collect", "--robot", robot, "--out", out, "--port=0", "--operator=gamepad"
    )
    push_forward()
    assert arm.degrees[1:5] == pytest.approx(HOME[1:], abs=0.5)
    press({"y": 1})
    until(lambda: "Episode 0 is saved: success" in person.output)
    push_forward()
    press(None)
    person.expect("HELD. The gamepad does not answer")
