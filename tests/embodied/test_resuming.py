import json
import signal
import time

import pytest
import toy
from commands import TINY, embodied, refusal, start
from safetensors.numpy import load_file

PUSH_T = [TINY, "--env", "embodied/PushT-v0", "demonstrations=10", "env.max_steps=30"]

# Checkpoints after every third piece of work, so that some is always lost, and sends the
# signal once this process has done the given number of pieces.
INTERRUPT = """
import itertools, os, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
from embodied.journal import Journal
pieces = itertools.count(1)
def after_a_piece(journal):
    piece = next(pieces)
    if piece == {pieces}:
        os.kill(os.getpid(), {signal})
    if piece % 3 == 0:
        journal.save()
Journal._save_if_due = after_a_piece
"""


def outcome(run):
    files = {path.relative_to(run): path.read_bytes() for path in run.rglob("*.safetensors")}
    stages = json.loads((run / "summary.json").read_text())["stages"]
    return files, [(s["env_steps"], s["gate"], s["curves"].get("success")) for s in stages]


@pytest.mark.parametrize(
    ("settings", "pieces"),
    [
        (["distill.joint=true"], 29),
        (["stages=[imitate,online]", "online.method=ppo", "imitate.updates=4"], 5),
    ],
    ids=["off-policy", "ppo"],
)
def test_an_interrupted_run_ends_exactly_as_an_unbroken_one(tmp_path, settings, pieces):
    embodied("train", *PUSH_T, *settings, "--out", tmp_path / "whole")
    for attempt in range(20):
        number = signal.SIGINT if attempt == 1 else signal.SIGKILL
        prelude = INTERRUPT.format(pieces=pieces, signal=int(number))
        process = start("train", *PUSH_T, *settings, "--out", tmp_path / "broken", prelude=prelude)
        _, errors = process.communicate(timeout=300)
        assert "Traceback" not in errors
        if process.returncode == 0:
            break
        assert process.returncode == (130 if attempt == 1 else -signal.SIGKILL)
    assert attempt >= 2
    *_, last = json.loads((tmp_path / "whole/summary.json").read_text())["stages"]
    if last["name"] == "distill":  # the student had five updates after each of three rounds
        student = load_file(tmp_path / "whole/stages/online/distillation.safetensors")
        assert student["optimiser/0"] == 15
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


def test_another_config_or_other_data_never_overwrites_a_run(tmp_path):
    columns, ends = toy.demonstrate(4)
    data, run = toy.write_zarr(tmp_path / "data.zarr", columns, ends), tmp_path / "run"
    command = ["train", TINY, "--data", data, "--out", run]
    assert "offline is left out" in embodied(*command).stderr
    before = outcome(run)
    assert "seed was 0 and is now 1" in refusal(*command, "--seed", 1)
    columns["action"][0] += 0.1
    toy.write_zarr(data, columns, ends)
    assert "the data, the starting policy or the airframe" in refusal(*command)
    assert "is not a run" in refusal(*command, "--out", tmp_path)
    assert outcome(run) == before


def test_a_second_process_is_turned_away(tmp_path):
    command = ["train", *PUSH_T, "imitate.updates=10000000", "--out", tmp_path]
    first = start(*command)
    try:
        while not (tmp_path / "run.json").exists():
            assert first.poll() is None
            time.sleep(0.1)
        assert "Another process" in refusal(*command)
    finally:
        first.kill()
        first.communicate()
