"""Real ROS in a network that has only loopback, and a scripted stand-in for the person."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import AbstractContextManager
from pathlib import Path

from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
PYTHONS = {1: "/usr/bin/python3", 2: str(ROOT / ".tools/ros2/bin/python")}
SERVOS_PYTHON = str(ROOT / ".tools/servos/bin/python")
PROBE = Path(__file__).with_name("ros_probe.py")
WITHOUT_TORCH = """
import sys
class Absent:
    def find_spec(name, *_):
        if name in ("torch", "mujoco", "pyarrow", "zarr", "h5py", "av", "huggingface_hub", "numba"):
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent)
"""


class Program:
    """Its two outputs are read as one, line by line."""

    def __init__(self, command, environment):
        self.process = subprocess.Popen(
            list(map(str, command)),
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            bufsize=1,
        )
        self.lines, self._read = [], 0
        self._reader = threading.Thread(target=self._listen, daemon=True)
        self._reader.start()

    @property
    def output(self):
        return "".join(self.lines)

    def heard(self, name):
        """Of a probe: the time and the content of each message."""
        rows = (json.loads(line) for line in list(self.lines) if line.startswith('["'))
        return [(at, message) for topic, at, message in rows if topic == name]

    def tell(self, changes):
        self.press(json.dumps(changes) + "\n")

    def press(self, keys):
        self.process.stdin.write(keys)
        self.process.stdin.flush()

    def next_line(self, seconds=60):
        """`None` once it has ended."""
        deadline = time.monotonic() + seconds
        while self._read == len(self.lines):
            if not self._reader.is_alive() and self._read == len(self.lines):
                return None
            assert time.monotonic() < deadline, f"It fell silent after:\n{self.output}"
            time.sleep(0.002)
        self._read += 1
        return self.lines[self._read - 1]

    def expect(self, pattern, seconds=60):
        while (line := self.next_line(seconds)) is not None:
            if found := re.search(pattern, line):
                return found
        raise AssertionError(f"It ended without {pattern!r}:\n{self.output}")

    def attend(self, pattern=None, holds=5):
        """Resume, and send the arm home, until a line matches or the program ends."""
        while (line := self.next_line()) is not None:
            if pattern and (found := re.search(pattern, line)):
                return found
            if line.startswith("HELD"):
                assert (holds := holds - 1) >= 0, self.output
                self.press("u")
            elif line.startswith("Enter sends"):
                self.press("\n")
        assert pattern is None, self.output
        return self.finish()

    def finish(self, status=0, seconds=180):
        assert self.process.wait(seconds) == status, self.output
        self._reader.join(10)
        return self.output

    def stop(self):
        if self.process.poll() is None:
            for number in (signal.SIGCONT, signal.SIGTERM):
                self.process.send_signal(number)
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def _listen(self):
        for line in self.process.stdout:
            self.lines.append(line)


class Lab(AbstractContextManager):
    """Ends what it started. With no ROS `version`, programs run on this machine's own loopback."""

    def __init__(self, folder, version=None):
        self.folder, self.version, self._programs, self.prefix = Path(folder), version, [], []
        self._environment = os.environ | {
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
            "ROS_IP": "127.0.0.1",
            "ROS_MASTER_URI": "http://127.0.0.1:11311",
            "ROS_HOME": str(self.folder / "ros"),
        }
        if version:
            own = ["--user", "--map-root-user"] * (os.geteuid() != 0)
            # Fast DDS names its shared memory by port, so two labs must not share that either.
            setup = "PATH=$PATH:/sbin; ip link set lo up && mount -t tmpfs tmpfs /dev/shm"
            setup += " && echo up && exec cat"
            holder = self.start("unshare", *own, "--net", "--mount", "sh", "-c", setup)
            holder.expect("^up")
            entering = ["--user", "--preserve-credentials"] * bool(own)
            self.prefix = ["nsenter", "--target", holder.process.pid, *entering, "--net", "--mount"]
            self.prefix.append(f"--wdns={Path.cwd()}")

    def __exit__(self, *_):
        self.stop_after(0)

    def stop_after(self, count):
        while len(self._programs) > count:
            self._programs.pop().stop()

    @property
    def started(self):
        return len(self._programs)

    def start(self, *command):
        self._programs.append(Program([*self.prefix, *command], self._environment))
        return self._programs[-1]

    def embodied(self, *arguments, prelude=""):
        program = f"{prelude}\nfrom embodied.cli import main\nmain()"
        return self.start(sys.executable, "-c", program, *arguments)

    def probe(self, plan):
        program = self.start(PYTHONS[self.version], PROBE, self.version, json.dumps(plan))
        program.expect("^ready")
        return program

    def simulate(self, *options):
        """Returns the arm's robot map."""
        ros = ["--ros", self.version, "--python", PYTHONS[self.version]]
        self.arm = self.embodied("robot", "simulate", "--out", self.folder / "arm", *ros, *options)
        return Path(self.arm.expect("Its map is (.*)")[1])


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return found


def edited(source, name, **changes):
    """A copy of a robot map beside it. A section is merged, and `None` removes a key."""
    yaml = YAML(typ="safe", pure=True)
    tree = yaml.load(source)
    for key, value in changes.items():
        merged = tree.get(key, {}) | value if isinstance(value, dict) else value
        tree[key] = (
            {k: v for k, v in merged.items() if v is not None}
            if isinstance(merged, dict)
            else merged
        )
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(
        {key: value for key, value in tree.items() if value is not None}, source.with_name(name)
    )
    return source.with_name(name)
