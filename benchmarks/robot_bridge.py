"""The relay against real rclpy: its delay, how soon it holds, kills, and a full disk."""

import json
import os
import random
import re
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import typer
from common import row
from rig.lab import PYTHONS, Lab, edited, until

from embodied.data import store
from embodied.data.catalogue import Catalogue
from embodied.data.episode import Outcome
from embodied.robot.takes import recover
from real_robot import messages
from real_robot.robot import Sensors
from real_robot.robot_map import load_map

app = typer.Typer()

SECONDS = 4  # of each measurement of the delay
IMAGE = {"height": 480, "width": 640, "step": 1920, "encoding": "rgb8"}
SENSORS = {
    "/joint_states": {
        "type": "sensor_msgs/msg/JointState",
        "fields": {"name": [*"abcdef"], "position": [0] * 6},
    },
    "/camera": {"type": "sensor_msgs/msg/Image", "fields": IMAGE, "bytes": 640 * 480 * 3},
}
OTHERS = {
    "/pose": {"type": "geometry_msgs/msg/PoseStamped", "fields": {}},
    "/joy": {"type": "sensor_msgs/msg/Joy", "fields": {"axes": [0]}},
    "/positions": {"type": "std_msgs/msg/Float64MultiArray", "listen": True},
    "/twist": {"type": "geometry_msgs/msg/TwistStamped", "listen": True},
}
MAP = {
    "ros": {"version": 2, "python": PYTHONS[2]},
    "rate_hz": 30,
    "joints": {"names": [*"abcdef"]},
    "cameras": {"front": "/camera"},
    "command": {"topic": "/positions"},
    "limits": {
        "low": [-1.5] * 6,
        "high": [1.5] * 6,
        "speed": 0.5,
        "lead": 1,
        "workspace": "ranges",
    },
    "reset": {"seconds": 0},
    "operators": {"pad": {"joy": "/joy", "axes": {"x": 0}}},
}


@contextmanager
def bench(plan: dict) -> Iterator[tuple]:
    with tempfile.TemporaryDirectory() as folder, Lab(folder, 2) as lab:
        (robot := lab.folder / "robot.yaml").write_text(json.dumps(MAP))
        if "/camera" in plan:  # its images would crowd out the joints of its own process
            lab.probe({"/camera": plan["/camera"]})
        yield lab, robot, lab.probe({key: own for key, own in plan.items() if key != "/camera"})


@app.command()
def delay() -> None:
    """From just before a message is published until it is an array in the toolkit."""
    row("Topic", "A bare subscriber, ms", "Through the relay, ms")
    for topic, name in (("/joint_states", "joints"), ("/camera", "observation.images.front")):
        plan = {
            "/joint_states": SENSORS["/joint_states"],
            topic: SENSORS[topic] | {"stamped": True},
        }
        listening = {topic: {"type": SENSORS[topic]["type"], "listen": True, "delay": True}}
        bare, ours = [], []
        with bench(plan) as (lab, robot, _):
            robot = robot if topic == "/camera" else edited(robot, "blind.yaml", cameras=None)
            for _ in range(3):
                subscriber = lab.probe(listening)
                time.sleep(SECONDS)
                subscriber.stop()
                bare.append(statistics.median(late for _, late in subscriber.heard(topic)))
                ours.append(
                    float(lab.start(sys.executable, __file__, "listen", robot, name).finish())
                )
        row(topic, *(", ".join(f"{1e3 * late:.2f}" for late in runs) for runs in (bare, ours)))


@app.command(hidden=True)
def listen(robot: str, name: str) -> None:
    with closing(Sensors(load_map(robot))) as sensors:
        feed, delays, end = sensors.feeds[name], [], time.monotonic() + SECONDS
        while time.monotonic() < end:
            if feed.update():
                delays.append(time.monotonic() - messages.stamp(feed.message))
            time.sleep(2e-4)
    print(statistics.median(delays))


