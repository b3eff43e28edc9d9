"""The learner's side of a robot: it offers the latest weights, and takes episodes.

There is one order at a time, which the next replaces. It listens on loopback, behind a token.
"""

import hashlib
import json
import os
import re
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple, Self

from embodied import files
from embodied.config import Config
from embodied.data import labels, store
from embodied.data.episode import Episode
from embodied.monitor import Monitor
from embodied.robot.budget import describe_budget
from embodied.robot.pilots import pack
from embodied.rollout.collector import Batch
from embodied.rollout.drivers import Deployed
from embodied.seeds import Purpose
from embodied.spec import InputError, Interface

MAX_EPISODE_BYTES = 2**32
FAREWELL = 3.0  # s for which a station is given the chance to hear that the run is over
_NOTES = {
    Purpose.TRAINING: "Training: take over when it is about to fail",
    Purpose.TRIAL: "A trial: take over only for safety",
    Purpose.TEST: "A test: take over only for safety",
}


class Order(NamedTuple):
    name: str
    episodes: int
    purpose: Purpose
    rac: bool
    weights: bytes
    interface: Interface


class RobotSource:
    def __init__(
        self, config: Config, stages: Sequence[str], folder: Path, monitor: Monitor
    ) -> None:
        self._config, self._folder, self._monitor = config, folder, monitor
        self._token = _token(folder / "token")
        self._run = hashlib.sha256(self._token.encode()).hexdigest()[:8]
        self._order: Order | None = None
        self._finished, self._storing, self._told = False, threading.Lock(), threading.Event()
        try:
            self._server = ThreadingHTTPServer(("127.0.0.1", config.port), partial(_Handler, self))
        except OSError as error:
            raise InputError(
                f"Cannot use port {config.port}: {error.strerror}. Set port=N."
            ) from error
        address = f"http://127.0.0.1:{self._server.server_port}/#{self._token}"
        for line in describe_budget(config, stages):
            monitor.say(line)
        monitor.say(
            f"Beside the robot, run: embodied collect --robot MAP --out DIR --learner '{address}'"
        )

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None and self._order:
            self._order, self._finished = None, True
            self._told.wait(FAREWELL)
        self._server.shutdown()
        self._server.server_close()

    def order(self, batch: Batch) -> Callable[[], list[Episode]]:
        name, driver, count, purpose, _, attendance, *_ = batch
        assert isinstance(driver, Deployed)
        operator, classifier = attendance[:2] if attendance else (None, None)
        name = f"{name}-test" if purpose is Purpose.TEST else name
        rac = operator is not None and operator.protocol == "rac"
        if len(self._shards(name)) < count:
            weights = pack(driver, classifier, self._config)
            self._order = Order(name, count, purpose, rac, weights, driver.policy.interface)

        def wait() -> list[Episode]:
            while (found := len(self._shards(name))) < count:
                self._monitor.progress(f"{name}, on the robot", found, count)
                time.sleep(0.1)
            return self.recall(name, count)

        return wait

    def recall(self, name: str, count: int) -> list[Episode]:
        return [store.read_shard(path).episodes[0] for path in self._shards(name)[:count]]

    def answer(self, method: str, path: str, body: bytes) -> bytes | None:
        """`None` if the request is for an order that has been replaced."""
        order = self._order
        version = order and f"{self._run}.{order.name}"
        if (method, path) == ("GET", "/order"):
            if self._finished:
                self._told.set()
            facts = {"version": version, "finished": self._finished}
            if order:
                received = [shard.name.split(".")[1] for shard in self._shards(order.name)]
                facts |= {"count": order.episodes, "rac": order.rac, "received": received}  # type: ignore[dict-item]
                facts["note"] = _NOTES[order.purpose]
            return json.dumps(facts).encode()
        if order and (method, path) == ("GET", f"/weights/{version}"):
            return order.weights
        sent = re.fullmatch(r"/episodes/([\w.-]+)/([0-9a-f]{16})/(success|failure|)", path)
        if order and method == "PUT" and sent and sent[1] == version:
            with self._storing:
                self._store(order, sent[2], sent[3], body)
            return b""
        return None

    def allows(self, header: str) -> bool:
        return secrets.compare_digest(header.encode(), f"Bearer {self._token}".encode())

    def _store(self, order: Order, identity: str, label: str, content: bytes) -> None:
        shards = self._shards(order.name)
        if any(identity in shard.name for shard in shards):
            return
        if not hashlib.sha256(content).hexdigest().startswith(identity):
            raise ConnectionError("The episode was cut off on its way.")
        path = self._place(order.name) / f"{order.name}-{len(shards):06}.{identity}{store.SUFFIX}"
        with files.new_file(path) as draft:
            draft.write_bytes(content)
            dataset = store.read_shard(draft)
            order.interface.require(dataset.interface, "the policy", "the episode")
            dataset.episodes[0].check("The episode")
            if label:
                labels.write(path, 0, label)

    def _place(self, name: str) -> Path:
        return self._folder / ("tests" if name.endswith("-test") else "episodes")

    def _shards(self, name: str) -> list[Path]:
        return sorted(self._place(name).glob(f"{name}-??????.*{store.SUFFIX}"))


class _Handler(BaseHTTPRequestHandler):
    timeout = 30

    def __init__(self, source: RobotSource, *arguments: object) -> None:
        self._source = source
        super().__init__(*arguments)  # type: ignore[arg-type]

    def do_GET(self) -> None:
        status, content = self._reply()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_GET

    def log_message(self, *_: object) -> None:
        pass

    def _reply(self) -> tuple[int, bytes]:
        if not self._source.allows(self.headers.get("Authorization", "")):
            return 403, b"the token is not this run's."
        try:
            size = int(self.headers.get("Content-Length", 0))
            if not 0 <= size <= MAX_EPISODE_BYTES:
                raise InputError(f"an episode may have {MAX_EPISODE_BYTES:,} bytes at most.")
            content = self._source.answer(self.command, self.path, self.rfile.read(size))
        except (InputError, ValueError) as error:
            return 400, str(error).encode()
        except OSError:
            return 503, b""  # the station has the episode, and tries again
        return (404, b"") if content is None else (200, content)


def _token(path: Path) -> str:
    """It outlives the process, so that a station finds a learner that has been started again."""
    if not path.exists():
        with (
            files.new_file(path) as draft,
            open(draft, "w", opener=partial(os.open, mode=0o600)) as file,
        ):
            file.write(secrets.token_urlsafe(24))
    return path.read_text()
