from concurrent.futures import Future

import numpy as np
import pytest

from real_robot.chunks import Chunks
from real_robot.guard import Halt
from real_robot.relay.slots import Slot


class Counting:
    """Its arm's action is the tick that it is meant for. Each chunk is off by `drift` more."""

    history, steps = 1, 6

    def __init__(self, drift=0):
        self.drift, self.asked = drift, []

    def plan(self, window):
        self.asked.append(window[-1]["tick"])
        ticks = self.asked[-1] + np.arange(self.steps)
        return np.column_stack([ticks + self.drift * len(self.asked), 0 * ticks + len(self.asked)])


class Slow:
    """A worker whose answers take a number of ticks."""

    def __init__(self, ticks):
        self.ticks, self.now, self.jobs = ticks, 0, []

    def submit(self, work, *arguments):
        self.jobs.append((self.now + self.ticks, Future(), work(*arguments)))
        return self.jobs[-1][1]

    def play(self, chunks, ticks):
        for self.now in ticks:
            for due, future, answer in self.jobs:
                if due <= self.now and not future.done():
                    future.set_result(answer)
            chunks.see({"tick": self.now})
            yield chunks.act(self.now)


def started(pilot, worker, rate=100):
    chunks = Chunks(pilot, 2, rate, 1, worker)
    chunks.drop()
    return chunks


def test_the_next_chunk_comes_in_time_and_each_action_meets_its_tick():
    pilot, worker = Counting(), Slow(2)
    actions = list(worker.play(started(pilot, worker), range(20)))
    assert actions[:2] == [None, None]
    assert [action[0] for action in actions[2:]] == list(range(2, 20))
    assert pilot.asked == [0, 4, 8, 12, 16]


def test_chunks_that_disagree_are_joined_without_a_jump_but_for_the_grip():
    worker = Slow(2)
    actions = np.array(list(worker.play(started(Counting(drift=8), worker), range(20)))[2:])
    assert np.diff(actions[:, 0]).max() == pytest.approx(1 + 8 / 4)
    assert set(actions[:, 1]) == {1, 2, 3, 4, 5}


def test_nothing_planned_before_a_takeover_is_carried_out():
    worker = Slow(2)
    list(worker.play(chunks := started(Counting(), worker), range(5)))
    chunks.drop()
    after = list(worker.play(chunks, range(6, 9)))
    assert after[:2] == [None, None]
    assert after[2].tolist() == [8, 3]


def test_a_late_policy_halts():
    worker = Slow(100)
    with pytest.raises(Halt, match="late"):
        list(worker.play(started(Counting(), worker), range(30)))
    assert worker.now == 22


def test_a_slot_gives_the_latest_and_never_grows(tmp_path):
    writer, reader = Slot(tmp_path / "slot"), Slot(tmp_path / "slot")
    assert reader.read() is None
    for number in range(1000):
        writer.write(str(number).encode() * 1000)
    assert [letter.content[:3] for letter in reader.recent(0)] == [b"999", b"998", b"997"]
    assert reader.read(after=1000) is None
    for number in range(1000):
        writer.write_json(number)
    assert [letter.content for letter in reader.recent(1900)] == [
        b"%d" % n for n in range(999, 899, -1)
    ]
    assert (tmp_path / "slot").stat().st_blocks < 1000
