"""A served policy as a station's pilot. It needs no torch."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from websockets import WebSocketException
from websockets.sync.client import ClientConnection, connect

from embodied.serving import wire
from embodied.spec import InputError, Interface, Observations

TIMEOUT = 10.0  # s; the arm holds long before


class RemotePilot:
    """After a failure it connects again, so a person can resume once the server is back."""

    def __init__(self, address: str, task: str | None = None) -> None:
        self._address, self._task, self._open = address, task, ExitStack()
        self._connection: ClientConnection | None = None
        self._description = self._connect()
        try:
            self.interface = Interface.model_validate(self._description["interface"])
            self.history, self.steps = (int(self._description[k]) for k in ("history", "steps"))
        except (KeyError, ValueError, TypeError) as error:
            self.close()
            raise InputError(
                f"{address} does not say which robot its policy is for, as `embodied serve` does."
            ) from error
        if self._description.get("reads_words") and not task:
            self.close()
            raise InputError(f"{address} needs an instruction: give the robot's map a task.")

    def plan(self, window: Sequence[Observations]) -> np.ndarray:
        if not self._connection and self._connect() != self._description:
            self.close()
            raise InputError(f"{self._address} now serves another kind of policy.")
        assert self._connection is not None
        *earlier, latest = ({n: seen[n] for n in self.interface.features} for seen in window)
        try:
            self._connection.send(
                wire.pack(latest | {wire.HISTORY: earlier, wire.PROMPT: self._task})
            )
            reply = self._connection.recv(TIMEOUT)
        except (OSError, WebSocketException) as error:
            reply = str(error)
        if isinstance(reply, str):
            self.close()  # or a late reply would be taken for the next one
            raise InputError(f"{self._address} gave no actions: {reply}")
        return np.asarray(wire.unpack(reply)["actions"])

    def close(self) -> None:
        self._connection = None
        self._open.close()

    def _connect(self) -> dict[str, Any]:
        secret = wire.authorization()
        try:
            self._connection = self._open.enter_context(
                connect(
                    self._address,
                    additional_headers={"Authorization": secret} if secret else None,
                    compression=None,
                    proxy=None,
                    open_timeout=TIMEOUT,
                    close_timeout=1,
                )
            )
            return wire.unpack(self._connection.recv(TIMEOUT))
        except (OSError, ValueError, WebSocketException) as error:
            self.close()
            refused = getattr(getattr(error, "response", None), "status_code", None) == 401
            reason = f"{wire.SECRET} is not the server's" if refused else error
            raise InputError(f"Cannot reach the policy at {self._address}: {reason}.") from error