@app.command()
def hold(trials: int = 10) -> None:
    """From the signal until a subscriber hears the last change of command."""
    row("Commands", "Signal", "Median, ms", "Worst, ms")
    with bench(SENSORS | OTHERS) as (lab, robot, probe):
        command = {"kind": "twist", "topic": "/twist", "orientation": [0, 0, 0, 1]}
        twists = edited(robot, "twist.yaml", command=command, pose={"topic": "/pose"})
        for topic, each in (("/positions", robot), ("/twist", twists)):
            for number in (signal.SIGKILL, signal.SIGSTOP):
                times = [_held_after(lab, each, probe, topic, number) for _ in range(trials)]
                row(
                    topic[1:],
                    number.name,
                    f"{1e3 * statistics.median(times):.0f}",
                    f"{1e3 * max(times):.0f}",
                )


def _held_after(lab: Lab, robot: Path, probe, topic: str, number: int) -> float:
    shutil.rmtree(out := lab.folder / "out", ignore_errors=True)
    station = lab.embodied(
        "collect", "--robot", robot, "--operator", "pad", "--out", out, "--port", 0
    )
    station.attend("Running", holds=1)
    probe.tell({"/joy": {"fields": {"axes": [1]}}})
    time.sleep(0.1)
    probe.lines.clear()
    time.sleep(random.uniform(0.3, 0.5))
    sent = time.monotonic()
    station.process.send_signal(number)
    time.sleep(0.6)
    heard = [(at, message.get("data") or message["twist"]) for at, message in probe.heard(topic)]
    station.process.kill()
    probe.tell({"/joy": OTHERS["/joy"]})
    assert topic == "/positions" or heard[-1][1]["linear"]["x"] == 0
    last = min(at for at, command in heard if command == heard[-1][1])
    assert last > sent - 0.04, "It was not moving."
    return max(last - sent, 0)


@app.command()
def kills(count: int = 100) -> None:
    """Half of the kills come at any moment, and half within 40 ms of an episode's end."""
    with bench(SENSORS | OTHERS) as (lab, robot, _):
        brief = edited(
            robot, "brief.yaml", episode_seconds=0.3, limits={"lease": 1.0, "stale": 1.0}
        )
        command = ["collect", "--robot", brief, "--port", 0, "--episodes", 9999, "--out"]
        out, saved, ended = lab.folder / "out", set(), 0
        for number in range(count):
            station = lab.embodied(*command, out)
            station.attend("Running")
            if number % 2:
                station.expect("Going home")
            time.sleep(random.uniform(0, 0.04 if number % 2 else 1))
            station.process.kill()
            output = station.finish(-signal.SIGKILL)
            saved |= {*map(int, re.findall(r"Episode (\d+) is saved", output))}
            ended += output.count("Going home") - 1
        list(recover(out))  # as the next sitting would
        row(
            "Kills",
            "Episodes that ended",
            "Shown as saved",
            "Whole on disk",
            "With their ending",
            "Shown as saved, and missing",
        )
        whole = _whole(out)
        judged = sum(entry.outcome is not Outcome.FAULT for entry in Catalogue(out).entries)
        row(count, ended, len(saved), len(whole), judged, len(saved - whole))

        (small := lab.folder / "small").mkdir()
        mount = f"mount -t tmpfs -o size=30m tmpfs {small} && echo up && exec cat"
        holder = lab.start(
            "unshare", *["--map-root-user"] * (os.geteuid() != 0), "--mount", "sh", "-c", mount
        )
        holder.expect("^up")
        disk = Path(f"/proc/{holder.process.pid}/root{small}")
        slower = edited(brief, "slower.yaml", episode_seconds=1)
        station = lab.embodied(*command, disk / "out", "--robot", slower, "--episodes", 2)
        station.attend("Episode 0 is saved")
        station.expect("Running")
        with suppress(OSError):
            (disk / "ballast").write_bytes(bytes(30 * 2**20))
        print(station.expect("Cannot write.*")[0])
        (disk / "ballast").unlink()
        until(lambda: station.process.poll() == 0)
        row("Whole episodes once there is space again, of 2", len(_whole(disk / "out")))


def _whole(folder: Path) -> set[int]:
    """Raises if any is damaged."""
    for shard in store.shards(folder):
        (episode,) = store.read_shard(shard).episodes
        assert (
            sum(map(len, episode.observations["observation.images.front"].blocks()))
            == len(episode) + 1
        )
    return {int(re.search(r"\d+", shard.name)[0]) for shard in store.shards(folder)}


if __name__ == "__main__":
    app()
