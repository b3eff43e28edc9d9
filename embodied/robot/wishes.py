"""Which episodes a station runs: a fixed number with one policy, or whatever a learner orders."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from embodied.data import labels
from embodied.data.catalogue import Catalogue
from embodied.data.episode import Outcome
from embodied.spec import InputError
from real_robot.records import Assignment

TIMEOUT = 30.0  # s


class Quota:
    """Counts the episodes that the folder has already, so the same command goes on with it."""

    def __init__(self, assignment: Assignment, count: int | None) -> None:
        self._assignment, self._count = assignment, count

    def next(self, catalogue: Catalogue) -> Assignment | None:
        void = (Outcome.DISCARDED, Outcome.FAULT)
        kept = sum(entry.outcome not in void for entry in catalogue.entries)
        return None if self._count and kept >= self._count else self._assignment


class Learner:
    """Keeps no state that matters: either side may end at any moment, and start again.

    Episodes are sent from the station's own disk, until the learner lists them as received.
    """

    def __init__(self, address: str, open_weights: Callable[[bytes], Assignment]) -> None:
        try:
            parts = urlsplit(address)
            self._port, self._token, self._open_weights = parts.port, parts.fragment, open_weights
        except ValueError as error:
            raise InputError(f"--learner is not an address: {error}") from error
        if parts.hostname not in ("127.0.0.1", "localhost") or not (self._port and self._token):
            raise InputError(
                "--learner must be the address that `embodied train` printed, on 127.0.0.1. "
                "Reach another machine through a tunnel: ssh -L PORT:127.0.0.1:PORT MACHINE"
            )
        self._assignment = Assignment()

    def next(self, catalogue: Catalogue) -> Assignment | str | None:
        try:
            return self._next(catalogue)
        except OSError, HTTPException:
            return "The learner does not answer."

    def _next(self, catalogue: Catalogue) -> Assignment | str | None:
        order = json.loads(self._request("GET", "/order"))
        if order["version"] is None:
            return None if order["finished"] else "The learner is training."
        version, received = order["version"], {*order["received"]}
        for entry in catalogue.entries:
            wanted = entry.version == version and entry.outcome is not Outcome.DISCARDED
            if (
                wanted
                and entry.shard
                and entry.shard.exists()
                and (identity := _identity(entry.shard)) not in received
            ):
                label = labels.read(entry.shard).get("0", "")
                self._request(
                    "PUT", f"/episodes/{version}/{identity}/{label}", entry.shard.read_bytes()
                )
                received.add(identity)
        if len(received) >= order["count"]:
            return "The learner is training."
        if self._assignment.version != version:
            fresh = self._open_weights(self._request("GET", f"/weights/{version}"))
            self._assignment = fresh._replace(version=version, rac=order["rac"])
        pilot: Any = self._assignment.pilot
        pilot.episode = len(received)
        return self._assignment._replace(
            note=f"{order['note']}, {len(received) + 1} of {order['count']}."
        )

    def _request(self, method: str, path: str, body: bytes | None = None) -> bytes:
        connection = HTTPConnection("127.0.0.1", self._port, timeout=TIMEOUT)
        try:
            connection.request(method, path, body, {"Authorization": f"Bearer {self._token}"})
            response = connection.getresponse()
            content = response.read()
        finally:
            connection.close()
        if response.status in (400, 403):
            raise InputError(f"The learner refuses: {content.decode(errors='replace')}")
        if response.status != 200:
            raise HTTPException(response.reason)
        return content


@cache
def _identity(shard: Path) -> str:
    with shard.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
